"""What a dataset stores: `dataset.json`, and one Arrow file an episode. `docs/data.md` describes both."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pave_core.arrays import Bools, Floats, Ints
from pave_core.episode import EpisodeFacts, EventKind
from pave_core.errors import PaveError
from pave_core.files import Model, Stored, key_of, sync, validate
from pave_core.profile import Profile

MANIFEST = "dataset.json"
EPISODES = "episodes"
SUFFIX = ".arrow"
IMAGE_PREFIX = "image/"
JPEG_QUALITY = 95
"""For images that come as pixels: from a video, a benchmark's files, or its simulator."""
_HEADER_KEY = b"pave"
_BATCH_BYTES = 1 << 23
"""Of images, in one record batch: about the most that writing holds in memory."""

Strings = NDArray[np.str_]
Images = Mapping[str, Sequence[bytes | None]]
"""For each camera, one JPEG or PNG a frame; None on an invalid frame."""


class DamagedEpisodeError(PaveError):
    """An episode's file cannot be read."""


class Manifest(Stored):
    """`dataset.json`. It lists no episodes, so adding one is a single rename."""

    profile: Profile


class Event(Model):
    """A change of control."""

    kind: EventKind
    cause: str
    origin: str
    frame: int
    """The first frame that it applies to; the episode's length if none followed."""


class Provenance(Model):
    """What an episode was made from, to tell whether it is still current."""

    bag: str
    """The bag's name, for people."""
    bag_key: str
    """A hash of the bag's files."""
    converter_version: int
    profile_key: str
    """A hash of what conversion read from the profile."""
    own_profile: bool
    """Whether that profile was the one in the bag."""
    tags_key: str
    """A hash of the tags given for a bag of another recorder; empty for a PAVE bag."""
    lost_steps: int = 0
    inference_ms: tuple[float, ...] = ()
    """How long the policy took for each chunk, where that was timed."""
    notes: tuple[str, ...] = ()


class Header(Stored):
    """All of an episode that is not one row a frame. It is JSON in the Arrow schema's metadata."""

    key: str
    """A hash of the facts, the events and `frames_key`."""
    frames_key: str
    """A hash of the columns."""
    facts: EpisodeFacts
    length: int
    start_ns: int
    """The first frame's time."""
    events: tuple[Event, ...]
    provenance: Provenance


@dataclass(frozen=True)
class Frames:
    """An episode's columns, but for the images. `Episode` documents each."""

    time_ns: Ints
    state: Floats
    action: Floats
    valid: Bools
    joints: Floats
    posture: Floats
    action_asked: Floats
    chunk_id: Ints
    chunk_index: Ints
    source: Strings
    policy_id: Strings
    segment: Ints
    invalid_reason: Strings


def episode_files(dataset: Path) -> list[Path]:
    """A dataset's episode files, in order of id."""
    return sorted((dataset.absolute() / EPISODES).glob(f"[!.]*{SUFFIX}"), key=lambda file: file.stem)


def write_episode(
    path: Path, facts: EpisodeFacts, events: Sequence[Event], frames: Frames, images: Images, provenance: Provenance
) -> Header:
    """Write an episode's file, uncompressed so that it can be memory-mapped."""
    frames_key, length = content_key(frames, images), len(frames.valid)
    header = Header(
        key=key_of(facts, events, frames_key),
        frames_key=frames_key,
        facts=facts,
        length=length,
        start_ns=int(frames.time_ns[0]),
        events=tuple(events),
        provenance=provenance,
    )
    columns = {field.name: _to_arrow(getattr(frames, field.name)) for field in fields(Frames)}
    types = {name: column.type for name, column in columns.items()}
    types |= {IMAGE_PREFIX + camera: pa.large_binary() for camera in images}
    schema = pa.schema(types, metadata={_HEADER_KEY: header.model_dump_json()})
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, schema) as writer:
        start, size, rows = 0, 0, []
        for end in range(1, length + 1):
            rows.append([encoded[end - 1] for encoded in images.values()])
            size += sum(len(image or b"") for image in rows[-1])
            if size >= _BATCH_BYTES or end == length:
                arrays = [column[start:end] for column in columns.values()]
                arrays += [_binary(column) for column in zip(*rows, strict=True)]
                writer.write_batch(pa.record_batch(arrays, schema=schema))
                start, size, rows = end, 0, []
    sync(path)  # Or a power cut could leave a sound header over pages of zeros.
    return header


def content_key(frames: Frames, images: Mapping[str, Iterable[bytes | None]]) -> str:
    """The hash that is an episode's `frames_key`."""
    content = hashlib.sha256()
    for field in fields(Frames):
        values = getattr(frames, field.name)
        content.update("\0".join(values).encode() if values.dtype.kind == "U" else values.tobytes())
    for encoded in images.values():
        for image in encoded:
            content.update(image or b"")
    return content.hexdigest()[:16]


def _binary(images: Sequence[bytes | None]) -> pa.Array:
    """Built by hand, because `pa.array` grows its buffer by doubling."""
    offsets = np.cumsum([0, *(len(image or b"") for image in images)], dtype=np.int64)
    present = np.packbits([image is not None for image in images], bitorder="little")
    buffers = present, offsets, b"".join(filter(None, images))
    return pa.Array.from_buffers(pa.large_binary(), len(images), list(map(pa.py_buffer, buffers)))


def map_episode(path: Path) -> tuple[Header, pa.Table]:
    """Map an episode's file. The mapping lives as long as the table, and holds no file descriptor."""
    try:
        with pa.memory_map(str(path)) as file:
            table = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
        header = json.loads((table.schema.metadata or {})[_HEADER_KEY])
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise DamagedEpisodeError(f"{path}: not a readable episode ({error}); convert its bag again") from None
    return validate(Header, header, path), table


def verify_episode(path: Path) -> None:
    """Read all of an episode's file, and raise `DamagedEpisodeError` unless it is as it was written."""
    header, table = map_episode(path)
    try:
        table.validate(full=True)
        names = [name for name in table.column_names if name.startswith(IMAGE_PREFIX)]
        key = content_key(read_frames(table), {name: (cell.as_py() for cell in table[name]) for name in names})
    except (pa.ArrowException, KeyError, ValueError):
        key = ""
    if key != header.frames_key or key_of(header.facts, header.events, key) != header.key:
        raise DamagedEpisodeError(f"{path}: has changed since it was written; delete it and convert its bag again")


def cameras_in(table: pa.Table) -> list[str]:
    """The names of an episode's cameras, in the order of their columns."""
    return [name.removeprefix(IMAGE_PREFIX) for name in table.column_names if name.startswith(IMAGE_PREFIX)]


def image_sizes(column: pa.ChunkedArray) -> Ints:
    """[L] The bytes in each image of a camera's column."""
    return np.concatenate([np.diff(_image_offsets(chunk)) for chunk in column.chunks])


def _image_offsets(chunk: pa.Array) -> Ints:
    """[n + 1] Where each image of a record batch starts in the batch's bytes, and where the last one ends."""
    return np.frombuffer(chunk.buffers()[1], np.int64, len(chunk) + 1)


def read_frames(table: pa.Table) -> Frames:
    """Copy the columns out of a mapped table, so that keeping them does not keep the mapping."""
    return Frames(**{field.name: _from_arrow(table[field.name].combine_chunks()) for field in fields(Frames)})


def _to_arrow(values: NDArray[Any]) -> pa.Array:
    if values.ndim == 1:
        return pa.array(values.tolist(), pa.string()) if values.dtype.kind == "U" else pa.array(values)
    # Not a fixed-size list, which cannot hold the empty rows of a robot without posture joints.
    offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return pa.ListArray.from_arrays(pa.array(offsets), pa.array(values.ravel()))


def _from_arrow(column: pa.Array) -> NDArray[Any]:
    values: NDArray[Any]
    if pa.types.is_list(column.type):
        values = column.flatten().to_numpy().reshape(len(column), len(column[0])).copy()
    elif pa.types.is_string(column.type):
        values = np.array(column.to_pylist(), dtype=np.str_)
    else:
        values = column.to_numpy(zero_copy_only=False).copy()
    values.flags.writeable = False
    return values
