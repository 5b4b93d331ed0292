"""The instructions of a LeRobot dataset's rows. Each row names its own task, which may change within an episode."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pyarrow import parquet

from pave_core.errors import PaveError
from pave_train.data.formats.lerobot.layout import StoredEpisode, json_lines

_TEXT_COLUMNS = ("task", "__index_level_0__")
"""Pandas stores the text as the table's index, which has had either name."""


class Stretch(NamedTuple):
    """Consecutive rows of an episode that have the same instruction."""

    words: str
    start: int = 0
    stop: int | None = None


class Tasks:
    """A dataset's table of tasks."""

    def __init__(self, root: Path, as_parquet: bool) -> None:
        self._path = root / ("meta/tasks.parquet" if as_parquet else "meta/tasks.jsonl")
        self._by_index: dict[object, str] = {}
        self._by_position: dict[object, str] = {}
        if not self._path.exists():
            return
        if as_parquet:
            self._read_parquet()
        else:
            rows = [row for _, row in json_lines(self._path, {}) if isinstance(row.get("task_index"), int)]
            self._by_index = self._by_position = {row["task_index"]: str(row.get("task") or "") for row in rows}

    def _read_parquet(self) -> None:
        try:
            columns = parquet.ParquetFile(self._path).read(use_threads=False).to_pydict()
        except (OSError, pa.ArrowException) as error:
            raise PaveError(f"{self._path}: cannot be read ({error})") from None
        for name in _TEXT_COLUMNS:
            if any(isinstance(text, str) for text in columns.get(name, ())):
                texts = [text or "" for text in columns[name]]
                self._by_position = dict(enumerate(texts))
                self._by_index = dict(zip(columns.get("task_index", range(len(texts))), texts, strict=True))
                return

    def text(self, cell: object) -> str | None:
        """Return the instruction that a cell holds or is the index of; None if the table lacks it."""
        return cell if isinstance(cell, str) else self._by_index.get(cell)

    def stretches(self, episode: StoredEpisode, cells: Sequence[object] | None) -> list[Stretch]:
        """Split an episode wherever its instruction changes. `cells` are its rows' tasks, if the rows have any."""
        listed = set(episode.tasks)
        if cells is None or not (self._by_index or isinstance(cells[0], str)):
            if len(listed) > 1 or len(set(cells or ())) > 1:
                raise PaveError("it has several tasks, and nothing says which rows have which; give --instruction")
            return [Stretch(episode.tasks[0] if listed else "")]
        words = {cell: self.text(cell) for cell in set(cells)}
        # LeRobot v3 goes by the position in the table, and not by the table's own column of indices.
        by_position = {cell: cell if isinstance(cell, str) else self._by_position.get(cell) for cell in words}
        if by_position != words:
            readings = [reading for reading in (words, by_position) if set(reading.values()) <= listed]
            if len(readings) != 1:
                raise PaveError(f"{self._path} is not in the order of its task_index, so the task is in doubt")
            words = readings[0]
        unknown = [cell for cell, text in words.items() if text is None]
        if unknown:
            raise PaveError(f"its rows have the task {unknown[0]}, which {self._path} lacks; give --instruction")
        stretches = []
        start = 0
        for text, rows in groupby(words[cell] or "" for cell in cells):
            stop = start + sum(1 for _ in rows)
            stretches.append(Stretch(text, start, stop))
            start = stop
        return stretches if len(stretches) > 1 else [Stretch(stretches[0].words)]
