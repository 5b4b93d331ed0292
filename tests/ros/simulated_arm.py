"""Usage: simulated_arm.py arm | gripper ACTION_TYPE. A UR arm or a Robotiq gripper, on ros2_control's own topics.

Each is a process of its own with its own joint states, as under two controller managers. The controllers accept and
refuse what those of ros2_controllers do. The joints follow their commands with a short lag, and nothing collides.
SIGUSR1 halts the arm as a protective stop does, and the next lets it go on.
"""

import signal
import sys
import time
from array import array

import numpy as np
import rclpy
from rclpy.action import ActionServer, GoalResponse
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, JointState
from std_msgs.msg import Bool
from trajectory_msgs.msg import JointTrajectory

from pave_core.sensing.images import encode_jpeg
from pave_core.system.transport import udp_only
from pave_sim_msgs import action

# The broadcaster lists them in an order of its own.
ARM = ["elbow_joint", "shoulder_lift_joint", "shoulder_pan_joint", "wrist_1_joint", "wrist_2_joint", "wrist_3_joint"]
START = [1.571, -1.571, 0.0, -1.571, -1.571, 0.0]
GRIPPER = "robotiq_85_left_knuckle_joint"
LAG_S = 0.02


def seconds(duration):
    return duration.sec + duration.nanosec / 1e9


class Arm:
    """A trajectory controller, its joint state broadcaster, and a camera."""

    def __init__(self, node):
        self._node = node
        self._joints = np.array(START)
        self._stepped_s = time.monotonic()
        self._times_s = [self._stepped_s]
        self._points = [self._joints]
        self._states = node.create_publisher(JointState, "/joint_states", 10)
        self._images = node.create_publisher(CompressedImage, "/scene/image_raw/compressed", 1)
        topic = "/scaled_joint_trajectory_controller/joint_trajectory"
        node.create_subscription(JointTrajectory, topic, self._on_trajectory, 1)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._program = node.create_publisher(Bool, "/io_and_status_controller/robot_program_running", latched)
        self._halted = False
        self._running = False
        signal.signal(signal.SIGUSR1, self._halt_or_release)
        node.create_timer(0.01, self._step)
        node.create_timer(0.1, self._look)

    def _halt_or_release(self, *_):
        self._halted = not self._halted

    def _on_trajectory(self, trajectory):
        times_s = [seconds(point.time_from_start) for point in trajectory.points]
        sound = (
            sorted(trajectory.joint_names) == ARM
            and trajectory.points
            and all(len(point.positions) == len(ARM) for point in trajectory.points)
            and (np.diff(times_s) > 0).all()
            and not any(trajectory.points[-1].velocities)
        )
        start_s = seconds(trajectory.header.stamp)
        if not sound or (start_s and start_s + times_s[-1] < time.time()):
            return
        now_s = time.monotonic()
        order = [trajectory.joint_names.index(name) for name in ARM]
        self._times_s = [now_s + time_s + (start_s - time.time() if start_s else 0) for time_s in times_s]
        self._points = [np.array(point.positions)[order] for point in trajectory.points]
        if self._times_s[0] > now_s:  # Up to its first point, a trajectory starts from the measured joints.
            self._times_s.insert(0, now_s)
            self._points.insert(0, self._joints)

    def _step(self):
        now_s = time.monotonic()
        if self._running == self._halted:
            self._running = not self._halted
            self._program.publish(Bool(data=self._running))
        if not self._running:  # Its joint states go on, and its controller starts again from where it stands.
            self._times_s = [now_s]
            self._points = [self._joints]
        command = np.array([np.interp(now_s, self._times_s, column) for column in np.transpose(self._points)])
        self._joints = command + (self._joints - command) * np.exp((self._stepped_s - now_s) / LAG_S)
        self._stepped_s = now_s
        self._states.publish(stamped(self._node, JointState(name=ARM, position=self._joints.tolist())))

    def _look(self):
        image = np.zeros((32, 32, 3), np.uint8)
        image[:, : round(16 + 8 * self._joints[1] + 12)] = 200, 40, 40
        self._images.publish(stamped(self._node, CompressedImage(format="jpeg", data=array("B", encode_jpeg(image)))))


class Gripper:
    """Either gripper controller. Its states are slower than the arm's, and best effort."""

    def __init__(self, node, kind):
        self._node = node
        self._kind = kind
        self._position = 0.0
        self._states = node.create_publisher(JointState, "/joint_states", qos_profile_sensor_data)
        name = "/robotiq_gripper_controller/gripper_cmd"
        self._server = ActionServer(node, kind, name, self._execute, goal_callback=self._on_goal)
        node.create_timer(0.03, self._publish)

    def _on_goal(self, goal):
        positions = np.ravel(goal.command.position)
        if len(positions) != 1:
            return GoalResponse.REJECT
        self._position = float(positions[0])
        return GoalResponse.ACCEPT

    def _execute(self, handle):
        handle.succeed()
        return self._kind.Result()

    def _publish(self):
        state = JointState(name=[GRIPPER, "robotiq_85_right_knuckle_joint"], position=[self._position, -self._position])
        self._states.publish(stamped(self._node, state))


def stamped(node, message):
    message.header.stamp = node.get_clock().now().to_msg()
    return message


if __name__ == "__main__":
    with udp_only(rclpy.get_rmw_implementation_identifier()):
        rclpy.init(args=[])
        node = Node(sys.argv[1])
    part = Arm(node) if sys.argv[1] == "arm" else Gripper(node, getattr(action, sys.argv[2]))
    rclpy.spin(node)
