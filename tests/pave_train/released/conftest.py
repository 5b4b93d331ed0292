"""`060ad45.tar.xz` was written by that release: a toy robot's workspace after a round of a miniature `tiny`, a state
folder, an evaluation that is half done, and in `expected.json` the settings, ids and keys. It must never be made again.
"""

import json
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from pave_control.state_folder import StateFolder
from pave_train.workspace.folders import Workspace


@pytest.fixture
def released(tmp_path, one_core):
    with tarfile.open(Path(__file__).with_name("060ad45.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return SimpleNamespace(
        workspace=Workspace(tmp_path / "work"),
        state=StateFolder(tmp_path / "state"),
        evaluation=tmp_path / "evaluation",
        **json.loads((tmp_path / "expected.json").read_text()),
    )
