"""The wheel and the colcon packages describe the same code twice; these tests keep the two equal."""

import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).resolve().parents[1]
SOURCE = ROOT / "ros2_ws" / "src"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
MANIFESTS = sorted(SOURCE.rglob("package.xml"))
SETUPS = sorted(SOURCE.rglob("setup.py"))
SHARED_PACKAGES = ("pave_bags", "pave_console", "pave_control", "pave_core", "pave_ops", "pave_sim")


def setup_arguments(path):
    setuptools = mock.Mock()
    with mock.patch.dict(sys.modules, setuptools=setuptools):
        runpy.run_path(str(path))
    return setuptools.setup.call_args.kwargs


def requirements(*names):
    lines = [line for name in names for line in (ROOT / "requirements" / name).read_text().splitlines()]
    return [Requirement(line) for line in lines if line and not line.startswith("#")]


def workstation_requirements():
    extras = [lines for name, lines in PROJECT["optional-dependencies"].items() if name != "tensorrt"]
    lines = PROJECT["dependencies"] + [line for extra in extras for line in extra]
    return [requirement for requirement in map(Requirement, lines) if requirement.name != "pave"]


@pytest.mark.parametrize("path", MANIFESTS, ids=lambda path: path.parent.name)
def test_manifest_has_the_projects_version_and_licence(path):
    manifest = ElementTree.parse(path)
    assert manifest.findtext("name") == path.parent.name
    assert manifest.findtext("version") == PROJECT["version"]
    assert manifest.findtext("license") == PROJECT["license"]


@pytest.mark.parametrize("path", SETUPS, ids=lambda path: path.parent.name)
def test_setup_has_the_projects_version(path):
    assert setup_arguments(path)["version"] == PROJECT["version"]


def test_entry_points_agree_but_for_the_trainers():
    groups = {"console_scripts": PROJECT["scripts"], **PROJECT["entry-points"]}
    in_wheel = {
        (group, f"{name} = {target}")
        for group, points in groups.items()
        for name, target in points.items()
        if not target.startswith("pave_train.")
    }
    in_colcon = {
        (group, point)
        for package in (*SHARED_PACKAGES, "pave_nodes")
        for group, points in setup_arguments(SOURCE / package / "setup.py").get("entry_points", {}).items()
        for point in points
        if (package, group) != ("pave_nodes", "console_scripts")
    }
    assert in_wheel == in_colcon


def test_robot_installs_what_the_shared_packages_need_and_no_torch():
    lines = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["console"]
    needed = {canonicalize_name(Requirement(line).name) for line in lines}
    assert needed <= {canonicalize_name(each.name) for each in requirements("robot.in")}
    assert "torch" not in {each.name for each in requirements("robot.txt")}


@pytest.mark.parametrize("python", ["3.10", "3.11", "3.12"])
@pytest.mark.parametrize("lock", ["workstation.txt", "robot.txt"])
def test_lock_pins_every_requirement(lock, python):
    pins = {
        pin.name: next(iter(pin.specifier)).version
        for pin in requirements(lock)
        if pin.marker is None or pin.marker.evaluate({"python_version": python})
    }
    wanted = requirements("robot.in", "ros-wheels.in", "twin.in") if lock == "robot.txt" else workstation_requirements()
    for requirement in (each for each in wanted if not each.name.startswith("cuda-")):
        version = pins.get(canonicalize_name(requirement.name))
        assert version is not None, f"{requirement} is not in {lock}; run make lock"
        assert version in requirement.specifier, f"{requirement} is {version} in {lock}; run make lock"


def test_wheel_holds_the_message_definitions_and_data(tmp_path):
    # From a copy, so that nothing left by an earlier build can fill a gap.
    copy = tmp_path / "repository"
    for folder in ("pave_train", "ros2_ws/src"):
        shutil.copytree(ROOT / folder, copy / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, copy)
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, copy], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("pave-*.whl"))) as wheel:
        held = set(wheel.namelist())

    for inside, folder in {
        "pave_core/definitions/pave_msgs": SOURCE / "pave_msgs/msg",
        "pave_sim/definitions/astribot_msgs": SOURCE / "pave_sim_ros/astribot_msgs/msg",
        "pave_core/profiles": SOURCE / "pave_core/pave_core/profiles",
    }.items():
        expected = {f"{inside}/{path.name}" for path in folder.iterdir()}
        assert expected
        assert expected <= held

    packages = [copy / "pave_train", *(copy / "ros2_ws/src" / name / name for name in SHARED_PACKAGES)]
    sources = {str(path.relative_to(top.parent)) for top in packages for path in top.rglob("*") if path.is_file()}
    assert sources - held == set()
    assert {name.split("/")[0] for name in held if ".dist-info/" not in name} == {top.name for top in packages}
