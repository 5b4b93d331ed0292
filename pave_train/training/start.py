"""What a run starts from: pretrained or fresh weights for the base, and an earlier actor for a round."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer

from pave_core.bundle.manifest import Interface
from pave_core.errors import PaveError
from pave_core.profile import Profile
from pave_train.data.dataset import Episode
from pave_train.features.store import item
from pave_train.models.actor import Actor
from pave_train.models.vocabulary import make_tokenizer
from pave_train.models.weights import jepa_wam
from pave_train.presets import Preset
from pave_train.training.checkpoint import check_encoder, load_actor, new_actor
from pave_train.training.interface import fit_interface
from pave_train.training.pretrained import load_start
from pave_train.training.samples.batches import Batches
from pave_train.training.samples.pool import Pool
from pave_train.workspace.folders import Workspace
from pave_train.workspace.results import read_actor_record

_MOST_NUMBERS_FITTED = 1 << 24
_OF_THE_FLOW = ("euler_steps", "noise_skew", "flow_times", "huber")


def starting_actor(workspace: Workspace, number: int, preset: Preset) -> Path | None:
    """Return the folder of the actor that a round starts from, or None for round 0.

    Raise `PaveError` if that actor is missing, or if its shape is not the preset's.
    """
    if not number:
        return None

    def shape(of: Preset) -> dict[str, object]:
        heads = of.prediction.hidden_width, of.masks.anchor_count
        encoders = (each.model_dump(exclude={"weights"}) for each in (of.encoder, of.targets))
        language = of.language.model_dump(
            exclude={"weights", "statistics", "tokenizer", "lora_dropout", "prompt_length"}
        )
        decoder = of.decoder.model_dump(exclude={"dropout", "state_dropout", *_OF_THE_FLOW})
        parts = of.keypoints, of.modulated, language, decoder, heads, of.masks.horizon, *encoders
        names = (
            "keypoints",
            "modulated",
            "language",
            "decoder",
            "the predictive heads",
            "masks.horizon",
            "encoder",
            "target_encoder",
        )
        return dict(zip(names, parts, strict=True))

    folder = workspace.round(number - 1 if preset.start_from == "previous" else 0).actor
    start = shape(read_actor_record(folder).preset)
    changed = [name for name, value in shape(preset).items() if value != start[name]]
    if changed:
        raise PaveError(f"preset {preset.name}: {', '.join(changed)} must be as in {folder}, from which it starts")
    return folder


def base_start(
    profile: Profile, episodes: Sequence[Episode], held_out: Sequence[bool], preset: Preset
) -> tuple[Actor, Interface, Tokenizer]:
    """Build a base actor with its pretrained weights, and return it with its interface and tokenizer."""
    tokenizer, prompt = make_tokenizer(preset.language, {episode.facts.instruction for episode in episodes})
    interface = fit_interface(
        profile, [e for e, held in zip(episodes, held_out, strict=True) if not held], preset, prompt
    )
    actor = new_actor(preset, interface, tokenizer)
    loaded = load_start(actor, preset.language)
    # A frozen random projector is not what the paper ran.
    actor.projector.requires_grad_(not loaded.projector)
    actor.decoder.learn_conditions(False)
    # Equal sizes do not prove that it is the same robot, and the policy's ranges would clip another robot's actions.
    if loaded.whole_policy and (profile.name == "libero" or preset.language.statistics):
        state, action = jepa_wam.normalisers(preset.language.weights, preset.language.statistics)
        action = jepa_wam.with_libero_gripper(action) if profile.name == "libero" else action
        interface = interface.model_copy(update={"state_normaliser": state, "action_normaliser": action})
    return actor, interface, tokenizer


def round_start(folder: Path, preset: Preset) -> tuple[Actor, Interface, Tokenizer]:
    """Load the actor in `folder` for further training, and return it with its interface and tokenizer."""
    start = load_actor(folder, preset)
    check_encoder(start.record, "encoder", preset.encoder.weights, folder)
    check_encoder(start.record, "target_encoder", preset.targets.weights, folder)
    start.actor.projector.requires_grad_(start.actor.projector.trains_in_rounds)
    start.actor.decoder.learn_conditions(preset.conditioned)
    return start.actor, start.record.interface, start.tokenizer


def fit_constants(actor: Actor, pool: Pool, batches: Batches) -> None:
    """Fit to the demonstrations those parts of a base actor that never train."""
    actor.decoder.fit_start(*map(torch.from_numpy, pool.states_and_chunks()))
    if actor.projector.modulation is not None:
        actor.projector.modulation.fit(actor.words(*map(torch.from_numpy, pool.prompts())))
    if not actor.projector.fits_constants:
        return
    places = pool.expected(1)[0]
    codec = batches.frames.kind.codec
    every = math.ceil(len(places.t) * codec.tokens * codec.width / _MOST_NUMBERS_FITTED)
    items = item(places.episode, places.t, places.t)[::every]
    parts = np.array_split(items, len(items) // 1000 + 1)
    features = torch.cat([batches.frames[part].cpu() for part in parts])
    targets = features if batches.targets is batches.frames else batches.targets[items].cpu()
    actor.projector.fit(features, targets)
