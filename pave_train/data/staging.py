"""Converting one bag into a file that is not yet part of a dataset. This is what runs on every core."""

from __future__ import annotations

import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from pave_core.errors import PaveError
from pave_core.files import key_of
from pave_core.profile import Profile
from pave_train.bags.bag import Bag
from pave_train.data.compatibility import CONVERTER_VERSION, check_compatible, conversion_key
from pave_train.data.frames import build_frames
from pave_train.data.layout import Header, Provenance, write_episode
from pave_train.data.recording import Recording
from pave_train.data.tagged import tagged_timeline
from pave_train.data.untagged import Tags, untagged_timeline

_FILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


@dataclass(frozen=True)
class Job:
    """A bag, and the file to write its episode to."""

    bag: Bag
    profile: Profile | None
    tags: Tags | None
    file: Path


@dataclass(frozen=True)
class Staged:
    """An episode that has been written."""

    header: Header
    profile: Profile
    invalid_frames: int


def stage(job: Job) -> Staged | PaveError | None:
    """Convert a bag. None means that its episode ended before its first frame. An error is returned, not raised."""
    try:
        return _stage(job)
    except PaveError as error:
        return error
    except OSError as error:
        return PaveError(str(error))
    except Exception as error:  # Whatever one bag holds, it must not cost the others.
        if os.environ.get("PAVE_DEBUG"):
            raise
        return PaveError(f"cannot be converted ({type(error).__name__}: {error})")


def _stage(job: Job) -> Staged | None:
    recording = Recording(job.bag, job.profile)
    own_profile = recording.own_profile
    if (profile := job.profile or own_profile) is None:
        raise PaveError("; ".join([*recording.losses[:1], "it holds no robot profile, so give one with --robot"]))
    if own_profile is not None:
        check_compatible(profile, own_profile, "the bag's")
    if recording.tagged:
        timeline = tagged_timeline(recording, profile)
    elif job.tags is None:
        raise PaveError("PAVE did not record it, so give --task, --source and --outcome")
    else:
        timeline = untagged_timeline(recording, profile, job.tags)
    facts = timeline.facts
    if not _FILE_NAME.fullmatch(facts.id):
        raise PaveError(f"the episode's id {facts.id!r} is not 1 to 128 letters, digits, dots, dashes or underscores")
    if not timeline.ticks:
        if facts.ended:
            return None
        raise PaveError(f"no frames: {facts.reason}")

    frames, images = build_frames(recording, profile, timeline)
    # The recording itself may say that every frame is at fault.
    if not frames.valid.any() and not facts.outcome.excluded and not all(tick.fault for tick in timeline.ticks):
        # Nearly always a wrong profile or clock, which should not pass as a success.
        reason = Counter(frames.invalid_reason.tolist()).most_common(1)[0][0]
        raise PaveError(f"none of its {len(frames.valid)} frames is valid: {reason}")
    provenance = Provenance(
        bag=job.bag.path.resolve().name,
        bag_key=recording.key,
        converter_version=CONVERTER_VERSION,
        profile_key=conversion_key(profile),
        own_profile=own_profile is not None and conversion_key(own_profile) == conversion_key(profile),
        tags_key="" if recording.tagged else key_of(job.tags),
        lost_steps=timeline.lost_steps,
        notes=tuple(dict.fromkeys(recording.losses + recording.notes)),
    )
    header = write_episode(job.file, facts, timeline.events, frames, images, provenance)
    return Staged(header, profile, int((~frames.valid).sum()))
