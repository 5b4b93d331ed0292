"""The `pave` commands that talk to a running stack."""

from typing import Annotated

import typer

Namespace = Annotated[str, typer.Option(help="The stack's ROS namespace.")]
Pedal = Annotated[str, typer.Option(help="A sensor_msgs/Joy topic whose button is held instead of the gamepad's.")]
PedalButton = Annotated[int, typer.Option(min=0, help="Which of that topic's buttons the pedal is.")]
