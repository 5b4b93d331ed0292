"""Writing and reading safetensors files, optionally with a JSON record and a checksum in their header."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from pave_core.errors import PaveError
from pave_core.io.files import DamagedFileError, Stored, from_json, to_json

_RECORD_KEY = "pave"


class TensorRecord(Stored):
    """The metadata that a safetensors file stores beside its tensors."""

    tensors_sha256: str = ""
    """The checksum of the tensors. If it is empty, they are not checked."""


R = TypeVar("R", bound=TensorRecord)


def save_tensors(tensors: dict[str, Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    """Write a safetensors file with the usual permissions. The library would make it readable by its owner only."""
    path.touch()
    mode = path.stat().st_mode
    try:
        save_file(tensors, path, metadata)
    except SafetensorError as error:
        raise PaveError(f"{path.parent}: cannot be written to ({error})") from None
    path.chmod(mode)


def save_with_record(tensors: dict[str, Tensor], path: Path, record: BaseModel) -> None:
    """Write tensors with a `TensorRecord`, into which their checksum is put."""
    record = record.model_copy(update={"tensors_sha256": _digest(tensors)})
    save_tensors(tensors, path, {_RECORD_KEY: to_json(record, indent=None)})


def load_with_record(model: type[R], path: Path) -> tuple[dict[str, Tensor], R]:
    """Return the tensors and the record that `save_with_record` wrote, or raise `DamagedFileError`."""
    try:
        with safe_open(path, "pt") as file:
            record = from_json(model, (file.metadata() or {}).get(_RECORD_KEY, ""), path)
        tensors = load_file(path)
    except (OSError, SafetensorError) as error:
        raise DamagedFileError(f"{path}: cannot be read ({str(error).splitlines()[0]})") from None
    if record.tensors_sha256 not in ("", _digest(tensors)):
        raise DamagedFileError(f"{path}: its tensors have changed since it was written")
    return tensors, record


def _digest(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        digest.update(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
