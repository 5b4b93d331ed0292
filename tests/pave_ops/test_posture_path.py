"""The way of the torso and head to a task's posture."""

import numpy as np
import pytest

from pave_core.errors import PaveError
from pave_core.profile import load_profile
from pave_core.robots import s1
from pave_ops.posture_path import BLOCKED_S, LEAD_RAD, SPEED_RAD_S, PosturePath

PROFILE = load_profile("s1")
TASK = PROFILE.task("tabletop")
READY = np.array(TASK.ready)
GOAL = np.array([TASK.posture[name] for name in s1.POSTURE_JOINTS])
UPRIGHT = np.array([*s1.TORSO_HOME, 0.3, 0])


def with_posture(values):
    task = TASK.model_copy(update={"posture": dict(zip(s1.POSTURE_JOINTS, values, strict=True))})
    return PROFILE.model_copy(update={"tasks": {"tabletop": task}})


def test_it_arrives_within_the_speed_limit_even_after_a_pause():
    path = PosturePath(PROFILE, "tabletop", READY, UPRIGHT)
    commands = [UPRIGHT, path.advance(UPRIGHT, elapsed_s=60)]
    while not path.arrived:
        commands.append(path.advance(commands[-1], elapsed_s=0.05))
    assert commands[-1].tolist() == GOAL.tolist()
    assert np.abs(np.diff(commands, axis=0)).max() == pytest.approx(SPEED_RAD_S * 0.05)


def test_the_command_waits_for_a_robot_that_does_not_follow_and_then_gives_up():
    path = PosturePath(PROFILE, "tabletop", READY, UPRIGHT)
    for _ in range(round(BLOCKED_S / 0.01)):
        path.advance(UPRIGHT, 0.01)
    assert np.abs(path.command - UPRIGHT).max() == pytest.approx(LEAD_RAD, abs=0.002)
    with pytest.raises(PaveError, match=r"astribot_head_joint_2 stays 0\.03 rad from its command"):
        [path.advance(UPRIGHT, 0.01) for _ in range(100)]


def test_an_arm_that_moves_ends_it_and_a_gripper_does_not():
    path = PosturePath(PROFILE, "tabletop", READY, UPRIGHT)
    path.check_arms(READY + 50 * np.eye(16)[7])
    with pytest.raises(PaveError, match="an arm has moved"):
        path.check_arms(READY + 0.06 * np.eye(16)[3])


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ([0.9, -1.8, 1.15, 0, 0, 0.98], r"on the way, the \w+ \w+ is too near the table"),
        ([0.6, -1.2, 0.85, 0, 0, 1.5], "astribot_head_joint_2 at 1.5, outside its range"),
    ],
)
def test_a_posture_that_cannot_be_reached_is_refused_before_anything_moves(goal, message):
    with pytest.raises(PaveError, match=message):
        PosturePath(with_posture(goal), "tabletop", READY, GOAL)
