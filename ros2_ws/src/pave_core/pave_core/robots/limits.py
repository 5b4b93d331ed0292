"""The part of a robot profile that the guard enforces. `docs/explanation/safety.md` says how."""

from __future__ import annotations

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from pave_core.io.files import Model

Range = tuple[float, float]
Point = tuple[float, float, float]


class Pace(Model):
    """Limits on speed and grip force. The robot and each task may give any of them, and the lower value holds."""

    joint_speed_rad_s: PositiveFloat | None = None
    joint_step_rad: PositiveFloat | None = None
    """The most that a joint may move in one tick, whatever the rate."""
    tool_speed_m_s: PositiveFloat | None = None
    tool_step_m: PositiveFloat | None = None
    tool_turn_rad_s: PositiveFloat | None = None
    gripper_speed_per_s: PositiveFloat | None = None
    gripper_force_n: PositiveFloat | None = None


class Table(Model):
    """A block that stands on the floor, in the profile's `tool_frame`."""

    height_m: float
    x_m: Range
    y_m: Range


class Limits(Pace):
    """All the limits that the guard enforces on a robot. A robot without them cannot be armed."""

    joint_acceleration_rad_s2: PositiveFloat
    tracking_error_rad: PositiveFloat
    joint_range: dict[str, Range] = Field(default_factory=dict)
    """Each joint's lowest and highest value, by name. With kinematics, these can only narrow the robot's own."""
    workspace_min_m: Point | None = None
    workspace_max_m: Point | None = None
    table: Table | None = None
    clearance_m: NonNegativeFloat = 0.01
    """The least distance between an arm's surface and the other arm, the body or the table."""
    inference_timeout_ms: PositiveFloat = 1000
    camera_skew_ms: PositiveFloat = 100
    clock_offset_ms: PositiveFloat = 50

    @model_validator(mode="after")
    def _ordered(self) -> Limits:
        if self.joint_speed_rad_s is None:
            raise ValueError("joint_speed_rad_s is needed")
        spans = {f"joint_range.{name}": span for name, span in self.joint_range.items()}
        if self.table:
            spans |= {"table.x_m": self.table.x_m, "table.y_m": self.table.y_m}
        if self.workspace_min_m and self.workspace_max_m:
            sides = zip("xyz", self.workspace_min_m, self.workspace_max_m, strict=True)
            spans |= {f"the workspace's {axis}": (low, high) for axis, low, high in sides}
        for name, (low, high) in spans.items():
            if low >= high:
                raise ValueError(f"{name} runs from {low:g} to {high:g}; the lowest must come first")
        return self


NEED_KINEMATICS = ("workspace_min_m", "workspace_max_m", "tool_speed_m_s", "tool_turn_rad_s")
"""The limits that a robot with kinematics must have. Without kinematics, nothing could enforce them."""
