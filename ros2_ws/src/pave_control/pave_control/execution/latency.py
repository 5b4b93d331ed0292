"""The policy's latency, as the controller sees it. Between episodes it is measured with probe requests."""

from __future__ import annotations

from collections import deque

import numpy as np

from pave_control.clocks import Clocks
from pave_core.messages.values import Chunk, ChunkRequest

LEAST_SAMPLES = 20
WINDOW = 100
_RETRY_NS = 90_000_000
_IDLE_PERIOD_NS = 1_000_000_000
_GIVE_UP_NS = 5_000_000_000


class Latency:
    """The last `WINDOW` times from a request to its answer, in episodes and between them."""

    def __init__(self, clocks: Clocks) -> None:
        self._clocks = clocks
        self._samples_ns: deque[int] = deque(maxlen=WINDOW)
        self._policy = self._error = ""
        self._limit_ns = self._probes = self._asked_ns = 0
        self._awaited: tuple[str, int] | None = None

    @property
    def p99_ms(self) -> float:
        """The 99th percentile of the measured latencies; NaN before the first answer."""
        return float(np.percentile(self._samples_ns, 99)) / 1e6 if self._samples_ns else float("nan")

    def watch(self, policy: str, limit_ns: int) -> None:
        """Set the policy that answers, and the latency that it was trained for. A new policy is measured anew."""
        if policy != self._policy:
            self._samples_ns.clear()
            self._awaited = None
        self._policy = policy
        self._limit_ns = limit_ns

    def probe(self) -> ChunkRequest | None:
        """Return a probe request, which belongs to no episode, if one is due.

        Probes follow each other quickly while `fault` reports anything, and otherwise once a second.
        """
        pause_ns = _GIVE_UP_NS if self._awaited else _IDLE_PERIOD_NS
        if not self._awaited and self._unproven:
            pause_ns = _RETRY_NS if self._error or len(self._samples_ns) >= LEAST_SAMPLES else 0
        if self._clocks.steady() - self._asked_ns < pause_ns:
            return None
        self._probes += 1
        return ChunkRequest(self._clocks.stamp(), "", self._probes, "")

    def asked(self, request: ChunkRequest) -> None:
        """Start timing a request that is being sent."""
        self._awaited = (request.episode_id, request.chunk_id)
        self._asked_ns = self._clocks.steady()

    def answered(self, chunk: Chunk) -> None:
        """Record the latency, or the error, of the awaited answer. Any other chunk is ignored."""
        if (chunk.episode_id, chunk.chunk_id) == self._awaited:
            self._awaited = None
            self._error = chunk.error
            if not chunk.error:
                self._samples_ns.append(self._clocks.steady() - self._asked_ns)

    def fault(self) -> str:
        """Return why the policy may not drive yet, or an empty string if it may."""
        if len(self._samples_ns) < LEAST_SAMPLES:
            return self._error or f"the policy's latency is being measured ({len(self._samples_ns)}/{LEAST_SAMPLES})"
        limit_ms = self._limit_ns / 1e6
        too_slow = f"the policy's p99 latency is {self.p99_ms:.0f} ms, but it was trained for {limit_ms:g} ms"
        return too_slow if self._unproven else ""

    @property
    def _unproven(self) -> bool:
        return len(self._samples_ns) < LEAST_SAMPLES or self.p99_ms * 1e6 > self._limit_ns
