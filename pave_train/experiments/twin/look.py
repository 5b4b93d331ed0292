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
    """Return the look that was chosen for a workspace, or else the plain one."""
    path = workspace.path / _FILE_NAME
    return read_json(_TwinSettings, path).look if path.exists() else Look.PLAIN


def look_of_bundle(bundle: Path, otherwise: Look = Look.PLAIN) -> Look:
    """Return the look of the workspace that a round's bundle is in. For any other policy, return `otherwise`."""
    rounds = bundle.absolute().parent.parent
    return read_look(Workspace(rounds.parent)) if rounds.name == "rounds" else otherwise


def look_of_evaluation(folder: Path, policies: Sequence[str]) -> Look:
    """Return the look for those policies of a planned evaluation that have no workspace.

    It is that of the first of `policies` that has a workspace, or else that of the workspace around `folder`.
    """
    look = read_look(Workspace(folder.absolute().parent.parent))
    for policy in reversed(policies):
        look = look_of_bundle(Path(policy), look)
    return look


def look_of_recording(bags: Path, otherwise: Look) -> Look:
    """Return the look for new episodes in `bags`: that which the workspace around it chose, or else `otherwise`."""
    for folder in (bags.absolute(), *bags.absolute().parents):
        workspace = Workspace(folder.parent)
        if workspace.bags == folder and (workspace.path / _FILE_NAME).exists():
            return read_look(workspace)
    return otherwise


def store_look(workspace: Workspace, look: Look) -> None:
    """Store a workspace's look without any check, as for one that got its episodes from another workspace."""
    write_json(workspace.path / _FILE_NAME, _TwinSettings(look=look))


def choose_look(workspace: Workspace, look: Look) -> None:
    """Set a workspace's look, or raise `PaveError` if it already has episodes with another look."""
    present = read_look(workspace)
    if look == present:
        return
    if workspace.dataset.exists() or any(workspace.bags.glob("*/[!.]*")):
        raise PaveError(
            f"{workspace.path}: its episodes have the look {present}, not {look}; choose a new folder, "
            f"or if they were copied from another workspace, copy its {_FILE_NAME} too"
        )
    store_look(workspace, look)
