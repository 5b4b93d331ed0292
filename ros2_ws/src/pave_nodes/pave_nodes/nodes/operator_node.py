"""The operator's node: a gamepad's buttons become requests, and its sticks, a mouse, poses or joints become targets."""

from __future__ import annotations

import time
from functools import partial

import numpy as np
from geometry_msgs.msg import PoseStamped
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.task import Future
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import JointState, Joy

from pave_control.teleop.gamepad import Gamepad
from pave_control.teleop.mouse import mouse_rates
from pave_control.teleop.presses import Held
from pave_control.teleop.takeover import Form
from pave_core.arrays import Floats
from pave_core.episode import Word, word
from pave_core.errors import InvalidFrameError, PaveError
from pave_core.observation import stamp_ns
from pave_core.profile import Signal, joint_names
from pave_core.robots.registry import kinematics_of
from pave_core.sensing.signals import signal_values
from pave_msgs.msg import Button, OperatorTarget
from pave_nodes.ros import graph, parameters, running
from pave_nodes.ros.heartbeat import Heartbeat
from pave_nodes.ros.polling import Polled

DEVICE = "gamepad"
JOINTS_TOPIC = "pave/operator/joints"
MOUSE_TOPIC = "spacenav/joy"
_STOP_AGAIN_S = 0.1
_ASKED = ("stop", "resume", "end_episode", "start_episode", "discard", "arm", "home", "reset")
_NEXT_EPISODE = {
    "kind": ("demonstration", "of the episodes that Start begins: demonstration, rollout or evaluation"),
    "task": ("", "their task; may be empty if the profile has one"),
    "instruction": ("", "their instruction"),
    "round": (0, "the round that will train on them"),
    "group": ("", "their group of related resets, if any"),
}


class Teleop(Word):
    """What moves the arms while a shoulder button is held."""

    GAMEPAD = "gamepad"
    MOUSE = "mouse"
    POSE = "pose"
    JOINTS = "joints"


class OperatorNode:
    """Turns the gamepad's messages into requests, held buttons and targets.

    It publishes input only when the gamepad does, and passes on the gamepad's stamps, so a lost gamepad is a stop.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        setup = parameters.setup(node)
        teleop = parameters.text(node, "teleop", "gamepad", Teleop.__doc__ or "")
        self._teleop = word(Teleop, "teleop", teleop)
        if self._teleop != Teleop.JOINTS and not setup.profile.kinematics:
            raise PaveError(f"profile {setup.profile.name} has no kinematics, so only teleop: joints can move it")
        self._speed = parameters.number(node, "stick_speed", 0.5, "a full stick's share of the speed limits", 0.01, 1)
        self._silent_s = (
            parameters.number(node, "node_timeout_ms", 500, "a gamepad that is silent this long is lost") / 1e3
        )
        for name, (default, description) in _NEXT_EPISODE.items():
            node.declare_parameter(name, default, ParameterDescriptor(description=description))
        self._signal = Signal(topic=JOINTS_TOPIC, names=joint_names(setup.profile.state))
        self._arms = () if self._teleop == Teleop.JOINTS else kinematics_of(setup.profile).arms
        self._sides = setup.profile.arm_names
        self._frame = setup.profile.tool_frame
        topics = {side: f"pave/operator/{side}/pose" for side in self._sides}
        self._sources = {side: Polled(node, PoseStamped, topic, graph.NEWEST) for side, topic in topics.items()}
        self._sources[JOINTS_TOPIC] = Polled(node, JointState, JOINTS_TOPIC, graph.NEWEST)
        self._mice = {
            side: parameters.text(node, f"{side}_mouse", MOUSE_TOPIC, f"the Joy topic that moves the {side} arm")
            for side in self._sides
        }
        if self._teleop == Teleop.MOUSE:
            self._sources |= {topic: Polled(node, Joy, topic, graph.NEWEST) for topic in set(self._mice.values())}
        self._newest: dict[str, tuple[PoseStamped | JointState | Joy, int]] = {}
        self._pad: Gamepad | None = None
        self._heard_s = 0.0
        self._stopped_s = 0.0
        self._fault = ""
        self._clients = {name: node.create_client(graph.SERVICES[name], f"pave/{name}") for name in _ASKED}
        self._buttons = node.create_publisher(Button, graph.BUTTON_TOPIC, 10)
        self._targets = node.create_publisher(OperatorTarget, graph.TARGET_TOPIC, 10)
        node.create_subscription(Joy, "joy", self._on_joy, graph.EVERY_SENSED)
        self._heartbeat = Heartbeat(node, "operator", setup, self._status)

    def close(self) -> None:
        """Tell the controller at once that this node is gone."""
        self._heartbeat.farewell()

    def _status(self) -> dict[str, object]:
        silent = time.monotonic() - self._heard_s > self._silent_s
        return {"fault": "the gamepad is silent, so its stop button would not work" if silent else self._fault}

    def _on_joy(self, joy: Joy) -> None:
        now_ns = graph.now_ns(self._node)
        read_ns = stamp_ns(joy) or now_ns
        before = self._pad if time.monotonic() - self._heard_s <= self._silent_s else None
        self._heard_s = time.monotonic()
        self._pad = None
        self._fault = ""
        try:
            self._pad = pad = Gamepad(joy.axes, joy.buttons)
        except PaveError as error:
            self._fault = f"joy: {error}"
            return
        # A press that waited in a queue, or comes from a bag, may stop the robot but not start it.
        for name, fields in pad.requests(before if abs(now_ns - read_ns) < self._silent_s * 1e9 else None):
            self._ask(name, fields)
        self._buttons.publish(Button(header=graph.header(read_ns), device=DEVICE, held=pad.held))
        if pad.held == Held.TAKE_OVER:
            try:
                self._targets.publish(self._target(pad, read_ns))
            except InvalidFrameError as error:  # With no target, the controller stops.
                self._node.get_logger().warning(str(error), throttle_duration_sec=1)

    def _target(self, pad: Gamepad, read_ns: int) -> OperatorTarget:
        for name, polled in self._sources.items():
            for message, arrival_ns, _, _ in polled.take():
                self._newest[name] = message, stamp_ns(message) or arrival_ns
        idle_arm = pad.idle_arm if len(self._sides) == 2 else ""
        if self._teleop == Teleop.GAMEPAD:
            form = Form.RATE
            values = pad.rates(self._speed, self._arms)
            used = []
        elif self._teleop == Teleop.MOUSE:
            mice = {side: topic for side, topic in self._mice.items() if side != idle_arm}
            form = Form.RATE
            values = self._mouse_rates(mice, pad)
            used = list(mice.values())
        elif self._teleop == Teleop.JOINTS:
            form = Form.JOINT
            values = signal_values(self._signal, self._latest(JOINTS_TOPIC))
            used = [JOINTS_TOPIC]
        else:
            form = Form.TOOL
            used = [side for side in self._sides if side != idle_arm]
            arms = [self._pose(side) if side in used else np.zeros(6) for side in self._sides]
            values = np.column_stack([arms, pad.grippers(self._arms)]).ravel()
        oldest_ns = min([read_ns, *(self._newest[name][1] for name in used)])
        header = graph.header(oldest_ns, "" if form == Form.JOINT else self._frame)
        return OperatorTarget(header=header, device=DEVICE, form=form.value, target=values.tolist(), idle_arm=idle_arm)

    def _latest(self, name: str) -> PoseStamped | JointState | Joy:
        if name not in self._newest:
            topic = f"pave/operator/{name}/pose" if name in self._sides else name
            raise InvalidFrameError(f"{topic}: no message has arrived")
        return self._newest[name][0]

    def _mouse_rates(self, mice: dict[str, str], pad: Gamepad) -> Floats:
        """Return a rate target [7 * arms] from the mice of the held arms. The gamepad's triggers move the grippers."""
        arms = np.zeros((len(self._sides), 6))
        for side, topic in mice.items():
            arms[self._sides.index(side)] = mouse_rates(self._latest(topic).axes, topic)
        return np.column_stack([self._speed * arms, pad.grippers(self._arms)]).ravel()

    def _pose(self, side: str) -> Floats:
        """Return a hand's newest position and rotation vector [6]. Only its change since the press moves the robot."""
        message = self._latest(side)
        position = message.pose.position
        turn = message.pose.orientation
        quaternion = np.array([turn.x, turn.y, turn.z, turn.w])
        if message.header.frame_id != self._frame:
            raise InvalidFrameError(f"the {side} pose is in the frame {message.header.frame_id!r}, not {self._frame}")
        if not 0.9 < np.linalg.norm(quaternion) < 1.1:
            raise InvalidFrameError(f"the {side} pose's orientation is not a unit quaternion")
        return np.array([position.x, position.y, position.z, *Rotation.from_quat(quaternion).as_rotvec()])

    def _ask(self, name: str, fields: dict[str, str]) -> None:
        client = self._clients[name]
        settings = {key: self._node.get_parameter(key).value for key in _NEXT_EPISODE}
        if not client.service_is_ready() or (name == "start_episode" and not 0 <= settings["round"] < 2**32):
            cause = "its round is out of range" if client.service_is_ready() else "the controller is not running"
            self._node.get_logger().warning(f"cannot {name}: {cause}", throttle_duration_sec=1)
            return
        if name == "stop":
            if time.monotonic() - self._stopped_s < _STOP_AGAIN_S:
                return
            self._stopped_s = time.monotonic()
        more = {"start_episode": settings, "home": {"task": settings["task"]}}.get(name, {})
        client.call_async(client.srv_type.Request(**fields, **more)).add_done_callback(partial(self._answered, name))

    def _answered(self, name: str, call: Future) -> None:
        if not call.result().success:
            self._node.get_logger().warning(f"{name}: {call.result().message}")


def main() -> None:
    """Run the node."""
    running.run("pave_operator", OperatorNode, stops_robot=True)
