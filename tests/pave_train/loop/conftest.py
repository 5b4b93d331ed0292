"""These tests read the workspace of the quick demo, which `make test` runs first."""

import os
import shutil
from pathlib import Path

import pytest

from pave_train.workspace import Workspace


@pytest.fixture(scope="session")
def demo():
    return Workspace(Path(os.environ["PAVE_TEST_WORKSPACE"]))


@pytest.fixture
def copy(demo, tmp_path):
    """A copy to change."""
    return Workspace(Path(shutil.copytree(demo.path, tmp_path / "copy")))
