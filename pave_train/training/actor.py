"""Training a round's actor: the base from demonstrations, and each later one from that same base."""

from __future__ import annotations

import time
from collections.abc import Sequence

import numpy as np
import torch
from tokenizers import Tokenizer

from pave_core.bundle import Interface, Lineage
from pave_core.episode import Kind
from pave_core.errors import PaveError
from pave_core.files import key_of
from pave_core.normalisation import Normaliser
from pave_core.profile import Profile
from pave_core.progress import console, track
from pave_train.data.dataset import Episode
from pave_train.features import episode_features
from pave_train.labelling.store import read_labels
from pave_train.models.actor import Actor, ActorLosses
from pave_train.models.vocabulary import word_tokenizer
from pave_train.presets import Preset, Schedule
from pave_train.results import ACTOR_RECORD, RECIPE_VERSION, ActorRecord, TrainingLog, read_actor_record
from pave_train.training.checkpoint import load_actor, new_actor, save_actor
from pave_train.training.optimiser import Optimiser
from pave_train.training.pool import Pool
from pave_train.workspace import Workspace

_LOG_POINTS = 50


def train_actor(workspace: Workspace, number: int, preset: Preset) -> ActorRecord:
    """Train round `number`'s actor, unless the one on disk came from the same episodes, labels and settings."""
    folder = workspace.round(number).actor
    dataset, episodes = workspace.training_episodes(number)
    if not any(episode.facts.kind == Kind.DEMONSTRATION for episode in episodes):
        raise PaveError(f"{workspace.dataset}: holds no demonstration for round {number} or before")
    base = read_actor_record(workspace.round(0).actor) if number else None
    labels = read_labels(workspace.round(number).labels, episodes, preset) if number else None
    parent = base.digest if base else ""
    unused = {"name"} if number else {"name", "retrain", "critic", "positive_share"}
    settings = preset.model_dump(mode="json", exclude=unused, exclude_defaults=True)
    key = key_of(
        RECIPE_VERSION, settings, [episode.key for episode in episodes], parent, labels.record if labels else None
    )
    if (folder / ACTOR_RECORD).is_file() and (record := read_actor_record(folder)).lineage.inputs_key == key:
        console.print(f"Round {number}: the actor is up to date")
        return record

    torch.manual_seed(preset.seed + number)
    if base is None:
        interface, tokenizer = _fit_interface(dataset.profile, episodes, preset)
        actor = new_actor(preset, interface, tokenizer)
    else:
        _check_same_shape(base.preset, preset)
        start = load_actor(workspace.round(0).actor, preset)
        interface, tokenizer, actor = base.interface, start.tokenizer, start.actor
        actor.projector.requires_grad_(False)
    features = episode_features(workspace.features, preset.encoder, interface.cameras, episodes)
    if base is None:
        actor.projector.standardiser.fit(
            torch.cat([f[torch.tensor(e.valid)] for f, e in zip(features, episodes, strict=True)])
        )
    pool = Pool(episodes, features, labels.conditions if labels else {}, preset, interface, tokenizer)
    if not (pool.chunks and len(pool.demonstration_frames)):
        raise PaveError(f"{workspace.dataset}: no demonstration has {interface.horizon} valid frames in a row")
    if base is None:
        actor.decoder.fit_start(*pool.states_and_actions())

    started = time.monotonic()
    rng = np.random.default_rng([preset.seed, number])
    history = _fit(actor, pool, preset.retrain if number else preset.base, rng, f"Round {number}: training the actor")
    stretches = np.array_split(np.arange(len(history)), min(_LOG_POINTS, len(history)))
    log = TrainingLog(
        episodes=tuple(episode.facts.id for episode in episodes),
        seconds=time.monotonic() - started,
        states_out_of_range=pool.states_out_of_range,
        steps=tuple(int(stretch[-1]) + 1 for stretch in stretches),
        losses={name: tuple(history[s, i].mean() for s in stretches) for i, name in enumerate(ActorLosses._fields)},
    )
    lineage = Lineage(
        round=number,
        preset=preset.name,
        platforms=tuple(sorted({episode.facts.platform for episode in episodes})),
        instructions=tuple(pool.instructions),
        parent_actor=parent,
        inputs_key=key,
    )
    save_actor(folder, actor, tokenizer, preset, interface, lineage, log)
    return read_actor_record(folder)


def _fit_interface(profile: Profile, demonstrations: Sequence[Episode], preset: Preset) -> tuple[Interface, Tokenizer]:
    tokenizer, prompt = word_tokenizer(preset.language, {episode.facts.instruction for episode in demonstrations})
    tasks = {episode.facts.task for episode in demonstrations}
    interface = Interface(
        robot=profile.name,
        rate_hz=profile.rate_hz,
        cameras=tuple(profile.cameras),
        state_names=profile.state_names,
        action_names=profile.action_names,
        tasks={name: task for name, task in profile.tasks.items() if name in tasks},
        horizon=preset.masks.horizon,
        # A chunk that is later than its own length is dropped, and a longer hold is a gap in the data.
        max_latency_ms=min(preset.masks.horizon * 1e3 / profile.rate_hz, profile.max_hold_ms),
        image_size_px=preset.encoder.image_size_px,
        prompt=prompt,
        state_normaliser=Normaliser.fit(np.concatenate([e.state[e.valid] for e in demonstrations])),
        action_normaliser=Normaliser.fit(np.concatenate([e.action[e.valid] for e in demonstrations])),
    )
    return interface, tokenizer


def _check_same_shape(base: Preset, preset: Preset) -> None:
    def shape(of: Preset) -> dict[str, object]:
        heads = of.prediction.hidden_width, len(of.masks.fractions)
        parts = {"encoder": of.encoder, "language": of.language, "decoder": of.decoder, "prediction": heads}
        return {**parts, "masks.horizon": of.masks.horizon}

    if changed := [key for key, value in shape(preset).items() if value != shape(base)[key]]:
        raise PaveError(
            f"preset {preset.name}: {', '.join(changed)} must be as in the base actor, from which every round starts"
        )


def _fit(actor: Actor, pool: Pool, schedule: Schedule, rng: np.random.Generator, title: str) -> np.ndarray:
    """Returns the losses [steps, terms]."""
    optimiser = Optimiser(actor.train(), schedule)
    history = np.empty((schedule.steps, len(ActorLosses._fields)))
    for step in track(range(schedule.steps), title, schedule.steps):
        losses = actor.losses(pool.batch(pool.draw(schedule.batch_size, rng), rng))
        history[step] = [loss.item() for loss in losses]
        if not np.isfinite(history[step]).all():
            raise PaveError(f"{title}: the loss is not finite at step {step}; try a lower learning_rate")
        optimiser.update(losses.total, step)
    return history
