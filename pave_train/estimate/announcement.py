"""Telling the user what a round will run on and what it will take, before the long work begins."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from contextlib import suppress

import torch

from pave_core.errors import PaveError
from pave_core.io.files import read_derived, read_json
from pave_core.io.progress import console
from pave_train.compute.processes import accelerator, hardware, on_main
from pave_train.data.dataset import Episode
from pave_train.estimate.stages import Cost, actor_cost, critics_cost
from pave_train.features.cache import size
from pave_train.labelling.store import read_labels
from pave_train.presets import Preset
from pave_train.training.start import starting_actor
from pave_train.workspace.folders import Workspace
from pave_train.workspace.manifest import RoundManifest
from pave_train.workspace.results import ACTOR_RECORD, ActorRecord, read_actor_record

_DAY_S = 24 * 3600
_FOR_A_LAPTOP = "compact"
_OF_NO_WEIGHTS = {"name", "tasks", "compute", "cache", "critic", "guidance"}
"""The settings whose change does not retrain an actor, or does so only through its episodes and labels."""


def announce_round(workspace: Workspace, number: int, preset: Preset) -> None:
    """Print the device and an estimate of the time and disk space, unless the labels and the actor are up to date."""
    dataset, episodes = workspace.training_episodes(number, preset.tasks)
    labels_due, actor_due = on_main(lambda: _due(workspace, number, preset, episodes))
    if not (labels_due or actor_due):
        return
    console.print(f"Round {number}: on {_device()}; timing a few steps")
    try:
        actor = actor_cost(workspace, number, preset, dataset.profile, episodes)
        critics = critics_cost(workspace, preset, dataset.profile, episodes) if labels_due else Cost()
    finally:
        accelerator().free_memory()
    resumes = any(workspace.round(number).checkpoints.glob("[!.]*"))
    for line in describe(actor, critics, preset.name, shutil.disk_usage(workspace.path).free / 1e9, resumes):
        console.print(f"Round {number}: {line}")


def describe(actor: Cost, critics: Cost, preset_name: str, free_gb: float, resumes: bool = False) -> list[str]:
    """Return an estimate as lines of text, with a warning if the round takes a day or more or may fill the disk.

    `resumes` says that the round has a checkpoint from which training may continue.
    """
    stages = {
        "encoding": actor.encoding_s + critics.encoding_s,
        "critics": critics.updates_s,
        "actor": actor.updates_s,
    }
    seconds = sum(stages.values())
    gigabytes = actor.gigabytes + critics.gigabytes
    parts = ", ".join(f"{name} {duration(own)}" for name, own in stages.items() if own)
    lines = [
        f"expect about {duration(seconds)} ({parts}), and {size(gigabytes)} of the {size(free_gb)} free on the disk"
    ]
    if resumes:
        lines.append("that is from the start; it takes less if it can go on from its checkpoint")
    if gigabytes > free_gb:
        lines.append("warning: the disk may fill up; free some space, or lower cache.budget_gb")
    if seconds >= _DAY_S:
        remedy = f"`--preset {_FOR_A_LAPTOP} --round 0` trains a model that is made for a laptop"
        if preset_name == _FOR_A_LAPTOP:
            remedy = "a GPU, or fewer steps, would shorten it"
        lines.append(f"warning: that is days of work on this device; {remedy}. After Ctrl-C, the same command goes on")
    return lines


def duration(seconds: float) -> str:
    """Format a duration in the largest unit of which it has at least two, or in days from one day on."""
    if seconds >= _DAY_S:
        return f"{seconds / _DAY_S:,.1f} days"
    if seconds >= 2 * 3600:
        return f"{seconds / 3600:.1f} hours"
    return f"{seconds / 60:.0f} minutes" if seconds >= 120 else f"{max(seconds, 1):.0f} s"


def _device() -> str:
    threads = torch.get_num_threads()
    name = hardware()
    if accelerator().device.type == "cpu":
        name = f"the CPU with {threads} thread{'s' if threads > 1 else ''}"
    processes = accelerator().num_processes
    return name if processes == 1 else f"{name}, in each of {processes} processes"


def _due(workspace: Workspace, number: int, preset: Preset, episodes: Sequence[Episode]) -> tuple[bool, bool]:
    """Return whether the labels, and whether the actor, will be made again.

    Each stage decides for itself whether to run, so a wrong answer here affects only the announcement.
    """
    if number and preset.needs_labels:
        try:
            read_labels(workspace.round(number).labels, episodes, preset)
        except PaveError:
            return True, True
    return False, not _actor_is_current(workspace, number, preset, episodes)


def _actor_is_current(workspace: Workspace, number: int, preset: Preset, episodes: Sequence[Episode]) -> bool:
    folder = workspace.round(number)
    record = read_derived(ActorRecord, folder.actor / ACTOR_RECORD)
    if record is None:
        return False
    unused = _OF_NO_WEIGHTS | {"base" if number else "retrain"}
    if record.preset.model_dump(exclude=unused) != preset.model_dump(exclude=unused):
        return False
    parent = starting_actor(workspace, number, preset)
    if parent and read_actor_record(parent).digest != record.lineage.parent_actor:
        return False
    # Only the manifest has the episodes' keys, which reveal an edit, and `pave train` writes no manifest.
    with suppress(PaveError):
        manifest = read_json(RoundManifest, folder.manifest)
        if manifest.actor == record.digest:
            return {each.key for each in manifest.episodes} == {episode.key for episode in episodes}
    return {*record.log.episodes, *record.log.validation_episodes} == {episode.facts.id for episode in episodes}
