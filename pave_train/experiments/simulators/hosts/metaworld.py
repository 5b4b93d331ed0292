"""Farama's Meta-World, with its scripted experts."""

from __future__ import annotations

import copy
import hashlib
import importlib
import importlib.metadata
import warnings
from typing import Any

import numpy as np

from .metaworld_instructions import INSTRUCTIONS

_ACTION_REPEAT = 2
"""The number of simulator steps in a frame.

Two halve the frames to render and to learn. At 4, the experts of bin-picking and hammer fail.
"""
_STEP_LIMIT = 500 // _ACTION_REPEAT
"""The most frames in an episode. Meta-World's own limit is 500 simulator steps."""
_RETREAT_GAIN_PER_M = 10
_OPEN = -1.0


class Host:
    """The host of Meta-World.

    A suite is one task. A start is drawn from a seed, out of the task's own ranges for its objects and goal.
    """

    def __init__(self, track: str, image_size_px: int) -> None:
        self._mujoco = importlib.import_module("mujoco")
        self._classes = importlib.import_module("metaworld.env_dict").ALL_V3_ENVIRONMENTS
        self._experts = importlib.import_module("metaworld.policies").ENV_POLICY_MAP
        warnings.filterwarnings("ignore", "Constant.s. may be too high")  # The experts rely on being clipped.
        self._size_px = image_size_px
        self._task = ""
        self._env: Any = None
        self._expert: Any = None
        self._renderer: Any = None
        self._truth = np.empty(0)
        """Meta-World's observation, which reveals the objects and the goal. It stays in this process."""

    def versions(self) -> dict[str, str]:
        return {name: importlib.metadata.version(name) for name in ("metaworld", "mujoco", "numpy")}

    def tasks(self, suite: str) -> dict[str, Any]:
        return {"tasks": [{"name": suite, "instruction": INSTRUCTIONS[suite], "step_limit": _STEP_LIMIT}]}

    def probe(self, suite: str, task: str, number: int, stored: bool) -> dict[str, Any]:
        """Return a start's `instruction` and `digest`. Every seed is usable, even if the expert fails on it."""
        return {"instruction": INSTRUCTIONS[task], "digest": self._lay_out(task, number)}

    def reset(self, suite: str, task: str, number: int, digest: str) -> dict[str, Any]:
        """Lay out the start with the seed `number`, check it against its digest, and return the first view."""
        if self._lay_out(task, number) != digest:
            raise ValueError(f"the start {number} of {task} is not the one in the manifest")
        return self._view()

    def step(self, action: np.ndarray, look: bool = True) -> dict[str, Any]:
        """Hold an action for one frame, and return `success` and the view. Nothing is rendered without `look`."""
        self._truth, success = self._hold(action)
        return {**(self._view() if look else {}), "success": success}

    def advise(self) -> dict[str, Any]:
        """Return the `expert`'s next action, and the `retreat` action, which lets go and moves back to the start."""
        homeward = _RETREAT_GAIN_PER_M * (self._env.hand_init_pos - self._truth[:3])
        retreat = np.append(np.clip(homeward, -1, 1), _OPEN)
        return {"expert": self._expert_action(self._truth), "retreat": retreat}

    def foresee(self, most_frames: int) -> dict[str, Any]:
        """Return the number of `frames` in which the expert would finish from here, or None if over `most_frames`.

        The expert runs on a copy of the state, so the episode is not affected.
        """
        present = dict(vars(self._env))
        self._env.data = copy.copy(self._env.data)
        self._env.curr_path_length = 0
        truth = self._truth
        try:
            for frame in range(min(most_frames, _STEP_LIMIT)):
                truth, success = self._hold(self._expert_action(truth))
                if success:
                    return {"frames": frame + 1}
            return {"frames": None}
        finally:
            vars(self._env).update(present)

    def _expert_action(self, truth: np.ndarray) -> np.ndarray:
        # Some experts modify the observation that they are given.
        return np.asarray(np.clip(self._expert.get_action(truth.copy()), -1, 1), np.float64)

    def _hold(self, action: np.ndarray) -> tuple[np.ndarray, bool]:
        success = False
        for _ in range(_ACTION_REPEAT):
            truth, _, _, _, info = self._env.step(np.clip(action, -1, 1))
            success = success or bool(info["success"])
        return truth, success

    def _lay_out(self, task: str, seed: int) -> str:
        """Reset a task with a seed, and return a hash of the random numbers that were drawn."""
        if task != self._task:
            self._load(task)
        self._env.seed(seed)
        self._truth, _ = self._env.reset()
        # A reset moves fixtures and marks in the model, and the first picture must show them there.
        self._mujoco.mj_forward(self._env.model, self._env.data)
        return hashlib.sha256(self._env._last_rand_vec.astype("<f8").tobytes()).hexdigest()[:16]

    def _load(self, task: str) -> None:
        if self._renderer is not None:
            self._renderer.close()
        self._task = ""
        self._renderer = None
        env = self._classes[f"{task}-v3"]()
        # Meta-World draws its own goals in this way, but keeps only 50 of them.
        env._set_task_called = True
        env._freeze_rand_vec = False
        env.seeded_rand_vec = True
        # The experts need the goal. The cached space would clip it to zero.
        env._partially_observable = False
        del env.sawyer_observation_space
        self._env = env
        self._expert = self._experts[f"{task}-v3"]()
        self._task = task

    def _view(self) -> dict[str, Any]:
        return {
            "corner": self._render("corner4")[::-1, ::-1],  # Meta-World mounts this camera upside down.
            "wrist": self._render("gripperPOV"),
            "state": self._truth[:4].copy(),
        }

    def _render(self, camera: str) -> np.ndarray:
        if self._renderer is None:
            self._renderer = self._plain_renderer()
        self._renderer.update_scene(self._env.data, camera)
        return np.asarray(self._renderer.render())

    def _plain_renderer(self) -> Any:  # noqa: ANN401
        """Make a renderer without shadows, reflections or multisampling, which take most of the time without a GPU."""
        visual = self._env.model.vis
        visual.quality.offsamples = 0
        visual.quality.shadowsize = 0
        visual.global_.offwidth = self._size_px
        visual.global_.offheight = self._size_px
        renderer = self._mujoco.Renderer(self._env.model, self._size_px, self._size_px)
        renderer.scene.flags[self._mujoco.mjtRndFlag.mjRND_SHADOW] = False
        renderer.scene.flags[self._mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        return renderer
