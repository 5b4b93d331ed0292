"""The S1's twin: servos, contact physics and cameras behind the robot's own joint units."""

from __future__ import annotations

import atexit
from collections.abc import Mapping
from typing import Any

import numpy as np

from pave_core.arrays import Floats, Pixels
from pave_core.errors import PaveError
from pave_core.profile import Profile
from pave_core.robots import s1
from pave_core.sensing.camera_calibration import Calibrated
from pave_core.sensing.images import encode_jpeg
from pave_sim import model
from pave_sim.engine import GL_HINT, mujoco
from pave_sim.looks.cluttered import clutter, textures
from pave_sim.looks.cluttered.looks import ClutteredLooks
from pave_sim.looks.look import Look
from pave_sim.looks.variation import Looks
from pave_sim.task import DEFAULT_TASK, Layout, Scene, load_task

IMAGE_SIZE_PX = (128, 72)
"""The images' width and height: the S1's aspect ratio, at a size that software rendering keeps up with."""

_GRIPPERS = [7, 15]


class Twin:
    """One simulated robot at its table. Joint vectors [16] are in the order of `s1.STATE_JOINTS`."""

    def __init__(
        self,
        profile: Profile,
        task: str = DEFAULT_TASK,
        image_size_px: tuple[int, int] = IMAGE_SIZE_PX,
        cameras: Mapping[str, Calibrated] | None = None,
        look: Look = Look.PLAIN,
    ) -> None:
        """Build the simulation. `cameras` are a real robot's calibrations, which replace the vendor's nominal ones."""
        if profile.kinematics != "s1" or not set(profile.cameras) <= set(model.CAMERAS):
            raise PaveError(f"profile {profile.name}: the twin is an S1, with the cameras {', '.join(model.CAMERAS)}")
        self.task = load_task(task)
        self._settings = profile.task(task)
        if len(self._settings.ready) != len(s1.STATE_JOINTS) or set(self._settings.posture) != set(s1.POSTURE_JOINTS):
            raise PaveError(f"profile {profile.name}: on the twin, a task needs 16 ready joints and all 6 of posture")
        self._image_size_px = image_size_px
        if look == Look.CLUTTERED:
            # The clutter comes last, so that the contacts keep their order and the physics stays bit for bit the same.
            xml = model.scene_xml(self.task.bodies_xml + clutter.bodies_xml(), textures.assets_xml())
        else:
            xml = model.scene_xml(self.task.bodies_xml)
        try:
            self.model = mujoco.MjModel.from_xml_string(xml)
        except ValueError as error:
            raise PaveError(f"task {task}: bodies_xml: {error}") from None
        for name, camera in (cameras or {}).items():
            model.refit_camera(self.model.camera(name).id, self.model, camera)
        self.data = mujoco.MjData(self.model)
        self.looks = ClutteredLooks(self.model, self.task) if look == Look.CLUTTERED else Looks(self.model)
        driven = [*s1.STATE_JOINTS, *s1.POSTURE_JOINTS]
        driven[7] = "left_finger_0"
        driven[15] = "right_finger_0"
        self._qpos = np.array([self.model.joint(name).qposadr[0] for name in driven])
        self._servos = np.array([self.model.actuator(name).id for name in driven])
        self._fingers = [{self.model.geom(f"{side}_finger_{i}").id for i in range(2)} for side in s1.SIDES]
        self._arm_bodies = [self.model.body(f"{side}_a{i}").id for side in s1.SIDES for i in range(1, 8)]
        self._limp = False
        self._renderers: dict[tuple[int, int], mujoco.Renderer] = {}
        self.reset(self.task.draw_layout(0))

    def reset(self, layout: Layout, joints: Floats | None = None) -> None:
        """Reset the table to a layout, and the robot to the task's posture and `joints` [16], or else to `ready`."""
        mujoco.mj_resetData(self.model, self.data)
        self.layout: Any = layout
        self._owed_ns = 0
        self._push: Floats = np.zeros(16)
        self._push_ns = 0
        self.data.ctrl[self._servos[16:]] = [self._settings.posture[name] for name in s1.POSTURE_JOINTS]
        self.command(np.array(self._settings.ready) if joints is None else joints)
        self.data.ctrl[self._servos[:16]] = self._servo_target
        self.data.qpos[self._qpos] = self.data.ctrl[self._servos]
        for side in s1.SIDES:
            self.data.joint(f"{side}_finger_1").qpos = self.data.joint(f"{side}_finger_0").qpos
        self.task.place(self, layout)
        self.looks.dress(self.data)
        mujoco.mj_forward(self.model, self.data)

    def command(self, joints: Floats) -> None:
        """Set the servos' target [16], which they keep until the next command: arms in rad, grippers from 0 to 100."""
        self.target = np.array(joints, dtype=np.float64)
        self._servo_target = self.target.copy()
        self._servo_target[_GRIPPERS] = np.interp(joints[_GRIPPERS], model.GRIPPER_VALUES, model.FINGER_SLIDE_M)

    def command_posture(self, part: str, joints: Floats) -> None:
        """Set the target of the servos of `part`, "torso" or "head", in rad."""
        for name, target_rad in zip(s1.part_joints(part), joints, strict=True):
            self.data.actuator(name).ctrl = target_rad

    def push(self, offset_rad: Floats, duration_ns: int) -> None:
        """Disturb the arms below the driver: for a while they settle `offset_rad` [2, 7] away from their target."""
        self._push = np.pad(offset_rad, ((0, 0), (0, 1))).ravel()
        self._push_ns = duration_ns

    def slip(self, arm: int, duration_ns: int) -> None:
        """Disturb a gripper below the driver: for a while it opens, whatever its command."""
        self._push = np.zeros(16)
        self._push[_GRIPPERS[arm]] = -model.FINGER_SLIDE_M[-1]
        self._push_ns = duration_ns

    def go_limp(self, limp: bool) -> None:
        """Cut the power of the arms as an e-stop does, or restore it.

        Limp arms ignore their target and sink slowly. Powered again, they stay where they are.
        """
        self._limp = limp
        self.model.body_gravcomp[self._arm_bodies] = not limp

    def limit_grip(self, side: str, force_n: float) -> None:
        """Set the force with which each of a gripper's fingers can press."""
        self.model.actuator(f"{side}_finger_0").forcerange[:] = -2 * force_n, 2 * force_n

    def turn_head(self, offset_rad: float) -> None:
        """Turn the head away from the task's posture."""
        joint = s1.part_joints("head")[0]
        self.data.actuator(joint).ctrl = self._settings.posture[joint] + offset_rad

    def advance(self, dt_ns: int) -> None:
        """Advance the physics by `dt_ns`. Time that does not fill a physics step is carried over to the next call."""
        if self._limp:
            self.command(np.where(np.isin(np.arange(16), _GRIPPERS), self.target, self.joints()))
        steps, self._owed_ns = divmod(self._owed_ns + dt_ns, model.TIMESTEP_NS)
        self.data.ctrl[self._servos[:16]] = self._servo_target + self._push if self._push_ns > 0 else self._servo_target
        self._push_ns -= dt_ns
        if steps:
            mujoco.mj_step(self.model, self.data, steps)

    def joints(self) -> Floats:
        """Return the measured state joints [16]: arms in rad, grippers from 0 to 100."""
        joints = self.data.qpos[self._qpos[:16]]
        joints[_GRIPPERS] = np.interp(joints[_GRIPPERS], model.FINGER_SLIDE_M, model.GRIPPER_VALUES)
        return np.asarray(joints)

    def posture(self) -> Floats:
        """Return the measured torso and head joints [6], in rad."""
        return np.asarray(self.data.qpos[self._qpos[16:]])

    def part_positions(self) -> dict[str, Floats]:
        """Return the measured joints by part, as the S1 publishes them."""
        joints = self.joints()
        posture = self.posture()
        ordered = np.concatenate([posture[:4], joints, posture[4:]])
        ends = np.cumsum(list(s1.PARTS.values()))
        return {part: ordered[end - size : end] for (part, size), end in zip(s1.PARTS.items(), ends, strict=True)}

    def arm_speed_rad_s(self) -> float:
        """Return the speed of the fastest arm joint."""
        arms = np.delete(self._servos[:16], _GRIPPERS)
        return float(np.abs(self.data.actuator_velocity[arms]).max())

    def table_force_n(self) -> float:
        """Return the total normal force of the contacts with the table, including the weight of the objects on it."""
        table = self.model.geom("table").id
        force = np.zeros(6)
        total_n = 0.0
        for i, pair in enumerate(self.data.contact.geom.tolist()):
            if table in pair:
                mujoco.mj_contactForce(self.model, self.data, i, force)
                total_n += float(force[0])
        return total_n

    def put(self, joint: str, x_m: float, y_m: float, z_m: float, yaw_rad: float = 0) -> None:
        """Place a body by the name of its free joint. A task's `place` function uses this."""
        self.data.joint(joint).qpos = x_m, y_m, z_m, np.cos(yaw_rad / 2), 0, 0, np.sin(yaw_rad / 2)

    def touching(self, body: str) -> tuple[int, int]:
        """Return how many of the left and of the right gripper's fingers touch a body."""
        pairs = self.data.contact.geom
        neighbours = set(pairs[(self.model.geom_bodyid[pairs] == self.model.body(body).id).any(1)].ravel().tolist())
        return len(neighbours & self._fingers[0]), len(neighbours & self._fingers[1])

    def gripped(self) -> list[str]:
        """Return the names of the free bodies that both fingers of a gripper touch."""
        free = self.model.jnt_bodyid[self.model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
        names = [self.model.body(body).name for body in free]
        return [name for name in names if name and 2 in self.touching(name)]

    def scene(self) -> Scene:
        """Return the true state of the table."""
        return self.task.look(self)

    def jpeg(self, camera: str) -> bytes:
        """Render one of the robot's cameras, and return the image as a JPEG."""
        image = self._render(camera, self._image_size_px)
        step = round(self.data.time / self.model.opt.timestep)
        return encode_jpeg(self.looks.develop(image, self.model.camera(camera).id, step))

    def onlooker_view(self, size_px: tuple[int, int]) -> Pixels:
        """Render the robot from across the table, as RGB [height, width, 3]. It is for videos, not for models.

        `size_px` is the width and the height.
        """
        camera = mujoco.MjvCamera()
        camera.lookat[:] = (0.33, 0, 1.08)
        camera.distance = 1.25
        camera.azimuth = 200
        camera.elevation = -27
        return self._render(camera, size_px)

    def _render(self, camera: str | mujoco.MjvCamera, size_px: tuple[int, int]) -> Pixels:
        if size_px not in self._renderers:
            # A renderer makes its own buffer of this size, and one that is larger than the image only costs time.
            self.model.vis.global_.offwidth, self.model.vis.global_.offheight = size_px
            try:
                renderer = mujoco.Renderer(self.model, height=size_px[1], width=size_px[0], max_geom=1000)
            except (ImportError, RuntimeError, mujoco.FatalError) as error:
                raise PaveError(f"{GL_HINT} ({error})") from error
            # Left to the garbage collector, it would outlive the OpenGL display and print a traceback at exit.
            atexit.register(renderer.close)
            self._renderers[size_px] = renderer
        self._renderers[size_px].update_scene(self.data, camera)
        return np.asarray(self._renderers[size_px].render())
