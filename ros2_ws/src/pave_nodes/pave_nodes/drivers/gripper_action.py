"""A gripper that is commanded by the action of a ros2_control gripper controller."""

from __future__ import annotations

import time
import uuid

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.client import Client
from rclpy.node import Node
from rclpy.task import Future

from pave_core.errors import PaveError
from pave_core.observation import Message
from pave_core.robots.driver_settings import GripperAction
from pave_nodes.ros import graph
from pave_nodes.ros.timing import Waiter

ANSWER_S = 2
"""A controller that takes longer to accept a goal is taken to be lost."""
_SAME_SHARE = 0.005
"""A new goal is sent only if the command differs from the last goal by more than this fraction of the travel."""
_PLAIN = "GripperCommand"
_PARALLEL = "ParallelGripperCommand"


class GripperClient:
    """Sends a goal whenever the command has changed. The server's type says which of the two actions it takes.

    It never cancels a goal: the controller would then hold the measured position, and loosen its grip. It calls only
    the action's service for goals. A whole action client would also receive the list of all recent goals with each
    new one, and decoding thousands would delay the arm's commands.
    """

    def __init__(self, node: Node, settings: GripperAction, travel: float, waiter: Waiter) -> None:
        """Prepare the client. `travel` is the distance between open and closed, in the joint's unit."""
        self._node = node
        self._settings = settings
        self._same = _SAME_SHARE * travel
        self._waiter = waiter
        self._client: Client | None = None
        self._parallel = False
        self._call: Future | None = None
        self._position: float | None = None
        self._sent_s = 0.0

    async def engage(self) -> None:
        """Connect to the action server, and forget all earlier goals. Raise `PaveError` if it cannot be used."""
        name = self._settings.action
        servers = self._node.get_publishers_info_by_topic(f"{name}/_action/feedback")
        if not servers:
            raise PaveError(f"nothing serves the action {name}; is the gripper's controller active?")
        action_type = servers[0].topic_type.removesuffix("_FeedbackMessage")
        kind = action_type.rpartition("/")[2]
        if kind not in (_PLAIN, _PARALLEL):
            raise PaveError(f"{name} is a {action_type}, and neither a {_PLAIN} nor a {_PARALLEL}")
        service = graph.message_class(action_type).Impl.SendGoalService
        if self._client is None:
            group = ReentrantCallbackGroup()
            self._client = self._node.create_client(service, f"{name}/_action/send_goal", callback_group=group)
        elif self._client.srv_type is not service:
            raise PaveError(f"{name} has become a {action_type}; launch again")
        if self._call is not None and not self._call.done():
            self._client.remove_pending_request(self._call)
        self._parallel = kind == _PARALLEL
        self._call = None
        self._position = None
        if not await self._waiter.until(self._client.service_is_ready, ANSWER_S):
            raise PaveError(f"the server of the action {name} cannot be reached")

    def send(self, position: float) -> None:
        """Send a position as a goal if it has changed.

        Only one goal is in flight at a time, so none overtakes another.
        """
        assert self._client is not None
        now_s = time.monotonic()
        if self._position is not None and abs(position - self._position) <= self._same:
            return
        if self._call is not None and not (self._call.done() and self._call.result().accepted):
            return
        if now_s - self._sent_s < 1 / self._settings.rate_hz:
            return
        self._call = self._client.call_async(self._request(position))
        self._position = position
        self._sent_s = now_s

    def fault(self) -> str:
        """Return why the gripper cannot be trusted to follow its commands, or an empty string."""
        name = self._settings.action
        if self._client is not None and not self._client.service_is_ready():
            return f"the server of the action {name} has gone"
        if self._call is None:
            return ""
        if self._call.done():
            return "" if self._call.result().accepted else f"{name} rejected a goal"
        late = time.monotonic() - self._sent_s > ANSWER_S
        return f"{name} has not answered a goal for {ANSWER_S} s" if late else ""

    def _request(self, position: float) -> Message:
        assert self._client is not None
        request = self._client.srv_type.Request()
        request.goal_id.uuid = list(uuid.uuid4().bytes)
        command = request.goal.command
        effort = float(self._settings.max_effort)
        if self._parallel:
            command.name = [self._settings.joint]
            command.position = [position]
            command.effort = [effort] if effort else []  # Without one, the controller takes its own parameter.
        else:
            command.position = position
            command.max_effort = effort
        return request
