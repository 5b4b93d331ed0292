"""A workspace's look: chosen before its first episode, and then followed by all that runs the twin for it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pave_core.errors import PaveError
from pave_core.io.files import Stored, read_json, write_json
from pave_sim.looks.look import Look
from pave_train.workspace.folders import Workspace

_FILE_NAME = "twin.json"


class _TwinSettings(Stored):
    """The contents of `twin.json`."""

    look: Look


def read_look(workspace: Workspace) -> Look:
    """The look that was chosen, or else the plain one."""
    path = workspace.path / _FILE_NAME
    return read_json(_TwinSettings, path).look if path.exists() else Look.PLAIN


def look_of_bundle(bundle: Path, otherwise: Look = Look.PLAIN) -> Look:
    """The look of the workspace in which a bundle is a round's. Any other policy gets `otherwise`."""
    rounds = bundle.absolute().parent.parent
    return read_look(Workspace(rounds.parent)) if rounds.name == "rounds" else otherwise


def look_of_evaluation(folder: Path, policies: Sequence[str]) -> Look:
    """The look for a policy that has no workspace: that of its first rival with one, or else the evaluation's."""
    look = read_look(Workspace(folder.absolute().parent.parent))
    for policy in reversed(policies):
        look = look_of_bundle(Path(policy), look)
    return look


def look_of_recording(bags: Path, otherwise: Look) -> Look:
    """The look for new episodes in a folder: that which the workspace around it has chosen, or else `otherwise`."""
    for folder in (bags.absolute(), *bags.absolute().parents):
        workspace = Workspace(folder.parent)
        if workspace.bags == folder and (workspace.path / _FILE_NAME).exists():
            return read_look(workspace)
    return otherwise


def store_look(workspace: Workspace, look: Look) -> None:
    """Note the look of a workspace's episodes, as for one that got them from another workspace."""
    write_json(workspace.path / _FILE_NAME, _TwinSettings(look=look))


def choose_look(workspace: Workspace, look: Look) -> None:
    """Give a workspace its look. One that has episodes keeps theirs, and another is refused."""
    present = read_look(workspace)
    if look == present:
        return
    if workspace.dataset.exists() or any(workspace.bags.glob("*/[!.]*")):
        raise PaveError(
            f"{workspace.path}: its episodes have the look {present}, not {look}; choose a new folder, "
            f"or if they were copied from another workspace, copy its {_FILE_NAME} too"
        )
    store_look(workspace, look)
