"""Tabletop organization: put two named blocks on their named mats, one with each arm, and leave the third alone."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from pave_core.arrays import Floats
from pave_core.profile import Profile
from pave_core.robots.s1 import SIDES
from pave_sim.model import TABLE_HEIGHT_M
from pave_sim.task import Controls, Operator, Task
from pave_sim.tasks.tabletop.mistakes import MISTAKES
from pave_sim.twin import Twin

NAME = "tabletop"

BLOCKS = {"red": "0.9 0.08 0.08", "green": "0.08 0.75 0.08", "blue": "0.1 0.15 0.95"}
MATS = {"yellow": "0.9 0.85 0.1", "purple": "0.65 0.12 0.7"}
BLOCK_HALF_M = 0.02
MAT_HALF_M = 0.055
REST_HEIGHT_M = TABLE_HEIGHT_M + BLOCK_HALF_M

_ZONE_M = (0.40, 0.15), (0.54, 0.29)
"""The corners of the area in which the left arm's blocks lie; the right arm's is its mirror image."""
_MAT_ROWS_M = (0.405, 0.545)
_BLOCK_SPACING_M = 0.11
_REACH_X_M = (0.33, 0.63)
_REACH_Y_M = 0.38
GROUPS = ("both near", "both far", "left near", "right near", "crowded")
_CROWDED_M = 0.125


@dataclass(frozen=True)
class Layout:
    """Where the blocks and the mats start, and which block goes on which mat."""

    seed: int
    blocks: dict[str, tuple[float, float, float]]
    """Each block's x and y in m, and its yaw in rad."""
    mats: dict[str, tuple[float, float]]
    goals: dict[str, str]
    """The mat of each named block, in the order of the instruction."""

    @property
    def instruction(self) -> str:
        """The words that the policy is given."""
        return "put " + " and ".join(f"the {block} block on the {mat} mat" for block, mat in self.goals.items())

    @property
    def group(self) -> str:
        """The layout's group: "crowded" if the third block is close to a named one, else which named ones are near."""
        left, right = (self.blocks[self.named_block(side)] for side in SIDES)
        spare = next(place for block, place in self.blocks.items() if block not in self.goals)
        if min(math.dist(spare[:2], place[:2]) for place in (left, right)) < _CROWDED_M:
            return "crowded"
        left_near, right_near = (place[0] < (_ZONE_M[0][0] + _ZONE_M[1][0]) / 2 for place in (left, right))
        if left_near == right_near:
            return "both near" if left_near else "both far"
        return "left near" if left_near else "right near"

    @property
    def arms(self) -> tuple[int, ...]:
        return 0, 1

    def swapped(self) -> Layout:
        """Return the same scene, with each named block sent to the other's mat."""
        blocks, mats = zip(*self.goals.items(), strict=True)
        return replace(self, goals=dict(zip(blocks[::-1], mats, strict=True)))

    def moved(self) -> Layout:
        """Return another layout with the same goals and the same arm for each, so that only the positions differ."""
        for attempt in itertools.count(1):
            other = draw_layout(self.seed + (attempt << 32))
            if all(other.named_block(side) == self.named_block(side) for side in SIDES):
                break
        return replace(other, goals=self.goals)

    def named_block(self, side: str) -> str:
        """Return the named block that starts on one side, within that arm's reach."""
        return next(block for block in self.goals if (self.blocks[block][1] > 0) == (side == "left"))


def draw_layout(seed: int) -> Layout:
    """Return a seed's layout. The named blocks start on opposite sides, so both arms are needed."""
    rng = np.random.default_rng([seed, 0x7AB1E])
    left, right, spare = (str(name) for name in rng.permutation(list(BLOCKS)))
    signs = np.array([(1, 1), (1, -1), (1, rng.choice([1, -1]))])
    while True:
        places = rng.uniform(*_ZONE_M, size=(3, 2)) * signs
        if np.linalg.norm(places[:2] - places[2], axis=1).min() > _BLOCK_SPACING_M:
            break
    blocks = {
        name: (float(x), float(y), rng.uniform(-np.pi, np.pi))
        for name, (x, y) in zip((left, right, spare), places, strict=True)
    }
    mats = {
        name: (row + rng.uniform(-0.012, 0.012), rng.uniform(-0.035, 0.035))
        for name, row in zip(MATS, _MAT_ROWS_M, strict=True)
    }
    named = (left, right) if rng.random() < 0.5 else (right, left)
    return Layout(seed, blocks, mats, dict(zip(named, MATS, strict=True)))


def bodies_xml() -> str:
    """Return the MuJoCo XML of the blocks and the mats. The twin places them at each reset."""
    xml = ""
    for i, (name, colour) in enumerate(BLOCKS.items()):
        xml += f"""
        <body name="{name}" pos="0.7 {0.1 * i} {REST_HEIGHT_M}">
          <freejoint name="{name}"/>
          <geom name="{name}" type="box" size="{f"{BLOCK_HALF_M} " * 3}" mass="0.05" rgba="{colour} 1"/>
        </body>"""
    for name, colour in MATS.items():
        xml += f"""
        <body name="{name}" mocap="true">
          <geom type="box" size="{MAT_HALF_M} {MAT_HALF_M} 0.001" rgba="{colour} 1" contype="0" conaffinity="0"/>
        </body>"""
    return xml


@dataclass(frozen=True)
class Scene:
    """The true state of the table."""

    layout: Layout
    blocks_m: dict[str, Floats]
    """Each block's centre [3]."""
    speeds_m_s: dict[str, float]
    touching: dict[str, tuple[int, int]]
    """How many of the left and of the right gripper's fingers touch each block."""

    def mat_under(self, block: str) -> str | None:
        """Return the mat on which a block's centre lies, or None if it is on no mat or is not down on the table."""
        x, y, z = self.blocks_m[block]
        if abs(z - REST_HEIGHT_M) < 0.006:
            for mat, (mat_x, mat_y) in self.layout.mats.items():
                if max(abs(x - mat_x), abs(y - mat_y)) <= MAT_HALF_M:
                    return mat
        return None

    def arrangement(self) -> dict[str, str]:
        """Return the mat of each block that rests on one, untouched."""
        resting = (block for block in BLOCKS if self.speeds_m_s[block] < 0.02 and not any(self.touching[block]))
        return {block: mat for block in resting if (mat := self.mat_under(block))}

    def fallen(self) -> bool:
        """Return whether a block has fallen off the table."""
        return any(position[2] < TABLE_HEIGHT_M - 0.05 for position in self.blocks_m.values())

    def succeeded(self) -> bool:
        """Return whether each named block rests on its mat, released, and the third is on the table but on no mat."""
        spare_on_mat = any(self.mat_under(block) for block in BLOCKS if block not in self.layout.goals)
        return self.arrangement() == self.layout.goals and not spare_on_mat and not self.fallen()

    def hopeless(self) -> str:
        if self.fallen():
            return "a block fell off the table"
        for block in self.layout.goals:
            x, y, _ = self.blocks_m[block]
            if not (_REACH_X_M[0] < x < _REACH_X_M[1] and abs(y) < _REACH_Y_M):
                return f"the {block} block was pushed out of reach"
        return ""

    def holding(self, arm: int) -> bool:
        return self.touching[self.layout.named_block(SIDES[arm])][arm] == 2

    def measures(self) -> dict[str, float]:
        return {"placed": len(self.arrangement().items() & self.layout.goals.items())}


def _place(twin: Twin, layout: Layout) -> None:
    for name, (x, y, yaw) in layout.blocks.items():
        twin.put(name, x, y, REST_HEIGHT_M, yaw)
    for name, (x, y) in layout.mats.items():
        twin.data.mocap_pos[twin.model.body(name).mocapid[0]] = x, y, TABLE_HEIGHT_M


def look(twin: Twin) -> Scene:
    """Return the true state of the table in a twin that runs this task."""
    joints = {name: twin.data.joint(name) for name in BLOCKS}
    blocks_m = {name: joint.qpos[:3].copy() for name, joint in joints.items()}
    speeds_m_s = {name: float(np.linalg.norm(joint.qvel[:3])) for name, joint in joints.items()}
    return Scene(twin.layout, blocks_m, speeds_m_s, {name: twin.touching(name) for name in BLOCKS})


def _operator(profile: Profile) -> Operator:
    from pave_sim.tasks.tabletop.operator import ScriptedOperator  # It imports this module.

    return ScriptedOperator(profile)


TASK = Task(
    name=NAME,
    seconds=15,
    groups=GROUPS,
    bodies_xml=bodies_xml(),
    draw_layout=draw_layout,
    place=_place,
    look=look,
    operator=_operator,
    arrangement=Scene.arrangement,
    controls=Controls(opposite=Layout.swapped, rearranged=Layout.moved, mistakes=MISTAKES),
)
