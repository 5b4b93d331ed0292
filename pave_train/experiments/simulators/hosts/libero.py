"""LIBERO and LIBERO-Plus, which are installed under the same name."""

from __future__ import annotations

import hashlib
import importlib
import io
import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

_STEP_LIMITS = {"libero_spatial": 220, "libero_object": 280, "libero_goal": 300, "libero_10": 520, "libero_90": 400}
_SETTLE_STEPS = 10
_REST = [0, 0, 0, 0, 0, 0, -1]
_NOISE_SIZE_PX = 224
"""LIBERO-Plus's filters are written for images of this size."""
_SAME_START = 1e-3
"""A drawn start must differ from each stored one by more than this in some coordinate, in m or rad."""


class Host:
    """The host of LIBERO. A start is one of a task's stored states, by index, or else is drawn from a seed."""

    def __init__(self, track: str, image_size_px: int) -> None:
        # LIBERO keeps its paths in the home folder, where an installation of the other benchmark may have left its own.
        os.environ["LIBERO_CONFIG_PATH"] = str(Path(os.environ["PAVE_SCRATCH"], "libero"))
        os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # Its own stored states are pickled arrays.
        sys.stdin = io.StringIO("n\n")  # On its first import it asks whether to keep the datasets elsewhere.
        self._benchmark = importlib.import_module("libero.libero.benchmark")
        self._envs = importlib.import_module("libero.libero.envs")
        classes = Path(str(self._benchmark.__file__)).with_name("task_classification.json")
        if classes.is_file() != (track == "libero_plus"):
            raise RuntimeError(f"{classes.parent} is {'LIBERO-Plus' if classes.is_file() else 'LIBERO'}, not {track}")
        by_suite = json.loads(classes.read_bytes()) if classes.is_file() else {}
        self._classes = {(suite, each["name"]): each["category"] for suite in by_suite for each in by_suite[suite]}
        self._upside_down = importlib.import_module("robosuite.macros").IMAGE_CONVENTION == "opengl"
        self._size_px = image_size_px
        self._suites: dict[str, tuple[Any, dict[str, int]]] = {}
        self._env: Any = None
        self._loaded = "", ""

    def versions(self) -> dict[str, str]:
        return {name: str(importlib.import_module(name).__version__) for name in ("robosuite", "mujoco", "numpy")}

    def tasks(self, suite: str) -> dict[str, Any]:
        """Return a suite's `tasks`, each with its name, instruction, step limit and perturbation."""
        found, places = self._suite(suite)
        return {
            "tasks": [
                {
                    "name": name,
                    "instruction": found.get_task(place).language,
                    "step_limit": _STEP_LIMITS[suite],
                    "perturbation": self._classes[suite, name] if self._classes else "",
                }
                for name, place in places.items()
            ]
        }

    def probe(self, suite: str, task: str, number: int, stored: bool) -> dict[str, Any]:
        """Return a start's `instruction` and `digest`, or nothing if a drawn start nearly equals a stored one."""
        found, places = self._suite(suite)
        states = self._stored_states(suite, task)
        if stored and number >= len(states):
            raise ValueError(f"{task} has only {len(states)} stored initial states")
        if not stored:
            self._lay(suite, task, number)
            drawn = self._env.get_sim_state()
            # A state is the time, the positions and the speeds. The arm's 9 joints are skipped: they start with noise.
            objects = slice(10, 1 + self._env.sim.model.nq)
            if np.abs(states[:, objects] - drawn[objects]).max(1).min() < _SAME_START:
                return {}
        digest = _digest(states[number]) if stored else ""
        return {"instruction": found.get_task(places[task]).language, "digest": digest}

    def reset(self, suite: str, task: str, number: int, digest: str) -> dict[str, Any]:
        """Lay out a start, let it settle, and return the first view. With a digest, the start is a stored state."""
        self._lay(suite, task, number)
        if digest:
            state = self._stored_states(suite, task)[number]
            if _digest(state) != digest:
                raise ValueError(f"the initial state {number} of {task} is not the one in the manifest")
            self._env.set_init_state(state)
        for _ in range(_SETTLE_STEPS):
            sensed = self._env.step(_REST)[0]
        return self._view(sensed)

    def step(self, action: np.ndarray, look: bool = True) -> dict[str, Any]:
        """Execute an action, and return `success` and, with `look`, the view.

        robosuite renders even without `look`, since switching a camera off would restart its timer.
        """
        sensed, _, done, _ = self._env.step(action.tolist())
        return {**(self._view(sensed) if look else {}), "success": bool(done)}

    def _suite(self, name: str) -> tuple[Any, dict[str, int]]:
        if name not in _STEP_LIMITS:
            raise ValueError(f"there is no suite {name}; choose from {', '.join(_STEP_LIMITS)}")
        if name not in self._suites:
            found = self._benchmark.get_benchmark_dict()[name]()
            self._suites[name] = found, {task: place for place, task in enumerate(found.get_task_names())}
        return self._suites[name]

    def _stored_states(self, suite: str, task: str) -> np.ndarray:
        found, places = self._suite(suite)
        return np.asarray(found.get_task_init_states(places[task]), np.float64)

    def _lay(self, suite: str, task: str, seed: int) -> None:
        """Load a task's scene if necessary, and reset it with a seed.

        Each reset places the furniture anew and no stored state holds it, so every start needs its own seed.
        """
        if self._loaded != (suite, task):
            if self._env is not None:
                self._env.close()
            self._env = None
            self._loaded = ("", "")
            found, places = self._suite(suite)
            size_px = _NOISE_SIZE_PX if self._classes.get((suite, task)) == "Sensor Noise" else self._size_px
            scene = str(found.get_task_bddl_file_path(places[task]))
            self._env = self._envs.OffScreenRenderEnv(
                bddl_file_name=scene, camera_heights=size_px, camera_widths=size_px
            )
            self._loaded = suite, task
        self._env.seed(seed)
        self._env.reset()

    def _view(self, sensed: dict[str, np.ndarray]) -> dict[str, Any]:
        *axis, real = sensed["robot0_eef_quat"]
        turn = np.zeros(3)
        if abs(real) < 1:  # The angle runs to 2 pi, as in the demonstrations, whose tool is near a half turn.
            turn = np.array(axis) * 2 * np.arccos(real) / np.sqrt(1 - real**2)
        rows = slice(None, None, -1 if self._upside_down else 1)
        return {
            "agentview": np.asarray(sensed["agentview_image"][rows, ::-1], np.uint8),
            "wrist": np.asarray(sensed["robot0_eye_in_hand_image"][rows, ::-1], np.uint8),
            "state": np.concatenate([sensed["robot0_eef_pos"], turn, sensed["robot0_gripper_qpos"]]),
        }


def _digest(state: np.ndarray) -> str:
    return hashlib.sha256(state.astype("<f8").tobytes()).hexdigest()[:16]
