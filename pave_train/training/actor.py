"""Training a round's actor: the base from demonstrations, and each later one from that same base."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch

from pave_core.bundle.manifest import Lineage
from pave_core.bundle.normalisation import STATE_BOUND
from pave_core.errors import PaveError
from pave_core.io.files import key_of, locked, write_json
from pave_core.io.progress import console
from pave_train.compute.processes import accelerator, hardware, my_share, on_main
from pave_train.features.cache import ACTOR_SHARE, cache_folder, fill
from pave_train.labelling.store import read_labels
from pave_train.presets import Preset
from pave_train.training.checkpoint import pretrained_digests, save_actor, sound_actor
from pave_train.training.guidance import guidance_errors, with_guidance
from pave_train.training.interface import for_round
from pave_train.training.run import Run
from pave_train.training.samples.batches import Batches
from pave_train.training.samples.pool import Pool
from pave_train.training.samples.sampler import hold_out, in_round, make_sampler
from pave_train.training.start import base_start, fit_constants, round_start, starting_actor
from pave_train.training.trainer import TERMS, Trainer
from pave_train.workspace.folders import Workspace
from pave_train.workspace.release import this_release
from pave_train.workspace.results import ACTOR_RECORD, RECIPE_VERSION, ActorRecord, TrainingLog, read_actor_record

_LOG_POINTS = 50
_OF_LATER_ROUNDS = {"retrain", "start_from", "demonstration_share", "rollout_shares", "data_use", "label_flip_share"}
_OF_NO_ACTOR = {
    "name",
    "edition",
    "tasks",
    "compute",
    "cache",
    "critic",
    "labels",
    "positive_rule",
    "positive_share",
    "guidance",
}
"""The settings that are left out of an actor's hash. Tasks and critics reach it only through episodes and labels."""


def train_actor(workspace: Workspace, number: int, preset: Preset) -> ActorRecord:
    """Train round `number`'s actor, unless the one on disk came from the same episodes, labels and settings."""
    main = accelerator().is_main_process
    folder = workspace.round(number)
    dataset, episodes = workspace.training_episodes(number, preset.tasks)
    parent = starting_actor(workspace, number, preset)
    parent_record = read_actor_record(parent) if parent else None
    parent_digest = parent_record.digest if parent_record else ""
    labels = read_labels(folder.labels, episodes, preset) if number and preset.needs_labels else None
    held_out = hold_out(episodes, preset, workspace)
    used = in_round(preset, number)
    schedule = preset.retrain if number else preset.base
    digests = pretrained_digests(preset, parent_record)
    labelled = (labels.record.inputs_key, labels.record.critics) if labels else None
    run_key = key_of(
        RECIPE_VERSION, _recipe(preset, number), digests, [e.key for e in episodes], parent_digest, labelled
    )
    key = key_of(run_key, schedule.steps)
    stored = sound_actor(folder.actor)
    if stored is None and folder.actor.exists():
        console.print(f"Round {number}: {folder.actor} is damaged, so it is trained again")
    if stored and stored.lineage.inputs_key == key:
        console.print(f"Round {number}: the actor is up to date")
        guided = with_guidance(stored, preset)
        if guided != stored:
            on_main(lambda: write_json(folder.actor / ACTOR_RECORD, guided, durable=True))
        return guided

    for episode in my_share(episodes):  # With a full cache, nothing else would read their images.
        episode.verify()
    if not any(held_out) and preset.validation_share:
        console.print(f"Round {number}: no episode falls in the validation_share, so nothing is validated")
    checkpoint = folder.checkpoints / f"{run_key}.safetensors"
    with ExitStack() as stack:
        if main:
            folder.checkpoints.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(folder.checkpoints, "another run is training this round"))
            for partial in folder.checkpoints.glob(".*"):
                partial.unlink()
        torch.manual_seed(preset.seed + number)
        actor, interface, tokenizer = (
            round_start(parent, used) if parent else base_start(dataset.profile, episodes, held_out, used)
        )
        interface = for_round(interface, dataset.profile, episodes, preset)
        conditions = labels.conditions if labels else {}
        sampler = make_sampler(episodes, held_out, conditions, preset, number, interface, tokenizer)
        if not sampler.pool.demonstrated_chunks:
            raise PaveError(f"{workspace.dataset}: no demonstration has {interface.horizon} valid frames in a row")
        far = sampler.pool.actions_out_of_range
        if far:
            console.print(
                f"Round {number}: warning: {', '.join(far)} moves over {STATE_BOUND:g} times as far as the range that "
                "the base's demonstrations gave it, so it will be learnt badly; add demonstrations of that motion to "
                "round 0 and train the base again, or exclude the episodes"
            )
        cache = cache_folder(preset.cache, workspace.features)
        batches = Batches(used, interface.cameras, episodes, cache)
        fill(sampler.wants(batches), cache, preset.cache.budget_gb, ACTOR_SHARE)
        if not parent:
            fit_constants(actor, sampler.pool, batches)

        stack.callback(accelerator().free_memory)
        trainer = Trainer(actor, sampler, batches, preset.compute)
        run = Run(trainer, sampler.schedule, checkpoint, f"Round {number}: training the actor")
        run.finish(folder.tensorboard / checkpoint.stem, preset.compute.save_minutes)
        lineage = Lineage(
            round=number,
            preset=preset.name,
            platforms=tuple(sorted({episode.facts.platform for episode in episodes})),
            instructions=tuple(sampler.pool.instructions),
            parent_actor=parent_digest,
            inputs_key=key,
            seed=preset.seed,
        )
        log = _log(run, sampler.pool, held_out, schedule.batch_size)
        if number and preset.guided:
            errors = on_main(lambda: guidance_errors(actor, trainer.held_out_batches()))
            log = log.model_copy(update={"guidance_errors": errors})
        record = ActorRecord(
            sha256={}, pretrained=digests, preset=preset, interface=interface, lineage=lineage, log=log
        )
        record = on_main(lambda: save_actor(folder.actor, actor, tokenizer, with_guidance(record, preset)))
        checkpoint.unlink(missing_ok=True)
    return record


def _recipe(preset: Preset, number: int) -> object:
    """Return the settings that an actor depends on.

    The number of steps is left out, so that a killed run may resume with more. So are the weights' locations, since
    weights are identified by their digests.
    """
    unused: dict[str, Any] = dict.fromkeys(_OF_NO_ACTOR | ({"base"} if number else _OF_LATER_ROUNDS), True)
    unused |= {"retrain" if number else "base": {"steps"}, "language": {"weights", "tokenizer"}}
    unused |= {"encoder": {"weights"}, "target_encoder": {"weights"}}
    rounding = (preset.cache.frame_bits, preset.cache.target_bits) if preset.cache.budget_gb else None
    return preset.model_dump(mode="json", exclude=unused, exclude_defaults=True), rounding


def _log(run: Run, pool: Pool, held_out: Sequence[bool], batch_size: int) -> TrainingLog:
    history = np.array(run.history)
    ids = np.array([episode.facts.id for episode in pool.episodes])
    stretches = np.array_split(np.arange(len(history)), min(_LOG_POINTS, len(history)))
    on_gpu = accelerator().device.type == "cuda"
    return TrainingLog(
        episodes=tuple(ids[~np.array(held_out)].tolist()),
        validation_episodes=tuple(ids[np.array(held_out)].tolist()),
        code=this_release(),
        seconds=run.seconds,
        hardware=hardware(),
        processes=accelerator().num_processes,
        peak_gpu_gb=torch.cuda.max_memory_allocated() / 1e9 if on_gpu else None,
        states_out_of_range=pool.states_out_of_range,
        source_shares=pool.source_shares(batch_size),
        steps=tuple(int(stretch[-1]) + 1 for stretch in stretches),
        losses={name: tuple(history[s, i].mean() for s in stretches) for i, name in enumerate(TERMS)},
        validation_steps=tuple(run.validations),
        validation_losses={name: tuple(row[i] for row in run.validations.values()) for i, name in enumerate(TERMS)},
    )
