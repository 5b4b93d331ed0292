"""Chunk execution in the paper's mode: execute every action, then hold and ask for the next chunk."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pave_control.clocks import Clocks
from pave_control.records import Chunk, ChunkRequest, Hazard, Origin
from pave_core.arrays import Floats
from pave_core.episode import EpisodeFacts
from pave_core.profile import Profile


class ChunkAction(NamedTuple):
    """One row of a chunk."""

    action: Floats
    chunk_id: int
    chunk_index: int


class ChunkExecutor:
    """Holds at most one request or one chunk. Ids never repeat, so a dropped request's answer is recognised."""

    def __init__(self, profile: Profile, clocks: Clocks) -> None:
        self._clocks, self._frame = clocks, profile.frame
        self._action_size = profile.action_size
        self._period_ns = profile.period_ns
        self._timeout_ms = profile.limits.inference_timeout_ms if profile.limits else 0.0
        self._last_id = self._requested_ns = 0
        self._request: ChunkRequest | None = None
        self._waiting_since_ns: int | None = None
        self._actions: Floats = np.empty((0, self._action_size))
        self._index = 0

    def clear(self) -> None:
        """Drop the queued actions and the request in flight."""
        self._request = self._waiting_since_ns = None
        self._index = len(self._actions)

    def request(self, facts: EpisodeFacts) -> ChunkRequest | None:
        """The request that awaits an answer, made now if the last chunk is used up."""
        if self._request is None and self._index == len(self._actions):
            self._last_id += 1
            self._request = ChunkRequest(self._clocks.stamp(), facts.id, self._last_id, facts.instruction)
            self._requested_ns = self._clocks.steady()
            if self._waiting_since_ns is None:
                self._waiting_since_ns = self._requested_ns
        return self._request

    def deliver(self, chunk: Chunk, policy_id: str, scene_at_rest: bool) -> str:
        """Queue an answer. Returns why it was dropped, or nothing; raises `Hazard` if the policy is at fault.

        While `scene_at_rest`, nothing has moved yet, so an old observation is still true and a slow first inference
        is not late.
        """
        request = self._request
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
        self._request = None
        age_ns = self._clocks.steady() - self._requested_ns
        if age_ns > chunk.horizon * self._period_ns and not scene_at_rest:
            return f"it came after {age_ns / 1e6:.0f} ms, later than its own length"
        self._actions, self._index = chunk.actions.reshape(chunk.horizon, self._action_size), 0
        self._waiting_since_ns = None
        return ""

    def next_action(self, facts: EpisodeFacts) -> ChunkAction | None:
        """This tick's action, or None to hold. Raises `Hazard` when the wait for a usable chunk is too long."""
        if self.request(facts) is None:
            self._index += 1
            return ChunkAction(self._actions[self._index - 1], self._last_id, self._index - 1)
        since_ns = self._waiting_since_ns
        if since_ns is not None and self._clocks.steady() - since_ns > self._timeout_ms * 1e6:
            raise Hazard(f"no usable chunk came within {self._timeout_ms:g} ms", Origin.POLICY)
        return None
