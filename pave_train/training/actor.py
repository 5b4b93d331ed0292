"""Training a round's actor: the base from demonstrations, and each later one from that same base."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer

from pave_core.bundle import Interface, Lineage
from pave_core.episode import Kind
from pave_core.errors import PaveError
from pave_core.files import key_of, locked
from pave_core.profile import Profile
from pave_core.progress import console
from pave_train.data.dataset import Episode
from pave_train.data.layout import Strings
from pave_train.eligibility import set_aside
from pave_train.features.cache import ACTOR_SHARE, cache_folder, fill
from pave_train.features.store import item
from pave_train.labelling.store import read_labels
from pave_train.models.actor import Actor
from pave_train.models.vocabulary import make_tokenizer
from pave_train.presets import Preset
from pave_train.processes import accelerator, hardware, on_main
from pave_train.release import this_release
from pave_train.results import ACTOR_RECORD, RECIPE_VERSION, ActorRecord, TrainingLog, read_actor_record
from pave_train.training.batches import Batches
from pave_train.training.checkpoint import check_encoder, load_actor, new_actor, pretrained_digests, save_actor
from pave_train.training.interface import fit_interface, for_round
from pave_train.training.pool import Pool
from pave_train.training.run import Run
from pave_train.training.sampler import Sampler
from pave_train.training.trainer import TERMS, Trainer
from pave_train.weights import jepa_wam
from pave_train.weights.actor import load_start
from pave_train.workspace import Workspace

_LOG_POINTS = 50
_OF_LATER_ROUNDS = {"retrain", "start_from", "demonstration_share", "data_use", "label_flip_share"}
_OF_NO_ACTOR = {"name", "tasks", "compute", "cache", "critic", "positive_rule", "positive_share"}
"""The tasks and the critics reach an actor only through its episodes and labels."""


def train_actor(workspace: Workspace, number: int, preset: Preset) -> ActorRecord:
    """Train round `number`'s actor, unless the one on disk came from the same episodes, labels and settings."""
    main, folder = accelerator().is_main_process, workspace.round(number)
    dataset, episodes = workspace.training_episodes(number, preset.tasks)
    parent = starting_actor(workspace, number, preset)
    parent_digest = read_actor_record(parent).digest if parent else ""
    labels = read_labels(folder.labels, episodes, preset) if number and preset.needs_labels else None
    schedule = preset.retrain if number else preset.base
    unused = dict.fromkeys(_OF_NO_ACTOR | ({"base"} if number else _OF_LATER_ROUNDS), True)
    # The number of steps is not part of a run's name, so that a killed run can go on with more.
    settings = preset.model_dump(
        mode="json", exclude=unused | {"retrain" if number else "base": {"steps"}}, exclude_defaults=True
    )
    rounding = (preset.cache.frame_bits, preset.cache.target_bits) if preset.cache.budget_gb else None
    labelled = labels.record.inputs_key if labels else None
    run_key = key_of(RECIPE_VERSION, settings, rounding, [e.key for e in episodes], parent_digest, labelled)
    key = key_of(run_key, schedule.steps)
    if (folder.actor / ACTOR_RECORD).is_file() and (
        record := read_actor_record(folder.actor)
    ).lineage.inputs_key == key:
        console.print(f"Round {number}: the actor is up to date")
        return record

    held_out, used = hold_out(episodes, preset, workspace), in_round(preset, number)
    digests = pretrained_digests(preset, read_actor_record(parent) if parent else None)
    checkpoint = folder.checkpoints / f"{key_of(run_key, digests)}.safetensors"
    with ExitStack() as stack:
        if main:
            folder.checkpoints.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(folder.checkpoints, "another run is training this round"))
            for partial in folder.checkpoints.glob(".partial-*"):
                partial.unlink()
        torch.manual_seed(preset.seed + number)
        actor, interface, tokenizer = (
            _continued(parent, used) if parent else _new(dataset.profile, episodes, held_out, used)
        )
        interface = for_round(interface, dataset.profile, episodes, preset)
        conditions = labels.conditions if labels else {}
        sampler = make_sampler(episodes, held_out, conditions, preset, number, interface, tokenizer)
        if not sampler.pool.demonstrated_chunks:
            raise PaveError(f"{workspace.dataset}: no demonstration has {interface.horizon} valid frames in a row")
        cache = cache_folder(preset.cache, workspace.features)
        batches = Batches(used, interface.cameras, episodes, cache)
        fill(sampler.wants(batches), cache, preset.cache.budget_gb, ACTOR_SHARE)
        if not parent:
            _fit_constants(actor, sampler.pool, batches)

        stack.callback(accelerator().free_memory)
        trainer = Trainer(actor, sampler, batches, preset.compute)
        run = Run(trainer, schedule, checkpoint, f"Round {number}: training the actor")
        run.finish(folder.tensorboard / checkpoint.stem, preset.compute.save_minutes)
        lineage = Lineage(
            round=number,
            preset=preset.name,
            platforms=tuple(sorted({episode.facts.platform for episode in episodes})),
            instructions=tuple(sampler.pool.instructions),
            parent_actor=parent_digest,
            inputs_key=key,
        )
        log = _log(run, sampler.pool, held_out)
        record = ActorRecord(
            sha256={}, pretrained=digests, preset=preset, interface=interface, lineage=lineage, log=log
        )
        record = on_main(lambda: save_actor(folder.actor, actor, tokenizer, record))
        checkpoint.unlink(missing_ok=True)
    return record


def starting_actor(workspace: Workspace, number: int, preset: Preset) -> Path | None:
    """The folder of the actor that a round starts from, which must be there and have the preset's shape."""
    if not number:
        return None

    def shape(of: Preset) -> dict[str, object]:
        heads = of.prediction.hidden_width, of.masks.anchor_count
        encoders = (each.model_dump(exclude={"weights"}) for each in (of.encoder, of.targets))
        language = of.language.model_dump(exclude={"weights", "statistics", "tokenizer"})
        parts = language, of.decoder, heads, of.masks.horizon, *encoders
        names = "language", "decoder", "the predictive heads", "masks.horizon", "encoder", "target_encoder"
        return dict(zip(names, parts, strict=True))

    folder = workspace.round(number - 1 if preset.start_from == "previous" else 0).actor
    start = shape(read_actor_record(folder).preset)
    if changed := [name for name, value in shape(preset).items() if value != start[name]]:
        raise PaveError(f"preset {preset.name}: {', '.join(changed)} must be as in {folder}, from which it starts")
    return folder


def in_round(preset: Preset, number: int) -> Preset:
    """The preset with the loss weights that hold in a round."""
    off = ["prediction.local_weight=0", "prediction.relative_weight=0"]
    return preset.changed(off) if number and preset.data_use == "no_prediction" else preset


def hold_out(episodes: Sequence[Episode], preset: Preset, workspace: Workspace) -> list[bool]:
    """Which episodes serve validation. None of a task does if that would leave it no demonstration."""
    demonstrations = [episode.facts for episode in episodes if episode.facts.kind == Kind.DEMONSTRATION]
    if not demonstrations:
        raise PaveError(f"{workspace.dataset}: holds no demonstration for this round or before")
    share = preset.validation_share
    taught = {facts.task for facts in demonstrations if not set_aside(facts, "validation", share)}
    return [e.facts.task in taught and set_aside(e.facts, "validation", share) for e in episodes]


def make_sampler(
    episodes: Sequence[Episode],
    held_out: Sequence[bool],
    conditions: Mapping[str, Strings],
    preset: Preset,
    number: int,
    interface: Interface,
    tokenizer: Tokenizer,
) -> Sampler:
    """A round's."""
    pool = Pool(episodes, held_out, conditions, in_round(preset, number), interface, tokenizer)
    schedule = preset.retrain if number else preset.base
    return Sampler(pool, schedule, (preset.seed, number), preset.compute.validation_samples)


def _new(
    profile: Profile, episodes: Sequence[Episode], held_out: Sequence[bool], preset: Preset
) -> tuple[Actor, Interface, Tokenizer]:
    tokenizer, prompt = make_tokenizer(preset.language, {episode.facts.instruction for episode in episodes})
    interface = fit_interface(
        profile, [e for e, held in zip(episodes, held_out, strict=True) if not held], preset, prompt
    )
    loaded = load_start(actor := new_actor(preset, interface, tokenizer), preset.language)
    # A frozen random projector is not what the paper ran.
    actor.projector.requires_grad_(not loaded.projector)
    if loaded.whole_policy:
        state, action = jepa_wam.normalisers(preset.language.weights, preset.language.statistics)
        interface = interface.model_copy(update={"state_normaliser": state, "action_normaliser": action})
    return actor, interface, tokenizer


def _continued(folder: Path, preset: Preset) -> tuple[Actor, Interface, Tokenizer]:
    start = load_actor(folder, preset)
    check_encoder(start.record, "encoder", preset.encoder.weights, folder)
    check_encoder(start.record, "target_encoder", preset.targets.weights, folder)
    start.actor.projector.requires_grad_(False)
    return start.actor, start.record.interface, start.tokenizer


def _fit_constants(actor: Actor, pool: Pool, batches: Batches) -> None:
    actor.decoder.fit_start(*map(torch.from_numpy, pool.states_and_actions()))
    if actor.projector.standardiser is not None:
        places = pool.expected(1)[0]
        parts = np.array_split(item(places.episode, places.t, places.t), len(places.t) // 1000 + 1)
        actor.projector.standardiser.fit(torch.cat([batches.frames[part].cpu() for part in parts]))


def _log(run: Run, pool: Pool, held_out: Sequence[bool]) -> TrainingLog:
    history, ids = np.array(run.history), np.array([episode.facts.id for episode in pool.episodes])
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
        steps=tuple(int(stretch[-1]) + 1 for stretch in stretches),
        losses={name: tuple(history[s, i].mean() for s in stretches) for i, name in enumerate(TERMS)},
        validation_steps=tuple(run.validations),
        validation_losses={name: tuple(row[i] for row in run.validations.values()) for i, name in enumerate(TERMS)},
    )
