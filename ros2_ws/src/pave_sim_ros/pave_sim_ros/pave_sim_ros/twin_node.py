"""The twin's node: the S1's own topics and services in real time, and a few that only a simulation can offer."""

from __future__ import annotations

import json
import time
from array import array
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from astribot_msgs.msg import RobotJointController, RobotJointState
from astribot_msgs.srv import RawRequest
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rosgraph_msgs.msg import Clock as ClockMessage
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Header, Int32MultiArray
from std_srvs.srv import SetBool

from pave_core.errors import PaveError, choices_hint
from pave_core.observation import in_space
from pave_core.profile import load_profile
from pave_core.robots import s1
from pave_core.sensing.camera_calibration import read_cameras
from pave_msgs.msg import OperatorTarget
from pave_msgs.srv import JudgeTwin, ResetTwin, SpoilTwin
from pave_sim.looks.look import Look
from pave_sim.looks.variation import Variation
from pave_sim.task import DEFAULT_TASK, Judge, profile_for
from pave_sim.twin import Twin
from pave_sim_ros.link import BEST_EFFORT, Link
from pave_sim_ros.session import run_locally
from pave_sim_ros.web_controller import WebController

_CONTROL_CODES = "/astribot_error_code/control_driver"
_DEVICE_CODES = "/astribot_error_code/device_driver"
_CONTROL_NORMAL = 13000000
_DEVICE_NORMAL = 12000000
_E_STOP = 12200100
_OTHER_ARM = {"arm_left": "arm_right", "arm_right": "arm_left"}
_MAX_CATCH_UP_NS = 500_000_000
_QUIET_NS = 150_000_000
"""No command for this long means that the driver is at rest."""
_CLOCK_RATE_HZ = 100


class TwinNode:
    """Runs the twin as a ROS robot.

    The physics catches up with the clock before joints or images are published, so a late timer never slows time.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        robot = str(self._parameter("robot", "s1", "a built-in robot profile, or a path"))
        task = str(self._parameter("twin_task", DEFAULT_TASK, "a built-in task, or one in the folder PAVE_TASKS"))
        self._profile = profile = profile_for(load_profile(robot), task)
        joint_rate_hz = self._number("joint_rate_hz", 50, "of the joint topics; a real S1's is 250")
        camera_rate_hz = self._number("camera_rate_hz", 30, "of the cameras")
        self._simulated = bool(node.get_parameter("use_sim_time").value)
        time_scale = self._number("time_scale", 1, "with use_sim_time: simulated seconds in a real one", 0.01)
        self._time_scale = time_scale if self._simulated else 1
        self._started_ns = time.monotonic_ns()
        folder = str(self._parameter("cameras", "", "a folder from `pave calibrate cameras`, to see as those do"))
        cameras = read_cameras(Path(folder), profile.cameras) if folder else {}
        if folder and not cameras:
            raise PaveError(f"{folder}: holds no camera's calibration")
        look = str(self._parameter("look", "plain", "of the table: plain or cluttered"))
        looks = [each.value for each in Look]
        if look not in looks:
            raise PaveError(f"the twin has no look {look!r}; {choices_hint(look, looks)}")
        self._twin = Twin(profile, task, cameras=cameras, look=Look(look))
        # The operator steps from a measured pose that is older here than in lock step, so it takes longer steps.
        lag_s = 1 / joint_rate_hz + (1 / profile.driver.rate_hz if profile.driver else 0)
        slower = profile.model_copy(update={"rate_hz": 1 / (1 / profile.rate_hz + lag_s)})
        self._operator = self._twin.task.operator(slower)
        self._twin.jpeg(next(iter(profile.cameras)))  # The first image starts OpenGL, which is slow and may fail.
        self._judge = Judge(profile.rate_hz)
        self._succeeded = False
        self._operating = self._e_stopped = self._swapped = False
        self._owner = None
        self._rolled_m = 0.0
        self._web_controllers: dict[str, WebController] = {}
        self._time_ns = self._now_ns()
        self._commanded_ns = -_QUIET_NS

        self._link = link = Link(node, self._now_ns)
        for camera in profile.cameras.values():
            link.offer(CompressedImage, camera.topic)
        for part in ("chassis", *s1.PARTS):
            link.offer(RobotJointState, s1.part_topic(part, "joint_space_states"), BEST_EFFORT)
        for part in s1.COMMANDED_PARTS:
            link.offer(RobotJointState, s1.part_topic(part, "joint_space_command_recv"))
        for part in s1.PARTS:
            link.listen(RobotJointController, s1.part_topic(part, "joint_space_command"), partial(self._obey, part))
        for topic in (_CONTROL_CODES, _DEVICE_CODES):
            link.offer(Int32MultiArray, topic)
        self._targets = node.create_publisher(OperatorTarget, "pave/operator/target", 1)
        for side in s1.SIDES:
            node.create_service(RawRequest, s1.force_service(side), partial(self._on_force, side))
        node.create_service(ResetTwin, "pave/twin/reset", self._on_reset)
        node.create_service(JudgeTwin, "pave/twin/judge", self._on_judge)
        node.create_service(SpoilTwin, "pave/twin/spoil", self._on_spoil)
        node.create_service(SetBool, "pave/twin/scripted_operator", self._on_scripted_operator)
        if self._simulated:
            clock = node.create_publisher(ClockMessage, "/clock", 1)
            self._every(_CLOCK_RATE_HZ, lambda: clock.publish(ClockMessage(clock=_header(self._now_ns()).stamp)))
        self._every(joint_rate_hz, self._publish_joints)
        self._every(camera_rate_hz, self._publish_images)
        self._every(profile.rate_hz, self._watch_table)
        self._every(10, self._publish_codes)

    def _parameter(self, name: str, default: object, description: str) -> object:
        descriptor = ParameterDescriptor(description=description, read_only=True, dynamic_typing=True)
        return self._node.declare_parameter(name, default, descriptor).value

    def _number(self, name: str, default: float, description: str, lowest: float = 1) -> float:
        value = self._parameter(name, default, description)
        if not isinstance(value, int | float) or not lowest <= value <= 1000:
            raise PaveError(f"the parameter {name} is {value!r}, not a number from {lowest} to 1000")
        return float(value)

    def _every(self, rate_hz: float, callback: Callable[[], object]) -> None:
        self._node.create_timer(1 / rate_hz / self._time_scale, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def _now_ns(self) -> int:
        return round((time.monotonic_ns() - self._started_ns) * self._time_scale) if self._simulated else time.time_ns()

    def _advance(self) -> None:
        self._link.poll()
        now_ns = self._now_ns()
        self._twin.advance(min(max(now_ns - self._time_ns, 0), _MAX_CATCH_UP_NS))
        self._time_ns = now_ns

    def _wired(self, part: str) -> str:
        return _OTHER_ARM.get(part, part) if self._swapped else part

    def _obey(self, part: str, message: RobotJointController) -> None:
        size = s1.PARTS[part]
        self._commanded_ns = self._now_ns()
        positions = np.array(message.command[:size])
        # Velocities and torques may follow the positions.
        sound = len(message.command) in (size, 2 * size, 3 * size) and np.isfinite(positions).all()
        if message.mode != s1.POSITION_MODE or not sound:
            warning = f"{part}: ignored a command that is not {size} finite positions in mode {s1.POSITION_MODE}"
            self._node.get_logger().warning(warning, throttle_duration_sec=1)
        elif part not in s1.COMMANDED_PARTS:
            self._twin.command_posture(part, positions)
        else:
            target = self._twin.target.copy()
            target[s1.COMMANDED_PARTS[self._wired(part)]] = positions
            self._twin.command(target)

    def _publish_joints(self) -> None:
        self._advance()
        header = _header(self._time_ns)
        link = self._link
        positions = {"chassis": np.array([self._rolled_m, 0, 0]), **self._twin.part_positions()}
        for part in positions:
            state = RobotJointState(header=header, position=positions[self._wired(part)].tolist())
            link.publish(s1.part_topic(part, "joint_space_states"), state)
        for part, joints in s1.COMMANDED_PARTS.items():
            topic = s1.part_topic(part, "joint_space_command_recv")
            if link.wanted(topic):
                link.publish(topic, RobotJointState(header=header, position=self._twin.target[joints].tolist()))
        if self._operating:
            state = in_space(self._profile, self._twin.joints(), self._twin.posture())
            target = self._operator.action(self._twin.scene(), state)
            self._targets.publish(OperatorTarget(header=_header(self._time_ns, s1.FRAME), target=target.tolist()))

    def _publish_images(self) -> None:
        self._advance()
        for name, camera in self._profile.cameras.items():
            image = CompressedImage(
                header=_header(self._time_ns), format="jpeg", data=array("B", self._twin.jpeg(name))
            )
            self._link.publish(camera.topic, image)

    def _publish_codes(self) -> None:
        self._link.publish(_CONTROL_CODES, Int32MultiArray(data=[_CONTROL_NORMAL] * 2))
        device = _E_STOP if self._e_stopped else _DEVICE_NORMAL
        self._link.publish(_DEVICE_CODES, Int32MultiArray(data=[_DEVICE_NORMAL, device]))

    def _watch_table(self) -> None:
        self._succeeded = self._judge.succeeded(self._twin.scene())

    def _on_force(self, side: str, request: RawRequest.Request, _: RawRequest.Response) -> RawRequest.Response:
        with suppress(ValueError, LookupError, TypeError):
            self._twin.limit_grip(side, min(max(10.0, float(json.loads(request.request)["gripper_max_force"])), 80))
            return RawRequest.Response(response="ok")
        return RawRequest.Response(response="expected JSON with gripper_max_force")

    def _on_reset(self, request: ResetTwin.Request, _: ResetTwin.Response) -> ResetTwin.Response:
        self._advance()
        if self._time_ns - self._commanded_ns < _QUIET_NS:
            return ResetTwin.Response(message="commands are still coming; reset the controller first")
        layout = self._twin.task.draw_layout(request.seed)
        self._twin.looks.vary(Variation.NONE, request.seed)
        self._twin.reset(layout)
        self._judge = Judge(self._profile.rate_hz)
        self._succeeded = False
        return ResetTwin.Response(success=True, task=self._twin.task.name, instruction=layout.instruction)

    def _on_judge(self, _: JudgeTwin.Request, response: JudgeTwin.Response) -> JudgeTwin.Response:
        twin = self._twin
        scene = self._twin.scene()
        response.succeeded = bool(self._succeeded)
        response.hopeless = scene.hopeless()
        response.gripped = twin.gripped()
        response.table_force_n = twin.table_force_n()
        response.arm_speed_rad_s = twin.arm_speed_rad_s()
        response.joints = twin.joints().tolist()
        return response

    def _on_spoil(self, request: SpoilTwin.Request, _: SpoilTwin.Response) -> SpoilTwin.Response:
        fault = request.fault
        refusal = ""
        if not abs(request.amount) <= 60:
            refusal = "amount must be from -60 to 60"
        elif not fault:
            self._mend()
        elif fault == "e_stop":
            self._e_stopped = True
            self._twin.go_limp(True)
            self._publish_codes()
        elif fault == "other_owner":
            self._owner = self._owner or self._node.create_service(RawRequest, s1.CONTROL_RIGHTS_SERVICE, self._let_go)
        elif fault in ("web_controller", "nameless_owner"):
            if fault not in self._web_controllers:
                self._web_controllers[fault] = WebController(nameless=fault == "nameless_owner")
            self._web_controllers[fault].hold_rights(True)
        elif fault == "lost_link":
            self._link.lost = True
        elif fault == "drift":
            self._twin.turn_head(request.amount)
        elif fault == "roll":
            self._rolled_m += request.amount
        elif fault == "swapped_arms":
            self._swapped = True
        else:
            refusal = self._link.spoil(fault, request.topic, request.amount)
        return SpoilTwin.Response(success=not refusal, message=refusal)

    def _let_go(self, _: RawRequest.Request, response: RawRequest.Response) -> RawRequest.Response:
        self._node.get_logger().error(f"{s1.CONTROL_RIGHTS_SERVICE} was called; a real owner would have lost the robot")
        return response

    def _mend(self) -> None:
        self._link.mend()
        self._e_stopped = self._swapped = False
        self._twin.go_limp(False)
        self._twin.turn_head(0)
        if self._owner is not None:
            self._node.destroy_service(self._owner)
        self._owner = None
        for controller in self._web_controllers.values():
            controller.hold_rights(False)

    def _on_scripted_operator(self, request: SetBool.Request, _: SetBool.Response) -> SetBool.Response:
        if request.data and self._profile.space != "tool":
            return SetBool.Response(success=False, message="the scripted operator needs a profile in tool space")
        self._operating = request.data
        return SetBool.Response(success=True)


def _header(time_ns: int, frame_id: str = "") -> Header:
    header = Header(frame_id=frame_id)
    header.stamp.sec, header.stamp.nanosec = divmod(time_ns, 1_000_000_000)
    return header


def main() -> None:
    """Run the node."""
    run_locally("pave_twin", TwinNode)
