"""What a dataset stores: `dataset.json`, and one Arrow file an episode. `docs/reference/formats.md` describes both."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pave_core.arrays import Bools, Floats, Ints
from pave_core.episode import EpisodeFacts, EventKind, Outcome
from pave_core.io.files import DamagedFileError, Model, Stored, key_of, read_json, sync, validate
from pave_core.profile import Profile
from pave_core.robots.limits import Range
from pave_train.data.checksums import Gap, check_arrow, seal_arrow

MANIFEST = "dataset.json"
INFERRED_PROFILE = "robot.yaml"
EPISODES = "episodes"
SUFFIX = ".arrow"
IMAGE_PREFIX = "image/"
JPEG_QUALITY = 95
"""The quality of the JPEGs made from raw pixels: those of a video, a benchmark's files, or its simulator."""
_HEADER_KEY = b"pave"
_REMEDY = "convert or import its recording again, or delete this file"
_IMAGE_STARTS = (b"\xff\xd8\xff", b"\x89PN")
_BATCH_BYTES = 1 << 23
"""The bytes of images in one record batch, which is about the most that writing holds in memory."""

Strings = NDArray[np.str_]
Images = Mapping[str, Sequence[bytes | None]]
"""For each camera, one JPEG or PNG a frame; None on an invalid frame."""


class DamagedEpisodeError(DamagedFileError):
    """An episode's file cannot be read."""


class Manifest(Stored):
    """The contents of `dataset.json`. It lists no episodes, so adding one is a single rename."""

    profile: Profile
    derived_state_range: tuple[Range, ...] = ()
    """What the episodes of other recorders span, where the profile states no `state_range`."""


class Event(Model):
    """A change of control."""

    kind: EventKind
    cause: str
    origin: str
    frame: int
    """The first frame that it applies to; the episode's length if none followed."""
    planned: tuple[tuple[float, ...], ...] = ()
    """At a takeover from a policy: the actions that were left of its chunk, and never ran."""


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
    undos: int = 0
    """How many discards of the episode had been undone, by its bag's mark."""
    notes: tuple[str, ...] = ()


class Header(Stored):
    """All of an episode that is not one row a frame. It is JSON in the Arrow schema's metadata."""

    NEWEST_VERSION: ClassVar[int] = 3
    format_version: int = 3
    """Version 2 adds what a policy had planned at a takeover, and version 3 `provenance.undos`."""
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

    @property
    def discard_order(self) -> tuple[int, bool]:
        """A value that grows with each discard of the episode, and with each undoing of one."""
        return self.provenance.undos, self.facts.outcome == Outcome.DISCARDED


@dataclass(frozen=True)
class Frames:
    """An episode's columns, except for the images. `Episode` documents each."""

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


def read_manifest(dataset: Path) -> Manifest:
    """Read a dataset's `dataset.json`, checked against its hash."""
    try:
        return read_json(Manifest, dataset / MANIFEST)
    except DamagedFileError as error:
        raise DamagedFileError(f"{error}; convert or import the dataset's recordings again to restore it") from None


def episode_files(dataset: Path) -> list[Path]:
    """Return a dataset's episode files, in order of id."""
    return sorted((dataset.absolute() / EPISODES).glob(f"[!.]*{SUFFIX}"), key=lambda file: file.stem)


def write_episode(
    path: Path, facts: EpisodeFacts, events: Sequence[Event], frames: Frames, images: Images, provenance: Provenance
) -> Header:
    """Write an episode's file, uncompressed so that it can be memory-mapped."""
    frames_key = content_key(frames, images)
    length = len(frames.valid)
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
        start = 0
        size = 0
        rows = []
        for end in range(1, length + 1):
            rows.append([encoded[end - 1] for encoded in images.values()])
            size += sum(len(image or b"") for image in rows[-1])
            if size >= _BATCH_BYTES or end == length:
                arrays = [column[start:end] for column in columns.values()]
                arrays += [_binary(column) for column in zip(*rows, strict=True)]
                writer.write_batch(pa.record_batch(arrays, schema=schema))
                start = end
                size = 0
                rows = []
    seal_arrow(path, _image_bytes_in(path))  # `frames_key` covers the images, which need not be hashed twice.
    sync(path)  # Or a power cut could leave a sound header over pages of zeros.
    return header


def content_key(frames: Frames, images: Mapping[str, Iterable[bytes | pa.Buffer | None]]) -> str:
    """Hash an episode's columns and images. The result is its `frames_key`."""
    content = hashlib.sha256()
    for field in fields(Frames):
        values = getattr(frames, field.name)
        content.update("\0".join(values).encode() if values.dtype.kind == "U" else values.tobytes())
    for encoded in images.values():
        for image in encoded:
            content.update(image or b"")
    return content.hexdigest()[:16]


def _binary(images: Sequence[bytes | None]) -> pa.Array:
    """Build a binary array from its buffers, because `pa.array` grows its buffer by doubling."""
    offsets = np.cumsum([0, *(len(image or b"") for image in images)], dtype=np.int64)
    present = np.packbits([image is not None for image in images], bitorder="little")
    buffers = present, offsets, b"".join(filter(None, images))
    return pa.Array.from_buffers(pa.large_binary(), len(images), list(map(pa.py_buffer, buffers)))


def _image_bytes_in(path: Path) -> list[Gap]:
    """Return the byte ranges of the images in a file that has just been written."""
    with pa.memory_map(str(path)) as file:
        whole = file.read_buffer()
    table = _read_table(whole)
    blocks = [block for camera in cameras_in(table) for block in _image_blocks(table, camera)]
    return [(block.address - whole.address, block.address - whole.address + block.size) for block in blocks]


def _image_blocks(table: pa.Table, camera: str) -> list[pa.Buffer]:
    """Return a camera's images, end to end, in one block for each record batch that has any."""
    blocks = []
    for chunk in table[IMAGE_PREFIX + camera].chunks:
        first, end = _image_offsets(chunk)[[0, -1]].tolist()
        if end > first:
            blocks.append(chunk.buffers()[2].slice(first, end - first))
    return blocks


def _read_table(whole: pa.Buffer) -> pa.Table:
    return pa.ipc.open_file(whole, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


def map_episode(path: Path) -> tuple[Header, pa.Table]:
    """Memory-map an episode's file, and check all of it but the images. The mapping holds no file descriptor."""
    header, table, sealed = open_episode(path)
    if not sealed:
        check_unsealed(path, header, table)
    return header, table


def open_episode(path: Path) -> tuple[Header, pa.Table, bool]:
    """Map an episode's file, and say whether it is sealed. If it is not, `check_unsealed` must come before any use."""
    try:
        with pa.memory_map(str(path)) as file:
            sealed = check_arrow(file.fileno())
            whole = file.read_buffer()
        table = _read_table(whole)
        if not sealed:
            table.validate(full=True)
            # Arrow writes the schema at both ends of a file. Nothing else vouches for names and provenance.
            if not pa.ipc.open_stream(whole.slice(8)).schema.equals(table.schema, check_metadata=True):
                raise ValueError("it has changed since it was written")
        header = json.loads((table.schema.metadata or {})[_HEADER_KEY])
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise DamagedEpisodeError(f"{path}: not a readable episode ({error}); {_REMEDY}") from None
    return validate(Header, header, path), table, sealed


def check_content(path: Path, header: Header, table: pa.Table) -> None:
    """Hash an episode's columns and images, and raise `DamagedEpisodeError` unless they are as they were written."""
    try:
        images = {camera: _image_blocks(table, camera) for camera in cameras_in(table)}
        key = content_key(read_frames(table), images)
    except (pa.ArrowException, KeyError, ValueError, IndexError, TypeError):
        key = ""
    if key != header.frames_key:
        raise DamagedEpisodeError(f"{path}: has changed since it was written; {_REMEDY}")


def check_unsealed(path: Path, header: Header, table: pa.Table) -> None:
    """Check all of a file that has no seal, whose hashes say nothing of where one image ends and the next begins."""
    check_content(path, header, table)
    in_place = all(
        _images_in_place(chunk, valid.to_numpy(zero_copy_only=False))
        for camera in cameras_in(table)
        for chunk, valid in zip(table[IMAGE_PREFIX + camera].chunks, table["valid"].chunks, strict=True)
    )
    if not in_place or key_of(header.facts, header.events, header.frames_key) != header.key:
        raise DamagedEpisodeError(f"{path}: has changed since it was written; {_REMEDY}")


def _images_in_place(chunk: pa.Array, valid: Bools) -> bool:
    """Return whether exactly the valid frames of a record batch have an image, and each starts as a JPEG or PNG."""
    offsets = _image_offsets(chunk)
    flags, _, data = chunk.buffers()
    present = np.unpackbits(np.frombuffer(flags, np.uint8), count=len(chunk), bitorder="little") if flags else True
    if np.any(present != valid) or ((np.diff(offsets) > 0) != valid).any():
        return False
    view = memoryview(data or b"")
    return all(view[start : start + 3].tobytes() in _IMAGE_STARTS for start in offsets[:-1][valid].tolist())


def verify_episode(path: Path) -> None:
    """Read all of an episode's file, and raise `DamagedEpisodeError` unless it is as it was written."""
    check_content(path, *map_episode(path))


def cameras_in(table: pa.Table) -> list[str]:
    """Return the names of an episode's cameras, in the order of their columns."""
    return [name.removeprefix(IMAGE_PREFIX) for name in table.column_names if name.startswith(IMAGE_PREFIX)]


def image_sizes(column: pa.ChunkedArray) -> Ints:
    """Return the size in bytes [L] of each image in a camera's column."""
    return np.concatenate([np.diff(_image_offsets(chunk)) for chunk in column.chunks])


def _image_offsets(chunk: pa.Array) -> Ints:
    """Return the offsets [n + 1] at which each image of a record batch starts, and at which the last one ends."""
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
