"""The policy node: answers each chunk request from a fresh observation."""

from __future__ import annotations

import time
from pathlib import Path

import numpy as np
from rclpy.node import Node

from pave_control.records import Chunk, ChunkRequest
from pave_core.episode import Platform
from pave_core.errors import InvalidFrameError, PaveError
from pave_core.observation import Observer
from pave_core.policy import Policy
from pave_nodes import graph, running
from pave_nodes.robot_topics import NewestMessages

PATIENCE_NS = 200_000_000
"""How long a request waits for a sound observation. One late or cut message is no reason to stop."""


class PolicyNode:
    """Inference blocks this process alone; the controller holds the robot meanwhile."""

    def __init__(self, node: Node) -> None:
        self._node = node
        profile, platform = running.profile_parameter(node), running.platform_parameter(node)
        bundle = Path(running.text_parameter(node, "bundle", "", "the folder that `pave export` wrote"))
        runtime = running.text_parameter(node, "runtime", "onnx", "what executes the bundle's graph")
        delay_ms = running.number_parameter(node, "inference_delay_ms", 0, "added to each inference, for trials", 0)
        self._delay_s = delay_ms / 1e3
        self._rng = np.random.default_rng(int(running.number_parameter(node, "seed", 0, "of the flow's noise", 0)))
        self._publisher = graph.RecordPublisher(node, Chunk)
        self._policy = Policy(bundle, profile, runtime)
        if platform == Platform.HARDWARE and Platform.HARDWARE not in self._policy.manifest.lineage.platforms:
            raise PaveError(f"{bundle}: trained only on the twin, so it may not drive hardware")

        self._observer = Observer(profile, keep=4)
        self._has_observed = False
        self._waiting: tuple[ChunkRequest, int] | None = None
        self._retry = node.create_timer(0.01, self._answer)
        self._retry.cancel()
        self._robot = NewestMessages(node, profile.observation_topics, self._observer.add)
        graph.subscribe_records(node, ChunkRequest, self._on_request)
        graph.Heartbeat(node, "policy", self._status)
        node.get_logger().info(f"loaded the policy {self._policy.id} into the {runtime} runtime")

    def close(self) -> None:
        """Tell the controller at once that its open request will not be answered."""
        if self._waiting is not None:
            self._publisher.publish(
                self._waiting[0].refuse(self._policy.id, graph.now_ns(self._node), "it was shut down")
            )

    def _status(self) -> dict[str, str]:
        fault = ""
        if not self._has_observed:
            try:
                self._observer.at(self._robot.poll())
                self._has_observed = True
            except InvalidFrameError as error:
                fault = str(error)
        return {"policy_id": self._policy.id, "fault": fault}

    def _on_request(self, request: ChunkRequest) -> None:
        self._waiting = request, graph.now_ns(self._node)
        self._retry.reset()
        self._answer()

    def _answer(self) -> None:
        if self._waiting is None:
            return
        (request, received_ns), now_ns = self._waiting, self._robot.poll()
        started_ns = time.monotonic_ns()
        try:
            observation = self._observer.at(now_ns)
            actions = self._policy.act(observation, request.instruction, self._rng)
            time.sleep(self._delay_s)
            chunk = request.answer(self._policy.id, now_ns, observation, actions, time.monotonic_ns() - started_ns)
        except PaveError as error:
            if isinstance(error, InvalidFrameError) and now_ns - received_ns < PATIENCE_NS:
                return
            chunk = request.refuse(self._policy.id, now_ns, str(error))
        self._waiting = None
        self._retry.cancel()
        self._publisher.publish(chunk)


def main() -> None:
    """Run the node."""
    running.run("pave_policy", PolicyNode)
