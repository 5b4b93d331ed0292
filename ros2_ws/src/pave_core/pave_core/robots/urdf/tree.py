"""A URDF's links in MuJoCo, placed by a profile's joints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

import mujoco
import numpy as np

from pave_core.arrays import Floats
from pave_core.errors import choices_hint
from pave_core.robots.urdf.document import Document
from pave_core.robots.urdf.settings import Urdf, UrdfArm

# Only geometry is asked of the model, but MuJoCo wants a mass for whatever moves.
_COMPILER = '<mujoco><compiler fusestatic="false" boundmass="1" boundinertia="1" inertiafromgeom="false"/></mujoco>'


class Hull(NamedTuple):
    """A convex shape that is fixed to a link."""

    name: str
    """The name of the link or the box that the hull stands for."""
    link: str
    vertices_m: Floats
    """The vertices [n, 3], in the link's frame."""


class Tree:
    """A MuJoCo model that holds one pose at a time. Its inputs are the state joints, followed by the posture joints."""

    def __init__(self, document: Document, urdf: Urdf, inputs: Sequence[str], hulls: Sequence[Hull] = ()) -> None:
        self._document = document
        self._inputs = list(inputs)
        self._fixed = urdf.fixed_joints
        self.model = _compile(document, hulls)
        self.data = mujoco.MjData(self.model)
        self.hull_geoms = np.array([self.model.geom(f"hull{index}").id for index in range(len(hulls))], int)
        self._bodies = {link: self.model.body(link).id for link in document.links}
        self._gains = np.zeros((self.model.nq, len(inputs)))
        self._offsets = np.zeros(self.model.nq)
        for joint in document.joints.values():
            if joint.movable:
                row = self._row(joint.name)
                self._gains[row], self._offsets[row] = self._drive(joint.name)
        self._from_world: Floats = np.eye(4)
        self.place(np.zeros(len(inputs)))
        self._from_world = np.linalg.inv(self.pose(urdf.frame))

    def movers(self, link: str) -> frozenset[int]:
        """Return the indices of the inputs that move a link."""
        rows = [self._row(joint.name) for joint in self._document.chain(link) if joint.movable]
        return frozenset(np.flatnonzero(self._gains[rows].any(axis=0)).tolist())

    def place(self, inputs: Floats) -> None:
        """Move every link to its pose for these joint values [inputs]."""
        self.data.qpos[:] = self._gains @ inputs + self._offsets
        mujoco.mj_kinematics(self.model, self.data)

    def pose(self, link: str) -> Floats:
        """Return a link's pose [4, 4] in the profile's frame."""
        body = self._bodies[link]
        pose = np.eye(4)
        pose[:3, :3] = self.data.xmat[body].reshape(3, 3)
        pose[:3, 3] = self.data.xpos[body]
        return self._from_world @ pose

    def tool_pose(self, arm: UrdfArm) -> Floats:
        """Return the pose [4, 4] of an arm's tool in the profile's frame."""
        pose = self.pose(arm.tool)
        pose[:3, 3] += pose[:3, :3] @ arm.tool_offset_m
        return pose

    def vertices_m(self, hull: Hull, link: str = "") -> Floats:
        """Return a hull's vertices [n, 3] in the frame of a link, or else in the profile's."""
        pose = np.linalg.solve(self.pose(link), self.pose(hull.link)) if link else self.pose(hull.link)
        return np.asarray(hull.vertices_m @ pose[:3, :3].T + pose[:3, 3])

    def jacobian(self, link: str, point_m: Floats) -> Floats:
        """Return the Jacobian [6, inputs] of a point [3] that is given in a link's frame.

        Its rows are the linear and then the angular velocity, in the profile's frame.
        """
        body = self._bodies[link]
        in_world_m = self.data.xpos[body] + self.data.xmat[body].reshape(3, 3) @ point_m
        velocities = np.empty((2, 3, self.model.nv))
        mujoco.mj_comPos(self.model, self.data)
        mujoco.mj_jac(self.model, self.data, velocities[0], velocities[1], in_world_m, body)
        return np.asarray((self._from_world[:3, :3] @ velocities).reshape(6, -1) @ self._gains)

    def _row(self, joint: str) -> int:
        return int(self.model.joint(joint).qposadr[0])

    def _drive(self, name: str, followers: tuple[str, ...] = ()) -> tuple[Floats, float]:
        """Return a joint's value as a gain for each input, and an offset."""
        gains: Floats = np.zeros(len(self._inputs))
        if name in self._inputs:
            gains[self._inputs.index(name)] = 1
            return gains, 0.0
        if name in self._fixed:
            return gains, self._fixed[name]
        mimic = self._document.joints[name].mimic
        if mimic is None:
            raise self._document.error(
                f"its joint {name} moves, but the profile does not say where it is; "
                "name it in the state or the posture, or give its value under urdf.fixed_joints"
            )
        leaders = [joint.name for joint in self._document.joints.values() if joint.movable]
        if mimic.joint not in leaders:
            hint = choices_hint(mimic.joint, leaders)
            raise self._document.error(f"{name} mimics {mimic.joint!r}, which is no movable joint; {hint}")
        if name in followers:
            raise self._document.error(f"the joint {name} mimics itself")
        gains, offset = self._drive(mimic.joint, (*followers, name))
        return mimic.multiplier * gains, mimic.multiplier * offset + mimic.offset


def _compile(document: Document, hulls: Sequence[Hull]) -> mujoco.MjModel:
    robot = ElementTree.fromstring(document.skeleton())
    robot.append(ElementTree.fromstring(_COMPILER))
    for element in robot.findall("joint"):  # `Tree` places these joints itself, and needs no constraint for them.
        element[:] = [part for part in element if part.tag != "mimic"]
    try:
        spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, encoding="unicode"))
        for joint in spec.joints:  # The guard keeps the ranges, and MuJoCo would refuse an empty one.
            joint.limited = mujoco.mjtLimited.mjLIMITED_FALSE
        for index, hull in enumerate(hulls):
            name = f"hull{index}"
            spec.add_mesh(name=name, uservert=hull.vertices_m.ravel())
            spec.body(hull.link).add_geom(name=name, type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name)
        # A jog takes finite differences over 10 microradians, which the default tolerance of a micrometre would drown.
        spec.option.ccd_tolerance = 1e-9
        spec.option.ccd_iterations = 100
        return spec.compile()
    except ValueError as error:
        raise document.error(f"MuJoCo cannot build it: {' '.join(str(error).split())}") from None
