"""Reading files of tensors without running their code, and checking that none is missing or left over."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from pave_core.errors import PaveError, reason
from pave_train.models.weights.sources import tensor_files


def read_tensors(path: Path) -> dict[str, Any]:
    """Read a pickled checkpoint, a safetensors file, or a model's folder of safetensors files."""
    stored: dict[str, Any] = {}
    for file in tensor_files(path):
        try:
            if file.suffix == ".safetensors":
                part = load_file(file)
            else:
                part = torch.load(file, map_location="cpu", weights_only=True, mmap=True)
        except OSError as error:
            raise PaveError(f"{file}: {reason(error)}") from None
        except pickle.UnpicklingError:
            raise PaveError(f"{file}: holds more than tensors, and loading it could run code") from None
        except (SafetensorError, RuntimeError, EOFError):
            raise PaveError(f"{file}: not a whole checkpoint; delete it, and download it again") from None
        if not isinstance(part, dict):
            raise PaveError(f"{file}: holds no named tensors")
        stored |= part
    return stored


def is_state(stored: object) -> bool:
    """Return whether `stored` is a dict of tensors by name, and nothing else."""
    return isinstance(stored, dict) and all(isinstance(k, str) and isinstance(v, Tensor) for k, v in stored.items())


def check_fit(weights: Mapping[str, Tensor], expected: Mapping[str, Tensor], path: Path, model: str) -> None:
    """Refuse weights unless they have exactly the expected names and shapes."""
    for name in sorted(expected.keys() | weights.keys()):
        found = tuple(weights[name].shape) if name in weights else "missing"
        wanted = tuple(expected[name].shape) if name in expected else "no such weight"
        if found != wanted:
            raise PaveError(f"{path}: not the weights of {model}: {name} is {found}, and the model has {wanted}")
