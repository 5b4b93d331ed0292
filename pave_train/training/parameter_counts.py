"""Parameter counts, from networks that are built without any memory or weights."""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import nn

from pave_core.profile import Profile
from pave_train.labelling.inputs import critic_widths
from pave_train.models.actor import Actor
from pave_train.models.critic import Critic
from pave_train.models.encoders import load_encoder
from pave_train.presets import Preset
from pave_train.presets.models import RANDOM


def parameter_counts(preset: Preset, profile: Profile) -> dict[str, int]:
    """Count the parameters of each part. A vocabulary that is made from the demonstrations counts as empty."""
    sizes = len(profile.cameras), profile.state_size, profile.action_size, preset.language.vocabulary or 0
    with torch.device("meta"):
        encoder = load_encoder(preset.encoder.model_copy(update={"weights": RANDOM}))
        actor = Actor(preset, *sizes)
        critic = Critic(preset.critic, critic_widths(preset, profile), preset.masks.horizon)
    adapters = _count(weight for name, weight in actor.named_parameters() if ".lora_" in name)
    embeddings = _count(actor.backbone.embeddings.parameters())
    deployed = {
        "vision_encoder": _count(encoder.parameters()),
        "projector": _count(actor.projector.parameters()),
        "language_layers": _count(actor.backbone.parameters()) - adapters - embeddings,
        "embeddings": embeddings,
        "lora": adapters,
        "flow_decoder": _count(actor.decoder.parameters()),
    }
    return {
        **deployed,
        "actor": sum(deployed.values()),
        "local_head": _count(actor.local_head.parameters()),
        "relative_head": _count([*actor.relative_head.parameters(), actor.horizon_embeddings]),
        "critic_fusion": _count(critic.fusion.parameters()),
        "critic_value_head": _count(critic.value_head.parameters()),
        "critic_predictor": _count(critic.predictor.parameters()),
        "critic": _count(critic.parameters()),
    }


def _count(parameters: Iterable[nn.Parameter]) -> int:
    return sum(parameter.numel() for parameter in parameters)
