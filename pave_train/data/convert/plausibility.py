"""What a conversion tells the user about a bag that it could read: rivals, guesses and masked frames."""

from __future__ import annotations

from collections import Counter

from pave_core.profile import Profile, Signal
from pave_train.data.convert.bag_messages import Recording
from pave_train.data.convert.streams.rivals import camera_frames, find_rival
from pave_train.data.convert.ticks.command_ticks import HELD_MS
from pave_train.data.layout import Frames

_MAX_REASONS = 5


def check_publishers(recording: Recording, profile: Profile) -> None:
    """Note each topic on which two nodes disagree. Where it is plain which one is idle, leave its messages out."""
    recording.require(profile.observation_topics)
    measured = (*profile.state, *profile.posture)
    # A command that is sent on change jumps by its nature.
    streamed = [signal for signal in profile.action if not signal.on_change and signal.max_age_ms < HELD_MS]
    for part in recording.parts:
        for signal in measured:
            # A PAVE bag keeps what its policy saw.
            _check_signal(recording, signal, part, may_leave_out=not recording.tagged)
        for signal in () if recording.tagged else streamed:
            _check_signal(recording, signal, part, may_leave_out=False)
        for camera in profile.cameras.values():
            frames = camera_frames(recording.track(camera, part))
            if frames:
                shares = " and ".join(f"{count} of {name[:80]!r}" for name, count in frames.most_common(3))
                recording.notes.append(f"{camera.topic}: several cameras seem to publish on it: {shares}")


def _check_signal(recording: Recording, signal: Signal, part: int, may_leave_out: bool) -> None:
    track = recording.track(signal, part)
    rival = find_rival(signal, track)
    if rival is None:
        return
    note = f"{signal.topic}: a second node seems to publish {rival.joint}"
    if may_leave_out and len(rival.constant_rows):
        recording.leave_out(signal, part, rival.constant_rows)
        note += f"; {len(rival.constant_rows)} of {len(track)} messages, which all say the same, were left out"
    else:
        note += f": {rival.spikes} of {len(track)} messages jump away and back, and frames use them as they are"
    recording.notes.append(note)


def measured_action_notes(profile: Profile) -> list[str]:
    """Return notes that name the joints whose action is the measured state rather than a command."""
    measured = {(signal.topic, signal.field, name) for signal in profile.state for name in signal.names}
    notes = []
    for signal in profile.action:
        names = [name for name in signal.names if (signal.topic, signal.field, name) in measured]
        if names:
            notes.append(f"{signal.topic}: the action of {', '.join(names)} is the measured state, not a command")
    return notes


def masked_frame_notes(frames: Frames) -> list[str]:
    """Return notes that count the invalid frames by their reason, which names the topic."""
    reasons = Counter(frames.invalid_reason[~frames.valid].tolist()).most_common()
    notes = [f"{count} of {len(frames.valid)} frames are masked: {reason}" for reason, count in reasons[:_MAX_REASONS]]
    others = sum(count for _, count in reasons[_MAX_REASONS:])
    if others:
        notes.append(f"{others} more frames are masked for other reasons")
    return notes
