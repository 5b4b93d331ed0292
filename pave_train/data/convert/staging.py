"""Converting one recording into a file that is not yet part of a dataset. This is what runs on every core."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from pave_bags.layout import DiscardMark
from pave_core.errors import PaveError
from pave_core.profile import Profile
from pave_train.data.compatibility import CONVERTER_VERSION, conversion_key
from pave_train.data.convert.spool import Spool
from pave_train.data.convert.ticks.timeline import Timeline
from pave_train.data.layout import Frames, Header, Images, Provenance, write_episode

_FILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


@dataclass(frozen=True)
class Converted:
    """An episode, before it is written."""

    profile: Profile
    timeline: Timeline
    frames: Frames
    images: Images
    source_key: str
    """A hash of the recording that the episode was read from."""
    tags_key: str
    own_profile: bool = False
    notes: Sequence[str] = ()
    remedies: Mapping[str, str] = field(default_factory=dict)
    """By topic, what to add to the error if that topic leaves no frame valid."""
    undos: int = 0
    """How many discards of the episode have been undone, according to the bag's discard mark."""


class Input(Protocol):
    """One episode in some format: a bag, or an episode of an HDF5 file or a LeRobot dataset. It must be picklable."""

    @property
    def name(self) -> str:
        """The input's location, as shown to the user."""

    def claimed_key(self) -> str:
        """Return the `source_key` that converting the input would give."""

    def discard_mark(self) -> DiscardMark | None:
        """Return the input's discard mark, if it has one."""

    def convert(self, spool: Spool) -> Converted | None:
        """Read the episode, keeping its images in `spool`. Return None if it ended before its first frame.

        An error need give only the cause, since the caller adds the input's name.
        """


@dataclass(frozen=True)
class Job:
    """An input, and the file to write its episode to."""

    input: Input
    file: Path


@dataclass(frozen=True)
class Staged:
    """An episode that has been written."""

    header: Header
    profile: Profile
    invalid_frames: int


def stage(job: Job) -> Staged | PaveError | None:
    """Convert a job's input, and write the episode to the job's file.

    Return None if the episode ended before its first frame. An error is returned, not raised.
    """
    try:
        with closing(Spool(job.file.parent)) as spool:
            converted = job.input.convert(spool)
            return None if converted is None else _write(converted, job)
    except PaveError as error:
        return error
    except OSError as error:
        return PaveError(str(error))
    except Exception as error:  # One bad input must not stop the conversion of the others.
        if os.environ.get("PAVE_DEBUG"):
            raise
        return PaveError(f"cannot be converted ({type(error).__name__}: {error})")


def _write(converted: Converted, job: Job) -> Staged:
    timeline = converted.timeline
    frames = converted.frames
    facts = converted.timeline.facts
    if not _FILE_NAME.fullmatch(facts.id):
        raise PaveError(f"the episode's id {facts.id!r} is not 1 to 128 letters, digits, dots, dashes or underscores")
    # A PAVE bag may itself say that every frame is at fault.
    explained = not converted.tags_key and all(tick.fault for tick in timeline.ticks)
    if not frames.valid.any() and not facts.outcome.excluded and not explained:
        # Nearly always a wrong profile or clock, which should not pass as a success.
        reason = Counter(frames.invalid_reason.tolist()).most_common(1)[0][0]
        remedy = converted.remedies.get(reason.partition(": ")[0])
        raise PaveError(
            f"none of its {len(frames.valid)} frames is valid: {reason}" + (f" ({remedy})" if remedy else "")
        )
    provenance = Provenance(
        bag=Path(job.input.name).absolute().name,
        bag_key=converted.source_key,
        converter_version=CONVERTER_VERSION,
        profile_key=conversion_key(converted.profile),
        own_profile=converted.own_profile,
        tags_key=converted.tags_key,
        lost_steps=timeline.lost_steps,
        inference_ms=timeline.inference_ms,
        undos=converted.undos,
        notes=tuple(dict.fromkeys(converted.notes)),
    )
    header = write_episode(job.file, facts, timeline.events, frames, converted.images, provenance)
    return Staged(header, converted.profile, int((~frames.valid).sum()))
