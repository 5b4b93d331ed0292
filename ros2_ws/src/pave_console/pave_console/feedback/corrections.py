"""Telling an operator that a correction was too short to teach."""

from __future__ import annotations

from pave_console.stack import Snapshot
from pave_core.episode import Source

SHORTEST_CORRECTION_S = 1.0
"""The shortest useful correction, about one chunk of frames.

Every frame of a shorter one trains too, but it shows no way back to the task.
"""


class CorrectionTimer:
    """Measures the open episode's last correction from the controller's count of frames.

    A correction lasts until the policy resumes, however often the operator lets go on the way. The time on hold
    between makes no frames, and does not count.
    """

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self._episode_id = ""
        self._in_control = Source.NONE
        self._policy_frames = 0
        """The episode's frame count when the policy was last seen in control."""
        self._correcting = False
        self._correction_frames: int | None = None

    def follow(self, snapshot: Snapshot) -> None:
        """Update the measurement from a snapshot. Call it many times a second."""
        if snapshot.activity is None:
            return
        if snapshot.episode_id != self._episode_id:
            self._episode_id = snapshot.episode_id
            self._policy_frames = 0
            self._correcting = False
            self._correction_frames = None
        self._in_control = snapshot.in_control
        if snapshot.in_control == Source.POLICY:
            self._policy_frames = snapshot.frames
            self._correcting = False
        elif snapshot.in_control == Source.CORRECTION:
            self._correcting = True
        if self._correcting:
            self._correction_frames = snapshot.frames - self._policy_frames

    def advice(self) -> str:
        """Return advice if the last correction was too short and the operator has let go, or else an empty string."""
        if self._correction_frames is None or self._in_control == Source.CORRECTION:
            return ""
        seconds = self._correction_frames / self._rate_hz
        if seconds >= SHORTEST_CORRECTION_S:
            return ""
        fact = f"That correction was too short to teach: it recorded under {SHORTEST_CORRECTION_S:g} s."
        if self._correcting:
            return f"{fact} Take over again, and go on until the setback is made good."
        return f"{fact} Next time, go on until the setback is made good."
