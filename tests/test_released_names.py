"""Programs that were written against a release keep working. `tests/ros` checks the names that need running nodes."""

import inspect
import json
import pkgutil
import re
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import pytest
import yaml

from pave_core.cli import JOBS, by_job
from pave_core.profile import load_profile
from pave_train.data.dataset import Episode
from pave_train.presets import load_preset

ROOT = Path(__file__).resolve().parents[1]
RELEASED = yaml.safe_load(Path(__file__).with_name("released_names.yaml").read_text())


def test_commands_flags_launch_arguments_and_settings_remain():
    today = json.loads(subprocess.check_output([sys.executable, ROOT / "scripts/reference.py", "--names"]))
    for kind in ("commands", "launch_arguments"):
        for name, released in RELEASED[kind].items():
            assert set(released) - set(today[kind][name]) == set(), name
    assert set(RELEASED["settings"]) - set(today["settings"]) == set()


def test_presets_and_profiles_remain():
    assert [load_preset(name).name for name in RELEASED["presets"]] == RELEASED["presets"]
    assert [load_profile(name).name for name in RELEASED["profiles"]] == RELEASED["profiles"]


@pytest.mark.parametrize(("file", "released"), RELEASED["message_fields"].items())
def test_message_fields_remain(file, released):
    definition = (ROOT / "ros2_ws/src/pave_msgs" / file).read_text()
    fields = re.findall(r"(?m)^[\w/\[\]<=]+ +(\w+)", definition)
    assert set(released) - set(fields) == set()


@pytest.mark.parametrize(("name", "released"), RELEASED["python"].items())
def test_python_names_remain_with_their_arguments_in_order(name, released):
    thing = pkgutil.resolve_name(name)
    if released:
        arguments = [argument for argument in inspect.signature(thing).parameters if argument != "self"]
        assert arguments[: len(released)] == released


def test_an_episodes_attributes_remain():
    assert set(RELEASED["episode_attributes"]) - {*dir(Episode), *Episode.__annotations__} == set()


def test_the_help_has_every_command_under_a_job_with_the_daily_loop_first():
    names = entry_points(group="pave.commands").names
    assert list(by_job(names)) == list(JOBS)
    assert by_job([*names, "plugin"])["Other"] == ["plugin"]
    shown = subprocess.check_output([Path(sys.executable).with_name("pave"), "--help"], text=True)
    assert shown.splitlines()[2] == "The daily loop:"
    assert set(re.findall(r"(?m)^  (\S+(?: \S+)?)  ", shown)) == {name.replace(".", " ") for name in names}
