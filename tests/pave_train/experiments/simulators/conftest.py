import json
import runpy
import sys
from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest
import yaml

CHECKOUT = Path(__file__).with_name("robotwin")
Reach = runpy.run_path(str(CHECKOUT / "envs/reach_spot.py"))["reach_spot"]


@pytest.fixture
def robotwin_demos(tmp_path):
    """Writes the stand-in's demonstrations as RoboTwin does. Gives their folder, and what each episode's steps saw."""

    def write(count, setting="demo_clean", change=lambda rgb: rgb):
        folder, seen = tmp_path / "data/reach_spot" / setting, []
        for part in ("data", "instructions"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            settings = {"domain_randomization": {"random_background": False}, "task_name": "reach_spot"}
            home = {"home": [0] * 6 + [1]}
            (task := Reach()).setup_demo(seed=7 * number, left_embodiment_config=home, eval_mode=True, **settings)
            seen.append(views := [])
            for _ in range(32):
                views.append(task.get_obs())
                task.joints = task.expert_action()
            joints = np.array([view["joint_action"]["vector"] for view in views])
            with h5py.File(folder / f"data/episode{number}.hdf5", "w") as file:
                for side, first in (("left", 0), ("right", 7)):
                    file[f"joint_action/{side}_arm"] = joints[:, first : first + 6]
                    file[f"joint_action/{side}_gripper"] = joints[:, first + 6]
                for camera in views[0]["observation"]:
                    jpegs = [cv2.imencode(".jpg", change(v["observation"][camera]["rgb"]))[1].tobytes() for v in views]
                    file[f"observation/{camera}/rgb"] = np.array(jpegs)
            wordings = {"seen": ["Reach the spot", "Touch the spot"], "unseen": ["Poke it"]}
            (folder / f"instructions/episode{number}.json").write_text(json.dumps(wordings))
        return folder, seen

    return write


@pytest.fixture
def table3(tmp_path):
    """Writes a small benchmark's file, on the stand-in."""

    def write(**changes):
        fast = ["base.steps=150", "retrain.steps=5", "critic.schedule.steps=5", "critic.prediction_weights=[0.1]"]
        small = {
            "table": 3,
            "simulators": {"robotwin": {"python": sys.executable, "folder": str(CHECKOUT)}},
            "demonstrations": str(tmp_path / "data/{task}/demo_clean"),
            "groups": {"all": ["reach_spot"]},
            "preset": "quick",
            "changes": [*fast, "max_delay=0"],
            "seeds": [3],
            "rounds": 1,
            "rollouts": 8,
            "trials": 4,
            "layouts": "evaluation",
            "execution": "wait",
            "workers": 2,
        }
        (tmp_path / "table.yaml").write_text(yaml.safe_dump(small | changes))
        return tmp_path / "table.yaml"

    return write
