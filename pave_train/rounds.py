"""One round, from the workspace's bags to a checked bundle. Each stage is skipped while its inputs are unchanged."""

from __future__ import annotations

from pathlib import Path

from pave_train.data.convert import convert
from pave_train.export import export_round
from pave_train.labelling.label import label_round
from pave_train.presets import Preset
from pave_train.results import read_actor_record
from pave_train.training.actor import train_actor
from pave_train.workspace import Workspace


def run_round(workspace: Workspace, number: int, preset: Preset) -> Path:
    """Convert, label, train and export. Round 0 trains the base actor, without labels. Returns the bundle."""
    if number:
        read_actor_record(workspace.round(0).actor)  # Say that the base is missing before the critics take their time.
    convert([workspace.bags], None, workspace.dataset).check()
    if number:
        label_round(workspace, number, preset)
    train_actor(workspace, number, preset)
    return export_round(workspace, number)
