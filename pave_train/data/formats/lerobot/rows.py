"""The rows of a LeRobot dataset's Parquet files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, dataset, parquet

from pave_core.arrays import Bools, Floats, Ints
from pave_core.errors import PaveError
from pave_train.data.formats.lerobot.layout import SUCCESS_KEYS, TAKEOVER_KEYS, Feature, Info, Listing
from pave_train.data.formats.lerobot.names import JOIN

_COUNTERS = ("frame_index", "index")
"""The columns that can number an episode's rows. GR00T's datasets have only the second."""


@dataclass(frozen=True)
class Rows:
    """Where one episode's rows are."""

    files: tuple[Path, ...]
    episode_index: int

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Yield the episode's rows in small batches, in stored order, with those of `columns` that the files have."""
        for path in self.files:
            file = dataset.dataset(path, format="parquet")
            names = [name for name in dict.fromkeys(columns) if name in file.schema.names]
            own = compute.field("episode_index") == self.episode_index if "episode_index" in file.schema.names else None
            batches = file.to_batches(columns=names, filter=own, batch_size=64, batch_readahead=1, use_threads=False)
            yield from (batch for batch in batches if len(batch))

    def read(self, columns: Sequence[str]) -> tuple[pa.Table, Ints]:
        """Return the rows in the order of their frames, and the index of each in the stored order."""
        table = pa.Table.from_batches(self.batches([*columns, *_COUNTERS]))
        order = _frame_order(table)
        return table.take(order), order


@dataclass(frozen=True)
class Survey:
    """What one pass over a few small columns found."""

    rows: dict[int, Rows]
    """Where the rows of each episode are, by its index, whether or not it is listed."""
    values: dict[int, dict[str, list[Any]]]
    """The cells, by episode and column, in the order of the frames. A column that the files lack is left out."""
    unreadable: dict[Path, str]


def survey_rows(root: Path, listing: Listing, columns: Sequence[str]) -> Survey:
    """Find each episode's rows. Like LeRobot v3, this goes by `episode_index`, and not by the file that is listed."""
    listed = {episode.data: episode.index for episode in listing.episodes.values()}
    paths = {*listed, *root.glob("data/*/[!.]*.parquet")} if listing.info.shares_files else set(listed)
    tables = defaultdict(list)
    unreadable = {}
    for path in sorted(paths):
        try:
            for index, table in _by_episode(path, columns, None if listing.info.shares_files else listed[path]):
                tables[index].append((path, table))
        except (OSError, ValueError, TypeError, KeyError, pa.ArrowException) as error:
            unreadable[path] = f"{path}: cannot be read ({error})" if path.exists() else f"{path}: no such file"
    rows = {}
    values = {}
    for index, found in tables.items():
        # A merge or an edit of the dataset can leave an old file behind. If the listed file is enough, it counts alone.
        own = [(path, table) for path, table in found if _holds_all(listing, index, path, len(table))] or found
        try:
            table = pa.concat_tables([table for _, table in own])
        except pa.ArrowException as error:
            unreadable[own[0][0]] = f"{own[0][0]}: its columns differ from those of {own[-1][0]} ({error})"
            continue
        ordered = table.take(_frame_order(table))
        rows[index] = Rows(tuple(path for path, _ in own), index)
        values[index] = {name: cells_of(ordered, name) for name in columns if name in ordered.column_names}
    return Survey(rows, values, unreadable)


def with_undeclared_flags(listing: Listing) -> Info:
    """Return the dataset's `Info`, adding the outcome and takeover columns that its rows have but it does not list."""
    stored: list[str] = []
    for episode in listing.episodes.values():
        with suppress(OSError, pa.ArrowException):  # That episode is refused by itself.
            stored = parquet.read_schema(episode.data).names
            break
    flags = {key: Feature(dtype="bool") for key in (*SUCCESS_KEYS, *TAKEOVER_KEYS) if key in stored}
    return listing.info.model_copy(update={"features": flags | listing.info.features})


def _holds_all(listing: Listing, index: int, path: Path, count: int) -> bool:
    episode = listing.episodes.get(index)
    return episode is not None and episode.data == path and count >= episode.length


def _by_episode(path: Path, columns: Sequence[str], only: int | None) -> Iterator[tuple[int, pa.Table]]:
    file = parquet.ParquetFile(path)
    wanted = dict.fromkeys(("episode_index", "timestamp", *_COUNTERS, *columns))
    table = file.read([name for name in wanted if name in file.schema_arrow.names], use_threads=False)
    if only is not None and "episode_index" not in table.column_names:
        yield only, table
        return
    indices = table["episode_index"].to_numpy()
    found = np.unique(indices).tolist()
    if only is not None and only not in found:
        raise ValueError(f"it should hold episode {only}, but its rows are of episodes {found}")
    for index in found if only is None else [only]:
        yield int(index), table.filter(pa.array(indices == index))


def _counter(table: pa.Table) -> Floats:
    """Return each row's number [rows] among the episode's frames. The numbering may start anywhere."""
    name = next((name for name in _COUNTERS if name in table.column_names), None)
    return floats_of(table, name)[:, 0] if name else np.arange(len(table), dtype=np.float64)


def _frame_order(table: pa.Table) -> Ints:
    return np.argsort(_counter(table), kind="stable")


def cells_of(table: pa.Table, name: str) -> list[Any]:
    """Return a column that has one value in each row, unwrapping the lists that some writers put around them."""
    return [cell[0] if isinstance(cell, list) and len(cell) == 1 else cell for cell in table[name].to_pylist()]


def floats_of(table: pa.Table, key: str) -> Floats:
    """Return a feature, or several joined by `JOIN`, as [rows, numbers]. A null or cut cell becomes all NaN."""
    parts = []
    for name in key.split(JOIN):
        if name not in table.column_names:
            raise PaveError(f"its rows have no column {name}")
        cells = [np.array(cell, np.float64).ravel() for cell in table[name].to_pylist()]
        size = int(np.bincount([len(cell) for cell in cells]).argmax())
        parts.append(np.array([cell if len(cell) == size else np.full(size, np.nan) for cell in cells]))
    return np.concatenate(parts, axis=1)


def after_gap(table: pa.Table) -> Bools:
    """Mark the rows whose number does not follow that of the row before. The first row is always marked."""
    return np.asarray(np.diff(_counter(table), prepend=np.nan) != 1)


def timestamps_s(table: pa.Table, fps: float) -> Floats:
    """Return the rows' times [rows]. Without a `timestamp` column, compute what LeRobot would have written."""
    if "timestamp" not in table.column_names:
        counter = _counter(table)
        return np.asarray((counter if "frame_index" in table.column_names else counter - counter[0]) / fps)
    times_s = floats_of(table, "timestamp")[:, 0]
    if not np.isfinite(times_s).all() or (np.diff(times_s) <= 0).any():
        raise PaveError("its timestamps do not rise; two recordings may share its episode_index")
    return times_s
