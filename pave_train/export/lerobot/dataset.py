"""Exporting a dataset's episodes as a LeRobot dataset."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from pave_core.arrays import Floats, Ints
from pave_core.episode import Condition, EventKind, Kind, Outcome, Source
from pave_core.errors import PaveError
from pave_core.io.files import Model, atomic, write_json
from pave_core.profile import Profile, joint_names
from pave_core.sensing.images import encoded_size
from pave_core.system.parallel import run_jobs
from pave_train.data.dataset import Dataset, Episode
from pave_train.data.formats.lerobot import layout as layout
from pave_train.data.formats.lerobot import video
from pave_train.data.masks import MaskSettings, episode_masks
from pave_train.export.lerobot.meta import Written, write_meta
from pave_train.labelling.store import read_label_rows

_FRAMES_PER_GROUP = 64
_IMAGES_FOR_STATISTICS = 8
_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


class Exported(Model):
    """The output of `pave dataset export`."""

    episodes: int
    frames: int
    split_episodes: int
    """How many source episodes were split into several, or lost frames."""
    invalid_frames: int
    left_out_episodes: int
    """How many source episodes were excluded, were evaluations, or had no valid frame."""


@dataclass(frozen=True)
class Excerpt:
    """The frames of an episode that become one LeRobot episode."""

    episode: Episode
    frames: range
    words: Sequence[str]
    """The task's text for each frame of the whole episode."""
    labels: dict[str, NDArray[Any]]
    """For each label feature, one value for each frame of the whole episode."""

    @property
    def is_whole(self) -> bool:
        return len(self.frames) == len(self.episode)


@dataclass(frozen=True)
class _Job(Excerpt):
    index: int
    first_index: int
    task_indices: Ints
    """LeRobot's task index for each of `frames`."""


def refuse_existing(out: Path) -> None:
    """Raise `PaveError` unless `out` is new or an empty folder."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise PaveError(f"{out}: already exists; give a new folder")


def export_lerobot(dataset: Dataset, out: Path, version: str, as_video: bool, labels: Path | None) -> Exported:
    """Write the episodes that may be trained on to `out`, atomically. `labels` is a round's folder of labels."""
    refuse_existing(out)
    profile = dataset.profile
    rows = read_label_rows(labels) if labels else None
    kept = [e for e in dataset if e.facts.kind != Kind.EVALUATION and not e.facts.outcome.excluded and e.valid.any()]
    if not kept:
        raise PaveError(f"{dataset.path}: holds no episode that may be trained on")
    excerpts = []
    for episode in kept:
        words = [episode.facts.instruction] * len(episode)
        columns = label_columns(episode, rows, labels)
        excerpts += [Excerpt(episode, frames, words, columns) for frames in pieces(episode, profile)]
    with atomic(out) as folder:
        write_excerpts(folder, profile, excerpts, version, as_video)
        origins = [
            layout.Piece(
                facts=excerpt.episode.facts,
                first_frame=excerpt.episode.rows[excerpt.frames[0]],
                whole=excerpt.is_whole,
                interrupted=excerpt.episode.interrupted,
            )
            for excerpt in excerpts
        ]
        write_json(folder / layout.SIDECAR, layout.Sidecar(profile=dataset.stated_profile, episodes=tuple(origins)))
    total = sum(len(excerpt.frames) for excerpt in excerpts)
    return Exported(
        episodes=len(excerpts),
        frames=total,
        split_episodes=len({excerpt.episode.path for excerpt in excerpts if not excerpt.is_whole}),
        invalid_frames=sum(map(len, kept)) - total,
        left_out_episodes=len(dataset) - len(kept),
    )


def write_excerpts(folder: Path, profile: Profile, excerpts: Sequence[Excerpt], version: str, as_video: bool) -> None:
    """Fill a folder with a LeRobot dataset that has one episode for each excerpt, in order."""
    tasks: dict[str, int] = {}
    jobs: list[_Job] = []
    total = 0
    for excerpt in excerpts:
        indices = np.array([tasks.setdefault(excerpt.words[t], len(tasks)) for t in excerpt.frames], np.int64)
        jobs.append(_Job(**vars(excerpt), index=len(jobs), first_index=total, task_indices=indices))
        total += len(excerpt.frames)
    first = excerpts[0]
    sizes = {camera: encoded_size(first.episode.image_bytes(camera, first.frames[0])) for camera in profile.cameras}
    write = partial(_write, folder, version, as_video, profile, sizes)
    written = list(run_jobs(write, jobs, "Exporting episodes"))
    features = _features(profile, sizes, as_video, written[0].values)
    write_meta(folder, version, profile, features, list(tasks), written)


def pieces(episode: Episode, profile: Profile) -> Iterator[range]:
    """Yield the ranges of valid frames between an episode's invalid frames, gaps and stops.

    LeRobot's frames must be evenly spaced and all valid. A change of who is in control does not split an episode, since
    the takeover flag shows it.
    """
    intervals_ns = np.diff(episode.time_ns)
    steady = (intervals_ns > 0) & (intervals_ns < profile.period_ns + profile.max_hold_ms * 1e6)
    handed_over = steady & (episode.source[1:] != episode.source[:-1])
    joined = episode.valid[1:] & episode.valid[:-1] & ((np.diff(episode.segment) == 0) | handed_over)
    joined[[e.frame - 1 for e in episode.events if e.kind == EventKind.STOP and 0 < e.frame < len(episode)]] = False
    for frames in np.split(np.arange(len(episode)), np.flatnonzero(~joined) + 1):
        if episode.valid[frames[0]]:
            yield range(frames[0], frames[-1] + 1)


def label_columns(
    episode: Episode, rows: Mapping[str, Mapping[str, Any]] | None, folder: Path | None
) -> dict[str, NDArray[Any]]:
    """Return an episode's `label` column [L], and its `advantage` column [L] if a round's label `rows` are given.

    A label is 1 for positive, -1 for negative and 0 for none. `folder` names the rows' source in errors.
    """
    masks = episode_masks(episode, MaskSettings(horizon=1))
    columns: dict[str, NDArray[Any]] = {layout.LABEL: (masks.chunk & ~masks.ranked).astype(np.int64)}
    if rows is not None:
        columns["advantage"] = np.zeros(len(episode), np.float32)
        row = rows.get(episode.facts.id)
        if row:
            if row["episode_key"] != episode.key:
                raise PaveError(f"{folder}: episode {episode.facts.id} has changed since; run `pave label` again")
            condition = np.array(row["condition"])
            columns[layout.LABEL][condition == Condition.POSITIVE] = 1
            columns[layout.LABEL][condition == Condition.NEGATIVE] = -1
            columns["advantage"] = np.nan_to_num(np.array(row["advantage"], np.float32))
    return columns


def _values(job: _Job, rate_hz: float) -> dict[str, NDArray[Any]]:
    episode = job.episode
    rows = slice(job.frames.start, job.frames.stop)
    count: Ints = np.arange(len(job.frames))
    done = (np.arange(len(episode)) == len(episode) - 1) & (episode.facts.outcome != Outcome.UNKNOWN)
    numbers = {
        layout.STATE: episode.state,
        layout.ACTION: episode.action,
        layout.JOINTS: episode.joints,
        layout.POSTURE: episode.posture,
    }
    flags = {
        layout.INTERVENTION: episode.source == Source.CORRECTION,
        "next.done": done,
        "next.success": done & (episode.facts.outcome == Outcome.SUCCESS),
    }
    return {
        **{name: values[rows].astype(np.float32) for name, values in numbers.items() if values.shape[1]},
        **{name: values[rows] for name, values in (flags | job.labels).items()},
        "timestamp": (count / rate_hz).astype(np.float32),
        "frame_index": count,
        "episode_index": np.full_like(count, job.index),
        "index": count + job.first_index,
        "task_index": job.task_indices,
    }


def _write(
    root: Path, version: str, as_video: bool, profile: Profile, sizes: dict[str, tuple[int, int]], job: _Job
) -> Written:
    episode = job.episode
    frames = job.frames
    values = _values(job, profile.rate_hz)
    chunk, file = divmod(job.index, layout.CHUNK_SIZE)
    path = partial(
        layout.file_path, root, episode_chunk=chunk, episode_index=job.index, chunk_index=chunk, file_index=file
    )
    pixels: dict[str, Floats] = {}
    for camera, size in sizes.items():
        other = {encoded_size(episode.image_bytes(camera, t)) for t in frames} - {size}
        if other:
            raise PaveError(
                f"episode {episode.facts.id}: {camera} has images of {other.pop()} and {size}; LeRobot needs one size"
            )
        feature = layout.IMAGES + camera
        pixels[feature] = _sampled_pixels(job, camera, size[0])
        if as_video:
            images = (episode.image(camera, t) for t in frames)
            video.write_video(path(layout.VIDEO_PATH[version], video_key=feature), images, profile.rate_hz)
    _write_rows(path(layout.DATA_PATH[version]), job, values, [] if as_video else list(sizes))
    return Written(list(dict.fromkeys(job.words[t] for t in frames)), values, pixels)


def _sampled_pixels(job: _Job, camera: str, width_px: int) -> Floats:
    """Return RGB pixels [n, 3], from 0 to 1, sampled on a coarse grid from a few images."""
    every = math.ceil(len(job.frames) / _IMAGES_FOR_STATISTICS)
    step = max(1, width_px // 16)
    grids = [job.episode.image(camera, t)[::step, ::step].reshape(-1, 3) for t in job.frames[::every]]
    return np.asarray(np.concatenate(grids) / np.float32(255))


def _write_rows(path: Path, job: _Job, values: dict[str, NDArray[Any]], cameras: list[str]) -> None:
    """Write an episode's Parquet file, with the images of `cameras` embedded."""
    episode = job.episode
    frames = job.frames
    table = pa.table({name: _column(column) for name, column in values.items()})
    # Without this, the `datasets` library would not recognise these columns as images.
    described = {"info": {"features": {layout.IMAGES + camera: {"_type": "Image"} for camera in cameras}}}
    fields = [*table.schema, *(pa.field(layout.IMAGES + camera, _IMAGE) for camera in cameras)]
    schema = pa.schema(fields, metadata={"huggingface": json.dumps(described)})
    group = _FRAMES_PER_GROUP if cameras else len(frames)
    path.parent.mkdir(parents=True, exist_ok=True)
    with parquet.ParquetWriter(path, schema) as writer:
        for start in range(0, len(frames), group):
            images_of = [[{"bytes": episode.image_bytes(c, t)} for t in frames[start : start + group]] for c in cameras]
            writer.write_table(
                pa.table([*table.slice(start, group).columns, *(pa.array(i, _IMAGE) for i in images_of)], schema=schema)
            )


def _column(values: NDArray[Any]) -> pa.Array:
    """Return a feature as an Arrow column. LeRobot stores a feature of one number as a scalar, not as a list."""
    flat = pa.array(values.ravel())
    return flat if values.size == len(values) else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def _features(
    profile: Profile, sizes: dict[str, tuple[int, int]], as_video: bool, values: dict[str, NDArray[Any]]
) -> dict[str, dict[str, Any]]:
    names = {
        layout.STATE: profile.state_names,
        layout.ACTION: profile.action_names,
        layout.JOINTS: joint_names(profile.state),
        layout.POSTURE: joint_names(profile.posture),
    }
    features: dict[str, dict[str, Any]] = {}
    for camera, (width, height) in sizes.items():
        feature = features[layout.IMAGES + camera] = {"dtype": "video" if as_video else "image"}
        feature |= {"shape": [height, width, 3], "names": ["height", "width", "channels"]}
        if as_video:
            about: dict[str, object] = {
                "height": height,
                "width": width,
                "channels": 3,
                "fps": profile.rate_hz,
                "is_depth_map": False,
            }
            about |= {"codec": video.CODEC, "pix_fmt": video.PIXEL_FORMAT}
            feature["info"] = {f"video.{name}": value for name, value in about.items()} | {"has_audio": False}
    for name, column in values.items():
        features[name] = {"dtype": column.dtype.name, "shape": [column[0].size], "names": names.get(name)}
    return features
