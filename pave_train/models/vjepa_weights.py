"""V-JEPA's weights, from Meta's checkpoints or in the layout of transformers. Every one must be there, and fit."""

from __future__ import annotations

import pickle
import re
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from pave_core.errors import PaveError, reason
from pave_train.models.vjepa import VJepa, VJepaShape

_META_ENTRIES = {"2": "target_encoder", "2.1": "ema_encoder"}
"""Which of a checkpoint's encoders is the one to use."""
_FROM_TRANSFORMERS = (
    (r"^embeddings\.patch_embeddings\.", "patch_embed."),
    (r"^layer\.", "blocks."),
    (r"\.attention\.", ".attn."),
    (r"^layernorm\.", "norm."),
)


def load_vjepa(shape: VJepaShape, path: Path) -> VJepa:
    """A frozen float32 encoder with the weights in `path`: Meta's `.pt` file, or a `.safetensors` file."""
    weights = _meta_names(_read(path, shape))
    with torch.device("meta"):  # So that no weight can be left at a random start.
        encoder = VJepa(shape)
    expected = {name: tuple(tensor.shape) for name, tensor in encoder.state_dict().items()}
    for name in sorted(expected.keys() | weights.keys()):
        found = tuple(weights[name].shape) if name in weights else "missing"
        if found != (wanted := expected.get(name, "no such weight")):
            model = f"V-JEPA {shape.version} with {shape.layers} layers of width {shape.width}"
            raise PaveError(f"{path}: not the weights of {model}: {name} is {found}, and the model has {wanted}")
    encoder.load_state_dict({name: tensor.float() for name, tensor in weights.items()}, assign=True)
    return encoder.requires_grad_(False).eval()


def _read(path: Path, shape: VJepaShape) -> Mapping[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        stored = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except OSError as error:
        raise PaveError(f"{path}: {reason(error)}") from None
    except pickle.UnpicklingError:
        raise PaveError(f"{path}: holds more than tensors, and loading it could run code") from None
    except (SafetensorError, RuntimeError, EOFError):
        raise PaveError(f"{path}: not a whole checkpoint; download it again") from None
    entry = _META_ENTRIES[shape.version]
    weights = stored.get(entry, stored) if isinstance(stored, dict) else None
    if not isinstance(weights, dict) or not all(isinstance(value, Tensor) for value in weights.values()):
        raise PaveError(f"{path}: has no entry {entry}, so it is no checkpoint of V-JEPA {shape.version}")
    return weights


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
