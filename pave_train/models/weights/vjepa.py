"""Loading V-JEPA's weights, from Meta's checkpoints or in transformers' layout. Every one must be there and fit."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from pave_core.errors import PaveError
from pave_train.models.vjepa import VJepa, VJepaShape
from pave_train.models.weights.tensors import check_fit, is_state, read_tensors

_META_ENTRIES = {"2": "target_encoder", "2.1": "ema_encoder"}
"""For each version, the entry of Meta's checkpoint that holds the encoder to use."""
_FROM_TRANSFORMERS = (
    (r"^embeddings\.patch_embeddings\.", "patch_embed."),
    (r"^layer\.", "blocks."),
    (r"\.attention\.", ".attn."),
    (r"^layernorm\.", "norm."),
)


def load_vjepa(shape: VJepaShape, path: Path) -> VJepa:
    """Load a frozen float32 encoder from `path`: Meta's `.pt` file, or transformers' file or folder."""
    stored = read_tensors(path)
    entry = _META_ENTRIES[shape.version]
    stored = stored.get(entry, stored)
    if not is_state(stored):
        raise PaveError(f"{path}: has no entry {entry}, so it is no checkpoint of V-JEPA {shape.version}")
    weights = _meta_names(stored)
    with torch.device("meta"):  # So that no weight can be left at a random start.
        encoder = VJepa(shape)
    model = f"V-JEPA {shape.version} with {shape.layers} layers of width {shape.width}"
    check_fit(weights, encoder.state_dict(), path, model)
    encoder.load_state_dict({name: tensor.float() for name, tensor in weights.items()}, assign=True)
    return encoder.requires_grad_(False).eval()


def _meta_names(stored: Mapping[str, Tensor]) -> dict[str, Tensor]:
    weights = {}
    for name, tensor in stored.items():
        name = re.sub(r"^(module\.|backbone\.|encoder\.)*", "", name)
        for pattern, replacement in _FROM_TRANSFORMERS:
            name = re.sub(pattern, replacement, name)
        # The predictor serves only pretraining, and the rotations replace the position table.
        if not name.startswith("predictor.") and name != "pos_embed":
            weights[name] = tensor
    for name in [name for name in weights if ".attn.query." in name]:
        parts = [name.replace("query", part) for part in ("query", "key", "value")]
        if all(part in weights for part in parts):
            weights[name.replace("query", "qkv")] = torch.cat([weights.pop(part) for part in parts])
    return weights
