"""The pretrained parts of a base actor."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from pave_core.errors import PaveError
from pave_core.io.progress import console
from pave_train.models.actor import Actor
from pave_train.models.backbone import NEOX_ROTARY_SHARE
from pave_train.models.weights import jepa_wam
from pave_train.models.weights.pretrained import check_sizes, read_config
from pave_train.models.weights.sources import locate
from pave_train.models.weights.tensors import check_fit, is_state, read_tensors
from pave_train.presets.models import RANDOM, LanguageSettings

_EMBEDDINGS = "backbone.model.embed_tokens.weight"
_STATE_INPUT = "decoder.state_encoder.0.weight"
_ACTION_INPUT = "decoder.action_input.weight"
_OF_THE_ROBOT = ("decoder.state_encoder.0.", "decoder.action_input.", "decoder.action_decoder.2.")


class Loaded(NamedTuple):
    """Which parts were loaded beside the backbone."""

    projector: bool = False
    whole_policy: bool = False
    """Whether a decoder was loaded too, for a robot with the same state and action sizes as this one."""


def load_start(actor: Actor, settings: LanguageSettings) -> Loaded:
    """Load `settings.weights` into the actor. Each part that they hold must be complete and have the right shapes."""
    if settings.weights == RANDOM:
        return Loaded()
    path = locate(settings.weights)
    stored = read_tensors(path)
    weights = (
        jepa_wam.our_names(stored["model"], path) if "model" in stored else _of_transformers(stored, path, settings)
    )
    own = actor.state_dict()
    parts = {name.split(".")[0] for name in weights} | {"backbone"}
    adapted = any(".lora_" in name for name in weights)
    expected = {name: own[name] for name in own if name.split(".")[0] in parts and (adapted or ".lora_" not in name)}
    if not adapted:  # Adapters move each layer's own weight one level down.
        wrapped = {name.replace(".base_layer", ""): name for name in expected}
        weights = {wrapped.get(name, name): tensor for name, tensor in weights.items()}
    if _EMBEDDINGS in weights:  # Qwen's table ends in rows that no token has.
        weights[_EMBEDDINGS] = weights[_EMBEDDINGS][: len(own[_EMBEDDINGS])]
    inputs = [name for name in (_STATE_INPUT, _ACTION_INPUT) if name in weights]
    other_robot = any(weights[name].shape[1:] != own[name].shape[1:] for name in inputs)
    if other_robot:
        console.print(f"{path.name}: a policy for another robot, so its layers for states and actions start afresh")
        weights, expected = (
            {name: tensor for name, tensor in each.items() if not name.startswith(_OF_THE_ROBOT)}
            for each in (weights, expected)
        )
    check_fit(weights, expected, path, f"an actor with {settings.layers} {settings.kind} layers of {settings.width}")
    actor.load_state_dict(weights, strict=False)
    return Loaded("projector" in parts, "decoder" in parts and not other_robot)


def _of_transformers(stored: dict[str, Tensor], path: Path, settings: LanguageSettings) -> dict[str, Tensor]:
    if not is_state(stored):
        raise PaveError(f"{path}: neither a language model in the layout of transformers nor a checkpoint of JEPA-WAM")
    folder = path if path.is_dir() else path.parent
    config = read_config(folder)
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    # These are checked in the configuration, since the weights' shapes cannot show them.
    sizes: dict[str, object] = {
        "model_type": settings.kind,
        "num_attention_heads": settings.heads,
        "rope_theta": settings.rope_theta,
        "rope_type": "default",
    }
    if settings.skipped_layers:
        sizes["num_hidden_layers"] = settings.layers + settings.skipped_layers
    stated = {"rope_type": rope.get("type", "default")}
    if settings.kind == "gpt_neox":
        sizes |= {"layer_norm_eps": settings.norm_eps, "partial_rotary_factor": NEOX_ROTARY_SHARE}
        sizes |= {"hidden_act": "gelu", "use_parallel_residual": True}
        # Older files of GPT-NeoX have their own names for these.
        stated |= {"rope_theta": config.get("rotary_emb_base"), "partial_rotary_factor": config.get("rotary_pct")}
    else:
        sizes["rms_norm_eps"] = settings.norm_eps
    check_sizes({**stated, **config, **rope}, sizes, folder)
    skipped = (f"layers.{settings.layers + i}." for i in range(settings.skipped_layers))
    unused = ("lm_head.", "embed_out.", *skipped)
    bare = {re.sub(r"^(model|gpt_neox)\.", "", name): weight for name, weight in stored.items()}
    return {f"backbone.model.{name}": weight for name, weight in bare.items() if not name.startswith(unused)}
