"""Calibration of an arm from a URDF, whose gripper publishes its own joint states."""

from types import SimpleNamespace

import numpy as np
import pytest

from pave_core.robots.registry import kinematics_of
from pave_ops.calibration import teaching
from pave_ops.calibration.capture import Capture


def test_the_table_and_the_workspace_are_taught_from_joint_states_in_parts(bench):
    profile = bench.load()
    names = profile.state[0].names
    capture = Capture(profile, "a recording", None)
    now_ns = 10**18
    # Closed fingers reach 20 mm past the tool's point, so the first three rest on a table at 0.1 m.
    for place_m in ([0.4, 0, 0.12], [0.5, 0.1, 0.12], [0.5, -0.1, 0.12], [0.45, 0, 0.4]):
        tools = np.array([*place_m, 0, 0, 0, 0])
        joints = kinematics_of(profile).joints_from_tools(tools, np.empty(0), bench.home, bench.home, 30).joints
        for count in range(150):
            now_ns += 10_000_000
            part = slice(0, 1) if count % 5 == 0 else slice(1, None)
            capture.add("/joint_states", SimpleNamespace(name=names[part], position=joints[part]), now_ns)
    assert teaching.table([capture])["limits"]["table"]["height_m"] == pytest.approx(0.1, abs=0.001)
    taught = teaching.changed(profile, teaching.workspace([capture]))
    assert taught.limits.workspace_max_m == pytest.approx((0.5, 0.1, 0.4), abs=0.002)
    assert taught.urdf == profile.urdf
