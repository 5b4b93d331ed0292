"""How a policy's chunks follow each other: in real time, or with a wait for each, as in the paper."""

from __future__ import annotations

import math
from typing import NamedTuple

from pave_core.bundle.manifest import RobotInterface
from pave_core.episode import Execution
from pave_core.errors import PaveError


class Chunking(NamedTuple):
    """The default executes all of a chunk, and then waits for the next."""

    committed: int = 0
    """The actions that run while the next chunk is computed, and that it starts with."""
    executed: int = 0
    """The actions from one request to the next; 0 for as many as a chunk allows."""

    @classmethod
    def choose(
        cls, interface: RobotInterface, execution: Execution = Execution.AUTO, committed: int = 0, executed: int = 0
    ) -> Chunking:
        """What a policy can do of what is asked. A 0 asks for its usual count, as far as the other allows."""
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
        return Execution.REAL_TIME if self.committed else Execution.WAIT

    def max_latency_ms(self, interface: RobotInterface) -> float:
        """The longest that an answer should take. In real time, the robot holds for a later one."""
        return min(interface.max_latency_ms, self.committed * 1e3 / interface.rate_hz or math.inf)
