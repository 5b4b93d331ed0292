"""The button that must be held for the robot to move: the gamepad's, or a pedal."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from sensor_msgs.msg import Joy

from pave_control.teleop.presses import Held
from pave_core.errors import PaveError
from pave_msgs.msg import Button
from pave_nodes.ros import graph


class Enable(NamedTuple):
    """The source of the enable button: the gamepad, or a button on a pedal's topic."""

    pedal_topic: str = ""
    """The pedal's `sensor_msgs/Joy` topic. If it is empty, the gamepad's button is used."""
    pedal_button: int = 0

    @property
    def name(self) -> str:
        """The button's name, for the prompt that asks the operator to hold it."""
        if self.pedal_topic:
            return f"the pedal (button {self.pedal_button} of {self.pedal_topic})"
        return "the enable button (d-pad right)"

    def subscribe(self, node: Node, callback: Callable[[Button], None]) -> None:
        """Pass each reading of the device to `callback`, under the device's own stamp."""

        def on_joy(joy: Joy) -> None:
            if self.pedal_button >= len(joy.buttons):
                raise PaveError(f"{self.pedal_topic} has {len(joy.buttons)} buttons, so no button {self.pedal_button}")
            held = Held.ENABLE.value if joy.buttons[self.pedal_button] else ""
            callback(Button(header=joy.header, device="pedal", held=held))

        if not self.pedal_topic:
            node.create_subscription(Button, graph.BUTTON_TOPIC, callback, graph.EVERY_SENSED)
            return
        try:
            node.create_subscription(Joy, self.pedal_topic, on_joy, graph.EVERY_SENSED)
        except InvalidTopicNameException:
            raise PaveError(f"--pedal {self.pedal_topic!r} is not a ROS topic") from None
