from dataclasses import replace

import numpy as np
import pytest

from pave_core.kinematics import tool_pose
from pave_core.profile import load_profile
from pave_core.robots import s1
from pave_core.sensing.images import decode_image
from pave_sim.engine import mujoco
from pave_sim.tasks.tabletop import scene as tabletop
from pave_sim.twin import Twin

PROFILE = load_profile("s1_demo")
SECOND_NS = 1_000_000_000
MIXED = [0.5, -1, 0.7, 0.3], [0.3, -0.4, -1, 1.2, 0.5, -0.3, 0.6], [0.3, -0.4, 1, 1.2, 0.5, -0.3, 0.6]


@pytest.fixture(scope="module")
def twin():
    return Twin(PROFILE)


@pytest.mark.parametrize(
    ("torso", "left", "right"), [([0] * 4, [0] * 7, [0] * 7), (s1.TORSO_HOME, *s1.ARM_HOME.values()), MIXED]
)
def test_the_check_poses_match_the_kinematics_without_self_contact(twin, torso, left, right):
    twin.reset(tabletop.draw_layout(0))
    for part, angles in (("torso", torso), ("arm_left", left), ("arm_right", right)):
        for name, angle in zip(s1.part_joints(part), angles, strict=True):
            twin.data.joint(name).qpos = angle
    mujoco.mj_forward(twin.model, twin.data)
    for side, angles in (("left", left), ("right", right)):
        expected, body = tool_pose(side, np.array(torso), np.array(angles)), twin.data.body(f"{side}_tool")
        assert body.xpos == pytest.approx(expected[:3, 3], abs=1e-5)
        assert body.xmat == pytest.approx(expected[:3, :3].ravel(), abs=1e-5)
    roots = twin.model.body_rootid[twin.model.geom_bodyid[twin.data.contact.geom]]
    assert not (roots == twin.model.body("base").id).all(axis=1).any()


@pytest.mark.parametrize(("value", "gap_mm"), [(0, 94), (25, 75), (50, 53), (75, 28), (100, 3)])
def test_a_gripper_opens_as_wide_as_the_real_one(twin, value, gap_mm):
    twin.reset(tabletop.draw_layout(0))
    target = twin.target.copy()
    target[7] = value
    twin.command(target)
    twin.advance(SECOND_NS)
    centres_m = np.linalg.norm(twin.data.geom("left_finger_0").xpos - twin.data.geom("left_finger_1").xpos)
    assert 1000 * centres_m - 10 == pytest.approx(gap_mm, abs=0.5)
    assert twin.joints()[7] == pytest.approx(value, abs=0.5)


def test_an_arm_lags_its_command_like_the_real_one(twin):
    twin.reset(tabletop.draw_layout(0))
    target, speed_rad_s = twin.target.copy(), 0.5
    for _ in range(80):
        target[3] += speed_rad_s * 0.005
        twin.command(target)
        twin.advance(5_000_000)
    assert 0.012 < (target[3] - twin.joints()[3]) / speed_rad_s < 0.030


def test_the_head_camera_shows_each_block_on_its_side(twin):
    for seed in range(5):
        twin.reset(layout := tabletop.draw_layout(seed))
        rgb = decode_image(twin.jpeg("head")).astype(int)
        for channel, block in enumerate(("red", "green", "blue")):
            columns = np.nonzero(rgb[..., channel] > np.delete(rgb, channel, -1).max(-1) + 90)[1]
            assert (np.median(columns) < rgb.shape[1] / 2) == (layout.blocks[block][1] > 0)


def test_layouts_need_both_arms_and_no_name_gives_away_a_side():
    layouts = [tabletop.draw_layout(seed) for seed in range(200)]
    assert all({layout.named_block(side) for side in s1.SIDES} == set(layout.goals) for layout in layouts)
    assert len({(layout.instruction, layout.named_block("left")) for layout in layouts}) == 12


def test_success_is_judged_from_the_scene(twin):
    layout = tabletop.draw_layout(3)
    (spare,) = layout.blocks.keys() - layout.goals.keys()
    placed = {block: (*layout.mats[mat], 0) for block, mat in layout.goals.items()}
    mat_x, mat_y = layout.mats["yellow"]

    def succeeded(blocks, asked=layout):
        twin.reset(replace(asked, blocks=layout.blocks | blocks))
        twin.advance(SECOND_NS)
        return twin.scene().succeeded()

    assert succeeded(placed)
    assert not succeeded({})
    assert not succeeded(placed, layout.swapped())
    assert not succeeded(placed | {spare: (mat_x, mat_y + 0.045, 0)})
    assert not succeeded(placed | {spare: (1.5, 0, 0)})
