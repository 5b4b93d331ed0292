"""Moves the S1's torso and head beside a disarmed stack, while the operator holds the enable button."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import closing, suppress

import numpy as np

from pave_control.controller import Timeouts
from pave_control.teleop.presses import Held, HeldButtons
from pave_core.arrays import Floats
from pave_core.episode import Platform
from pave_core.errors import PaveError
from pave_core.observation import stamp_ns
from pave_core.robots import s1
from pave_msgs.msg import Button
from pave_nodes.clients.client import Client
from pave_nodes.clients.enable import Enable
from pave_nodes.clients.held_motion import PATIENCE_S
from pave_nodes.clients.steering import Steering
from pave_nodes.drivers import rivals
from pave_nodes.drivers.sdk import ARMS, STALE_TARGET_RAD, START_S, SdkProcess, arm_joints
from pave_nodes.ros import graph
from pave_nodes.ros.parameters import Setup
from pave_ops.posture_path import PosturePath

_SDK_NODE = "pave_posture"
"""The SDK's node name here. The driver treats it as another owner of the robot, and so cannot be armed meanwhile."""
_PARTS = {"torso": slice(0, 4), "head": slice(4, 6)}
_PERIOD_S = 0.01
_SILENT_S = 0.5
_START_UP_S = 10


class _Output:
    """Sends commands as the profile's driver would: through an SDK process of its own, or on the command topics."""

    def __init__(self, client: Client, setup: Setup) -> None:
        assert setup.profile.driver is not None
        self._client = client
        self._through_sdk = setup.platform == Platform.HARDWARE and setup.profile.driver.kind == "astribot_sdk"
        self._sdk: SdkProcess | None = None
        self._message = graph.message_class("astribot_msgs/msg/RobotJointController")
        self._publishers = {
            part: client.node.create_publisher(self._message, s1.part_topic(part, "joint_space_command"), 10)
            for part in (() if self._through_sdk else _PARTS)
        }

    def check(self) -> None:
        """Raise `PaveError` if the SDK has failed, or if another program holds the control rights."""
        if self._sdk and (failure := self._sdk.failure()):
            raise PaveError(failure)
        for owner in rivals.serving(self._client.node, s1.CONTROL_RIGHTS_SERVICE):
            if owner.node.startswith(f"/{rivals.SDK_NODE}"):
                raise PaveError("the driver has been armed, and keeps the control rights; launch anew, and do not arm")
            if not (self._sdk and owner.has_pid(self._sdk.pid)):
                raise PaveError(f"{owner} holds the robot's control rights; {rivals.how_to_release(owner)}")

    def engage(self, joints: Floats, posture: Floats) -> None:
        """Start the SDK, which takes control of the robot, if it is needed and has not been started.

        Raises `PaveError` if its own target is not the measured state `joints` [16] and `posture` [6].
        """
        if not self._through_sdk or self._sdk is not None:
            return
        sdk = SdkProcess(1 / _PERIOD_S, _SDK_NODE, watched=(*ARMS, *_PARTS))
        self._sdk = sdk
        sdk.ask()
        self._client.wait("the SDK to start", lambda: sdk.failure() or not sdk.awaited_s(), START_S)
        self.check()
        if not sdk.starts_from(np.concatenate([arm_joints(joints), posture])):
            raise PaveError(f"the SDK's own target is more than {STALE_TARGET_RAD} rad from the robot; is it at rest?")

    def send(self, posture: Floats) -> None:
        """Command the torso and head joints [6], in rad."""
        if self._sdk is not None:
            self._sdk.command({f"astribot_{part}": posture[where].tolist() for part, where in _PARTS.items()})
        header = graph.header(graph.now_ns(self._client.node))
        for part, publisher in self._publishers.items():
            values = posture[_PARTS[part]].tolist()
            names = list(s1.part_joints(part))
            publisher.publish(self._message(header=header, mode=s1.POSITION_MODE, name=names, command=values))

    def close(self) -> None:
        """Give up the control rights."""
        if self._sdk is not None:
            self._sdk.end()


class PostureMove:
    """Moves the torso and the head to a task's posture while the enable button is held.

    Letting go pauses the move. A stop, an arming, a silent controller or a joint that does not follow ends it.
    """

    def __init__(self, client: Client, setup: Setup, enable: Enable, say: Callable[[str], None]) -> None:
        self._client = client
        self._setup = setup
        self._enable = enable
        self._say = say
        self._steering = Steering(client, setup.profile)
        self._buttons = HeldButtons(Timeouts().operator_ns)
        self._holder: str | None = None
        self._sequence = -1
        self._stepped_s = 0.0
        enable.subscribe(client.node, self._on_button)

    def run(self, task: str) -> Floats:
        """Move to a task's posture, and return the torso and head joints [6] that are then measured, in rad."""
        with suppress(PaveError):  # A stack that has just started warns briefly. The loop reports a lasting warning.
            self._client.wait("the controller", lambda: not self._warning(), _START_UP_S)
        joints, posture = self._steering.await_state()
        path = PosturePath(self._setup.profile, task, joints, posture)
        with closing(_Output(self._client, self._setup)) as output:

            def may_move() -> bool:
                self._check_stack()
                output.check()
                return self._held()

            while not path.arrived:
                may_move()  # A refusal should come before the prompt.
                self._say(f"Hold {self._enable.name} to move the torso and head by {path.left_rad:.2f} rad.")
                self._client.wait("the enable button", may_move, PATIENCE_S)
                output.engage(*self._steering.await_state())
                self._follow(path, output, may_move)
        return self._steering.await_state()[1]

    def _follow(self, path: PosturePath, output: _Output, may_move: Callable[[], bool]) -> None:
        last_s = time.monotonic()
        while not path.arrived and may_move():
            measured = self._steering.measured()
            if measured is None:
                raise PaveError("the robot's joint states have ceased")
            path.check_arms(measured[0])
            now_s = time.monotonic()
            output.send(path.advance(measured[1], now_s - last_s))
            last_s = now_s
            self._client.pause(_PERIOD_S)

    def _check_stack(self) -> None:
        step = self._client.step
        if step.stopped:
            raise PaveError("the robot is stopped; reset it, and run this again")
        if step.token:
            raise PaveError("the robot is armed; torso and head move only while it is not")
        warning = self._warning()
        if warning:  # A fault code, such as the e-stop's, outlasts the reset of its stop.
            raise PaveError(f"the robot may not move: {warning}")
        if step.sequence != self._sequence:
            self._sequence = step.sequence
            self._stepped_s = time.monotonic()
        if time.monotonic() - self._stepped_s > _SILENT_S:
            raise PaveError("the controller has gone silent, so a stop would not be heard")

    def _warning(self) -> str:
        status = self._client.statuses.get("controller")
        return str(status.warning) if status else "the controller has not been heard"

    def _held(self) -> bool:
        if self._holder is not None and self._buttons.silent(self._holder, graph.now_ns(self._client.node)):
            self._holder = None
        return self._holder is not None

    def _on_button(self, button: Button) -> None:
        down = button.held == Held.ENABLE
        if self._buttons.pressed(button.device, down, stamp_ns(button) or graph.now_ns(self._client.node)):
            self._holder = button.device
        elif not down and button.device == self._holder:
            self._holder = None
