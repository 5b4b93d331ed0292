"""A task for the twin in one file: lift a block. Try it with

PAVE_TASKS=examples/tasks pave collect work --task lifting --demonstrations 100
"""

from dataclasses import dataclass

import numpy as np

from pave_core.arrays import Floats
from pave_core.kinematics import HOME_ROTATION, rotation_matrix
from pave_core.profile import Profile
from pave_sim.model import PAD_REACH_M, TABLE_HEIGHT_M, ready_tools
from pave_sim.task import Task
from pave_sim.twin import Twin

LIFTED_M = TABLE_HEIGHT_M + 0.1


@dataclass(frozen=True)
class Layout:
    x_m: float
    y_m: float
    instruction: str = "lift the blue block"
    arms: tuple[int, ...] = (0,)

    @property
    def group(self) -> str:
        return "near" if self.x_m < 0.47 else "far"


@dataclass(frozen=True)
class Scene:
    block_m: Floats
    fingers: tuple[int, int]

    def succeeded(self) -> bool:
        return bool(self.block_m[2] > LIFTED_M)

    def hopeless(self) -> str:
        return "the block fell off the table" if self.block_m[2] < TABLE_HEIGHT_M else ""

    def holding(self, arm: int) -> bool:
        return self.fingers[arm] == 2

    def measures(self) -> dict[str, float]:
        return {"height_m": round(float(self.block_m[2]) - TABLE_HEIGHT_M, 3)}


class Lifter:
    def __init__(self, profile: Profile) -> None:
        self.ready = ready_tools(profile, "lifting")
        self.step_m = 0.15 / profile.rate_hz
        self.reach_m = rotation_matrix(self.ready[0, 3:6]) @ HOME_ROTATION["left"] @ [0, -PAD_REACH_M, 0]

    def action(self, scene: Scene, state: Floats) -> Floats:
        shift_m = scene.block_m - (state[:3] + self.reach_m)
        grip = np.linalg.norm(shift_m) < 0.015
        if scene.holding(0):
            shift_m = np.array([0, 0, LIFTED_M + 0.03 - scene.block_m[2]])
        else:  # Stay above the block until the hand is over it.
            shift_m[2] += min(0.08, 2 * max(0, float(np.linalg.norm(shift_m[:2])) - 0.008))
        action = self.ready.copy()
        action[0, :3] = state[:3] + shift_m * min(1, self.step_m / max(float(np.linalg.norm(shift_m)), 1e-9))
        action[0, 6] = 80 if grip or scene.holding(0) else 0
        return action.ravel()

    def work_left_m(self, scene: Scene, state: Floats) -> float:
        to_block_m = 0 if scene.holding(0) else np.linalg.norm(scene.block_m - state[:3] - self.reach_m)
        return float(to_block_m + max(0, LIFTED_M - scene.block_m[2]))


def place(twin: Twin, layout: Layout) -> None:
    twin.put("block", layout.x_m, layout.y_m, TABLE_HEIGHT_M + 0.02)


TASK = Task(
    name="lifting",
    seconds=8,
    groups=("near", "far"),
    bodies_xml="""<body name="block"><freejoint name="block"/>
      <geom type="box" size="0.02 0.02 0.02" mass="0.05" rgba="0.1 0.15 0.95 1"/></body>""",
    draw_layout=lambda seed: Layout(*np.random.default_rng(seed).uniform((0.4, 0.15), (0.54, 0.29)).tolist()),
    place=place,
    look=lambda twin: Scene(twin.data.body("block").xpos.copy(), twin.touching("block")),
    operator=Lifter,
)
