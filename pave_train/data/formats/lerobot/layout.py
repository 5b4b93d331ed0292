"""Where a LeRobot dataset of version 2.0, 2.1 or 3.0 keeps what, and what PAVE adds to one."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import parquet
from pydantic import BaseModel, Field, PositiveInt

from pave_core.episode import EpisodeFacts, Platform
from pave_core.errors import PaveError, reason
from pave_core.io.files import Model, Stored, read_json
from pave_core.profile import Profile, Task

INFO = "meta/info.json"
SIDECAR = "meta/pave.json"
MIX = "meta/pave-mix.json"
IMAGES = "observation.images."
STATE = "observation.state"
ACTION = "action"
JOINTS = "pave.joints"
POSTURE = "pave.posture"
INTERVENTION = "intervention"
LABEL = "label"
SUCCESS_KEYS = ("next.success", "is_episode_successful", "episode_success", "is_success", "success")
"""The names, of a column or in the listing, under which a dataset says how an episode ended."""
TAKEOVER_KEYS = (INTERVENTION, "is_intervention", "complementary_info.is_intervention")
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
    """Whether this is the whole episode, rather than one piece of an episode that was split."""
    interrupted: bool
    """Whether a stop, abort or crash left its outcome unknown."""


class Sidecar(Stored):
    """The contents of `meta/pave.json`, in which an export keeps what LeRobot's format has no place for."""

    profile: Profile
    episodes: tuple[Piece, ...]
    """The source of each exported episode, in order of `episode_index`."""


class MixRecord(Stored):
    """The contents of `meta/pave-mix.json`, which a mix has in place of the sidecar."""

    round: int
    preset: str
    labels: str
    platforms: tuple[Platform, ...]
    tasks: dict[str, Task]
    frames: int
    distinct_frames: int
    shares: dict[str, float]
    """The share of the frames that each source of control has."""
    episodes: tuple[tuple[str, int], ...]
    """By `episode_index`, the id of the episode that it is taken from, and its first frame there."""


def tasks_of(profile: Profile, episodes: Iterable[EpisodeFacts]) -> dict[str, Task]:
    """Return the profile's tasks that these episodes show, and so the postures that a policy learns in."""
    shown = {facts.task for facts in episodes}
    return {name: task for name, task in profile.tasks.items() if name in shown}


class Feature(BaseModel):
    """One entry of `features` in `meta/info.json`."""

    dtype: str
    shape: tuple[int, ...] = ()
    names: Any = None
    info: dict[str, Any] | None = None
    video_info: dict[str, Any] | None = None

    @property
    def size(self) -> int:
        """How many numbers a row has."""
        return math.prod(self.shape)

    @property
    def holds_images(self) -> bool:
        return self.dtype in ("image", "video")

    @property
    def is_depth_map(self) -> bool:
        """Whether the feature holds depth maps. LeRobot's versions keep this flag in different places."""
        about = (self.video_info or {}) | (self.info or {})
        return bool(about.get("is_depth_map") or about.get("video.is_depth_map"))


class Info(BaseModel):
    """The fields of `meta/info.json` that importing reads."""

    codebase_version: str
    robot_type: str | None = None
    fps: float = Field(gt=0, le=1000)
    chunks_size: PositiveInt = CHUNK_SIZE
    data_path: str
    video_path: str | None = None
    features: dict[str, Feature]
    total_episodes: int | None = None
    splits: dict[str, Any] | None = None
    discarded_episode_indices: tuple[int, ...] = ()

    @property
    def shares_files(self) -> bool:
        """Whether one file may hold many episodes."""
        return self.codebase_version == "v3.0"


class Clip(NamedTuple):
    """Where one camera's images of an episode are."""

    path: Path
    start_s: float = 0
    end_s: float = math.inf


@dataclass(frozen=True)
class StoredEpisode:
    """One episode's entry in the listing."""

    index: int
    length: int
    tasks: tuple[str, ...]
    data: Path
    videos: dict[str, Clip]
    """The clips, by feature key. A camera for which the listing gives no location is left out."""
    success: object = None
    """What the listing says of the outcome, if anything."""


class Listing(NamedTuple):
    """What a dataset's metadata says."""

    info: Info
    episodes: dict[int, StoredEpisode]
    faults: dict[str, str]
    """Why each unreadable entry cannot be read, by its location in the metadata."""


def file_path(root: Path, template: str, **values: object) -> Path:
    """Fill in one of `info.json`'s path templates. Raise `PaveError` if the path would lead out of `root`."""
    try:
        relative = Path(_PLACEHOLDER.sub(lambda match: format(values[match[1]], match[2] or ""), template))
    except (KeyError, ValueError, TypeError):
        raise PaveError(f"{root / INFO}: the path {template!r} cannot be filled in") from None
    if relative.is_absolute() or ".." in relative.parts:
        raise PaveError(f"{root / INFO}: the path {relative} leads out of the dataset")
    return root / relative


def read_info(root: Path) -> Info:
    """Read `meta/info.json`, and refuse a version that is not known."""
    info = read_json(Info, root / INFO)
    if info.codebase_version not in ("v2.0", *DATA_PATH):
        raise PaveError(f"{root / INFO}: LeRobot {info.codebase_version} is not read; v2.0, v2.1 and v3.0 are")
    return info


def read_listing(root: Path) -> Listing:
    """Read a dataset's description and its episodes. An entry that makes no sense costs only its own episode."""
    info = read_info(root)
    faults: dict[str, str] = {}
    rows = _parquet_rows(root, faults) if info.shares_files else json_lines(root / "meta/episodes.jsonl", faults)
    episodes: dict[int, StoredEpisode] = {}
    contested = set()
    for place, row in rows:
        try:
            episode = _episode(root, info, row)
        except KeyError as error:
            faults[place] = f"the episode has no {error}"
        except (ValueError, TypeError, OverflowError) as error:
            faults[place] = f"cannot be read ({error})"
        else:
            if episodes.setdefault(episode.index, episode) != episode:
                faults[place] = f"episode {episode.index} is listed twice, differently"
                contested.add(episode.index)
    return Listing(info, {index: episode for index, episode in episodes.items() if index not in contested}, faults)


def _episode(root: Path, info: Info, row: dict[str, Any]) -> StoredEpisode:
    index = int(row["episode_index"])

    def path(template: str | None, prefix: str, **more: str) -> Path:
        place = {name: row[f"{prefix}/{name}"] for name in ("chunk_index", "file_index") if info.shares_files}
        numbers = {name: int(number) for name, number in place.items()}  # Pandas makes floats of a column with a null.
        chunk = index // info.chunks_size
        return file_path(root, template or "", episode_index=index, episode_chunk=chunk, **numbers, **more)

    videos = {}
    for key in (key for key, feature in info.features.items() if feature.dtype == "video"):
        with suppress(KeyError, TypeError, ValueError):  # It matters only if the camera is used.
            clip = Clip(path(info.video_path, f"videos/{key}", video_key=key))
            if info.shares_files:
                clip = Clip(clip.path, *(float(row[f"videos/{key}/{end}_timestamp"]) for end in ("from", "to")))
            if 0 <= clip.start_s <= clip.end_s:
                videos[key] = clip
    tasks = row.get("tasks") or []
    return StoredEpisode(
        index=index,
        length=int(row["length"]),
        tasks=tuple(map(str, [tasks] if isinstance(tasks, str) else tasks)),
        data=path(info.data_path, "data"),
        videos=videos,
        success=next((row[key] for key in SUCCESS_KEYS if row.get(key) is not None), None),
    )


def json_lines(path: Path, faults: dict[str, str]) -> list[tuple[str, dict[str, Any]]]:
    """Return the location and the object of each line of a JSON Lines file. Bad lines are recorded in `faults`."""
    try:
        lines = path.read_bytes().splitlines()
    except OSError as error:
        raise PaveError(f"{path}: {reason(error)}") from None
    rows = []
    for number, line in enumerate(lines, 1):
        place = f"{path}: line {number}"
        try:
            if line.strip():
                rows.append((place, dict(json.loads(line))))
        except (ValueError, TypeError, RecursionError) as error:
            faults[place] = f"cannot be read ({error})"
    return rows


def _parquet_rows(root: Path, faults: dict[str, str]) -> list[tuple[str, dict[str, Any]]]:
    rows = []
    for file in sorted(root.glob("meta/episodes/*/[!.]*.parquet")):
        try:
            columns = [name for name in parquet.read_schema(file).names if not name.startswith("stats/")]
            table = parquet.ParquetFile(file).read(columns, use_threads=False)
        except (OSError, pa.ArrowException) as error:
            faults[str(file)] = f"cannot be read ({error})"
        else:
            rows += [(f"{file}: row {number}", row) for number, row in enumerate(table.to_pylist())]
    return rows
