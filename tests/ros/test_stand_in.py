"""The twin's stand-in for astribot_msgs never shadows the vendor's package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
STAND_IN = ROOT / "ros2_ws/src/pave_sim_ros/astribot_msgs"
WHERE_IS_IT = "import astribot_msgs; print(astribot_msgs.__file__)"


def run(*command, check=True, cwd=None, **variables):
    """Run with the given folders last on their search paths, where the stand-in would win."""
    paths = {name: os.pathsep.join([os.environ.get(name, ""), str(path)]) for name, path in variables.items()}
    return subprocess.run(command, cwd=cwd, env=os.environ | paths, check=check, capture_output=True, text=True)


@pytest.fixture
def vendor(tmp_path):
    prefix = tmp_path / "vendor"
    (prefix / "share/astribot_msgs").mkdir(parents=True)
    (prefix / "python/astribot_msgs").mkdir(parents=True)
    (prefix / "python/astribot_msgs/__init__.py").touch()
    return prefix


def test_a_plain_colcon_build_finds_neither_twin_package(tmp_path):
    listed = run(sys.executable, "-m", "colcon", "list", "-n", "--base-paths", ROOT / "ros2_ws/src", cwd=tmp_path)
    assert "pave_nodes" in listed.stdout.split()
    assert not {"astribot_msgs", "pave_sim_ros"} & set(listed.stdout.split())


def test_the_robots_install_prefix_holds_no_stand_in():
    assert (ROOT / "ros2_ws/install/pave_msgs").is_dir()
    assert not list((ROOT / "ros2_ws/install").rglob("STAND_IN"))


@pytest.mark.parametrize(
    ("variable", "folder"), [("AMENT_PREFIX_PATH", ""), ("CMAKE_PREFIX_PATH", ""), ("PYTHONPATH", "python")]
)
def test_cmake_refuses_beside_the_vendors(tmp_path, vendor, variable, folder):
    result = run("cmake", "-S", STAND_IN, "-B", tmp_path / "build", check=False, **{variable: vendor / folder})
    assert result.returncode != 0
    assert "would shadow" in result.stderr


def test_the_twins_build_skips_it_beside_the_vendors(tmp_path, vendor):
    copy = tmp_path / "repository"
    for folder in ("scripts", "ros2_ws/src/pave_sim_ros"):
        shutil.copytree(ROOT / folder, copy / folder)
    for built in (".venv-robot", "ros2_ws/install"):
        (copy / built).symlink_to(ROOT / built)
    run(copy / "scripts/build-workspace", "--twin", AMENT_PREFIX_PATH=vendor)
    assert (copy / "ros2_ws/install-twin/pave_sim_ros").is_dir()
    assert not (copy / "ros2_ws/install-twin/astribot_msgs").exists()


def test_one_built_earlier_yields_to_a_vendors_sourced_later(vendor):
    shell = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [ROOT / "scripts/in-robot-env", "--twin", "python", "-c", WHERE_IS_IT]
    found = subprocess.check_output(command, env=shell | {"PYTHONPATH": str(vendor / "python")}, text=True)
    assert Path(found.strip()).is_relative_to(vendor)
