"""The operator's services, each a thin call into the controller."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import CallbackGroup, MutuallyExclusiveCallbackGroup
from rclpy.node import Node
from std_srvs.srv import Trigger

from pave_control.controller import Controller
from pave_control.episode_state import new_episode
from pave_control.records import Origin
from pave_core.episode import Kind, Outcome, Platform
from pave_core.errors import PaveError
from pave_core.observation import Message
from pave_core.profile import Profile
from pave_msgs import srv
from pave_nodes import graph
from pave_nodes.peers import Peers
from pave_nodes.running import word


class Services:
    """Serves `pave/NAME`. A refusal comes back as `success: false` with its cause."""

    def __init__(
        self,
        node: Node,
        controller: Controller,
        profile: Profile,
        platform: Platform,
        peers: Peers,
        sense: Callable[[], None],
    ) -> None:
        """`sense` gives the controller the robot's newest state."""
        self._node, self._controller, self._profile, self._platform = node, controller, profile, platform
        self._peers, self._sense = peers, sense
        # These two wait for the driver. In a group of their own they block each other, but never a tick or a stop.
        waiting = MutuallyExclusiveCallbackGroup()
        self._serve("arm", srv.Arm, self._arm, waiting)
        self._serve("reset", srv.Reset, self._reset, waiting)
        self._serve("home", srv.Home, self._home)
        self._serve("start_episode", srv.StartEpisode, self._start)
        self._serve("end_episode", srv.EndEpisode, self._end)
        self._serve("take_over", srv.TakeOver, lambda request: controller.take_over(request.absolute))
        self._serve("release", Trigger, lambda _: controller.release())
        self._serve("resume", Trigger, lambda _: controller.resume())
        self._serve("stop", srv.Stop, lambda request: controller.stop(request.cause or "the operator asked for a stop"))

    def _serve(
        self, name: str, service: type[Any], handler: Callable[[Message], Any], group: CallbackGroup | None = None
    ) -> None:
        async def callback(request: Message, response: Message) -> Message:
            self._sense()
            try:
                fields = handler(request)
                fields = await fields if inspect.isawaitable(fields) else fields
            except PaveError as error:
                response.message = str(error)
                return response
            return service.Response(success=True, **(fields or {}))

        self._node.create_service(service, f"pave/{name}", callback, callback_group=group)

    async def _arm(self, request: srv.Arm.Request) -> None:
        if self._node.count_publishers(graph.REQUEST_TOPIC) > 1:
            raise PaveError("cannot arm: another controller is running")
        if not self._peers.driver_present:
            raise PaveError("cannot arm: the driver is not running")
        if failure := await self._peers.tell_driver(self._controller.arm(request.operator_name)):
            self._controller.stop(failure, Origin.DRIVER)
            raise PaveError(f"cannot arm: {failure}; reset before trying again")

    async def _reset(self, request: srv.Reset.Request) -> None:
        self._controller.reset(request.policy_at_fault, not request.reject_corrections)
        # A driver that misses this holds the robot, for no step has its token any more.
        await self._peers.tell_driver("")

    def _home(self, request: srv.Home.Request) -> None:
        self._need("go home")
        self._controller.home(self._task(request.task))

    def _start(self, request: srv.StartEpisode.Request) -> dict[str, str]:
        kind = word(Kind, "kind of episode", request.kind)
        by_policy = kind != Kind.DEMONSTRATION
        self._need("start", Origin.RECORDER, *[Origin.POLICY] * by_policy)
        policy_id = self._peers.policy_id(Origin.POLICY) if by_policy else ""
        # Nodes find each other pair by pair, and a chunk that the recorder missed would cost its frame.
        if policy_id and policy_id != self._peers.policy_id(Origin.RECORDER):
            raise PaveError("cannot start: the recorder has not heard from the policy")
        task, instruction = self._task(request.task), request.instruction
        facts = new_episode(
            self._profile, kind, task, instruction, self._platform, policy_id, request.round, request.group
        )
        self._controller.start_episode(facts, request.absolute)
        return {"episode_id": facts.id}

    def _end(self, request: srv.EndEpisode.Request) -> None:
        outcome = word(Outcome, "outcome", request.outcome)
        self._controller.end_episode(outcome, request.reason, not request.reject_corrections)

    def _task(self, name: str) -> str:
        return next(iter(self._profile.tasks)) if not name and len(self._profile.tasks) == 1 else name

    def _need(self, verb: str, *peers: Origin) -> None:
        if not self._controller.token or self._controller.stop_cause:
            return  # The controller's own refusal says more.
        if self._peers.driver_token != self._controller.token:
            raise PaveError(f"cannot {verb}: the driver is not armed yet")
        for peer in (Origin.DRIVER, *peers):
            if fault := self._peers.fault(peer):
                raise PaveError(f"cannot {verb}: {fault}")
