"""The robot profile: one file that says which topics make an observation, what an action is, and its limits."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from pave_core.errors import PaveError, choices_hint
from pave_core.files import Model, Stored, read_settings, validate

BUILT_IN = Path(__file__).parent / "profiles"

Name = Annotated[str, Field(min_length=1)]
Range = tuple[float, float]


class Camera(Model):
    """An image topic."""

    topic: Name
    max_age_ms: PositiveFloat = 200


class Signal(Model):
    """Joint values in one topic. They are found by name, or taken in this order where a message has no names."""

    topic: Name
    field: Name = "position"
    names: Annotated[tuple[Name, ...], Field(min_length=1)]
    max_age_ms: PositiveFloat = 100


class Task(Model):
    """What a task fixes about the robot."""

    step_limit: PositiveInt
    """The most frames that an episode may have: the paper's M."""
    posture: dict[str, float] = Field(default_factory=dict)
    """Where the joints outside the action must stay, in rad."""
    posture_tolerance_rad: PositiveFloat = 0.03
    ready: tuple[float, ...] = ()
    """Where the state joints are when an episode starts."""


class Limits(Model):
    """What the guard enforces. A robot without them cannot be armed."""

    workspace_min_m: tuple[float, float, float]
    workspace_max_m: tuple[float, float, float]
    tool_speed_m_s: PositiveFloat
    tool_turn_rad_s: PositiveFloat
    gripper_speed_per_s: PositiveFloat
    joint_speed_rad_s: PositiveFloat
    tool_clearance_m: PositiveFloat
    tracking_error_rad: PositiveFloat
    inference_timeout_ms: PositiveFloat


class Driver(Model):
    """How commands reach the robot."""

    kind: Literal["s1_topics"]
    rate_hz: PositiveFloat = 100
    fault_topics: tuple[str, ...] = ()


class Profile(Stored):
    """A robot. `docs/formats.md` describes each key."""

    name: Name
    rate_hz: Annotated[float, Field(gt=0, le=1000)]
    cameras: Annotated[dict[Name, Camera], Field(min_length=1)]
    state: Annotated[tuple[Signal, ...], Field(min_length=1)]
    action: Annotated[tuple[Signal, ...], Field(min_length=1)]
    posture: tuple[Signal, ...] = ()
    kinematics: Literal["s1"] | None = None
    space: Literal["joint", "tool"] = "joint"
    state_range: tuple[Range, ...] = ()
    max_hold_ms: PositiveFloat = 1500
    tasks: dict[Name, Task] = Field(default_factory=dict)
    limits: Limits | None = None
    driver: Driver | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Profile:
        if self.space == "tool" and self.kinematics is None:
            raise ValueError("space: tool needs kinematics")
        for key, signals in (("state", self.state + self.posture), ("action", self.action)):
            names = joint_names(signals)
            if repeated := sorted({name for name in names if names.count(name) > 1}):
                raise ValueError(f"{key}: {', '.join(repeated)} named more than once")
        if self.state_range and len(self.state_range) != self.state_size:
            raise ValueError(f"state_range: has {len(self.state_range)} rows, but the state has {self.state_size}")
        if any(low >= high for low, high in self.state_range):
            raise ValueError("state_range: each row must be [lowest, highest]")
        return self

    @property
    def period_ns(self) -> int:
        """The length of a tick."""
        return round(1e9 / self.rate_hz)

    @property
    def state_names(self) -> tuple[str, ...]:
        """One name for each number of a state."""
        return TOOL_NAMES if self.space == "tool" else joint_names(self.state)

    @property
    def action_names(self) -> tuple[str, ...]:
        """One name for each number of an action."""
        return TOOL_NAMES if self.space == "tool" else joint_names(self.action)

    @property
    def state_size(self) -> int:
        return len(self.state_names)

    @property
    def action_size(self) -> int:
        return len(self.action_names)

    @property
    def observation_topics(self) -> tuple[str, ...]:
        """Every topic that an observation needs, once each."""
        cameras = [camera.topic for camera in self.cameras.values()]
        return tuple(dict.fromkeys(cameras + [signal.topic for signal in self.state + self.posture]))

    def task(self, name: str) -> Task:
        """The settings of a task, by name."""
        if name not in self.tasks:
            raise PaveError(f"profile {self.name} has no task {name!r}; {choices_hint(name, self.tasks)}")
        return self.tasks[name]


TOOL_NAMES = tuple(f"{arm}_{x}" for arm in ("left", "right") for x in ("x", "y", "z", "rx", "ry", "rz", "gripper"))


def joint_names(signals: tuple[Signal, ...]) -> tuple[str, ...]:
    """The joints of `signals`, joined in order."""
    return tuple(name for signal in signals for name in signal.names)


def load_profile(name: str | Path) -> Profile:
    """Load a built-in profile by name, or a YAML file by path."""
    return validate(Profile, read_settings(name, BUILT_IN, "robot profile"), name)
