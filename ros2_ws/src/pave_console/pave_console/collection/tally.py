"""The episodes that count toward a round: those in the folder of bags, and those heard of since."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Container
from pathlib import Path

from pave_bags.layout import CHECKSUMS
from pave_bags.own_episode import OwnEpisode, read_own_episode
from pave_console.stack import Snapshot
from pave_core.episode import EpisodeFacts, Kind, Outcome
from pave_core.errors import PaveError

_READ_AGAIN_S = 1.0


class Tally:
    """Tracks a folder's episodes, and which of them count toward a round's target.

    A rollout counts if it succeeded or failed, since it then has a return. A demonstration counts if it succeeded.
    Neither counts without a frame.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.episodes: dict[str, EpisodeFacts] = {}
        """The known episodes by id, oldest first."""
        self._bags: dict[Path, OwnEpisode | None] = {}
        """The episode in each bag that has been read, or None for a bag that cannot be read."""
        self._with_frames: set[str] = set()
        self._read_s: float | None = None

    @property
    def ready(self) -> bool:
        """Whether the bags have been read."""
        return self._read_s is not None

    @property
    def unreadable(self) -> int:
        """How many bags are left out because they are damaged. Conversion names them."""
        return sum(stored is None for stored in self._bags.values())

    def has_frames(self, facts: EpisodeFacts) -> bool:
        """Say whether an episode has recorded anything. Conversion leaves out one that has not."""
        return facts.id in self._with_frames

    def counts(self, facts: EpisodeFacts) -> bool:
        """Say whether an episode that has ended brings its round nearer to the target."""
        returned = facts.kind == Kind.ROLLOUT and facts.outcome == Outcome.FAILURE
        return self.has_frames(facts) and (facts.outcome == Outcome.SUCCESS or returned)

    def hear(self, facts: EpisodeFacts) -> None:
        """Record an episode's facts, as the controller has announced them."""
        self.episodes[facts.id] = facts

    async def keep(self, snapshot: Snapshot) -> None:
        """Follow the open episode, and read the bags when that is due."""
        if snapshot.episode_id and snapshot.frames:
            self._with_frames.add(snapshot.episode_id)
        if self._read_s is None or (time.monotonic() - self._read_s > _READ_AGAIN_S and self._in_doubt()):
            self._bags |= await asyncio.to_thread(_read_bags, self._folder, self._bags)
            self._read_s = time.monotonic()
            stored = sorted(filter(None, self._bags.values()), key=lambda episode: episode.stamp_ns)
            self._with_frames |= {episode.facts.id for episode in stored if episode.has_frames}
            self.episodes = {episode.facts.id: episode.facts for episode in stored} | self.episodes

    def _in_doubt(self) -> bool:
        """Return whether only its unread bag can tell if the last episode has frames.

        An episode's only frames may fall between two snapshots, so one that showed none waits for its bag.
        """
        last = next(reversed(self.episodes.values()), None)
        if last is None or not last.ended or self.has_frames(last):
            return False
        return all(stored is None or stored.facts.id != last.id for stored in self._bags.values())


def _read_bags(folder: Path, known: Container[Path]) -> dict[Path, OwnEpisode | None]:
    """Read PAVE's closed bags that are not `known` yet.

    They may lie at any depth, since a workspace keeps those of `pave collect` in one folder for each round.
    """
    bags: dict[Path, OwnEpisode | None] = {}
    for checksums in folder.rglob(CHECKSUMS):
        bag = checksums.parent
        hidden = any(part.startswith(".") for part in bag.relative_to(folder).parts)
        if hidden or bag in known:
            continue
        try:
            bags[bag] = read_own_episode(bag)
        except PaveError:
            bags[bag] = None
    return bags
