"""Reading the episode of a closed bag that PAVE recorded, from the file's end so that a large bag costs little."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from rosbags.serde import SerdeError

from pave_bags.layout import read_discard_mark
from pave_bags.storage.mcap_file import read_mcap_backward
from pave_bags.storage.mcap_scan import only_mcap
from pave_core.episode import EPISODE_TOPIC, STEP_TOPIC, EpisodeFacts
from pave_core.errors import PaveError, reason
from pave_core.messages.ros_types import typestore
from pave_core.messages.wire import facts_from_message
from pave_core.observation import Message, stamp_ns


class OwnEpisode(NamedTuple):
    """An episode as it is stored."""

    facts: EpisodeFacts
    """The last facts that the bag states, with its discard mark applied."""
    stamp_ns: int
    has_frames: bool
    """Whether any step was more than a hold. If none was, conversion leaves the episode out."""


def read_own_episode(bag: Path) -> OwnEpisode:
    """Read the episode in a bag's folder, or raise `PaveError`."""
    try:
        last, has_frames = _read_end(only_mcap(bag))
    except OSError as error:
        raise PaveError(f"{bag}: {reason(error)}") from None
    except (PaveError, SerdeError, KeyError) as error:
        raise PaveError(f"{bag}: {str(error).removeprefix(f'{bag}: ')}") from None
    facts = facts_from_message(last)
    mark = read_discard_mark(bag)
    return OwnEpisode(mark.applied_to(facts) if mark else facts, stamp_ns(last), has_frames)


def _read_end(file: Path) -> tuple[Message, bool]:
    """Return the last message about the episode, and whether any of the episode's steps was more than a hold."""
    store = typestore()
    last: Message | None = None
    moved: set[str] = set()
    for topic, _, data in read_mcap_backward(file):
        if topic.name == EPISODE_TOPIC and last is None:
            last = store.deserialize_cdr(data, topic.type)
        elif topic.name == STEP_TOPIC:
            step: Message = store.deserialize_cdr(data, topic.type)
            if not step.held:
                moved.add(step.episode_id)
        if last is not None and last.id in moved:
            return last, True
    if last is None:
        raise PaveError(f"it has no message on {EPISODE_TOPIC}")
    return last, False
