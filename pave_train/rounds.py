"""One round, from the workspace's bags to a checked bundle. Each stage is skipped while its inputs are unchanged."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from pave_core.episode import Kind
from pave_core.io.progress import console
from pave_train.compute.processes import on_main
from pave_train.data.convert.conversion import convert
from pave_train.data.curate.health import dataset_warnings
from pave_train.data.dataset import open_dataset
from pave_train.estimate.announcement import announce_round
from pave_train.evaluation.offline.evaluation import NothingHeldOutError, evaluate_offline
from pave_train.evaluation.outlook.figures import round_figures
from pave_train.evaluation.outlook.verdict import outlook
from pave_train.export.actor import export_round
from pave_train.labelling.label import label_round
from pave_train.presets import Preset
from pave_train.training.actor import train_actor
from pave_train.training.start import starting_actor
from pave_train.workspace.eligibility import exclusion
from pave_train.workspace.folders import Workspace
from pave_train.workspace.manifest import write_manifest


def convert_new_bags(workspace: Workspace) -> None:
    """Convert the workspace's new bags. A dataset that was imported, or converted from elsewhere, needs no bags."""
    if not workspace.dataset.exists() or any(workspace.bags.glob("[!.]*")):
        on_main(lambda: convert([workspace.bags], None, workspace.dataset).check())


def due_round(workspace: Workspace, tasks: Sequence[str]) -> int:
    """Return the round to train: 0 until the base has a bundle, then the last that these tasks have episodes for."""
    if not workspace.round(0).bundle.exists():
        return 0
    facts = [episode.facts for episode in open_dataset(workspace.dataset) if not exclusion(episode, sys.maxsize, tasks)]
    return max((max(each.round, int(each.kind == Kind.ROLLOUT)) for each in facts), default=0)


def run_round(workspace: Workspace, number: int, preset: Preset) -> Path:
    """Label, train, write the manifest, export and evaluate offline, and return the bundle's folder.

    It starts from the dataset, and converts no bags.
    """
    starting_actor(workspace, number, preset)  # Fail on a missing actor before the slow labelling starts.
    console.print(f"Round {number}: preset {preset.name}, on {' and '.join(preset.tasks) or 'all tasks'}")
    dataset = open_dataset(workspace.dataset)
    for warning in on_main(lambda: dataset_warnings(dataset, preset.masks.horizon)):
        console.print(f"Round {number}: warning: {warning}")
    trials = sum(episode.facts.kind == Kind.EVALUATION for episode in dataset)
    if trials:
        console.print(f"Round {number}: {trials} evaluation episodes are left out; they never train")
    announce_round(workspace, number, preset)
    if number and preset.needs_labels:
        label_round(workspace, number, preset)
    train_actor(workspace, number, preset)

    def deliver() -> Path:
        write_manifest(workspace, number, preset)  # First, because a round with a bundle counts as done.
        bundle = export_round(workspace, number, preset.encoder.weights)
        _judge(workspace, number)
        return bundle

    return on_main(deliver)


def _judge(workspace: Workspace, number: int) -> None:
    """Print what can be known of the new bundle without a robot."""
    try:
        console.print(f"Round {number}: {evaluate_offline(workspace, number).headline}")
    except NothingHeldOutError:
        console.print(f"Round {number}: no demonstration was held out, so there is no offline error")
    dataset = open_dataset(workspace.dataset)
    found = outlook(round_figures(workspace, number, dataset, dataset.profile.rate_hz))
    if number:
        console.print(f"Round {number}: will it help? {found.answer}")
    for step in found.next_steps:
        console.print(f"Round {number}: next: {step}")
