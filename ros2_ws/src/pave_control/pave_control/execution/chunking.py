"""How a policy's chunks follow each other: in real time, or with a wait for each, as in the paper."""

from __future__ import annotations

import math
from typing import NamedTuple

from pave_core.bundle.manifest import RobotInterface
from pave_core.episode import Execution
from pave_core.errors import PaveError


class Chunking(NamedTuple):
    """How many of a chunk's actions are committed and executed. By default all run, and then the robot waits."""

    committed: int = 0
    """The number of actions that run while the next chunk is computed. That chunk starts with them."""
    executed: int = 0
    """The number of actions from one request to the next; 0 for as many as a chunk allows."""

    @classmethod
    def choose(
        cls, interface: RobotInterface, execution: Execution = Execution.AUTO, committed: int = 0, executed: int = 0
    ) -> Chunking:
        """Return the chunking that is asked for, or raise `PaveError` if the policy cannot run it.

        A count of 0 stands for the policy's usual count, as far as the other count allows.
        """
        most = 0 if execution == Execution.WAIT else interface.max_delay
        if execution == Execution.REAL_TIME and not most:
            raise PaveError("the policy was trained with max_delay 0, so it cannot run in real time")
        if not 0 <= committed <= most:
            raise PaveError(f"{committed} committed actions are asked for; this policy and execution allow {most}")
        committed = committed or min(interface.usual_committed or most, most)
        longest = interface.horizon - committed
        if executed and not committed <= executed <= longest:
            raise PaveError(f"{executed} executed actions are asked for; it must be {max(1, committed)} to {longest}")
        usual = max(committed, min(interface.usual_executed or longest, longest))
        return cls(committed, executed or usual)

    def __str__(self) -> str:
        return f"{self.execution}{self.committed or ''}x{self.executed}"

    @property
    def execution(self) -> Execution:
        """Real-time execution if any actions are committed, and otherwise a wait for each chunk."""
        return Execution.REAL_TIME if self.committed else Execution.WAIT

    def max_latency_ms(self, interface: RobotInterface) -> float:
        """Return the longest that the policy should take to answer. In real time, a later answer holds the robot."""
        return min(interface.max_latency_ms, self.committed * 1e3 / interface.rate_hz or math.inf)
