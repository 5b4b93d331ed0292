"""The S1 and its table as MuJoCo XML. Lengths in m; the world frame is the robot's `chassis`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pave_core.arrays import Floats
from pave_core.profile import Profile
from pave_core.robots import s1
from pave_core.robots.s1.kinematics import tools_from_joints
from pave_core.sensing.camera_calibration import Calibrated

TABLE_HEIGHT_M = 0.78
PAD_REACH_M = 0.05
"""The distance from the tool to the point between the pads where a grasped thing sits."""
TIMESTEP_NS = 5_000_000

GRIPPER_VALUES = np.array([0.0, 25, 50, 75, 100])
FINGER_TRAVEL_M = (0.094 - np.array([0.094, 0.075, 0.053, 0.028, 0.003])) / 2
"""How far each finger has closed at each of `GRIPPER_VALUES`."""
_FINGER_REACH = 0.019 / FINGER_TRAVEL_M[-1]  # The linkage moves the pads forward as they close.
FINGER_SLIDE_M = FINGER_TRAVEL_M * np.hypot(1, _FINGER_REACH)

CAMERAS = {
    "head": ("h2", "0.0603 -0.2139 -0.0277", "0.0135 -0.71 0.0295 0.7025", 51.4),
    "left_wrist": ("left_tool", "0.0114 0.0589 0.0443", "0.0126 -0.009 0.7109 0.7031", 57),
    "right_wrist": ("right_tool", "0.0077 0.0559 0.0432", "0.0199 -0.0135 0.7007 0.7131", 57),
}
"""Each camera's parent body, position, quaternion (wxyz) and vertical field of view in degrees."""

_ALONG_X = f'euler="0 {s1.H} 0"'
_MASS_KG = {"base": 39.2, "t1": 7.38, "t2": 5.62, "t3": 0.49, "t4": 3.56, "chest": 0.4, "h1": 0.14, "h2": 0.97}
_MASS_KG |= {"mount": 2.23, "a1": 0.6, "a2": 1.44, "a3": 2.09, "a4": 0.37, "a5": 1.24, "a6": 0.22, "a7": 0.78}
_COLLISION = {
    "base": 'type="cylinder" size="0.3 0.05" pos="0 0 -0.05"',
    "t1": f'type="cylinder" size="0.1 0.15" pos="-0.15 0 0" {_ALONG_X}',
    "t2": f'type="cylinder" size="0.1 0.15" pos="-0.15 0.03 0" euler="0 {s1.H} -0.25"',
    "t3": f'type="cylinder" size="0.09 0.175" pos="-0.18 0.01 0" {_ALONG_X}',
    "h2": 'type="sphere" size="0.11" pos="0 -0.15 0"',
    "a3": 'type="cylinder" size="0.05 0.09" pos="0 0 0.15"',
    "a4": 'type="sphere" size="0.06"',
    "a5": 'type="cylinder" size="0.05 0.07" pos="0 0 0.14"',
    "a7": 'type="sphere" size="0.05" pos="0.006 0 0"',
}
# Shapes that only close the gaps between the vendor's collision shapes, so that pictures show a whole robot.
_COVERS = {
    "chest": 'type="capsule" size="0.075" fromto="0 -0.12 0.04 0 0.12 0.04"',
    "h1": 'type="capsule" size="0.035" fromto="0 0 -0.06 0 0 0.06"',
    "a2": 'type="sphere" size="0.068"',
    "a3": 'type="capsule" size="0.04" fromto="0 0 0 0.02 0 0.3"',
    "a5": 'type="capsule" size="0.035" fromto="0 0 0 0 0 0.27"',
    "a7": 'type="capsule" size="0.022" fromto="0 0 0 0 -0.092 0"',
}
_ARM_TORQUE_NM = (265, 265, 132, 142, 71, 20, 20)
# Stiffer than the vendor's simulator, because real arms lag their commands by only 12 to 30 ms.
_ARM_KP = (4000, 4000, 3000, 3000, 1500, 1000, 1000)
_TORSO_KP = 200_000  # In the vendor's simulator too, the torso is 20 to 100 times as stiff as the arms.
_LAG_S = 0.025
_GRIP_FORCE_N = 20


def ready_tools(profile: Profile, task: str) -> Floats:
    """Return both tools [2, 7] at a task's `ready` joints: position, rotation vector and gripper value."""
    settings = profile.task(task)
    torso_rad = np.array([settings.posture[name] for name in s1.part_joints("torso")])
    return tools_from_joints(np.array(settings.ready), torso_rad).reshape(2, 7)


def refit_camera(index: int, model: Any, camera: Calibrated) -> None:  # noqa: ANN401
    """Give a compiled model's camera a measured lens and pose. MuJoCo draws no distortion."""
    lens, mounting = camera
    fx, _, cx, _, fy, cy, *_ = lens.camera_matrix.data
    size_px = lens.image_width, lens.image_height
    model.cam_resolution[index] = model.cam_sensorsize[index] = size_px
    model.cam_intrinsic[index] = fx, fy, (size_px[0] - 1) / 2 - cx, (size_px[1] - 1) / 2 - cy
    if mounting:
        x, y, z, w = np.array(mounting.rotation_xyzw) / np.linalg.norm(mounting.rotation_xyzw)
        # MuJoCo's cameras look along -z with y up, which is a half turn about x from an optical frame.
        model.cam_pos[index] = mounting.translation_m
        model.cam_quat[index] = (-x, w, z, -y)


def _text(values: Iterable[float]) -> str:
    return " ".join(f"{value:.8g}" for value in values)


def _camera(body: str) -> str:
    return "".join(
        f'<camera name="{name}" pos="{position}" quat="{quaternion}" fovy="{fovy}"/>'
        for name, (parent, position, quaternion, fovy) in CAMERAS.items()
        if parent == body
    )


def _chain(links: Sequence[s1.Link], prefix: str, part: str, ranges: np.ndarray, inside: str) -> str:
    joints = iter(zip(s1.part_joints(part), ranges, strict=True))
    xml = ""
    for link in links:
        name = prefix + link.name
        xml += f'<body name="{name}" pos="{_text(link.xyz)}" euler="{_text(link.rpy)}" gravcomp="1">{_camera(name)}'
        if link.jointed:
            joint, limits = next(joints)
            xml += f'<joint name="{joint}" axis="0 0 1" range="{_text(limits)}" damping="1" armature="0.1"/>'
        if link.name in _COLLISION:
            xml += f'<geom class="robot" {_COLLISION[link.name]} mass="{_MASS_KG[link.name]}"/>'
        elif mass_kg := _MASS_KG.get(link.name):
            xml += f'<inertial pos="0 0 0" mass="{mass_kg}" diaginertia="{_text([mass_kg * 1e-3] * 3)}"/>'
        if link.name in _COVERS:
            xml += f'<geom class="cover" {_COVERS[link.name]}/>'
    return xml + inside + "</body>" * len(links)


def _gripper(side: str) -> str:
    xml = '<geom class="robot" type="box" size="0.02 0.01 0.0135" pos="0 0.032 0" mass="0.05" material="dark"/>'
    xml += '<geom class="cover" type="box" size="0.057 0.007 0.011" pos="0 0.016 0"/>'
    for finger, sign in enumerate((1, -1)):
        name = f"{side}_finger_{finger}"
        xml += f"""
        <body name="{name}" pos="{sign * 0.052} -0.021 0" gravcomp="1">
          <joint name="{name}" type="slide" axis="{-sign} {-_FINGER_REACH} 0" range="0 {FINGER_SLIDE_M[-1]}"
                 armature="0.3" damping="5" solreflimit="0.01 1" solimplimit="0.999 0.999"/>
          <geom name="{name}" class="robot" type="box" size="0.005 0.03 0.0135" mass="0.03" material="dark"
                friction="1.2 0.02" condim="4"/>
        </body>"""
    return xml


def _servo(joint: str, kp: float, limit: float) -> str:
    return f'<position name="{joint}" joint="{joint}" kp="{kp}" kv="{kp * _LAG_S}" forcerange="{-limit} {limit}"/>'


def scene_xml(task_bodies: str, assets: str = "") -> str:
    """Return the MuJoCo XML of the robot and its table, with a task's bodies and a look's textures and materials."""
    upper = _chain(s1.HEAD, "", "head", s1.HEAD_RANGE, "")
    servos = "".join(_servo(joint, _TORSO_KP, 100) for joint in s1.part_joints("torso"))
    servos += "".join(_servo(joint, 500, 100) for joint in s1.part_joints("head"))
    couplings = ""
    for side in s1.SIDES:
        upper += _chain(s1.ARMS[side], f"{side}_", f"arm_{side}", s1.ARM_RANGE[side], _gripper(side))
        servos += "".join(map(_servo, s1.part_joints(f"arm_{side}"), _ARM_KP, _ARM_TORQUE_NM))
        servos += _servo(f"{side}_finger_0", 2000, 2 * _GRIP_FORCE_N)
        couplings += f'<joint joint1="{side}_finger_1" joint2="{side}_finger_0" solref="0.01 1"/>'
    return f"""
<mujoco model="astribot_s1">
  <compiler angle="radian" eulerseq="XYZ"/>
  <option timestep="{TIMESTEP_NS / 1e9}" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <statistic extent="1" center="0.4 0 0.9"/>
  <visual>
    <!-- Shadows, multisampling and fine meshes make software rendering up to 100 times slower. -->
    <quality shadowsize="0" offsamples="0" numslices="10" numstacks="4" numquads="1"/>
    <headlight ambient="0.45 0.45 0.45" diffuse="0.25 0.25 0.25" specular="0 0 0"/>
    <map znear="0.01"/>
  </visual>
  <asset>
    <material name="shell" rgba="0.95 0.95 0.95 1" specular="0"/>
    <material name="dark" rgba="0.1 0.1 0.11 1" specular="0"/>
    {assets}
  </asset>
  <default>
    <geom solref="0.01 1"/>
    <default class="robot"><geom material="shell"/></default>
    <default class="cover"><geom contype="0" conaffinity="0" mass="0" rgba="0.2 0.2 0.22 1"/></default>
  </default>
  <worldbody>
    <light pos="0.8 0.3 3" dir="-0.15 -0.1 -1" directional="true" diffuse="0.4 0.4 0.4" specular="0 0 0"
           castshadow="false"/>
    <geom name="floor" type="plane" size="20 20 1" rgba="0.42 0.44 0.47 1"/>
    <!-- Hard, or a light block or finger would sink into it under the arm's force. -->
    <geom name="table" type="box" size="0.3 0.6 0.015" pos="0.56 0 {TABLE_HEIGHT_M - 0.015}" rgba="0.62 0.6 0.57 1"
          priority="1" solimp="0.999 0.999"/>
    <geom class="cover" type="box" size="0.04 0.4 0.375" pos="0.68 0 0.375"/>
    {_chain(s1.TORSO, "", "torso", s1.TORSO_RANGE, upper)}
    {task_bodies}
  </worldbody>
  <equality>{couplings}</equality>
  <actuator>{servos}</actuator>
</mujoco>"""
