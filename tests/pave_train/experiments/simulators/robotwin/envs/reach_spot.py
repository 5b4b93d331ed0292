"""Move the first two joints onto a red spot. It has RoboTwin's methods, and demands the settings that those read."""

import os
from pathlib import Path

import numpy as np

CAMERAS = ("head_camera", "left_camera", "right_camera")


class reach_spot:
    def setup_demo(self, *, seed, task_name, domain_randomization, left_embodiment_config, eval_mode, **_):
        assert (task_name, eval_mode) == (type(self).__name__, True)
        if seed % 7 == 3:
            raise RuntimeError("the scene is unstable")
        self.seed, self.randomised = seed, domain_randomization["random_background"]
        self.spot = np.random.default_rng(seed).uniform(0.3, 0.9, 2)
        self.joints = np.array(left_embodiment_config["home"] * 2, float)
        self.plan_success, self.eval_success = seed % 5 != 1, False

    def expert_action(self):
        action = self.joints.copy()
        action[:2] += np.clip(self.spot - self.joints[:2], -0.03, 0.03)
        return action

    def play_once(self):
        self.tolerance = 0.2  # As the tasks that judge by what their expert noted.
        self.joints[:2] = self.spot
        return {"info": {"{A}": "spot"}}

    def check_success(self):
        return np.abs(self.joints[:2] - self.spot).max() < self.tolerance

    def take_action(self, action):
        crashes = Path(os.environ.get("CRASHES", "none"), str(self.seed))
        if crashes.is_file() and (left := int(crashes.read_text())):
            crashes.write_text(str(left - 1))
            os._exit(1)
        self.joints = np.array(action)
        self.eval_success = self.check_success()

    def get_obs(self):
        rgb = np.full((48, 64, 3), 60 if self.randomised else 128, np.uint8)
        rgb[:12, :32] = 30, 90, 250
        row, column = (self.spot * (44, 60)).astype(int)
        rgb[row : row + 4, column : column + 4] = 255, 0, 0
        return {"observation": {name: {"rgb": rgb} for name in CAMERAS}, "joint_action": {"vector": self.joints.copy()}}

    def close_env(self, clear_cache=False):
        del self.spot
