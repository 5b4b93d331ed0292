"""Run by LIBERO's Python: a scripted pick and place, stored as LIBERO stores its demonstrations."""

import sys

import h5py
import numpy as np
from libero.libero import benchmark
from libero.libero.envs import OffScreenRenderEnv
from robosuite.utils.transform_utils import quat2axisangle

folder, count, size_px = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
suite = benchmark.get_benchmark_dict()["libero_object"]()
env = OffScreenRenderEnv(bddl_file_name=suite.get_task_bddl_file_path(0), camera_heights=size_px, camera_widths=size_px)


def actions(sensed):
    can, basket = (sensed()[f"{name}_pos"].copy() for name in env.obj_of_interest)
    up = np.array([0, 0, 0.17])
    for goal, gripper, least in (
        (can + up, -1, 0),
        (can, -1, 0),
        (can, 1, 8),
        (can + up, 1, 0),
        (basket + 1.3 * up, 1, 0),
    ):
        for step in range(60):
            if np.linalg.norm(offset := goal - sensed()["robot0_eef_pos"]) < 0.012 and step >= least:
                break
            yield [*np.clip(20 * offset, -1, 1), 0, 0, 0, gripper]
    yield from [[0, 0, 0, 0, 0, 0, -1]] * 30


def demonstrate(seed):
    env.seed(seed)
    env.reset()
    views, states, taken = [env.step([0] * 6 + [-1])[0] for _ in range(9)][-1:], [], []
    # Observations are stored after their action, so this first step is what an import drops.
    for action in (each for part in ([[0] * 6 + [-1]], actions(lambda: views[-1])) for each in part):
        states.append(env.get_sim_state())
        view, _, done, _ = env.step(action)
        views.append(view)
        taken.append(action)
        if done:
            return views[1:], states, taken
    raise AssertionError(f"the expert failed on seed {seed}")


with h5py.File(f"{folder}/{suite.get_task(0).name}_demo.hdf5", "w") as file:
    for seed in range(count):
        demo = file.create_group(f"data/demo_{seed}")
        views, demo["states"], demo["actions"] = demonstrate(seed)
        demo["obs/ee_states"] = [[*view["robot0_eef_pos"], *quat2axisangle(view["robot0_eef_quat"])] for view in views]
        for key, own in {
            "gripper_states": "robot0_gripper_qpos",
            "joint_states": "robot0_joint_pos",
            "agentview_rgb": "agentview_image",
            "eye_in_hand_rgb": "robot0_eye_in_hand_image",
        }.items():
            demo[f"obs/{key}"] = np.stack([view[own] for view in views])
