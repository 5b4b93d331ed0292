"""What a real S1 has and a clean simulation lacks: its own nodes, an SDK that may not import, and no `ros2 launch`."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from astribot_msgs.msg import RobotJointController
from rclpy.node import Node

from pave_core.robots import s1
from pave_msgs.msg import Status
from pave_nodes.drivers import rivals, sdk_import

FAKE_SDK = Path(__file__).with_name("fake_sdk")
COMMANDS = "/astribot_arm_left/joint_space_command"


def test_the_fields_of_messages_are_checked_as_humble_checks_them():
    with pytest.raises(AssertionError, match="must be of type 'float'"):
        Status(free_mb=1)


def test_the_web_controller_blocks_arming_until_it_lets_go_and_its_idle_publishers_do_not(stack, hardware):
    client = hardware(camera_rate_hz=2)
    calls = stack.folder / "calls"

    for fault, words in (
        ("nameless_owner", "a program with no node name holds the robot's control rights"),
        ("web_controller", "control rights; switch the control source from WEB to PC on the robot's web page"),
    ):
        client.call("twin/spoil", fault=fault)
        stack.driver_warns(words)
        stack.refuses("arm", words)
        client.call("twin/spoil")
        stack.driver_warns("")

    vendors = Node("robotics_library_astribot_arm_left")
    publisher = vendors.create_publisher(RobotJointController, COMMANDS, 1)
    command = RobotJointController(mode=s1.POSITION_MODE, command=stack.joints()[:7].tolist())
    timer = stack.every(0.02, lambda: publisher.publish(command))
    # A process's endpoints are discovered in order, so a driver that knows this one knows the vendor's too.
    later = stack.node.create_publisher(RobotJointController, COMMANDS, 1)
    stack.driver_warns("/test also publishes")
    stack.node.destroy_publisher(later)
    stack.driver_warns("")
    stack.refuses("arm", f"another program is sending commands on {COMMANDS}")
    timer.cancel()
    vendors.destroy_node()
    assert not calls.read_text()

    # An owner that appears while the SDK starts is missed by it, and two would then hold the rights.
    slow_discovery = stack.folder / "slow discovery"
    slow_discovery.touch()
    client.pause(1)
    arming = client.clients["arm"].call_async(client.clients["arm"].srv_type.Request())
    client.wait("the SDK to look for owners", lambda: "looking" in calls.read_text())
    client.call("twin/spoil", fault="web_controller")
    stack.driver_warns("holds the robot's control rights")
    slow_discovery.unlink()
    client.wait("the answer", arming.done)
    assert "holds the robot's control rights" in arming.result().message
    assert not Path(f"/proc/{calls.read_text().split()[0]}").exists()

    client.call("twin/spoil")
    client.insist("arm")
    client.pause(1)
    assert not client.step.stopped
    client.call("twin/spoil", fault="nameless_owner")
    assert stack.logged_stop("", "a program with no node name").source == "driver"


@pytest.mark.parametrize(
    ("module", "cause", "remedy"),
    [
        ("import numpy\nnumpy.float", "no attribute 'float'", "Ubuntu 22.04's transforms3d is too old"),
        ("import filterpy_of_the_vendor", "No module named 'filterpy_of_the_vendor'", "install it into .venv-robot"),
        ("import ctypes\nctypes.CDLL('libgsl.so.0.27')", "libgsl.so.0.27", "system packages"),
        ("import os\nos.kill(os.getpid(), 9)", "ended its process: Killed", "this processor"),
    ],
    ids=["old transforms3d", "missing module", "missing library", "crash"],
)
def test_an_sdk_that_cannot_be_imported_gets_its_cause_and_remedy(monkeypatch, tmp_path, module, cause, remedy):
    (tmp_path / "transforms3d.py").write_text(module)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(FAKE_SDK), os.environ["PYTHONPATH"]]))
    fault = sdk_import.try_import()
    assert cause in fault.cause
    assert remedy in fault.remedy


def test_the_doctor_imports_the_sdk_without_constructing_it_and_names_the_owner(stack, hardware):
    assert "source the vendor's env.sh" in sdk_import.try_import().remedy
    client = hardware(camera_rate_hz=2)
    client.call("twin/spoil", fault="web_controller")
    client.wait("the web controller", lambda: rivals.serving(stack.node, s1.CONTROL_RIGHTS_SERVICE))
    done = stack.pave("doctor", "--robot", stack.profile, "--state", stack.state, "--json")
    found = {each["check"]: each for each in json.loads(done.stdout)["checks"]}
    assert found["SDK"]["verdict"] == "ok"
    assert "from WEB to PC" in found["control"]["remedy"]
    assert not (stack.folder / "calls").read_text()


def test_the_launchs_own_gamepad_stays_off_the_robots_topic(node_list):
    specs = {spec.executable: spec for spec in node_list["nodes"](teleop="gamepad", joy_device="1")}
    assert specs["game_controller_node"].parameters["device_id"] == 1
    assert {name for name, spec in specs.items() if spec.remappings} == {"game_controller_node", "operator"}
    assert specs["operator"].remappings == specs["game_controller_node"].remappings == [("joy", "pave/operator/joy")]
    assert not any(spec.remappings for spec in node_list["nodes"](teleop="gamepad", joy="false"))


def test_pave_launch_runs_the_node_list_outlives_a_node_and_ends_the_rest_on_ctrl_c(stack):
    stack.launch(start=False, operator="no", camera_rate_hz=2)
    words = [f"{name}:={value}" for name, value in stack.arguments.items()]
    assert "did you mean dry_run" in stack.pave("launch", *words, "dryrun:=true").stderr
    command = [sys.executable, "-c", "from pave_core.cli import main; main()", "launch", *words]
    stack.processes["launcher"] = launcher = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    client = stack.client
    client.wait_for_nodes("driver", "recorder")
    client.insist("arm")
    pids = {name: status.pid for name, status in client.statuses.items()}
    os.kill(pids["recorder"], signal.SIGKILL)
    client.call("twin/judge")
    launcher.send_signal(signal.SIGINT)
    errors = launcher.communicate(timeout=60)[1]
    assert launcher.returncode == 1
    assert errors.endswith("these nodes failed: recorder\n")
    assert not [pid for pid in pids.values() if Path(f"/proc/{pid}").exists()]
    assert stack.log()[0].operator == "no"
    assert stack.log()[-1].kind == "stop"
