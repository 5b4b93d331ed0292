"""The folder `meta` of an exported LeRobot dataset: its description, tasks, episodes and statistics."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from pave_core.arrays import Floats
from pave_core.io.files import write_text
from pave_core.profile import Profile
from pave_train.data.formats.lerobot import layout as layout

_QUANTILES = (1, 10, 50, 90, 99)
_TASK_INDEX = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {"name": name, "field_name": name, "pandas_type": pandas_type, "numpy_type": numpy_type, "metadata": None}
        for name, pandas_type, numpy_type in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ],
}
"""The pandas metadata of the tasks' table. LeRobot reads it with pandas, and expects the text to be the index."""

Statistics = dict[str, dict[str, list[Any]]]


@dataclass(frozen=True)
class Written:
    """What the metadata needs to know of one episode."""

    tasks: list[str]
    values: dict[str, NDArray[Any]]
    """Each feature's values, with one row a frame."""
    pixels: dict[str, Floats]
    """For each camera's feature, a sample of RGB pixels [n, 3] from 0 to 1."""

    def __len__(self) -> int:
        return len(self.values["index"])


def write_meta(
    root: Path,
    version: str,
    profile: Profile,
    features: dict[str, dict[str, Any]],
    tasks: list[str],
    episodes: list[Written],
) -> None:
    """Write `root/meta` in LeRobot's format `version`. Each episode has its own files, which both versions allow."""
    videos = [key for key, feature in features.items() if feature["dtype"] == "video"]
    info = {
        "codebase_version": version,
        "robot_type": profile.name,
        "total_episodes": len(episodes),
        "total_frames": sum(map(len, episodes)),
        "total_tasks": len(tasks),
        "chunks_size": layout.CHUNK_SIZE,
        "fps": int(profile.rate_hz) if profile.rate_hz % 1 == 0 else profile.rate_hz,
        "splits": {"train": f"0:{len(episodes)}"},
        "data_path": layout.DATA_PATH[version],
        "video_path": layout.VIDEO_PATH[version] if videos else None,
        "features": features,
    }
    rows: list[dict[str, Any]] = [
        {"episode_index": i, "tasks": e.tasks, "length": len(e)} for i, e in enumerate(episodes)
    ]
    if version == "v2.1":
        info |= {"total_videos": len(videos) * len(episodes), "total_chunks": -(-len(episodes) // layout.CHUNK_SIZE)}
        _write_lines(root / "meta/tasks.jsonl", ({"task_index": i, "task": task} for i, task in enumerate(tasks)))
        _write_lines(root / "meta/episodes.jsonl", rows)
        statistics = ({"episode_index": i, "stats": _statistics([e], ())} for i, e in enumerate(episodes))
        _write_lines(root / "meta/episodes_stats.jsonl", statistics)
    else:
        info |= {"data_files_size_in_mb": 100, "video_files_size_in_mb": 200}
        for row, episode in zip(rows, episodes, strict=True):
            row |= _places(row["episode_index"], episode, videos, profile.rate_hz)
            for key, statistic in _statistics([episode], _QUANTILES).items():
                row |= {f"stats/{key}/{name}": value for name, value in statistic.items()}
        listing = root / "meta/episodes/chunk-000/file-000.parquet"
        listing.parent.mkdir(parents=True)
        parquet.write_table(pa.Table.from_pylist(rows), listing)
        table = pa.table({"task_index": range(len(tasks)), "task": tasks}, metadata={"pandas": json.dumps(_TASK_INDEX)})
        parquet.write_table(table, root / "meta/tasks.parquet")
        write_text(root / "meta/stats.json", json.dumps(_statistics(episodes, _QUANTILES)))
    write_text(root / layout.INFO, json.dumps(info, indent=1))


def _places(index: int, episode: Written, videos: list[str], rate_hz: float) -> dict[str, object]:
    chunk, file = divmod(index, layout.CHUNK_SIZE)
    first = int(episode.values["index"][0])
    row: dict[str, object] = {"dataset_from_index": first, "dataset_to_index": first + len(episode)}
    row |= {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0}
    for prefix in ("data", *(f"videos/{key}" for key in videos)):
        row |= {f"{prefix}/chunk_index": chunk, f"{prefix}/file_index": file}
    for key in videos:
        row |= {f"videos/{key}/from_timestamp": 0.0, f"videos/{key}/to_timestamp": len(episode) / rate_hz}
    return row


def _statistics(episodes: Sequence[Written], quantiles: Sequence[int]) -> Statistics:
    statistics = {}
    count = sum(map(len, episodes))
    for key in (*episodes[0].values, *episodes[0].pixels):
        image = key in episodes[0].pixels
        rows = np.concatenate([(each.pixels if image else each.values)[key] for each in episodes]).astype(np.float64)
        rows = np.nan_to_num(rows.reshape(len(rows), *((3, 1, 1) if image else (-1,))))
        found = {"min": rows.min(axis=0), "max": rows.max(axis=0), "mean": rows.mean(axis=0), "std": rows.std(axis=0)}
        found |= dict(zip((f"q{q:02d}" for q in quantiles), np.percentile(rows, quantiles, axis=0), strict=True))
        statistics[key] = {name: values.tolist() for name, values in found.items()} | {"count": [count]}
    return statistics


def _write_lines(path: Path, rows: Iterable[object]) -> None:
    write_text(path, "".join(json.dumps(row) + "\n" for row in rows))
