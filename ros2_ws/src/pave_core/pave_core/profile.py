"""The robot profile: one file that says which topics make an observation, what an action is, and its limits."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from pave_core.errors import PaveError, choices_hint
from pave_core.io.files import Extensible, Model, Stored
from pave_core.io.settings import load_settings
from pave_core.robots.driver_settings import Driver
from pave_core.robots.limits import NEED_KINEMATICS, Limits, Pace, Range
from pave_core.robots.naming import KinematicsKind, tool_naming
from pave_core.robots.urdf.document import with_skeleton
from pave_core.robots.urdf.settings import Urdf

BUILT_IN = Path(__file__).parent / "profiles"


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


Name = Annotated[str, Field(min_length=1)]
FieldPath = Annotated[str, Field(pattern=r"^[A-Za-z]\w*(\.[A-Za-z0-9]\w*)*$")]
PerJoint = Annotated[tuple[float, ...], BeforeValidator(_as_list)]
"""One number for all of a signal's joints, or one for each."""
Words = Annotated[tuple[str, ...], BeforeValidator(_as_list)]


class Feed(Model):
    """A topic, and how its messages are placed in time.

    `time` and `stamp_offset_ms` apply only to another recorder's bags.
    """

    topic: Name
    max_age_ms: PositiveFloat
    time: Literal["stamp", "arrival"] = "stamp"
    """Which time a message counts at. `arrival` ignores the stamps of a sender whose clock cannot be trusted."""
    stamp_offset_ms: Annotated[float, Field(gt=-4e12, lt=4e12)] = 0
    """An offset that is added to each stamp, for a sender whose clock is off by a constant."""


class Camera(Feed):
    """An image topic."""

    max_age_ms: PositiveFloat = 200


class Signal(Feed, Extensible):
    """Numbers in one topic. They are found by name, or taken in this order where a message has no names."""

    _WRITTEN_IF_USED: ClassVar[tuple[str, ...]] = ("scale", "offset", "on_change", "initial")

    field: FieldPath = "position"
    names: Annotated[tuple[Name, ...], Field(min_length=1)]
    prefix: str = ""
    """Text that goes before each name everywhere but in the messages, for two arms whose joints have equal names."""
    max_age_ms: PositiveFloat = 100
    scale: PerJoint = ()
    offset: PerJoint = ()
    """A message's value times `scale`, plus `offset`, is the value in the profile's units."""
    on_change: bool = False
    """Whether the command is published only when it changes, so that each stays in force until the next."""
    initial: PerJoint = ()
    """The value before the first `on_change` command, in the message's units. The default is the measured joint."""

    @model_validator(mode="after")
    def _one_number_a_joint(self) -> Signal:
        for key in ("scale", "offset", "initial"):
            count = len(getattr(self, key))
            if count not in (0, 1, len(self.names)):
                raise ValueError(f"{key} has {count} numbers for {len(self.names)} names; give one, or one for each")
        if 0 in self.scale:
            raise ValueError("a scale of 0 would erase the joint")
        if self.initial and not self.on_change:
            raise ValueError("initial needs on_change: true")
        return self


class Marker(Model):
    """A topic in another recorder's bag whose latest value says whether something is going on."""

    topic: Name
    field: FieldPath = "data"
    when: Words = ()
    """The values that mean yes. If none is given, every value means yes except those in `unless`."""
    unless: Words = ("false", "0", "")


class EpisodeMarker(Marker):
    """A marker that splits a bag into episodes. Each change of its value ends one, and each yes starts one."""

    success: Words = ()
    """The values that end an episode as a success."""
    failure: Words = ()
    """The values that end an episode as a failure."""


class Task(Model):
    """The robot's settings for one task: the episode's length, the posture, the start pose and the speed limits."""

    step_limit: PositiveInt
    """The most frames that an episode may have: the paper's M."""
    posture: dict[str, float] = Field(default_factory=dict)
    """Where the joints outside the action must stay, in rad."""
    posture_tolerance_rad: PositiveFloat = 0.03
    ready: tuple[float, ...] = ()
    """Where the state joints are when an episode starts."""
    limits: Pace = Pace()


class Profile(Stored, Extensible):
    """The description of a robot. `docs/reference/robot-profile.md` describes each key."""

    _WRITTEN_IF_USED: ClassVar[tuple[str, ...]] = ("urdf", "clock", "episodes", "takeovers")

    name: Name
    rate_hz: Annotated[float, Field(gt=0, le=1000)]
    cameras: Annotated[dict[Name, Camera], Field(min_length=1)]
    state: Annotated[tuple[Signal, ...], Field(min_length=1)]
    action: Annotated[tuple[Signal, ...], Field(min_length=1)]
    posture: tuple[Signal, ...] = ()
    chassis: Signal | None = None
    """A mobile base's odometry. It has no fixed place, but must not move during an episode."""
    chassis_tolerance: PositiveFloat = 0.02
    """How far the chassis may move during an episode, in m and rad."""
    grippers: dict[Name, tuple[float, float]] = Field(default_factory=dict)
    """The state joints that are grippers, each with its open and its closed value."""
    kinematics: KinematicsKind | None = None
    urdf: Urdf | None = None
    space: Literal["joint", "tool"] = "joint"
    state_range: tuple[Range, ...] = ()
    max_hold_ms: PositiveFloat = 1500
    stop_margin_ms: NonNegativeFloat = 600
    """A fault of the robot or the driver is noticed late, so the frames this long before its stop are invalid."""
    tasks: dict[Name, Task] = Field(default_factory=dict)
    limits: Limits | None = None
    driver: Driver | None = None
    clock: Name | None = None
    """For a simulator's bag that lacks `/clock`, the topic whose stamps tell the simulated time."""
    episodes: EpisodeMarker | None = None
    takeovers: Marker | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Profile:
        if self.space == "tool" and self.kinematics is None:
            raise ValueError("space: tool needs kinematics")
        if (self.kinematics == "urdf") != (self.urdf is not None):
            raise ValueError("kinematics: urdf and the section urdf go together; give both or neither")
        for key, signals in (("state", self.state + self.posture), ("action", self.action)):
            names = joint_names(signals)
            repeated = sorted({name for name in names if names.count(name) > 1})
            if repeated:
                raise ValueError(f"{key}: {', '.join(repeated)} named more than once")
        clocks: dict[str, tuple[str, float]] = {}
        for feed in (*self.observed, *self.action):
            if clocks.setdefault(feed.topic, (feed.time, feed.stamp_offset_ms)) != (feed.time, feed.stamp_offset_ms):
                raise ValueError(f"{feed.topic}: give each of its entries the same time and stamp_offset_ms")
        for signal in (*self.state, *self.posture, self.chassis):
            if signal is not None and signal.on_change:
                raise ValueError(f"{signal.topic}: on_change is only for the action; a measurement needs a max_age_ms")
        if self.state_range and len(self.state_range) != self.state_size:
            raise ValueError(f"state_range: has {len(self.state_range)} rows, but the state has {self.state_size}")
        if any(low >= high for low, high in self.state_range):
            raise ValueError("state_range: each row must be [lowest, highest]")
        return self

    @model_validator(mode="after")
    def _enforceable(self) -> Profile:
        names = joint_names(self.state)
        limits = self.limits
        for key, named in (("grippers", self.grippers), ("limits.joint_range", limits.joint_range if limits else {})):
            unknown = [name for name in named if name not in names]
            if unknown:
                raise ValueError(f"{key}: {unknown[0]} is no state joint; {choices_hint(unknown[0], names)}")
        same = [name for name, (opened, closed) in self.grippers.items() if opened == closed]
        if same:
            raise ValueError(f"grippers: {same[0]} has one value for open and closed")
        for name, task in self.tasks.items():
            if task.ready and len(task.ready) != len(names):
                raise ValueError(f"tasks.{name}.ready: has {len(task.ready)} values for {len(names)} state joints")
        if self.urdf is not None:
            self.urdf.check_fits(names, self.grippers)
        for gripper in self.driver.gripper_actions if self.driver else ():
            if gripper.joint not in self.grippers:
                hint = choices_hint(gripper.joint, self.grippers)
                raise ValueError(f"driver.gripper_actions: {gripper.joint} is not among the grippers; {hint}")
        if self.driver and any(signal.scale or signal.offset for signal in self.state):
            raise ValueError("driver: it sends commands unscaled, so it cannot move joints with a scale or an offset")
        if limits is None:
            return self
        if self.grippers and limits.gripper_speed_per_s is None:
            raise ValueError("limits: gripper_speed_per_s is needed")
        if self.kinematics:
            missing = [key for key in NEED_KINEMATICS if getattr(limits, key) is None]
            if missing:
                raise ValueError(f"limits: {missing[0]} is needed")
        elif missing := [name for name in names if name not in limits.joint_range and name not in self.grippers]:
            raise ValueError(f"limits.joint_range: {missing[0]} needs its [lowest, highest]")
        # A limit that nothing enforces would be worse than none.
        unenforceable = [] if self.kinematics else [*NEED_KINEMATICS, "tool_step_m", "table"]
        for pace in (limits, *(task.limits for task in self.tasks.values())):
            given = [key for key in unenforceable if getattr(pace, key, None) is not None]
            if given:
                raise ValueError(f"limits: {given[0]} cannot be enforced without kinematics")
            if pace.gripper_force_n and self.driver and not self.driver.is_s1:
                raise ValueError(f"limits: the driver {self.driver.kind} cannot set gripper_force_n; leave it out")
        if self.driver and not self.driver.is_s1 and sorted(self.driver.commanded_joints) != sorted(names):
            others = ", or gripper_actions must" if self.driver.gripper_actions else ""
            raise ValueError(f"driver.commands: must name each state joint once{others}: {', '.join(names)}")
        return self

    @property
    def period_ns(self) -> int:
        """The length of one control tick."""
        return round(1e9 / self.rate_hz)

    @property
    def frame(self) -> str:
        """The coordinate frame of the poses in a state or an action; empty in joint space."""
        return self.tool_frame if self.space == "tool" else ""

    @property
    def tool_frame(self) -> str:
        """The frame of the tools' poses, the workspace and the table; empty without kinematics."""
        return tool_naming(self.kinematics, self.urdf).frame

    @property
    def arm_names(self) -> tuple[str, ...]:
        """The arms' names, in the order of the tool-space vector; empty without kinematics."""
        return tool_naming(self.kinematics, self.urdf).arms

    @property
    def tool_names(self) -> tuple[str, ...]:
        """One name for each number of the tool-space vector."""
        return tool_naming(self.kinematics, self.urdf).names

    @property
    def state_names(self) -> tuple[str, ...]:
        """One name for each number of a state."""
        return self.tool_names if self.space == "tool" else joint_names(self.state)

    @property
    def action_names(self) -> tuple[str, ...]:
        """One name for each number of an action."""
        return self.tool_names if self.space == "tool" else joint_names(self.action)

    @property
    def state_size(self) -> int:
        return len(self.state_names)

    @property
    def action_size(self) -> int:
        return len(self.action_names)

    @property
    def observed(self) -> tuple[Feed, ...]:
        """The feeds that an observation is made of: the cameras, the state and the posture."""
        return (*self.cameras.values(), *self.state, *self.posture)

    @property
    def observation_topics(self) -> tuple[str, ...]:
        """Every topic that an observation needs, once each."""
        return tuple(dict.fromkeys(feed.topic for feed in self.observed))

    def task(self, name: str) -> Task:
        """Return the settings of the task with this name, or raise `PaveError`."""
        if name not in self.tasks:
            raise PaveError(f"profile {self.name} has no task {name!r}; {choices_hint(name, self.tasks)}")
        return self.tasks[name]

    def part_of_arm(self, arm: str, part: str) -> str:
        """Name an arm's part for a message: `left hand`, or just `hand` if there is only one arm."""
        return f"{arm} {part}" if len(self.arm_names) > 1 else part

    def portable(self) -> Profile:
        """Return the profile without the URDF settings that no observation depends on, such as the file's path."""
        if self.urdf is None:
            return self
        if self.space == "tool":
            return self.model_copy(update={"urdf": self.urdf.portable()})
        return self.model_copy(update={"kinematics": None, "urdf": None})


def joint_names(signals: tuple[Signal, ...]) -> tuple[str, ...]:
    """Return the joint names of all `signals` in order, each with its signal's prefix."""
    return tuple(signal.prefix + name for signal in signals for name in signal.names)


def load_profile(name: str | Path) -> Profile:
    """Load a built-in profile by name, or a YAML file by path. Paths in a file are relative to its folder."""
    profile = load_settings(Profile, name, BUILT_IN, "robot profile")
    if profile.urdf is None:
        return profile
    return profile.model_copy(update={"urdf": with_skeleton(profile.urdf, Path(name).parent)})
