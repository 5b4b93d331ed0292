"""One kind of feature on disk: a folder for each episode, with packs of rows that never change once written."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from torch import Tensor

from pave_core.arrays import Ints
from pave_core.errors import PaveError
from pave_core.io.files import atomic, key_of, sync
from pave_train.compute.devices import host_buffer
from pave_train.compute.tensor_files import save_tensors

FORMAT_VERSION = 1
PACK_BYTES = 64 << 20
INDEX_BYTES = 16
"""The bytes that a pack stores beside each row: its two frame numbers and its checksum."""
RESIDENT_BYTES = 256 << 20
"""A store of small rows is kept in memory up to this size, since a read's overhead would outweigh such a row."""
_SMALL_ROW_BYTES = 64 << 10
_FRAME_BITS = 18

Rows = NDArray[np.uint8]


def item(episode: Ints | int, t: Ints, other: Ints) -> Ints:
    """Pack an episode's index in a list and two of its frames into one integer. A single frame is (t, t)."""
    return (np.asarray(episode, np.int64) << 2 * _FRAME_BITS) | (t.astype(np.int64) << _FRAME_BITS) | other


def parts_of(items: Ints) -> tuple[Ints, Ints, Ints]:
    """Unpack items into their episodes' indices, first frames and second frames. This inverts `item`."""
    mask = (1 << _FRAME_BITS) - 1
    return items >> 2 * _FRAME_BITS, (items >> _FRAME_BITS) & mask, items & mask


def write_pack(folder: Path, items: Ints, rows: Rows) -> None:
    """Store the rows of items of one episode in that episode's folder."""
    frames = np.stack(parts_of(items)[1:], 1).astype(np.int32)
    with atomic(folder / f"{key_of(frames.tolist())}.safetensors") as partial:
        arrays = {"frames": frames, "rows": rows, "checksums": _checksums(items, rows)}
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        save_tensors(tensors, partial, {"format_version": str(FORMAT_VERSION)})
        if rows.shape[1] > _SMALL_ROW_BYTES:  # A power cut could otherwise leave a whole header before empty rows.
            sync(partial)


def _checksums(items: Ints, rows: Rows) -> Ints:
    """Return a CRC-32 of each row and its two frames. Each row has its own, since a sample reads only one."""
    frames = np.stack(parts_of(items)[1:], 1)
    return np.array(
        [zlib.crc32(row.data, zlib.crc32(own.data)) for own, row in zip(frames, rows, strict=True)], np.int64
    )


class DamagedPackError(PaveError):
    """A pack that a store had listed is missing or damaged. A damaged one has been deleted."""


class _Pack(NamedTuple):
    path: Path
    items: Ints
    checksums: Ints | None
    """Each row's CRC-32, or None if the pack stores none."""
    offset: int
    """The position of the first row, in bytes from the start of the file."""

    def read(self, first: int, rows: Rows) -> None:
        """Fill `rows` from row `first` on. safetensors' own reads would hold the GIL while they wait for the disk."""
        part = slice(first, first + len(rows))
        with suppress(OSError), self.path.open("rb", buffering=0) as file:
            whole = os.preadv(file.fileno(), [rows.data], self.offset + first * rows.shape[1]) == rows.nbytes
            if whole and (self.checksums is None or (self.checksums[part] == _checksums(self.items[part], rows)).all()):
                return
        self.path.unlink(missing_ok=True)
        raise DamagedPackError(f"{self.path}: removed or damaged while in use")


def _open_pack(path: Path, episode: int, row_bytes: int) -> _Pack | None:
    """Read a pack's index, or delete a pack whose index is damaged."""
    try:
        with safe_open(path, "np") as pack, path.open("rb") as file:
            header_bytes = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(header_bytes))
            frames = pack.get_tensor("frames")
            rows = pack.get_slice("rows")
            checksums = pack.get_tensor("checksums") if "checksums" in header else None
            count = len(frames)
            shapes_fit = rows.get_shape() == [count, row_bytes] and (checksums is None or checksums.shape == (count,))
            if shapes_fit and rows.get_dtype() == "U8" and frames.dtype == np.int32:
                offset = 8 + header_bytes + header["rows"]["data_offsets"][0]
                return _Pack(path, item(episode, *frames.T), checksums, offset)
    except FileNotFoundError:  # Another process has just found it damaged.
        return None
    except SafetensorError:
        pass
    path.unlink(missing_ok=True)
    return None


class Store:
    """An index of the packs that the episodes' folders held when it was made.

    It keeps no file open, and deletes any pack that it finds damaged.
    """

    def __init__(self, folders: Sequence[Path], row_bytes: int) -> None:
        self._row_bytes = row_bytes
        self._packs: list[_Pack] = []
        found = [np.empty((0, 3), np.int64)]
        for episode, folder in enumerate(folders):
            for path in sorted(folder.glob("[!.]*.safetensors")):
                pack = _open_pack(path, episode, row_bytes)
                if pack:
                    count = len(pack.items)
                    found.append(np.stack([pack.items, np.full(count, len(self._packs)), np.arange(count)], 1))
                    self._packs.append(pack)
        table = np.concatenate(found)
        order = np.argsort(table[:, 0], kind="stable")
        self._items, self._pack_of, self._row_of = np.ascontiguousarray(table[order].T)
        self._resident: Rows | None = None
        if self._packs and row_bytes <= _SMALL_ROW_BYTES and len(table) * row_bytes <= RESIDENT_BYTES:
            self._load()

    def _load(self) -> None:
        """Read all packs into memory, and forget those that turn out to be damaged."""
        sound: list[tuple[Ints, Rows]] = [(np.empty(0, np.int64), np.empty((0, self._row_bytes), np.uint8))]
        for pack in self._packs:
            with suppress(DamagedPackError):
                own = np.empty((len(pack.items), self._row_bytes), np.uint8)
                pack.read(0, own)
                sound.append((pack.items, own))
        items, rows = (np.concatenate(column) for column in zip(*sound, strict=True))
        order = np.argsort(items, kind="stable")
        self._items = items[order]
        self._resident = rows[order]

    @property
    def in_memory(self) -> bool:
        """Whether all rows have been read into memory."""
        return self._resident is not None

    def holds(self, items: Ints) -> NDArray[np.bool_]:
        """Mark the items that are stored."""
        if not len(self._items):
            return np.zeros(len(items), bool)
        return np.asarray(self._items.take(self._items.searchsorted(items), mode="clip") == items)

    def rows(self, items: Ints) -> Tensor:
        """Return the uint8 rows [n, row bytes] of stored items, or raise `DamagedPackError`."""
        at = self._items.searchsorted(items)
        if self._resident is not None:
            return torch.from_numpy(self._resident[at])
        buffer = host_buffer(len(items), self._row_bytes)
        rows = buffer.numpy()
        for i, (pack, row) in enumerate(zip(self._pack_of[at].tolist(), self._row_of[at].tolist(), strict=True)):
            self._packs[pack].read(row, rows[i : i + 1])
        return buffer
