"""Recording demonstrations that the robot's own teleoperation drives."""

from __future__ import annotations

import numpy as np

from pave_control.clocks import Clocks
from pave_control.controller import Controller, Timeouts
from pave_control.execution.chunking import Chunking
from pave_control.execution.chunks import ChunkAction
from pave_core.arrays import Floats
from pave_core.episode import EpisodeFacts, Kind, Source
from pave_core.messages.values import refuse
from pave_core.observation import in_space
from pave_core.profile import Profile

_WATCHING = "the robot's own teleoperation drives it, and PAVE only records"


class Watcher(Controller):
    """A controller that is never armed. Its actions are the targets that the robot says it accepted.

    A stop ends the episode's frames and is logged, but it cannot hold the robot.
    """

    def __init__(self, profile: Profile, clocks: Clocks, timeouts: Timeouts | None = None) -> None:
        super().__init__(profile, clocks, timeouts)
        self.lose_action("the robot's accepted targets have not arrived")

    @property
    def last_action(self) -> Floats:
        """The target that the robot last accepted; empty while it reports none. The measured state never stands in."""
        known = self._accepted.size and not self._state_fault
        return in_space(self._profile, self._accepted, self._posture) if known else np.empty(0)

    def sense_action(self, accepted: Floats) -> None:
        """Update the targets that the robot accepted, given as the joints of the profile's `action`."""
        self._accepted = accepted
        self._action_fault = ""

    def lose_action(self, cause: str) -> None:
        """Mark the accepted targets as unknown until the next `sense_action`."""
        self._accepted = np.empty(0)
        self._action_fault = cause

    def button(self, device: str, held: str, stamp_ns: int = 0) -> None:
        """Ignore the report, since no button can move the robot here."""

    def check_arm(self) -> None:
        refuse("arm", _WATCHING)

    def check_idle(self, verb: str) -> None:
        refuse(verb, self._stopped(), "an episode is open" if self.episode else "", self._action_fault)

    def start_episode(self, facts: EpisodeFacts, chunking: Chunking | None = None) -> None:
        if facts.kind != Kind.DEMONSTRATION:
            refuse("start", f"{_WATCHING} demonstrations")
        super().start_episode(facts)
        self.source = Source.DEMONSTRATION

    def _check(self) -> str:
        return super()._check() or self._action_fault

    def _move(self) -> ChunkAction | None:
        return ChunkAction(self.last_action, 0, 0)
