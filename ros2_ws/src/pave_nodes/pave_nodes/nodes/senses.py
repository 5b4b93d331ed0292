"""Gives the controller what the robot and the operator's devices have said since it last looked."""

from __future__ import annotations

import numpy as np
from rclpy.node import Node
from std_msgs.msg import Int32MultiArray
from std_srvs.srv import SetBool

from pave_control.controller import Controller
from pave_control.safety.faults import FaultWatch
from pave_control.sensing import CameraWatch, JointSensor
from pave_control.teleop.takeover import Target
from pave_control.vendor_teleop import Watcher
from pave_core.errors import InvalidFrameError, PaveError
from pave_core.messages.values import Origin
from pave_core.observation import stamp_ns
from pave_core.profile import Profile, joint_names
from pave_core.robots import s1
from pave_msgs.msg import Button, OperatorTarget
from pave_nodes.ros import graph, timing
from pave_nodes.ros.polling import NewestMessages, Polled


class Senses:
    """Polls the robot's and the operator's topics for the controller. No message on them wakes the executor."""

    def __init__(self, node: Node, profile: Profile, controller: Controller) -> None:
        self._node = node
        self._controller = controller
        self._ends = np.cumsum([len(joint_names(profile.state)), len(joint_names(profile.posture))])
        self._joints = JointSensor(profile.state + profile.posture + tuple(filter(None, [profile.chassis])))
        self._accepted = JointSensor(profile.action if isinstance(controller, Watcher) else ())
        self._cameras = CameraWatch(profile)
        self._robot = [NewestMessages(node, s.topics, s.add) for s in (self._cameras, self._accepted, self._joints)]
        fault_topics = profile.driver.fault_topics if profile.driver else ()
        self.faults = FaultWatch(fault_topics, timing.clocks(node).steady)
        self._codes = {
            each.topic: Polled(node, Int32MultiArray, each.topic, graph.EVERY_SENSED) for each in fault_topics
        }
        self._buttons = Polled(node, Button, graph.BUTTON_TOPIC, graph.EVERY_SENSED)
        self._targets = Polled(node, OperatorTarget, graph.TARGET_TOPIC, graph.EVERY_SENSED)
        if profile.driver and profile.driver.is_s1:
            self._camera_switch = node.create_client(SetBool, s1.CAMERA_SERVICE)
            self._camera_timer = timing.steady_timer(node, 3, self._start_cameras)

    def robot(self) -> None:
        """Pass the robot's state and fault codes to the controller."""
        controller = self._controller
        now_ns = max(topics.poll() for topics in self._robot)
        try:
            state, posture, chassis = np.split(self._joints.at(now_ns), self._ends)
        except InvalidFrameError as error:
            controller.lose_state(str(error))
        else:
            controller.sense(state, posture, self._cameras.fault(now_ns), chassis)
        if isinstance(controller, Watcher):
            try:
                controller.sense_action(self._accepted.at(now_ns))
            except InvalidFrameError as error:
                controller.lose_action(str(error))
        for topic, codes in self._codes.items():
            for taken in codes.take():
                # Stop whether armed or not, so that an e-stop between episodes is logged too.
                fault = self.faults.add(topic, taken.message.data)
                if fault:
                    controller.stop(fault, Origin.ROBOT, anew=True)

    def operator(self) -> None:
        """Pass the operator's held buttons and targets to the controller."""
        for button, arrival_ns, _, _ in self._buttons.take():
            try:
                self._controller.button(button.device, button.held, stamp_ns(button) or arrival_ns)
            except PaveError as error:
                self._node.get_logger().warning(str(error))
        for target, arrival_ns, _, _ in self._targets.take():
            fields = target.form, target.idle_arm, target.device, target.header.frame_id
            self._controller.operate(Target(np.array(target.target), *fields, stamp_ns(target) or arrival_ns))

    def _start_cameras(self) -> None:
        """Switch the S1's cameras on if they are silent. They are off until they are asked."""
        silent = self._cameras.fault(self._robot[0].poll())
        if silent and self._camera_switch.service_is_ready():
            self._camera_switch.call_async(SetBool.Request(data=True))
        elif silent:
            return
        self._camera_timer.cancel()
