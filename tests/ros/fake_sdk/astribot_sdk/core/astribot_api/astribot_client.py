"""A fake of the vendor's SDK in front of the twin, with the hazards that the real one is known to have.

- Its import needs transforms3d, and a neighbour by a bare name that the vendor's env.sh leaves off the path.
- The constructor takes control. With another owner it prompts, and an error on the input counts as yes. It looks for
  that owner for 0.2 s only.
- It publishes commands from nodes that are named after the parts, in a context of their own, and serves a service
  that ends it.
- Gaining control undoes a stop. Any call of the control-rights service makes it stop and let go.
- It exits with status 0, and no cleanup, when the control driver's topic falls silent; `high_control_rights` prevents
  that, but seizes control unasked.
- Commands return None, sent or dropped. Its filter starts from its own last target, wherever the arms are.
- By default a joint command also moves the torso, and going home opens the grippers.
- Cartesian commands ignore a stop, and an image callback replaces the one before.

What it is asked is appended to the file that FAKE_SDK_CALLS names.
"""

import os
import threading
import time
from pathlib import Path

import numpy as np
import rclpy
import robotics_library_py
import transforms3d  # noqa: F401
from astribot_msgs.msg import RobotJointController, RobotJointState
from astribot_msgs.srv import RawRequest
from rclpy.qos import qos_profile_sensor_data
from rclpy.wait_for_message import wait_for_message
from std_msgs.msg import Int32MultiArray

RIGHTS = "/astribot/control_rights"
PARTS = [f"astribot_{part}_{side}" for side in ("left", "right") for part in ("arm", "gripper")]
PARTS += ["astribot_torso", "astribot_head"]


def note(call):
    with open(os.environ["FAKE_SDK_CALLS"], "a") as file:  # noqa: PTH123
        print(os.getpid(), call, file=file)


class Astribot:
    def __init__(self, freq=250.0, ip="", interface="", high_control_rights=False, node_name="use", logger=None):
        note(f"constructed {os.environ['ROBOT_TYPE']} {high_control_rights}")
        print("The SDK talks on its standard output.")
        rclpy.init()
        self._node = node = rclpy.create_node(f"{node_name}_{os.getpid()}")
        self._rights, self._stopped, self._desired = False, True, {}
        self._publishers = robotics_library_py.command_publishers(PARTS)
        for part in PARTS:
            topic = f"/{part}/joint_space_states"
            state = wait_for_message(RobotJointState, node, topic, qos_profile=qos_profile_sensor_data)[1]
            self._desired[part] = np.array(state.position) + 0.3 * os.path.exists(os.environ["FAKE_SDK_STALE"])  # noqa: PTH110
        node.create_service(RawRequest, "/simu_real_switch_service", lambda *_: os._exit(0))
        if self._sees_an_owner() and not high_control_rights and not self._user_agrees():
            return
        note("took control")
        self._service, self._rights = node.create_service(RawRequest, RIGHTS, self._let_go), True
        self.restart_robot()
        self._heard_s = time.monotonic()
        node.create_subscription(Int32MultiArray, "/astribot_error_code/control_driver", self._on_driver, 10)
        node.create_timer(0.1, lambda: high_control_rights or time.monotonic() - self._heard_s < 1.2 or os._exit(0))
        threading.Thread(target=rclpy.spin, args=(node,), daemon=True).start()

    def _sees_an_owner(self):
        blind = Path(os.environ["FAKE_SDK_BLIND"])
        if blind.exists():  # Discovery is slow: an owner appears meanwhile, and is missed.
            note("looking")
            while blind.exists():
                time.sleep(0.05)
            return False
        found = self._node.create_client(RawRequest, RIGHTS).wait_for_service(0.2)
        return found or Path(os.environ["FAKE_SDK_OWNER"]).exists()

    @staticmethod
    def _user_agrees():
        try:
            return input("Take control from the other owner? ") == "yes"
        except BaseException:
            return True

    def _on_driver(self, _):
        self._heard_s = time.monotonic()

    def _let_go(self, _, response):
        note("let go")
        self._rights = False
        self.stop_robot()
        return response

    def stop_robot(self):
        self._stopped = True

    def restart_robot(self):
        note("restarted")
        self._stopped = False

    def get_control_rights_status(self):
        return self._rights

    def get_desired_joints_position(self, names=PARTS):
        return [self._desired[name].tolist() for name in names]

    def set_joints_position(self, names, position, control_way="filter", use_wbc=False, add_default_torso=True):
        if add_default_torso:
            note("HAZARD moved the torso")
        if self._rights and not self._stopped:
            for name, target in zip(names, position, strict=True):
                self._desired[name] += (0.7 if control_way == "filter" else 1) * (target - self._desired[name])
                self._publishers[name].publish(RobotJointController(mode=1, command=self._desired[name].tolist()))

    def set_cartesian_pose(self, *_, **__):
        note("HAZARD moved although stopped" if self._stopped else "moved by pose")

    def move_to_home(self, duration=-1, use_wbc=False):
        note("HAZARD opened the grippers")

    def register_image_callback(self, *_, **__):
        note("HAZARD replaced another program's image callback")
