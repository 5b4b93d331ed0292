import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from pave_core.kinematics import joints_from_tools, tool_pose, tools_from_joints
from pave_core.profile import load_profile
from pave_core.robots import s1

MIXED_ARM = [0.3, -0.4, -1, 1.2, 0.5, -0.3, 0.6]
# Torso, left arm, right arm; then the left tool's position and quaternion, and the right tool's position.
CHECK_POSES = {
    "zero": ([0] * 4, [0] * 7, [0] * 7, [0, 0.4205, 0.7016], [0.8192, 0, 0, 0.5736], [0, -0.4205, 0.7016]),
    "home": (
        s1.TORSO_HOME,
        s1.ARM_HOME["left"],
        s1.ARM_HOME["right"],
        [0.4008, 0.2729, 1.0485],
        [0.0016, 0.0012, 0.7092, 0.7050],
        [0.4008, -0.2729, 1.0485],
    ),
    "mixed": (
        [0.5, -1, 0.7, 0.3],
        MIXED_ARM,
        [0.3, -0.4, 1, 1.2, 0.5, -0.3, 0.6],
        [0.0824, 0.4712, 0.7975],
        [0.7512, -0.1604, 0.4725, 0.4321],
        [0.4629, -0.1009, 0.8070],
    ),
}
TASK = load_profile("s1").task("tabletop")
TORSO, READY = np.array([TASK.posture[name] for name in s1.part_joints("torso")]), np.array(TASK.ready)


@pytest.mark.parametrize("name", CHECK_POSES)
def test_tools_are_where_the_vendors_model_puts_them(name):
    torso, left, right, left_xyz, left_quaternion, right_xyz = map(np.array, CHECK_POSES[name])
    pose = tool_pose("left", torso, left)
    assert pose[:3, 3] == pytest.approx(left_xyz, abs=1e-4)
    assert (Rotation.from_matrix(pose[:3, :3]) * Rotation.from_quat(left_quaternion).inv()).magnitude() < 3e-4
    assert tool_pose("right", torso, right)[:3, 3] == pytest.approx(right_xyz, abs=1e-4)


def test_rotations_are_measured_from_home():
    joints = np.array([*s1.ARM_HOME["left"], 30, *s1.ARM_HOME["right"], 70])
    tools = tools_from_joints(joints, s1.TORSO_HOME).reshape(2, 7)
    assert tools[:, 3:] == pytest.approx(np.array([[0, 0, 0, 30], [0, 0, 0, 70]]), abs=1e-6)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.floats(-0.2, 0.2), min_size=16, max_size=16))
def test_inverse_kinematics_undoes_forward_kinematics(change):
    target = tools_from_joints(READY + change, TORSO)
    joints, miss_m, _ = joints_from_tools(target, TORSO, READY, READY, iterations=20)
    assert miss_m < 1e-3
    assert tools_from_joints(joints, TORSO) == pytest.approx(target, abs=5e-3)


def test_an_unreachable_target_is_reported_and_joints_stay_in_range():
    target = tools_from_joints(READY, TORSO)
    target[0] = 2.0
    joints, miss_m, _ = joints_from_tools(target, TORSO, READY, READY, iterations=30)
    assert miss_m > 1
    assert (joints[:7] >= s1.ARM_RANGE["left"][:, 0]).all()
    assert (joints[:7] <= s1.ARM_RANGE["left"][:, 1]).all()
