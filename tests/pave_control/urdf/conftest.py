"""Small arms whose poses can be worked out by hand, as a URDF and a profile on disk."""

import numpy as np
import pytest
import trimesh
import yaml

from pave_core.profile import load_profile

# Each joint's name, axis, and height above the one before. At zero the arm points straight up.
JOINTS = (
    ("pan", "0 0 1", 0.1),
    ("lift", "0 1 0", 0.1),
    ("elbow", "0 1 0", 0.4),
    ("roll", "0 0 1", 0.2),
    ("bend", "0 1 0", 0.2),
    ("twist", "0 0 1", 0.1),
)
HOME = {"pan": 0, "lift": 0.3, "elbow": 1.5, "roll": 0, "bend": np.pi - 1.8, "twist": 0}
"""The tool points straight down."""


def link(name, shape, height_m):
    collision = f'<collision><origin xyz="0 0 {height_m}"/><geometry>{shape}</geometry></collision>'
    return f'<link name="{name}"><visual><geometry><mesh filename="absent.dae"/></geometry></visual>{collision}</link>'


def joint(name, kind, parent, child, xyz, more=""):
    ends = f'<parent link="{parent}"/><child link="{child}"/>'
    return f'<joint name="{name}" type="{kind}">{ends}<origin xyz="{xyz}"/>{more}</joint>'


def arm_elements(prefix, y_m, locked):
    """An arm with a cylinder for each link, a mesh for its palm, and two fingers that swing down as they close."""
    parent = f"{prefix}base"
    parts = [link(parent, '<box size="0.1 0.1 0.08"/>', 0.04)]
    parts.append(joint(f"{prefix}mount", "fixed", "world", parent, f"0 {y_m} 0"))
    for (name, axis, height_m), following in zip(JOINTS, [*JOINTS[1:], None], strict=True):
        child = f"{prefix}{name}_link"
        if following:
            parts.append(link(child, f'<cylinder radius="0.025" length="{following[2] - 0.04}"/>', following[2] / 2))
        else:
            parts.append(link(child, '<mesh filename="package://parts/palm.stl" scale="0.001 0.001 0.001"/>', 0.025))
        motion = f'<axis xyz="{axis}"/><limit lower="-3" upper="3" effort="1" velocity="1"/>'
        parts.append(
            joint(prefix + name, "fixed" if name in locked else "revolute", parent, child, f"0 0 {height_m}", motion)
        )
        parent = child
    for name, mimic in (("grip", ""), ("follower", f'<mimic joint="{prefix}grip" multiplier="-1"/>')):
        motion = f'<axis xyz="1 0 0"/><limit lower="-1" upper="1"/>{mimic}'
        parts.append(link(f"{prefix}{name}_finger", '<box size="0.01 0.001 0.05"/>', 0.025))
        parts.append(joint(prefix + name, "revolute", parent, f"{prefix}{name}_finger", "0 0 0.05", motion))
    return parts


class Bench:
    """Writes the files. Change `urdf` or `settings` before `load`."""

    def __init__(self, folder, arms=("arm",), locked=(), space="tool"):
        self.folder = folder
        prefixes = {arm: f"{arm}_" if len(arms) > 1 else "" for arm in arms}
        places_m = {"arm": 0, "left": 0.2, "right": -0.2}
        parts = [part for arm in arms for part in arm_elements(prefixes[arm], places_m[arm], locked)]
        self.urdf = "\n".join(
            ['<?xml version="1.0"?>', '<robot name="bench">', '<link name="world"/>', *parts, "</robot>"]
        )
        (folder / "parts").mkdir(parents=True)
        trimesh.creation.box([60, 60, 50]).export(folder / "parts/palm.stl")
        moving = [name for name in HOME if name not in locked]
        # The grippers come first, and the right one before the left, unlike anything about an S1.
        grippers = [f"{prefixes[arm]}grip" for arm in reversed(arms)]
        names = grippers + [prefixes[arm] + name for arm in arms for name in moving]
        self.home = np.array([0.8] * len(arms) + [HOME[name] for name in moving] * len(arms))
        tool = {"tool_offset_m": [0, 0, 0.08]}
        self.settings = {
            "name": "bench",
            "rate_hz": 20,
            "cameras": {"scene": {"topic": "/image"}},
            "state": [{"topic": "/joint_states", "names": names}],
            "action": [{"topic": "/commands", "names": names}],
            "grippers": {name: [0.8, 0] for name in grippers},
            "kinematics": "urdf",
            "space": space,
            "urdf": {
                "file": "robot.urdf",
                "frame": "world",
                "home": self.home.tolist(),
                "arms": {arm: {"tool": f"{p}twist_link", "gripper": f"{p}grip", **tool} for arm, p in prefixes.items()},
            },
            "limits": {
                "workspace_min_m": [-0.7, -0.7, -0.2],
                "workspace_max_m": [0.7, 0.7, 0.9],
                "table": {"height_m": 0, "x_m": [-1, 1], "y_m": [-1, 1]},
                "tool_speed_m_s": 0.4,
                "tool_turn_rad_s": 2,
                "gripper_speed_per_s": 4,
                "joint_speed_rad_s": 2,
                "joint_acceleration_rad_s2": 20,
                "tracking_error_rad": 0.3,
            },
            "tasks": {"reach": {"step_limit": 100, "ready": self.home.tolist()}},
        }

    def change_urdf(self, old, new):
        assert old in self.urdf
        self.urdf = self.urdf.replace(old, new)

    def load(self, encoding="utf-8"):
        (self.folder / "robot.urdf").write_text(self.urdf, encoding=encoding)
        (self.folder / "robot.yaml").write_text(yaml.safe_dump(self.settings, sort_keys=False))
        return load_profile(self.folder / "robot.yaml")


@pytest.fixture
def make_bench(tmp_path):
    return lambda name="robot", **options: Bench(tmp_path / name, **options)


@pytest.fixture
def bench(make_bench):
    return make_bench()
