"""The controller node: the only one that decides what the robot does. It does nothing slow."""

from __future__ import annotations

from functools import partial

from rclpy.node import Node

from pave_control.controller import Controller, Timeouts
from pave_control.execution.latency import Latency
from pave_control.safety.command_layout import limits_of
from pave_control.safety.journal import Journal
from pave_control.vendor_teleop import Watcher
from pave_core.episode import EventKind, Source
from pave_core.messages.values import Chunk, ChunkRequest, Episode, Event, Hazard, Origin, Step
from pave_nodes.nodes.peers import Peers
from pave_nodes.nodes.senses import Senses
from pave_nodes.nodes.services import Parts, serve
from pave_nodes.ros import graph, parameters, running, timing
from pave_nodes.ros.heartbeat import Heartbeat
from pave_nodes.ros.parameters import Mode


class ControllerNode:
    """Feeds a `Controller` from the robot's topics, and ticks it at the profile's rate."""

    def __init__(self, node: Node) -> None:
        self._node = node
        setup = parameters.setup(node)
        clocks = timing.clocks(node)
        limits_of(setup.profile)
        number = partial(parameters.number, node)
        usual = Timeouts()
        operator_ms = number("operator_timeout_ms", usual.operator_ns / 1e6, "older operator input is a stop")
        step_ms = number("step_timeout_ms", usual.step_ns / 1e6, "how long a step outlives its own tick")
        node_ms = number("node_timeout_ms", 500, "a node that is silent for this long is a stop", lowest=200)
        timeouts = Timeouts(round(operator_ms * 1e6), round(step_ms * 1e6))
        self._controller = controller = (
            Watcher(setup.profile, clocks, timeouts)
            if setup.mode == Mode.WATCH
            else Controller(setup.profile, clocks, timeouts, dry_run=setup.mode == Mode.DRY_RUN)
        )
        controller.operator = parameters.text(node, "operator", "", "the name in the safety log, until `arm` gives one")
        controller.watchdog = self._watchdog
        state = parameters.state_folder(node, setup.platform)
        state.claim()
        self._journal = Journal(state, setup.platform)
        controller.restore(self._journal.read_latch())

        self._senses = Senses(node, setup.profile, controller)
        self._peers = Peers(node, setup, node_ms / 1e3)
        self._latency = Latency(clocks)
        self._requested: ChunkRequest | None = None
        self._publisher = graph.RecordPublisher(node, Step, Event, Episode, ChunkRequest)
        graph.subscribe_records(node, Chunk, self._on_chunk)
        parts = Parts(
            setup=setup,
            controller=controller,
            senses=self._senses,
            peers=self._peers,
            latency=self._latency,
            journal=self._journal,
            state=state,
        )
        self._services = serve(node, parts, self._flush)
        self._heartbeat = Heartbeat(node, "controller", setup, self._status, self._figures)
        timing.robot_timer(node, setup.profile.period_ns / 1e9, self._tick)
        running.go_first(node)
        node.get_logger().info(f"{setup.platform}, mode {setup.mode}; the safety log is {state.log}")
        if controller.stop_cause:
            node.get_logger().warning(f"still stopped: {controller.stop_cause}")

    def close(self) -> None:
        """Stop the robot if it is armed, and write that stop to the disk."""
        try:
            if self._controller.token or self._controller.episode:
                self._controller.stop("the controller was shut down", Origin.CONTROLLER)
            self._flush()
            self._heartbeat.farewell()
        finally:
            for line in self._journal.close():
                self._node.get_logger().error(f"not in the safety log: {line}")

    def _status(self) -> dict[str, object]:
        controller = self._controller
        return {
            "token": controller.token,
            "fault": controller.stop_cause,
            "warning": self._journal.fault or self._senses.faults.fault() or controller.sensing_fault,
            "activity": controller.activity.value,
            "episode_id": controller.episode.id if controller.episode else "",
            "frames": controller.frames,
            "supervision": self._peers.supervision,
        }

    def _figures(self) -> dict[str, object]:
        return {"policy_p99_ms": f"{self._latency.p99_ms:.1f}"}

    def _watchdog(self) -> None:
        fault = self._senses.faults.fault()
        if fault:
            raise Hazard(fault, Origin.ROBOT)
        fault = self._journal.fault
        if fault:
            raise Hazard(fault, Origin.CONTROLLER)
        facts = self._controller.episode
        excused = Origin.POLICY if self._services.loading else None
        self._peers.check(self._controller.token, facts.id if facts else "", facts.policy_id if facts else "", excused)

    def _tick(self) -> None:
        began_ns = graph.now_ns(self._node)
        self._peers.poll()
        self._senses.robot()
        self._senses.operator()
        self._controller.tick(began_ns)
        self._flush()
        self._ask_policy()

    def _flush(self) -> None:
        """Publish the controller's pending records, and then log them and save the stop latch.

        Publishing comes first, because the driver must hear of a stop before anything else is done about it.
        """
        records = self._controller.drain()
        for record in records:
            self._publisher.publish(record)
        for record in records:
            if isinstance(record, Event):
                self._journal.log(record)
            self._tell(record)
        self._journal.keep(self._services.latch())

    def _ask_policy(self) -> None:
        policy = self._peers.status(Origin.POLICY)
        request = self._controller.open_request
        if self._controller.episode is None and policy is not None and policy.policy_id:
            self._latency.watch(f"{policy.instance} {policy.policy_id}", policy.max_latency_ns)
            request = self._latency.probe()
        if request is not None and request is not self._requested:
            self._publisher.publish(request)
            self._latency.asked(request)
            self._requested = request

    def _on_chunk(self, chunk: Chunk) -> None:
        self._latency.answered(chunk)
        if not chunk.episode_id:
            self._ask_policy()
        elif dropped := self._controller.deliver(chunk):
            self._flush()
            if self._controller.source != Source.POLICY:  # Most episodes end with a chunk on its way.
                return
            self._node.get_logger().warning(f"dropped chunk {chunk.chunk_id}: {dropped}", throttle_duration_sec=1)

    def _tell(self, record: Step | Event | Episode) -> None:
        logger = self._node.get_logger()
        if isinstance(record, Event) and record.kind == EventKind.STOP:
            logger.warning(f"stopped by the {record.origin}: {record.cause}")
        elif isinstance(record, Event):
            logger.info(f"{record.kind} {record.cause}".strip())
        elif isinstance(record, Episode) and record.facts.ended:
            logger.info(f"episode {record.facts.id} ended: {record.facts.outcome} {record.facts.reason}".strip())


def main() -> None:
    """Run the node."""
    running.run("pave_controller", ControllerNode, stops_robot=True)
