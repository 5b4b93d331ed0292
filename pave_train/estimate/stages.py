"""Timing a few updates of a round's actor and of its critics."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice, pairwise
from statistics import median
from typing import NamedTuple

from pave_core.io.progress import console
from pave_core.profile import Profile
from pave_train.compute.processes import accelerator
from pave_train.data.dataset import Episode
from pave_train.data.masks import episode_masks
from pave_train.estimate.encoding import EncodingCost, encoding_cost
from pave_train.features.cache import ACTOR_SHARE, cache_folder
from pave_train.labelling.fitting import fit_critic
from pave_train.labelling.inputs import CriticInputs
from pave_train.labelling.store import judged_episodes
from pave_train.models.actor import Actor
from pave_train.presets import Preset
from pave_train.training.interface import for_round
from pave_train.training.samples.batches import Batches
from pave_train.training.samples.sampler import Sampler, hold_out, in_round, make_sampler
from pave_train.training.start import base_start, round_start, starting_actor
from pave_train.training.trainer import Trainer, choose_passes
from pave_train.workspace.folders import Workspace

_TIMED_UPDATES = 3
_PASSES_ON_A_GPU = 4
"""The passes in a timed update. On a GPU, one pass is so short that the optimiser's step would skew the time."""
_TIMED_CRITIC_UPDATES = 20


class Cost(NamedTuple):
    """The estimated time and disk space of one stage of a round."""

    encoding_s: float = 0
    updates_s: float = 0
    gigabytes: float = 0


def actor_cost(
    workspace: Workspace, number: int, preset: Preset, profile: Profile, episodes: Sequence[Episode]
) -> Cost:
    """Estimate the cost of training a round's actor: build it as training would, and time it on part of a batch."""
    used = in_round(preset, number)
    held_out = hold_out(episodes, preset, workspace)
    parent = starting_actor(workspace, number, preset)
    actor, interface, tokenizer = round_start(parent, used) if parent else base_start(profile, episodes, held_out, used)
    interface = for_round(interface, profile, episodes, preset)
    # Labels change which chunks are drawn, but not what an update costs.
    sampler = make_sampler(episodes, held_out, {}, preset, number, interface, tokenizer)
    if not sampler.pool.demonstrated_chunks:
        return Cost()  # Training is about to refuse, and says why.
    cache = cache_folder(preset.cache, workspace.features)
    batches = Batches(used, interface.cameras, episodes, cache)
    encoding = encoding_cost(sampler.wants(batches), cache, preset.cache.budget_gb, ACTOR_SHARE)
    return Cost(
        encoding_s=encoding.seconds,
        updates_s=_update_seconds(actor, sampler, batches, preset) * sampler.schedule.steps,
        gigabytes=encoding.gigabytes + _model_gigabytes(actor),
    )


def _update_seconds(actor: Actor, sampler: Sampler, batches: Batches, preset: Preset) -> float:
    passes = _PASSES_ON_A_GPU if accelerator().device.type == "cuda" else 1
    chosen = choose_passes(actor, sampler, batches, preset.compute)
    samples = min(sampler.schedule.batch_size, passes * chosen.micro_batch * accelerator().num_processes)
    # The first update only warms up. A tiny learning rate keeps the losses finite without the fitted constants.
    brief = {"steps": 1 + _TIMED_UPDATES, "batch_size": samples, "learning_rate": 1e-12}
    brief_sampler = replace(sampler, schedule=sampler.schedule.model_copy(update=brief))
    trainer = Trainer(actor, brief_sampler, batches, preset.compute.model_copy(update=chosen._asdict()))
    ends = [time.perf_counter() for _ in trainer.updates()]
    return median(end - start for start, end in pairwise(ends)) * sampler.schedule.batch_size / samples


def _model_gigabytes(actor: Actor) -> float:
    """Return the disk space for the actor, its bundle, and two checkpoints while one replaces the other.

    A checkpoint includes the optimiser's two moments of each trained parameter.
    """
    weights = sum(tensor.nbytes for tensor in actor.state_dict().values())
    trained = sum(parameter.nbytes for parameter in actor.parameters() if parameter.requires_grad)
    return (2 * weights + 2 * (weights + 2 * trained)) / 1e9


def critics_cost(workspace: Workspace, preset: Preset, profile: Profile, episodes: Sequence[Episode]) -> Cost:
    """Estimate the cost of fitting the critics: time their encoders, and a few updates of a critic on one rollout."""
    judged = judged_episodes(episodes, preset)
    example = list(islice((each for each in judged if episode_masks(each, preset.masks).value.any()), 1))
    if not example:
        return Cost()  # Labelling is about to refuse, and says why.
    cache = cache_folder(preset.cache, workspace.features)
    wants = CriticInputs(profile, judged, preset, cache).wants()
    encoding = encoding_cost(wants, cache, preset.cache.budget_gb)
    if cache and preset.critic_encoder == preset.encoder and not (preset.encoder.encodes_pairs or preset.critic.text):
        encoding = EncodingCost(0, 0)  # These are the actor's own features, which its estimate already counts.

    inputs = CriticInputs(profile, example, preset, None)
    for own, timed in zip(inputs.wants(), wants, strict=True):
        own.features.store = timed.features.store
    settings = preset.critic
    single = ["critic.temperature=false", "critic.schedule.patience=0"]
    single += [f"critic.prediction_weights=[{settings.prediction_weights[0]}]"]
    brief = preset.changed([*single, f"critic.schedule.steps={_TIMED_CRITIC_UPDATES}"])
    with _quiet():
        frames = inputs.frames()
        started = time.perf_counter()
        fit_critic(frames, [example[0].facts.id], brief, 0, "Timing a critic")
        update_s = (time.perf_counter() - started) / _TIMED_CRITIC_UPDATES
    # Each fold's critic sees the other folds, and its schedule may follow the amount of data.
    seen = sum(map(len, judged)) * max(settings.folds - 1, 1) // settings.folds
    steps = settings.schedule.for_frames(seen).steps
    fits = 1 + len(settings.prediction_weights) if settings.selects else 1
    folds = math.ceil(settings.folds / accelerator().num_processes)
    return Cost(encoding.seconds, update_s * steps * fits * folds, encoding.gigabytes)


@contextmanager
def _quiet() -> Iterator[None]:
    was_quiet = console.quiet
    console.quiet = True
    try:
        yield
    finally:
        console.quiet = was_quiet
