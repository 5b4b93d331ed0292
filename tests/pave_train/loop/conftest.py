"""These tests read the workspace of the quick demo, which `make test` runs first."""

import os
import shutil
from functools import partial
from pathlib import Path

import pytest

from pave_train.workspace.folders import Workspace


@pytest.fixture(scope="session")
def demo():
    return Workspace(Path(os.environ["PAVE_TEST_WORKSPACE"]))


@pytest.fixture
def copy(demo, tmp_path):
    """A copy to change."""
    return Workspace(Path(shutil.copytree(demo.path, tmp_path / "copy")))


@pytest.fixture
def console(serve, tmp_path):
    """Starts `pave console --sim`, with its bags and state in the test's folder."""
    places = "--bags", tmp_path / "bags", "--state", tmp_path / "state"
    return partial(serve, "console", "--sim", *places, "--page-timeout-ms", 5000)


@pytest.fixture
def slow_robot(tmp_path):
    """A profile in which no policy, however poor, soon reaches the table or the step limit and ends its own episode."""
    path = tmp_path / "slow.yaml"
    limits = "limits: {tool_speed_m_s: 0.015, tool_turn_rad_s: 0.05}"
    path.write_text(f"extends: s1_demo\n{limits}\ntasks: {{tabletop: {{step_limit: 2000}}}}")
    return path
