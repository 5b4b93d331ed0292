"""Beaker pouring: grasp the red beaker, pour its beads into the green one, and stand it up again."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pave_core.arrays import Floats
from pave_core.profile import Profile
from pave_core.robots import s1
from pave_sim.model import TABLE_HEIGHT_M
from pave_sim.task import Operator, Task
from pave_sim.twin import Twin

NAME = "pouring"
BEADS = 10
LEAST_TRANSFERRED = 8
MOST_SPILT = 1
UPRIGHT_DEG = 10
GROUPS = ("left near", "left far", "right near", "right far", "long reach")

_BEAD_M = 0.0065
_WALL_M = 0.004
_SIDES = 12
_SOURCE_ZONE_M = (0.45, 0.15), (0.54, 0.23)
"""The corners of the area in which the red beaker starts for the left arm. The right arm's is its mirror image."""
_TARGET_ZONE_M = (0.40, -0.03), (0.47, 0.03)
_LONG_REACH_M = 0.232
REST_M = (0.49, 0.17)
"""Where the left arm puts the empty beaker. No picture would tell a policy where it had stood."""


class _Beaker(NamedTuple):
    name: str
    radius_m: float
    height_m: float
    mass_kg: float
    colour: str

    def xml(self) -> str:
        """Return the beaker's MuJoCo body: a disc and a ring of flat walls, since MuJoCo's shapes are all convex."""
        look = f'rgba="{self.colour} 1"'
        radius_m = self.radius_m - _WALL_M / 2
        xml = f'<geom type="cylinder" size="{radius_m} 0.004" pos="0 0 0.004" mass="{self.mass_kg / 2}" {look}/>'
        size = f"{_WALL_M / 2} {self.radius_m * math.tan(math.pi / _SIDES)} {self.height_m / 2 - 0.002}"
        for angle in np.arange(_SIDES) * 2 * math.pi / _SIDES:
            place = f"{radius_m * math.cos(angle)} {radius_m * math.sin(angle)} {self.height_m / 2 + 0.002}"
            xml += f'<geom type="box" size="{size}" pos="{place}" euler="0 0 {angle}" {look} friction="0.3"'
            xml += f' mass="{self.mass_kg / 2 / _SIDES}"/>'
        return f'<body name="{self.name}"><freejoint name="{self.name}"/>{xml}</body>'


_SOURCE = _Beaker(name="red", radius_m=0.026, height_m=0.09, mass_kg=0.08, colour="0.9 0.08 0.08")
_TARGET = _Beaker(name="green", radius_m=0.055, height_m=0.06, mass_kg=0.4, colour="0.08 0.75 0.08")
_BEADS_XML = "".join(
    f'<body name="bead{i}"><freejoint name="bead{i}"/>'
    f'<geom type="sphere" size="{_BEAD_M}" mass="0.004" friction="0.3" rgba="0.9 0.85 0.1 1"/></body>'
    for i in range(BEADS)
)


@dataclass(frozen=True)
class Layout:
    """The starting x and y of the red (source) and the green (target) beaker, in m."""

    source_m: tuple[float, float]
    target_m: tuple[float, float]
    instruction: str = "pour the beads into the green beaker"

    @property
    def arms(self) -> tuple[int, ...]:
        return (int(self.source_m[1] < 0),)

    @property
    def group(self) -> str:
        """The layout's group: "long reach" if the beakers are far apart, and otherwise where the red one stands."""
        if math.dist(self.source_m, self.target_m) > _LONG_REACH_M:
            return "long reach"
        near = self.source_m[0] < (_SOURCE_ZONE_M[0][0] + _SOURCE_ZONE_M[1][0]) / 2
        return f"{s1.SIDES[self.arms[0]]} {'near' if near else 'far'}"


def draw_layout(seed: int) -> Layout:
    """Return a seed's layout. The red beaker stands on either side, so either arm may be needed."""
    rng = np.random.default_rng([seed, 0xBEAD])
    (x, y) = rng.uniform(*_SOURCE_ZONE_M).tolist()
    (target_x, target_y) = rng.uniform(*_TARGET_ZONE_M).tolist()
    return Layout((x, y * int(rng.choice([1, -1]))), (target_x, target_y))


def _place(twin: Twin, layout: Layout) -> None:
    twin.put(_SOURCE.name, *layout.source_m, TABLE_HEIGHT_M)
    twin.put(_TARGET.name, *layout.target_m, TABLE_HEIGHT_M)
    for i in range(BEADS):
        angle = 2 * math.pi * (i % 5 + i // 5 / 2) / 5
        layer = i // 5
        x, y = np.add(layout.source_m, [0.0135 * math.cos(angle), 0.0135 * math.sin(angle)])
        twin.put(f"bead{i}", x, y, TABLE_HEIGHT_M + 0.008 + _BEAD_M * (1 + 2 * layer))


@dataclass(frozen=True)
class Scene:
    """The true state of the beakers and the beads. A bead that is in the air is neither transferred nor spilt."""

    layout: Layout
    source_m: Floats
    target_m: Floats
    """The middle of each beaker's base [3]."""
    tilts_deg: tuple[float, float]
    touching: tuple[int, int]
    """How many of each gripper's fingers touch the red beaker."""
    kept: int
    transferred: int
    spilt: int

    def succeeded(self) -> bool:
        """Return whether enough beads are across, few are spilt, and both beakers stand upright and released."""
        standing = max(self.tilts_deg) < UPRIGHT_DEG and abs(self.source_m[2] - TABLE_HEIGHT_M) < 0.004
        poured = self.transferred >= LEAST_TRANSFERRED and self.spilt <= MOST_SPILT
        return bool(poured and standing and not any(self.touching))

    def hopeless(self) -> str:
        toppled = self.tilts_deg[0] > 70 and not any(self.touching) and self.source_m[2] < TABLE_HEIGHT_M + 0.035
        if toppled or self.tilts_deg[1] > 70 or min(self.source_m[2], self.target_m[2]) < TABLE_HEIGHT_M - 0.05:
            return "a beaker fell over"
        return f"{self.spilt} beads were spilt" if self.spilt > MOST_SPILT else ""

    def holding(self, arm: int) -> bool:
        return self.touching[arm] == 2

    def measures(self) -> dict[str, float]:
        return {"transferred": self.transferred, "spilt": self.spilt, "tilt_deg": round(self.tilts_deg[0], 1)}


def _look(twin: Twin) -> Scene:
    beads_m = np.array([twin.data.joint(f"bead{i}").qpos[:3] for i in range(BEADS)])
    bases_m = []
    tilts_deg = []
    inside = []
    for beaker in (_SOURCE, _TARGET):
        body = twin.data.body(beaker.name)
        local_m = (beads_m - body.xpos) @ body.xmat.reshape(3, 3)
        within = (local_m[:, 2] > 0) & (local_m[:, 2] < beaker.height_m)
        inside.append(within & (np.hypot(*local_m[:, :2].T) < beaker.radius_m))
        bases_m.append(body.xpos.copy())
        tilts_deg.append(math.degrees(math.acos(np.clip(body.xmat[8], -1, 1))))
    kept = inside[0]
    transferred = inside[1] & ~inside[0]
    spilt = ~kept & ~transferred & (beads_m[:, 2] < TABLE_HEIGHT_M + 2 * _BEAD_M)
    counts = (int(beads.sum()) for beads in (kept, transferred, spilt))
    return Scene(
        twin.layout, bases_m[0], bases_m[1], (tilts_deg[0], tilts_deg[1]), twin.touching(_SOURCE.name), *counts
    )


def _operator(profile: Profile) -> Operator:
    from pave_sim.tasks.pouring.operator import ScriptedPourer  # It imports this module.

    return ScriptedPourer(profile)


TASK = Task(
    name=NAME,
    seconds=18,
    groups=GROUPS,
    bodies_xml=_SOURCE.xml() + _TARGET.xml() + _BEADS_XML,
    draw_layout=draw_layout,
    place=_place,
    look=_look,
    operator=_operator,
    height_m=_SOURCE.height_m,
    fragile=True,
    keep_clear_m=(REST_M, (REST_M[0], -REST_M[1])),
)
