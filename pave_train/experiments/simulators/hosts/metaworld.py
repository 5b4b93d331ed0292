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
"""It halves the frames to render and to learn. At 4 the experts of bin-picking and hammer fail."""
_STEP_LIMIT = 500 // _ACTION_REPEAT
"""Meta-World's own limit is 500 of its steps."""
_RETREAT_GAIN_PER_M = 10
_OPEN = -1.0


class Host:
    """A suite is one task. A start is drawn from a seed, out of the task's own ranges for its objects and goal."""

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
        """Meta-World's observation, with the objects and the goal. It stays in this process."""

    def versions(self) -> dict[str, str]:
        return {name: importlib.metadata.version(name) for name in ("metaworld", "mujoco", "numpy")}

    def tasks(self, suite: str) -> dict[str, Any]:
        return {"tasks": [{"name": suite, "instruction": INSTRUCTIONS[suite], "step_limit": _STEP_LIMIT}]}

    def probe(self, suite: str, task: str, number: int, stored: bool) -> dict[str, Any]:
        """Gives a start's instruction and digest. Every seed is usable, whether or not the expert succeeds on it."""
        return {"instruction": INSTRUCTIONS[task], "digest": self._lay_out(task, number)}

    def reset(self, suite: str, task: str, number: int, digest: str) -> dict[str, Any]:
        if self._lay_out(task, number) != digest:
            raise ValueError(f"the start {number} of {task} is not the one in the manifest")
        return self._view()

    def step(self, action: np.ndarray, look: bool = True) -> dict[str, Any]:
        """Holds an action for one frame. Nothing is rendered without `look`."""
        self._truth, success = self._hold(action)
        return {**(self._view() if look else {}), "success": success}

    def advise(self) -> dict[str, Any]:
        """Gives the expert's next action, and the one that lets go and takes the hand back to where it started."""
        homeward = _RETREAT_GAIN_PER_M * (self._env.hand_init_pos - self._truth[:3])
        retreat = np.append(np.clip(homeward, -1, 1), _OPEN)
        return {"expert": self._expert_action(self._truth), "retreat": retreat}

    def foresee(self, most_frames: int) -> dict[str, Any]:
        """Gives the frames in which the expert would finish from here, or None. It tries on a copy of the state."""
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
        # Some experts write into what they are given.
        return np.asarray(np.clip(self._expert.get_action(truth.copy()), -1, 1), np.float64)

    def _hold(self, action: np.ndarray) -> tuple[np.ndarray, bool]:
        success = False
        for _ in range(_ACTION_REPEAT):
            truth, _, _, _, info = self._env.step(np.clip(action, -1, 1))
            success = success or bool(info["success"])
        return truth, success

    def _lay_out(self, task: str, seed: int) -> str:
        """Returns a hash of the numbers that were drawn."""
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
        """Shadows, reflections and multisampling would take most of the time where there is no GPU."""
        visual = self._env.model.vis
        visual.quality.offsamples = 0
        visual.quality.shadowsize = 0
        visual.global_.offwidth = self._size_px
        visual.global_.offheight = self._size_px
        renderer = self._mujoco.Renderer(self._env.model, self._size_px, self._size_px)
        renderer.scene.flags[self._mujoco.mjtRndFlag.mjRND_SHADOW] = False
        renderer.scene.flags[self._mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        return renderer
