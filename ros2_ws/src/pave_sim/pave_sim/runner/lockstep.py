"""One episode on the rig, into one bag, faster than real time."""

from __future__ import annotations

from pathlib import Path

from pave_bags.writer import BagWriter
from pave_control.execution.chunking import Chunking
from pave_core.episode import EpisodeFacts, Kind
from pave_core.profile import Profile
from pave_sim.runner.rig import Rig
from pave_sim.twin import Twin


class LockStep(Rig):
    """A rig that is armed, and whose episode has started."""

    def __init__(
        self,
        profile: Profile,
        twin: Twin,
        facts: EpisodeFacts,
        bag: Path | None = None,
        shown: Twin | None = None,
        chunking: Chunking | None = None,
    ) -> None:
        """Arm and start the episode.

        `twin` must be reset to its layout, and `bag` is the folder to record in, if any.
        """
        super().__init__(profile, twin, shown)
        self._writer = None if bag is None else BagWriter(bag, profile, facts.id, self.store)
        self.record = self._writer.write if self._writer else None
        self.follower.arm(self.controller.arm())
        self.controller.start_episode(facts, chunking)
        if facts.kind == Kind.DEMONSTRATION:
            self.controller.take_over(absolute=True)

    def close(self) -> None:
        """Record how the episode ended, and close its bag."""
        self.flush()
        if self._writer is not None:
            self._writer.close()
