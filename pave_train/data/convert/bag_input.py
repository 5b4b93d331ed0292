"""A bag as the input of a conversion."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from pave_bags.bag import Bag
from pave_bags.checksums import claimed_key
from pave_bags.layout import DiscardMark
from pave_core.episode import EventKind
from pave_core.errors import PaveError
from pave_core.io.files import key_of
from pave_core.profile import Profile
from pave_train.data.compatibility import check_compatible, conversion_key
from pave_train.data.convert.bag_messages import Recording
from pave_train.data.convert.plausibility import check_publishers, masked_frame_notes, measured_action_notes
from pave_train.data.convert.replay import Replay
from pave_train.data.convert.spool import Spool
from pave_train.data.convert.staging import Converted
from pave_train.data.convert.tags import Tags
from pave_train.data.convert.ticks.tagged import tagged_timeline
from pave_train.data.convert.ticks.timeline import Timeline, check_length
from pave_train.data.convert.ticks.untagged import untagged_timelines


@dataclass(frozen=True)
class BagInput:
    """A bag as an `Input`, with the profile and the tags that the user gave for it, if any."""

    bag: Bag
    profile: Profile | None
    tags: Tags | None

    @property
    def name(self) -> str:
        return str(self.bag.path)

    def claimed_key(self) -> str:
        return claimed_key(self.bag)

    def discard_mark(self) -> DiscardMark | None:
        return self.bag.discard_mark()

    @property
    def splits(self) -> bool:
        """Whether the bag may hold several episodes. If so, call `episodes` instead of `convert`."""
        return self.profile is not None and self.profile.episodes is not None

    def convert(self, spool: Spool) -> Converted | None:
        (episode,) = self.episodes(spool)
        return episode.convert(spool)

    def episodes(self, spool: Spool) -> list[BagEpisode]:
        """Read the bag into `spool`, and return its episodes. Convert them in order, while the spool is open."""
        recording = Recording(self.bag, self.profile, spool)
        own_profile = recording.own_profile
        profile = self.profile or own_profile
        if profile is None:
            raise PaveError("; ".join([*recording.losses[:1], "it holds no robot profile, so give one with --robot"]))
        if own_profile is not None:
            check_compatible(profile, own_profile, "the bag's")
        if recording.tagged:
            timelines = [tagged_timeline(recording, profile)]
            if timelines[0].ticks:
                check_publishers(recording, profile)
        elif self.tags is None:
            raise PaveError("PAVE did not record it, so give --task, --source and --outcome")
        else:
            check_publishers(recording, profile)
            timelines = untagged_timelines(recording, profile, self.tags)
            recording.notes += measured_action_notes(profile)
        shared = _Shared(recording, profile, "" if recording.tagged else key_of(self.tags))
        if recording.tagged or not self.splits:
            return [BagEpisode(self.name, recording.key, timelines[0], shared)]
        timelines = [timeline for timeline in timelines if timeline.ticks] or timelines[:1]
        return [
            BagEpisode(f"{self.name}#{number}", piece_key(recording.key, number, len(timelines)), timeline, shared)
            for number, timeline in enumerate(timelines, 1)
        ]


def piece_key(bag_key: str, number: int, count: int) -> str:
    """Return the source key of episode `number` of a bag. It includes `count`, so that a missing one is noticed."""
    return f"{bag_key}#{number}/{count}"


def split_key(source_key: str) -> tuple[str, int]:
    """Return the key of the whole bag that an episode came from, and the number of episodes in that bag."""
    bag_key, _, piece = source_key.partition("#")
    return bag_key, int(piece.partition("/")[2]) if piece else 1


@dataclass
class _Shared:
    """What the episodes of one bag have in common."""

    recording: Recording
    profile: Profile
    tags_key: str

    @cached_property
    def replay(self) -> Replay:
        return Replay(self.recording, self.profile)

    @cached_property
    def clock_notes(self) -> dict[str, str]:
        feeds = self.profile.observed
        if not self.recording.tagged:
            feeds += tuple(signal for signal in self.profile.action if not signal.on_change)
        return self.recording.clock_notes(feeds)


@dataclass(frozen=True)
class BagEpisode:
    """One episode of a bag that has been read. It is an `Input` that cannot be sent to another process."""

    name: str
    source_key: str
    timeline: Timeline
    shared: _Shared

    def claimed_key(self) -> str:
        return self.source_key

    def discard_mark(self) -> DiscardMark | None:
        return self.shared.recording.discard_mark

    def convert(self, spool: Spool) -> Converted | None:
        timeline = self.timeline
        recording = self.shared.recording
        profile = self.shared.profile
        if not timeline.ticks:
            # Ctrl-C records a stop, but no end. If nothing is missing before that stop, there never was a frame.
            stopped = any(event.kind == EventKind.STOP for event in timeline.events)
            if timeline.facts.ended or (stopped and not (recording.losses or timeline.lost_steps)):
                return None
            raise PaveError(f"no frames: {timeline.facts.reason}")
        check_length(timeline.facts, len(timeline.ticks))
        frames, images = self.shared.replay.frames(timeline)
        notes = [*recording.losses, *recording.notes, *self.shared.clock_notes.values()]
        if not recording.tagged:
            notes += masked_frame_notes(frames)
            if not timeline.facts.ended and not recording.losses:
                notes.append(f"{timeline.facts.reason}, so its outcome is unknown")
        own_profile = recording.own_profile
        return Converted(
            profile,
            timeline,
            frames,
            images,
            source_key=self.source_key,
            tags_key=self.shared.tags_key,
            own_profile=own_profile is not None and conversion_key(own_profile) == conversion_key(profile),
            notes=notes,
            remedies=self.shared.clock_notes,
            undos=recording.discard_mark.undos if recording.discard_mark else 0,
        )
