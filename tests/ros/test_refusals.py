"""What will not start, and what it says."""

import json

import pytest


def test_the_node_list_takes_its_profile_from_the_bundle(node_list, bundle):
    specs = node_list["nodes"](sim="true", bundle=str(bundle))
    assert {spec.executable for spec in specs} == {"twin", "policy", "controller", "driver", "recorder"}
    trained_for = json.loads((bundle / "bundle.json").read_text())["interface"]["robot"]
    assert {spec.parameters["robot"] for spec in specs} == {trained_for}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "drives only the twin"),
        ({"sim": "yes"}, "true or false"),
        ({"sim": "true", "bundle": "nowhere"}, "nowhere: not a policy bundle"),
        ({"sim": "true", "params": "nowhere"}, "no such parameter file"),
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
    ("executable", "parameters", "message"),
    [
        ("controller", [], "drives only the twin"),
        ("driver", [], "drives only the twin"),
        ("policy", [], "trained only on the twin"),
        ("controller", ["platform:=twin", "step_timeout_ms:=soon"], "step_timeout_ms is 'soon'"),
    ],
)
def test_a_node_refuses_in_one_line(run_installed, bundle, executable, parameters, message):
    robot = json.loads((bundle / "bundle.json").read_text())["interface"]["robot"]
    words = [word for parameter in (f"robot:={robot}", f"bundle:={bundle}", *parameters) for word in ("-p", parameter)]
    done = run_installed("pave_nodes", executable, "--ros-args", *words)
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr
