"""openpi's messages: MessagePack, in which a map with a marked key stands for a NumPy array or number."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgpack
import numpy as np

from pave_core.errors import PaveError

MAX_VALUES = 20_000
"""The most values that a message may hold outside arrays. Each becomes a Python object, far larger than on the wire."""
_ARRAY = b"__ndarray__"
_NUMBER = b"__npgeneric__"


@dataclass(frozen=True)
class Unreadable:
    """A stand-in for a value that could not be decoded. It is an error only if that value is needed."""

    cause: str


def pack(message: Mapping[str, object]) -> bytes:
    """Serialise a message that may hold NumPy arrays."""

    def marked(array: np.ndarray) -> dict[bytes, object]:
        return {_ARRAY: True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}

    return bytes(msgpack.packb(message, default=marked))


def unpack(data: bytes, what: str = "the request") -> dict[Any, Any]:
    """Read a message, which errors call `what`. Only arrays of numbers are built, so nothing in it is ever run."""
    room = MAX_VALUES

    def counted(values: list[Any]) -> list[Any]:
        nonlocal room
        room = room - len(values) - 1
        if room < 0:
            raise PaveError(f"{what} has more than {MAX_VALUES} loose values; send images as NumPy arrays")
        return values

    try:
        message = msgpack.unpackb(
            data,
            list_hook=counted,
            object_pairs_hook=lambda pairs: _unmarked(counted(list(pairs))),
            strict_map_key=False,
            max_array_len=MAX_VALUES,
            max_map_len=MAX_VALUES,
        )
    except (ValueError, TypeError, KeyError, OverflowError, msgpack.UnpackException) as error:
        raise PaveError(f"{what} is not openpi's MessagePack ({str(error)[:100] or 'too deep'})") from None
    if not isinstance(message, dict):
        raise PaveError(f"{what} must be a dictionary")
    return message


def _unmarked(pairs: list[tuple[Any, Any]]) -> object:
    """Return a map as a dictionary, or as the NumPy array or number that it is marked as.

    Only text can name an input of the policy, so entries under other keys are dropped.
    """
    fields = {key: value for key, value in pairs if isinstance(key, str | bytes)}
    if _NUMBER in fields:
        return fields.get(b"data", Unreadable("it is a NumPy number without a value"))
    if _ARRAY not in fields:
        return fields
    kind = fields.get(b"dtype")
    shape = fields.get(b"shape")
    data = fields.get(b"data")
    if not isinstance(kind, str) or not re.fullmatch(r"[<>|=]?(b1|[iu][1248]|f[248])", kind):
        return Unreadable("its array holds something other than numbers")
    misfit = Unreadable("the shape of its array contradicts its bytes")
    if not isinstance(shape, list) or len(shape) > 8 or not all(isinstance(size, int) and size >= 0 for size in shape):
        return misfit
    try:
        return np.frombuffer(data, kind).reshape(shape) if isinstance(data, bytes) else misfit
    except (TypeError, ValueError):
        return misfit
