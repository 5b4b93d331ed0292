"""The running nodes, as the console sees them."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

import numpy as np
from rcl_interfaces.srv import SetParameters
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.task import Future as RosFuture

from pave_console.page.streams import StreamWatch
from pave_console.stack import DEVICE, Answer, Health, Snapshot
from pave_control.execution.latency import WINDOW
from pave_control.teleop.takeover import Form
from pave_core.arrays import Floats
from pave_core.episode import Source
from pave_core.errors import PaveError
from pave_core.messages import wire
from pave_core.messages.values import Activity, Chunk, Episode, Event, Origin, Step
from pave_core.observation import stamp_ns
from pave_core.robots import s1
from pave_msgs import msg
from pave_nodes.nodes.peers import Peers
from pave_nodes.ros import graph
from pave_nodes.ros.parameters import Mode, Setup
from pave_nodes.ros.polling import NewestMessages, Polled


class RosStack:
    """Implements `pave_console.stack.Stack` over ROS. `look` and the service calls run on the node's thread."""

    def __init__(self, node: Node, setup: Setup, timeout_s: float) -> None:
        self._node = node
        self._peers = Peers(node, setup, timeout_s)
        self.snapshot = Snapshot()
        self.profile = setup.profile
        self.platform = setup.platform
        self.mode = str(setup.mode)
        self._expected = {Origin.RECORDER} | ({Origin.DRIVER} if setup.mode != Mode.WATCH else set())
        self._watch = StreamWatch(setup.profile)
        self._robot = NewestMessages(node, self._watch.topics, self._watch.add)
        self._steps = Polled(node, msg.Step, graph.record_topic(Step), graph.NEWEST)
        self._chunks = Polled(node, msg.Chunk, graph.record_topic(Chunk), graph.EVERY_SENSED)
        self._events = Polled(node, msg.Event, graph.record_topic(Event), graph.RELIABLE)
        self._episodes = Polled(node, msg.Episode, graph.record_topic(Episode), graph.RELIABLE)
        self._step = msg.Step(source=Source.NONE.value)
        self._timed_policy = ""
        self._inference_ms: deque[float] = deque(maxlen=WINDOW)
        self._news: deque[Event | Episode] = deque()
        self._buttons = node.create_publisher(msg.Button, graph.BUTTON_TOPIC, 10)
        self._targets = node.create_publisher(msg.OperatorTarget, graph.TARGET_TOPIC, 10)
        self._clients = {name: node.create_client(service, f"pave/{name}") for name, service in graph.SERVICES.items()}
        self._calls: deque[tuple[str, Mapping[str, object], Future[Answer]]] = deque()
        self._wake = node.create_guard_condition(self._send_calls)
        self._setter = node.create_client(SetParameters, "pave_operator/set_parameters")
        self._gamepad_episode: Mapping[str, object] = {}
        self._gamepad_told: tuple[str, Mapping[str, object]] = "", {}

    def news(self) -> list[Event | Episode]:
        return [self._news.popleft() for _ in range(len(self._news))]

    def call(self, service: str, fields: Mapping[str, object]) -> Future[Answer]:
        future = Future[Answer]()
        self._calls.append((service, fields, future))
        self._wake.trigger()
        return future

    def steer(self, held: str, rates: Floats | None, idle_arm: str, age_ns: int) -> None:
        header = graph.header(max(1, graph.now_ns(self._node) - age_ns), s1.FRAME)
        self._buttons.publish(msg.Button(header=header, device=DEVICE, held=held))
        if rates is not None:
            fields = {"device": DEVICE, "form": Form.RATE.value, "target": rates.tolist(), "idle_arm": idle_arm}
            self._targets.publish(msg.OperatorTarget(header=header, **fields))

    def set_gamepad_episode(self, fields: Mapping[str, object]) -> None:
        self._gamepad_episode = fields

    def look(self, watched: bool) -> None:
        """Refresh `snapshot`. The robot's own streams are read only if `watched`, which means that a page is open."""
        self._peers.poll()
        self._listen()
        streams, images = self._watch.at(self._robot.poll()) if watched else ((), {})
        controller, driver, policy, recorder, operator = (
            self._peers.status(name) or msg.Status()
            for name in (Origin.CONTROLLER, Origin.DRIVER, Origin.POLICY, Origin.RECORDER, Origin.OPERATOR)
        )
        self._expected |= {name for name in (Origin.POLICY, Origin.OPERATOR) if self._peers.status(name)}
        self.snapshot = Snapshot(
            activity=next((each for each in Activity if each == controller.activity), None),
            stop_cause=controller.fault,
            warning=controller.warning or driver.warning,
            supervision=controller.supervision,
            in_control=next((each for each in Source if each == self._step.source), Source.NONE),
            moving=not self._step.held,
            command=np.array(self._step.joint_target),
            episode_id=controller.episode_id,
            frames=controller.frames,
            policy_id=policy.policy_id,
            policy_round=policy.policy_round,
            inference_ms=tuple(self._inference_ms) if self._timed_policy == policy.policy_id else (),
            inference_limit_ms=policy.max_latency_ns / 1e6,
            free_mb=recorder.free_mb if recorder.node else None,
            streams=streams,
            nodes=tuple(map(self._health, sorted(self._expected))),
            images=images,
            has_gamepad=bool(operator.node),
            taken_s=time.monotonic(),
        )
        self._tell_gamepad(operator.instance)

    def _health(self, name: Origin) -> Health:
        status = self._peers.status(name)
        fault = self._peers.objection(name)
        words = (fault or (status.fault if status else "")).removeprefix(f"the {name} says: ")
        return Health("gamepad" if name == Origin.OPERATOR else name.value, words)

    def _listen(self) -> None:
        for step, *_ in self._steps.take():
            self._step = step
        for chunk, *_ in self._chunks.take():
            if chunk.policy_id != self._timed_policy:
                self._inference_ms.clear()
                self._timed_policy = chunk.policy_id
            if not chunk.error:
                self._inference_ms.append(chunk.inference_ns / 1e6)
        # Episodes are read first and queued last, so that every event from before an ending is queued before it.
        episodes = list(self._episodes.take())
        for message, arrival_ns, _, _ in [*self._events.take(), *episodes]:
            with suppress(ValueError, PaveError):  # Anyone can publish here.
                if abs(arrival_ns - stamp_ns(message)) > wire.REPLAYED_NS:
                    continue
                if isinstance(message, msg.Event):
                    self._news.append(wire.from_message(Event, message))
                else:
                    self._news.append(Episode(stamp_ns(message), wire.facts_from_message(message)))

    def _send_calls(self) -> None:
        while self._calls:
            service, fields, future = self._calls.popleft()
            client = self._clients[service]
            if not future.set_running_or_notify_cancel() and service != "stop":
                continue
            if client.service_is_ready():
                client.call_async(client.srv_type.Request(**fields)).add_done_callback(partial(_answer, future))
            elif future.running():
                server = "twin" if service.startswith("twin/") else "controller"
                future.set_exception(PaveError(f"the {server} is not running"))

    def _tell_gamepad(self, instance: str) -> None:
        wanted = instance, self._gamepad_episode
        if all(wanted) and wanted != self._gamepad_told and self._setter.service_is_ready():
            values = [Parameter(name, value=value).to_parameter_msg() for name, value in wanted[1].items()]
            self._setter.call_async(SetParameters.Request(parameters=values))
            self._gamepad_told = wanted


def _answer(future: Future[Answer], call: RosFuture) -> None:
    response = call.result()
    if not future.running():
        return
    if getattr(response, "success", True):
        future.set_result({name: getattr(response, name) for name in response.get_fields_and_field_types()})
    else:
        future.set_exception(PaveError(response.message))
