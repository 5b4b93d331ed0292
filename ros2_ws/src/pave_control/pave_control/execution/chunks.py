"""Which of the policy's actions run, and when it is asked for more.

A request commits the actions that are still queued, and the answer takes over at the row after them, however early or
late it comes. So chunks are joined by the steps executed, never by a guess at the latency.
"""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np

from pave_control.clocks import Clocks
from pave_control.execution.chunking import Chunking
from pave_core.arrays import Floats
from pave_core.episode import EpisodeFacts
from pave_core.messages.values import Chunk, ChunkRequest, Hazard, Origin
from pave_core.profile import Profile


class ChunkAction(NamedTuple):
    """One action of a chunk, with the chunk's id and the action's row in it."""

    action: Floats
    chunk_id: int
    chunk_index: int


class ChunkExecutor:
    """Requests chunks from the policy and hands out their actions, one a tick.

    At most one request is open. Ids never repeat, so the answer to a dropped request is recognised.
    """

    def __init__(self, profile: Profile, clocks: Clocks) -> None:
        self._clocks = clocks
        self._frame = profile.frame
        self._action_size = profile.action_size
        self._period_ns = profile.period_ns
        self._timeout_ms = profile.limits.inference_timeout_ms if profile.limits else 0.0
        self._last_id = self._requested_ns = 0
        self.chunking = Chunking()
        self.open_request: ChunkRequest | None = None
        self._waiting_since_ns: int | None = None
        self._queue: deque[ChunkAction] = deque()

    def clear(self) -> None:
        """Drop the queued actions and the request in flight."""
        self.open_request = self._waiting_since_ns = None
        self._queue.clear()

    def request(self, facts: EpisodeFacts) -> ChunkRequest | None:
        """Return the open request, if any. One is made now if only the actions to commit are left in the queue."""
        if self.open_request is None and len(self._queue) <= self.chunking.committed:
            self._last_id += 1
            committed = np.ravel([row.action for row in self._queue])
            self.open_request = ChunkRequest(
                stamp_ns=self._clocks.stamp(),
                episode_id=facts.id,
                chunk_id=self._last_id,
                instruction=facts.instruction,
                committed=committed,
            )
            self._requested_ns = self._clocks.steady()
            if self._waiting_since_ns is None:
                self._waiting_since_ns = self._requested_ns
        return self.open_request

    def deliver(self, chunk: Chunk, policy_id: str, scene_at_rest: bool) -> str:
        """Queue a chunk's actions. Return why the chunk was dropped, or an empty string if it was not.

        Raises `Hazard` if the policy is at fault. While `scene_at_rest`, nothing has moved yet, so an old observation
        is still true and a slow first inference is not late.
        """
        request = self.open_request
        if request is None or (chunk.episode_id, chunk.chunk_id) != (request.episode_id, request.chunk_id):
            return "it answers no open request"
        if chunk.error:
            raise Hazard(f"the policy failed: {chunk.error}", Origin.POLICY)
        if chunk.policy_id != policy_id:
            raise Hazard(f"the policy {chunk.policy_id} answered in an episode of {policy_id}", Origin.POLICY)
        if chunk.horizon < 1 or chunk.actions.size != chunk.horizon * self._action_size:
            shape = f"{chunk.horizon} actions of {self._action_size}"
            raise Hazard(f"the policy gave {chunk.actions.size} numbers for {shape}", Origin.POLICY)
        if chunk.frame_id != self._frame:
            raise Hazard(
                f"the policy's actions are in the frame {chunk.frame_id!r}, not {self._frame!r}", Origin.POLICY
            )
        if not np.isfinite(chunk.actions).all():
            raise Hazard("the policy gave an action that is not finite", Origin.POLICY)
        given = request.committed.size
        if chunk.actions.size <= given or not np.array_equal(chunk.actions[:given], request.committed):
            raise Hazard("the policy's chunk does not go on from the committed actions", Origin.POLICY)
        self.open_request = None
        age_ns = self._clocks.steady() - self._requested_ns
        if age_ns > chunk.horizon * self._period_ns and not scene_at_rest:
            return f"it came after {age_ns / 1e6:.0f} ms, later than its own length"
        rows = chunk.actions.reshape(chunk.horizon, -1)
        (committed, executed) = self.chunking
        end = min(chunk.horizon, committed + (executed or chunk.horizon))
        self._queue.extend(ChunkAction(rows[i], chunk.chunk_id, i) for i in range(given // self._action_size, end))
        self._waiting_since_ns = None
        return ""

    def next_action(self, facts: EpisodeFacts) -> ChunkAction | None:
        """Return this tick's action, or None to hold. Raises `Hazard` if no usable chunk comes within the timeout."""
        self.request(facts)
        if self._queue:
            return self._queue.popleft()
        since_ns = self._waiting_since_ns
        if since_ns is not None and self._clocks.steady() - since_ns > self._timeout_ms * 1e6:
            raise Hazard(f"no usable chunk came within {self._timeout_ms:g} ms", Origin.POLICY)
        return None
