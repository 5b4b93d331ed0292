"""The twin's node: the S1's own topics in real time, and a few services that only a simulation can offer."""

from __future__ import annotations

from array import array
from functools import partial

import numpy as np
from astribot_msgs.msg import RobotJointController, RobotJointState
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Header, Int32MultiArray
from std_srvs.srv import SetBool

from pave_core import s1
from pave_core.errors import PaveError
from pave_core.observation import in_space, stamp_ns
from pave_core.profile import load_profile
from pave_msgs.msg import OperatorTarget
from pave_msgs.srv import JudgeTwin, ResetTwin
from pave_sim import tabletop
from pave_sim.operator import ScriptedOperator
from pave_sim.supervisor import reason_to_stop
from pave_sim.twin import Twin
from pave_sim_ros.session import local_session

_COMMANDED = {
    "arm_left": slice(0, 7),
    "gripper_left": slice(7, 8),
    "arm_right": slice(8, 15),
    "gripper_right": slice(15, 16),
}
_NORMAL_CODES = {"/astribot_error_code/control_driver": 13000000, "/astribot_error_code/device_driver": 12000000}
_POSITION_MODE = 1
_MAX_CATCH_UP_NS = 500_000_000
_BEST_EFFORT = QoSProfile(depth=15, reliability=ReliabilityPolicy.BEST_EFFORT)
_NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)


class TwinNode:
    """Physics catches up with the clock before anything is read, so a late timer never slows time."""

    def __init__(self, node: Node) -> None:
        self._node = node
        robot = self._parameter("robot", "s1", "a built-in robot profile, or the path of one")
        joint_rate_hz = self._rate("joint_rate_hz", 50, "of the joint topics; a real S1's is 250")
        camera_rate_hz = self._rate("camera_rate_hz", 30, "of the cameras")
        self._profile = profile = load_profile(str(robot))
        self._twin = Twin(profile)
        # The operator steps from the measured pose, which here is older than in lock step. Its steps make up for that.
        lag_s = 1 / joint_rate_hz + (1 / profile.driver.rate_hz if profile.driver else 0)
        self._operator = ScriptedOperator(profile.model_copy(update={"rate_hz": 1 / (1 / profile.rate_hz + lag_s)}))
        self._twin.jpeg(next(iter(profile.cameras)))  # The first image starts OpenGL, which is slow and may fail.
        self._judge, self._succeeded = tabletop.Judge(profile.rate_hz), False
        self._operating = False
        self._time_ns = self._reset_ns = self._now_ns()

        # Each wake of the executor costs more for all that it watches. It need not watch these: commands are polled.
        idle = ReentrantCallbackGroup()
        idle.can_execute = lambda _: False
        publisher, topic = partial(node.create_publisher, callback_group=idle), s1.part_topic
        self._cameras = {name: publisher(CompressedImage, c.topic, 10) for name, c in profile.cameras.items()}
        self._states = {p: publisher(RobotJointState, topic(p, "joint_space_states"), _BEST_EFFORT) for p in s1.PARTS}
        self._accepted = {p: publisher(RobotJointState, topic(p, "joint_space_command_recv"), 10) for p in _COMMANDED}
        self._codes = {code: publisher(Int32MultiArray, name, 10) for name, code in _NORMAL_CODES.items()}
        self._targets = publisher(OperatorTarget, "pave/operator/target", 1)
        subscription = partial(
            node.create_subscription, callback=lambda _: None, qos_profile=_NEWEST, callback_group=idle
        )
        self._commands = {p: subscription(RobotJointController, topic(p, "joint_space_command")) for p in _COMMANDED}
        node.create_service(ResetTwin, "pave/twin/reset", self._on_reset)
        node.create_service(JudgeTwin, "pave/twin/judge", self._on_judge)
        node.create_service(SetBool, "pave/twin/scripted_operator", self._on_scripted_operator)
        node.create_timer(1 / joint_rate_hz, self._publish_joints)
        node.create_timer(1 / camera_rate_hz, self._publish_images)
        node.create_timer(1 / profile.rate_hz, self._watch_table)
        node.create_timer(0.2, self._publish_codes)

    def _parameter(self, name: str, default: object, description: str) -> object:
        descriptor = ParameterDescriptor(description=description, read_only=True, dynamic_typing=True)
        return self._node.declare_parameter(name, default, descriptor).value

    def _rate(self, name: str, default: float, description: str) -> float:
        value = self._parameter(name, default, description)
        if not isinstance(value, int | float) or not 1 <= value <= 1000:
            raise PaveError(f"the parameter {name} is {value!r}, not a number from 1 to 1000")
        return float(value)

    def _now_ns(self) -> int:
        return int(self._node.get_clock().now().nanoseconds)

    def _advance(self) -> None:
        for part, subscription in self._commands.items():
            with subscription.handle:
                taken = subscription.handle.take_message(RobotJointController, False)
            if taken is not None:
                self._obey(part, taken[0])
        now_ns = self._now_ns()
        self._twin.advance(min(max(now_ns - self._time_ns, 0), _MAX_CATCH_UP_NS))
        self._time_ns = now_ns

    def _header(self) -> Header:
        header = Header()
        header.stamp.sec, header.stamp.nanosec = divmod(self._time_ns, 1_000_000_000)
        return header

    def _obey(self, part: str, message: RobotJointController) -> None:
        size = s1.PARTS[part]
        positions = np.array(message.command[:size])
        # Velocities and torques may follow the positions.
        sound = len(message.command) in (size, 2 * size, 3 * size) and np.isfinite(positions).all()
        if message.mode != _POSITION_MODE or not sound:
            warning = f"{part}: ignored a command that is not {size} finite positions in mode {_POSITION_MODE}"
            self._node.get_logger().warning(warning, throttle_duration_sec=1)
        elif not 0 < stamp_ns(message) < self._reset_ns:
            target = self._twin.target.copy()
            target[_COMMANDED[part]] = positions
            self._twin.command(target)

    def _publish_joints(self) -> None:
        self._advance()
        header = self._header()
        for part, position in self._twin.part_positions().items():
            self._states[part].publish(RobotJointState(header=header, position=position.tolist()))
        for part, joints in _COMMANDED.items():
            if (publisher := self._accepted[part]).get_subscription_count():
                publisher.publish(RobotJointState(header=header, position=self._twin.target[joints].tolist()))
        if self._operating:
            state = in_space(self._profile, self._twin.joints(), self._twin.posture())
            target = self._operator.action(self._twin.scene(), state)
            self._targets.publish(OperatorTarget(header=header, target=target.tolist()))

    def _publish_images(self) -> None:
        self._advance()
        header = self._header()
        for name, publisher in self._cameras.items():
            publisher.publish(CompressedImage(header=header, format="jpeg", data=array("B", self._twin.jpeg(name))))

    def _publish_codes(self) -> None:
        for code, publisher in self._codes.items():
            publisher.publish(Int32MultiArray(data=[code, code]))

    def _watch_table(self) -> None:
        self._succeeded = self._judge.succeeded(self._twin.scene())

    def _on_reset(self, request: ResetTwin.Request, _: ResetTwin.Response) -> ResetTwin.Response:
        layout = tabletop.draw_layout(request.seed)
        self._twin.reset(layout)
        self._judge, self._succeeded = tabletop.Judge(self._profile.rate_hz), False
        self._time_ns = self._reset_ns = self._now_ns()
        return ResetTwin.Response(success=True, task=tabletop.NAME, instruction=layout.instruction)

    def _on_judge(self, _: JudgeTwin.Request, response: JudgeTwin.Response) -> JudgeTwin.Response:
        response.succeeded, response.hopeless = bool(self._succeeded), reason_to_stop(self._twin.scene())
        return response

    def _on_scripted_operator(self, request: SetBool.Request, _: SetBool.Response) -> SetBool.Response:
        if request.data and self._profile.space != "tool":
            return SetBool.Response(success=False, message="the scripted operator needs a profile in tool space")
        self._operating = request.data
        return SetBool.Response(success=True)


def main() -> None:
    """Run the node."""
    with local_session("pave_twin") as session:
        TwinNode(session.node)
        while True:
            session.spin_once()
