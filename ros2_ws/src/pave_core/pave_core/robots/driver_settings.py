"""The section `driver` of a robot profile: how commands reach the robot."""

from __future__ import annotations

from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from pave_core.io.files import Extensible, Model
from pave_core.robots import s1

Name = Annotated[str, Field(min_length=1)]
_TRAJECTORY_TOPIC = "/joint_trajectory"


class CommandTopic(Model):
    """A topic that commands these joints, in this order."""

    topic: Name
    names: Annotated[tuple[Name, ...], Field(min_length=1)]


class GripperAction(Model):
    """The action of one of ros2_control's gripper controllers."""

    action: Annotated[str, Field(pattern=r"^(/[A-Za-z]\w*)+$")]
    """The action's full name, such as `/gripper_controller/gripper_cmd`."""
    joint: Name
    max_effort: NonNegativeFloat = 0
    """The effort in each goal, in the controller's own unit. Whether it limits anything depends on the controller."""
    rate_hz: Annotated[float, Field(ge=10, le=100)] = 20
    """The most goals in a second. At less than 10, the last command before a hold could go unsent."""


class FaultTopic(Model):
    """A topic of the S1's fault codes."""

    topic: Name
    max_age_ms: PositiveFloat | None = None
    """The longest silence of a topic that is published steadily. A longer one is a stop: it could hide an e-stop."""


class Driver(Extensible):
    """How commands reach the robot."""

    _WRITTEN_IF_USED: ClassVar[tuple[str, ...]] = ("gripper_actions", "running_topic")

    kind: Literal["astribot_sdk", "s1_topics", "joint_state", "position_controller", "joint_trajectory"]
    rate_hz: Annotated[float, Field(gt=0, le=1000)] = 100
    commands: tuple[CommandTopic, ...] = ()
    """The topics to command. Like `gripper_actions` and `running_topic`, they are not for the S1's drivers."""
    gripper_actions: tuple[GripperAction, ...] = ()
    running_topic: Annotated[str, Field(pattern=r"^(/[A-Za-z]\w*)*$")] = ""
    """A latched `std_msgs/Bool` topic that is true while the robot takes commands.

    Unless it is true, the robot cannot be armed, or is stopped.
    """
    fault_topics: tuple[FaultTopic, ...] = ()
    trusted_publishers: tuple[Name, ...] = ()
    """The robot's own nodes, by full name, that may publish commands or hold an action client. Others block arming."""

    @model_validator(mode="after")
    def _keys_are_used(self) -> Driver:
        if self.is_s1 and self.gripper_actions:
            raise ValueError(f"the driver {self.kind} moves the grippers itself; leave out gripper_actions")
        if self.is_s1 and self.running_topic:
            raise ValueError(f"the driver {self.kind} does not read running_topic; an S1 has fault_topics")
        return self

    @property
    def is_s1(self) -> bool:
        return self.kind in ("astribot_sdk", "s1_topics")

    @property
    def commanded_joints(self) -> list[str]:
        """The joints that `commands` and `gripper_actions` name."""
        on_topics = [name for command in self.commands for name in command.names]
        return on_topics + [gripper.joint for gripper in self.gripper_actions]

    @property
    def command_topics(self) -> tuple[str, ...]:
        """Every topic on which a message could move the state joints."""
        if self.is_s1:
            return tuple(s1.part_topic(part, "joint_space_command") for part in s1.COMMANDED_PARTS)
        return tuple(command.topic for command in self.commands)

    @property
    def command_actions(self) -> tuple[str, ...]:
        """Every action whose goal could move the state joints. A trajectory controller has one beside its topic."""
        actions = [gripper.action for gripper in self.gripper_actions]
        for topic in self.command_topics if self.kind == "joint_trajectory" else ():
            controller = ("/" + topic.lstrip("/")).removesuffix(_TRAJECTORY_TOPIC)
            actions.append(f"{controller}/follow_joint_trajectory")
        return tuple(actions)
