"""The operator's services over ROS: their servers, and the other nodes as those services see them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node

from pave_control.controller import Controller
from pave_control.execution.chunking import Chunking
from pave_control.execution.latency import Latency
from pave_control.safety import commissioning
from pave_control.safety.journal import STUCK_S, Journal
from pave_control.services import NAMES, Services
from pave_control.state_folder import StateFolder
from pave_core.episode import Platform
from pave_core.errors import PaveError
from pave_core.messages.values import Origin, refuse
from pave_core.observation import Message
from pave_msgs import srv
from pave_nodes.nodes.peers import Peers
from pave_nodes.nodes.senses import Senses
from pave_nodes.ros import graph, parameters, timing
from pave_nodes.ros.parameters import Mode, Setup

ENGAGE_S = 40
"""How long the driver may take to arm. The SDK is slow to start."""
LOAD_S = 600
_ANSWER_S = 5


class Parts(NamedTuple):
    """The parts of the controller node that the services work on."""

    setup: Setup
    controller: Controller
    senses: Senses
    peers: Peers
    latency: Latency
    journal: Journal
    state: StateFolder


def serve(node: Node, parts: Parts, flush: Callable[[], None]) -> Services:
    """Serve `pave/NAME` for each service, and return the `Services` behind them.

    `flush` publishes the controller's pending records.
    """
    group = ReentrantCallbackGroup()
    around = OtherNodes(node, parts, group, flush)
    services = Services(parts.setup.profile, parts.setup.platform, parts.controller, around)
    for name in NAMES:
        _serve_one(node, services, name, group)
    node.create_service(srv.Describe, "pave/describe", partial(_describe, parts))
    return services


def _serve_one(node: Node, services: Services, name: str, group: ReentrantCallbackGroup) -> None:
    """Create one service's server, which answers a refusal with `success: false` and its cause."""
    service = graph.SERVICES[name]

    async def callback(request: Message, _: Message) -> Message:
        fields = {field: getattr(request, field) for field in request.get_fields_and_field_types()}
        try:
            return service.Response(success=True, **await services.answer(name, fields))
        except PaveError as error:
            return service.Response(success=False, message=str(error))

    node.create_service(service, f"pave/{name}", callback, callback_group=group)


def _describe(parts: Parts, _: srv.Describe.Request, response: srv.Describe.Response) -> srv.Describe.Response:
    response.profile = parts.setup.profile.model_dump_json()
    response.platform = parts.setup.platform.value
    response.mode = parts.setup.mode.value
    response.state_folder = str(parts.state.path)
    return response


class OtherNodes:
    """Implements `pave_control.services.Surroundings` from the other nodes' heartbeats and services."""

    def __init__(self, node: Node, parts: Parts, group: ReentrantCallbackGroup, flush: Callable[[], None]) -> None:
        self._node = node
        self._flush = flush
        self._setup, _, self._senses, self._peers, self._latency, self._journal, self._state = parts
        teleop = parameters.text(
            node, "teleop", "none", "with gamepad, pose or joints, arming needs the operator's node"
        )
        with_policy = parameters.text(node, "policy", "optional", "required if arming needs the policy's node")
        self._needed = set[Origin]()
        if teleop not in ("none", "vendor"):
            self._needed.add(Origin.OPERATOR)
        if with_policy == "required":
            self._needed.add(Origin.POLICY)
        self._waiter = timing.Waiter(node)
        self._driver = node.create_client(srv.ArmDriver, graph.ARM_DRIVER_SERVICE, callback_group=group)
        self._checker = node.create_client(srv.CheckPolicy, graph.CHECK_POLICY_SERVICE, callback_group=group)
        self._loader = node.create_client(srv.LoadBundle, graph.LOAD_POLICY_SERVICE, callback_group=group)

    @property
    def supervision(self) -> str:
        return self._peers.supervision

    def sense(self) -> None:
        self._senses.robot()

    def flush(self) -> None:
        self._flush()

    def objection(self, *needed: Origin) -> str:
        objections = self._journal.fault, self._senses.faults.fault(), *map(self._peers.objection, needed)
        return next(filter(None, objections), "")

    def arming_objection(self) -> str:
        peers = self._peers
        others = [name for name in (Origin.OPERATOR, Origin.POLICY) if peers.is_about(name) or name in self._needed]
        return (
            self.objection(Origin.DRIVER, *others)
            or peers.rival(Origin.CONTROLLER)
            or self._twin_as_hardware()
            or self._too_slow()
        )

    def has_recorder(self) -> bool:
        return self._peers.status(Origin.RECORDER) is not None

    def pin(self, keep: bool = False) -> None:
        self._peers.pin(keep)

    async def arm_driver(self, token: str, force_n: float, operator: str) -> None:
        await self._tell_driver(token, force_n, operator)
        await self._waiter.until(lambda: self._journal.saved and self._journal.saved.armed, STUCK_S)
        refuse("arm", self._journal.fault)

    async def limit_grip(self, token: str, force_n: float, operator: str) -> None:
        await self._tell_driver(token, force_n, operator)

    async def disarm_driver(self) -> None:
        # A driver that misses this request still holds the robot, because no step carries its token any more.
        if self._peers.status(Origin.DRIVER):
            with suppress(PaveError):
                await self._waiter.call(self._driver, srv.ArmDriver.Request(), _ANSWER_S, "the driver")

    async def ready_policy(self, task: str, instruction: str) -> tuple[str, Chunking]:
        profile, platform, mode = self._setup
        if platform == Platform.HARDWARE and mode == Mode.COMMAND:
            refuse("start", commissioning.objection(self._state.commissioning, profile))
        refuse("start", self.objection(Origin.POLICY))
        request = srv.CheckPolicy.Request(task=task, instruction=instruction)
        answer = await self._waiter.call(self._checker, request, _ANSWER_S, "the policy")
        policy_id = str(answer.policy_id)
        # Nodes find each other pair by pair, and a chunk that the recorder missed would cost its frame.
        refuse("start", self.objection(Origin.POLICY, Origin.RECORDER))
        policy = self._peers.status(Origin.POLICY)
        recorder = self._peers.status(Origin.RECORDER)
        heard = policy and recorder and (policy.instance, policy.policy_id) == (recorder.heard_policy, policy_id)
        refuse("start", self._too_slow(), "" if heard else "the recorder has not heard from the policy")
        return policy_id, Chunking(answer.committed, answer.executed)

    async def load_policy(self, path: str, blind: bool) -> str:
        # Loading may silence the node, so only a new instance or a vanished service shows that it is gone.
        asked = getattr(self._peers.status(Origin.POLICY), "instance", "")

        def gone() -> bool:
            successor = self._peers.status(Origin.POLICY)
            return bool(asked and successor and successor.instance != asked) or not self._loader.service_is_ready()

        request = srv.LoadBundle.Request(path=path, blind=blind)
        policy_id = str((await self._waiter.call(self._loader, request, LOAD_S, "the policy", gone)).policy_id)
        if blind:  # Time the policy afresh, or how soon a start is allowed would reveal whether it had changed.
            self._latency.watch("", 0)
        await self._waiter.until(lambda: getattr(self._peers.status(Origin.POLICY), "policy_id", "") == policy_id, 2)
        return policy_id

    async def _tell_driver(self, token: str, force_n: float, operator: str) -> None:
        request = srv.ArmDriver.Request(token=token, gripper_force_n=force_n, operator_name=operator)
        await self._waiter.call(self._driver, request, ENGAGE_S, "the driver")

    def _too_slow(self) -> str:
        policy = self._peers.status(Origin.POLICY)
        if policy is None or not policy.policy_id:
            return ""
        self._latency.watch(f"{policy.instance} {policy.policy_id}", policy.max_latency_ns)
        return self._latency.fault()

    def _twin_as_hardware(self) -> str:
        judge = self._node.get_namespace().rstrip("/") + "/pave/twin/judge"
        if self._setup.platform == Platform.HARDWARE and graph.servers(self._node, judge):
            return "the twin is running, but the platform is hardware; its bags would pass for the robot's"
        return ""
