"""Lets a program steer an armed robot between episodes, through the same guard and driver as an operator."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from pave_control.sensing import JointSensor
from pave_control.teleop.takeover import Form
from pave_core.arrays import Floats
from pave_core.errors import InvalidFrameError, PaveError
from pave_core.messages.values import Activity
from pave_core.profile import Profile, joint_names
from pave_msgs.msg import OperatorTarget
from pave_nodes.clients.client import Client
from pave_nodes.ros import graph
from pave_nodes.ros.polling import NewestMessages


class Steering:
    """Publishes operator targets, and reads the robot's joints."""

    def __init__(self, client: Client, profile: Profile, device: str = "") -> None:
        self._client = client
        self._device = device
        self._size = len(joint_names(profile.state))
        self._frame = profile.tool_frame
        self._sensor = JointSensor(profile.state + profile.posture)
        self._robot = NewestMessages(client.node, self._sensor.topics, self._sensor.add)
        self._targets = client.node.create_publisher(OperatorTarget, graph.TARGET_TOPIC, 10)

    def measured(self) -> tuple[Floats, Floats] | None:
        """Return the measured state joints and posture joints, or None while they are not known."""
        with suppress(InvalidFrameError):
            state, posture = np.split(self._sensor.at(self._robot.poll()), [self._size])
            return state, posture
        return None

    def need_idle(self) -> tuple[Floats, Floats]:
        """Return the measured state and posture joints. Raise `PaveError` unless the robot is armed and idle."""
        client = self._client
        client.wait("the controller to listen", self._targets.get_subscription_count)
        client.pause(0.3)
        status = client.statuses.get("controller")
        if status is None or status.activity != Activity.IDLE:
            state = f"{status.activity} ({status.fault})".removesuffix(" ()") if status else "not heard from"
            raise PaveError(f"the robot must be armed and idle, but is {state}")
        return self.await_state()

    def await_state(self, timeout_s: float | None = None) -> tuple[Floats, Floats]:
        """Wait until the state joints and the posture joints are known, and return them."""
        while (measured := self.measured()) is None:
            self._client.wait("the robot's joint states", self.measured, timeout_s)
        return measured

    def send(self, form: Form, values: Floats, stamp_ns: int = 0) -> None:
        """Publish a target, stamped now unless a stamp is given."""
        header = graph.header(stamp_ns or graph.now_ns(self._client.node), "" if form == Form.JOINT else self._frame)
        self._targets.publish(
            OperatorTarget(header=header, device=self._device, form=form.value, target=values.tolist())
        )
