"""What will not start, and what it says."""

import pytest
from rclpy.node import Node

from pave_core.errors import PaveError
from pave_nodes.perf.control import ControlBench


def programs(specs):
    return {spec.executable for spec in specs}


def test_the_node_list_follows_its_arguments(node_list, bundle):
    nodes, always = node_list["nodes"], {"controller", "recorder", "console"}
    specs = nodes(sim="true", bundle=str(bundle))
    assert programs(specs) == always | {"twin", "policy", "driver"}
    assert {spec.parameters["robot"] for spec in specs} == {"s1_demo"}
    assert programs(nodes(teleop="vendor")) == always
    specs = nodes(policy="remote", teleop="gamepad", dry_run="True", namespace="left")
    assert programs(specs) == always | {"driver", "operator", "game_controller_node"}
    assert {(spec.namespace, spec.parameters["platform"]) for spec in specs} == {("/left", "hardware")}
    dry = {spec.executable for spec in specs if spec.parameters.get("mode") == "dry_run"}
    assert dry == {"controller", "driver", "console"}
    assert {spec.parameters.get("address") for spec in specs} == {None, "127.0.0.1:8710"}
    assert "console" not in programs(nodes(console="none"))
    assert programs(node_list["policy_nodes"](bundle=str(bundle))) == {"policy"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dry_run": "yes"}, "true or false"),
        ({"bundle": "nowhere"}, "nowhere: not a policy bundle"),
        ({"params": "nowhere"}, "no such parameter file"),
        ({"use_sim_time": "true"}, "needs sim:=true"),
        ({"policy": "remote", "execution": "wait"}, "give it to policy.launch.py"),
        ({"evaluation": "nowhere"}, "nowhere: holds no readable plan.json"),
        ({"evaluation": "nowhere", "console": "none"}, "needs the console"),
        ({"namespace": "a b"}, "not a ROS namespace"),
    ],
)
def test_the_node_list_refuses(node_list, arguments, message):
    with pytest.raises(node_list["BadArgument"], match=message):
        node_list["nodes"](**arguments)


def test_the_twin_is_not_listed_for_the_real_robots_domain(node_list, monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "25")
    with pytest.raises(node_list["BadArgument"], match="the real S1's"):
        node_list["nodes"](sim="true")


@pytest.mark.parametrize(
    ("executable", "parameter", "message"),
    [
        ("policy", "platform:=hardware", "trained only on the twin"),
        ("policy", "execution:=soon", "no execution 'soon'"),
        ("driver", "use_sim_time:=true", "would stop the watchdogs"),
        ("controller", "step_timeout_ms:=soon", "step_timeout_ms is 'soon'"),
    ],
)
def test_a_node_refuses_in_one_line(run_installed, bundle, executable, parameter, message):
    words = [word for each in ("robot:=s1_demo", f"bundle:={bundle}", parameter) for word in ("-p", each)]
    done = run_installed("pave_nodes", executable, "--ros-args", *words)
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_the_benchmark_starts_nothing_beside_another_stack(stack):
    other = Node("another_controller")
    bench = ControlBench(stack.client, stack.folder)
    try:
        with pytest.raises(PaveError, match="another_controller runs in this ROS domain"):
            bench.run(seconds=1, stops=1, freezes=0)
    finally:
        bench.processes.end()
        other.destroy_node()
