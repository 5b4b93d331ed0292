"""Where a LeRobot dataset of version 2.1 or 3.0 keeps what, and what PAVE adds to one."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet
from pydantic import BaseModel, Field, PositiveInt

from pave_core.episode import EpisodeFacts
from pave_core.errors import PaveError
from pave_core.files import Model, Stored, read_json
from pave_core.profile import Profile

INFO, SIDECAR = "meta/info.json", "meta/pave.json"
IMAGES, STATE, ACTION = "observation.images.", "observation.state", "action"
JOINTS, POSTURE, INTERVENTION, LABEL = "pave.joints", "pave.posture", "intervention", "label"
CHUNK_SIZE = 1000
DATA_PATH = {
    "v2.1": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
    "v3.0": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
}
VIDEO_PATH = {
    "v2.1": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    "v3.0": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
}
_PLACEHOLDER = re.compile(r"\{(\w+)(?::(0\dd))?\}")


class Piece(Model):
    """Where an exported episode came from."""

    facts: EpisodeFacts
    first_frame: int
    whole: bool
    """False if the episode was split."""
    interrupted: bool
    """Whether a stop, abort or crash left its outcome unknown."""


class Sidecar(Stored):
    """`meta/pave.json`."""

    profile: Profile
    episodes: tuple[Piece, ...]
    """By `episode_index`."""


class Feature(BaseModel):
    """One entry of `features` in `meta/info.json`."""

    dtype: str
    shape: tuple[int, ...]
    names: Any = None

    @property
    def element_names(self) -> list[str]:
        """One for each number, or none. Datasets write them as a list, or under one key such as `motors`."""
        names = self.names
        while isinstance(names, dict | list) and len(names) == 1 and self.shape != (1,):
            names = next(iter(names.values() if isinstance(names, dict) else names))
        return [str(name) for name in names] if isinstance(names, dict | list) and (len(names),) == self.shape else []


class Info(BaseModel):
    """What importing reads of `meta/info.json`."""

    codebase_version: str
    robot_type: str | None = None
    fps: float = Field(gt=0, le=1000)
    chunks_size: PositiveInt = CHUNK_SIZE
    data_path: str
    video_path: str | None = None
    features: dict[str, Feature]


@dataclass(frozen=True)
class StoredEpisode:
    """One episode's place in the files."""

    index: int
    length: int
    tasks: tuple[str, ...]
    data: Path
    videos: dict[str, tuple[Path, float]]
    """By feature, the file and the time in it at which the episode starts, in s."""


def file_path(root: Path, template: str, **values: object) -> Path:
    """A path by one of `info.json`'s templates. It cannot leave `root`."""
    try:
        relative = Path(_PLACEHOLDER.sub(lambda match: format(values[match[1]], match[2] or ""), template))
    except (KeyError, ValueError, TypeError):
        raise PaveError(f"{root / INFO}: the path {template!r} cannot be filled in") from None
    if relative.is_absolute() or ".." in relative.parts:
        raise PaveError(f"{root / INFO}: the path {relative} leads out of the dataset")
    return root / relative


def read_layout(root: Path) -> tuple[Info, list[StoredEpisode]]:
    """A dataset's description and its episodes."""
    info = read_json(Info, root / INFO)
    if info.codebase_version not in ("v2.0", *DATA_PATH):
        raise PaveError(f"{root / INFO}: LeRobot {info.codebase_version} is not read; v2.0, v2.1 and v3.0 are")
    new, videos = info.codebase_version == "v3.0", [key for key, f in info.features.items() if f.dtype == "video"]

    def path(template: str | None, row: dict[str, Any], prefix: str, **more: str) -> Path:
        place = {name: row[f"{prefix}/{name}"] for name in ("chunk_index", "file_index")} if new else {}
        index = row["episode_index"]
        return file_path(
            root, template or "", episode_index=index, episode_chunk=index // info.chunks_size, **place, **more
        )

    listing = root / ("meta/episodes" if new else "meta/episodes.jsonl")
    try:
        return info, [
            StoredEpisode(
                int(row["episode_index"]),
                int(row["length"]),
                tuple(map(str, [row["tasks"]] if isinstance(row["tasks"], str) else row["tasks"])),
                path(info.data_path, row, "data"),
                {
                    key: (
                        path(info.video_path, row, f"videos/{key}", video_key=key),
                        float(row[f"videos/{key}/from_timestamp"]) if new else 0.0,
                    )
                    for key in videos
                },
            )
            for row in (_parquet_rows(listing) if new else _json_rows(listing))
        ]
    except KeyError as error:
        raise PaveError(f"{listing}: an episode has no {error}") from None
    except (OSError, ValueError, TypeError, RecursionError, pa.ArrowException) as error:
        raise PaveError(f"{listing}: cannot be read ({error})") from None


def _json_rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8-sig").split("\n") if line.strip()]


def _parquet_rows(folder: Path) -> list[dict[str, Any]]:
    rows = []
    for file in sorted(folder.glob("*/*.parquet")):
        columns = [name for name in parquet.read_schema(file).names if not name.startswith("stats/")]
        rows += parquet.read_table(file, columns=columns).to_pylist()
    return rows
