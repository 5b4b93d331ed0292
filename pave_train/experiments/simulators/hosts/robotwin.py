"""RoboTwin 2.0. Its code reads files relative to its checkout, which is this process's working directory."""

from __future__ import annotations

import importlib
import random
import sys
import traceback
from pathlib import Path
from typing import Any

import numpy as np
import yaml

_SETTINGS = {"robotwin_clean": "demo_clean", "robotwin_random": "demo_randomized"}
_CAMERAS = {"head": "head_camera", "left_wrist": "left_camera", "right_wrist": "right_camera"}
_INSTRUCTIONS = 100
_MOST_ERRORS = 25
"""The expert's errors in a row at which to give up. It fails on some seeds, but on all only in a bad installation."""


class Host:
    """The host of RoboTwin.

    A suite is one task. A start is a seed on which the task's expert succeeds, as in RoboTwin's own evaluation.
    """

    def __init__(self, track: str, image_size_px: int) -> None:
        if not Path("task_config").is_dir():
            raise FileNotFoundError(f"{Path.cwd()} is no checkout of RoboTwin 2.0; set the simulator's folder")
        sys.path.insert(0, str(Path("description", "utils").absolute()))
        self._describe = importlib.import_module("generate_episode_instructions").generate_episode_descriptions
        self._limits = _read("task_config/_eval_step_limit.yml")
        self._settings = settings = _read(f"task_config/{_SETTINGS[track]}.yml")
        randomised = settings["domain_randomization"]
        if track == "robotwin_clean" and any(value for key, value in randomised.items() if "clean" not in key):
            raise ValueError("task_config/demo_clean.yml has been changed to randomise its scenes")
        (embodiment,) = settings["embodiment"]
        folder = _read("task_config/_embodiment_config.yml")[embodiment]["file_path"]
        for side in ("left", "right"):
            settings[f"{side}_robot_file"] = folder
            settings[f"{side}_embodiment_config"] = _read(Path(folder, "config.yml"))
        settings.update(task_config=_SETTINGS[track], dual_arm_embodied=True, eval_mode=True, render_freq=0)
        importlib.import_module("envs")
        self._task: Any = None
        self._open = False
        self._scenes = 0
        self._errors = 0
        self._planned: tuple[str, int] | None = None

    def versions(self) -> dict[str, str]:
        return {name: str(getattr(sys.modules.get(name), "__version__", "")) for name in ("sapien", "numpy")}

    def tasks(self, suite: str) -> dict[str, Any]:
        if suite not in self._limits:
            raise ValueError(f"there is no task {suite} in task_config/_eval_step_limit.yml")
        return {"tasks": [{"name": suite, "step_limit": self._limits[suite]}]}

    def probe(self, suite: str, task: str, number: int, stored: bool) -> dict[str, Any]:
        """Return a seed's `instruction`, or nothing if the expert fails on that seed.

        Only evaluation, which sets `stored`, may use the unseen wordings.
        """
        facts = self._expert(task, number)
        if facts is None:
            return {}
        random.seed(number)
        (wordings,) = self._describe(task, [facts], _INSTRUCTIONS)
        return {"instruction": random.choice(wordings["unseen" if stored else "seen"])}

    def reset(self, suite: str, task: str, number: int, digest: str) -> dict[str, Any]:
        """Lay out the start with the seed `number`, and return the first view."""
        # Some tasks judge success by what their expert noted, such as which arm it chose.
        if self._planned != (task, number):
            self._expert(task, number)
        self._lay(task, number)
        return self._view()

    def step(self, action: np.ndarray, look: bool = True) -> dict[str, Any]:
        """Execute an action, and return `success` and, with `look`, the view."""
        self._task.take_action(action)
        return {**(self._view() if look else {}), "success": bool(self._task.eval_success)}

    def _expert(self, task: str, seed: int) -> dict[str, str] | None:
        """Run the expert on a seed. Return the facts that the instruction is made from, or None if it fails."""
        if type(self._task).__name__ != task:
            self._close()
            self._task = getattr(importlib.import_module(f"envs.{task}"), task)()
        self._planned = task, seed
        try:
            self._lay(task, seed)
            facts: dict[str, str] = self._task.play_once()["info"]
        except Exception:  # An unstable scene, or a pose that cannot be planned.
            self._errors += 1
            if self._errors >= _MOST_ERRORS:
                raise
            traceback.print_exc()
            return None
        self._errors = 0
        return facts if self._task.plan_success and self._task.check_success() else None

    def _lay(self, task: str, seed: int) -> None:
        self._close()
        self._open = True
        self._task.setup_demo(now_ep_num=0, seed=seed, is_test=True, task_name=task, **self._settings)

    def _close(self) -> None:
        if self._open:
            self._open = False
            self._scenes = self._scenes + 1
            self._task.close_env(clear_cache=self._scenes % self._settings["clear_cache_freq"] == 0)

    def _view(self) -> dict[str, Any]:
        sensed = self._task.get_obs()
        images = {name: np.asarray(sensed["observation"][own]["rgb"], np.uint8) for name, own in _CAMERAS.items()}
        return {**images, "state": np.asarray(sensed["joint_action"]["vector"], np.float64)}


def _read(path: str | Path) -> Any:  # noqa: ANN401
    return yaml.safe_load(Path(path).read_text(encoding="utf-8"))
