"""The dataset as it is at each request, without reading again the files that have not changed."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pave_core.errors import PaveError, noting
from pave_train.data.dataset import Dataset, Episode, open_dataset
from pave_train.data.edits import PART_MARK, Edit
from pave_train.data.layout import Header
from pave_train.data.mapping import Stamp, stamp_of
from pave_train.review.episodes import Json


@dataclass
class _Known:
    """What has been read from one state of a recording's file."""

    stamp: Stamp | None
    header: Header
    rows: dict[str, tuple[tuple[Edit, ...], Json]] = field(default_factory=dict)
    """By episode id, the edits that its row of the list was made under, and that row."""


def _recording_id(episode: Episode) -> str:
    return episode.path.stem.partition(PART_MARK)[0]


class Catalogue:
    """Reopens a dataset for each request, and caches its rows. Other programs' changes show at the next opening."""

    def __init__(self, folder: Path, make_row: Callable[[Episode], Json]) -> None:
        self._folder = folder
        self._make_row = make_row
        self._known: dict[str, _Known] = {}
        self._listing = threading.Lock()

    def open(self) -> Dataset:
        """Open the dataset, and hand its episodes the headers that are known.

        A rollout without a step limit derives one from the headers of all the others, and so would open every file.
        """
        dataset = open_dataset(self._folder)
        for recording in dataset.recordings:
            known = self._current(recording)
            if known is not None:
                recording.header = known.header
        return dataset

    def rows(self, dataset: Dataset, faults: list[str]) -> list[Json]:
        """Return a row for each episode of a dataset from `open`. Those that cannot be read are named in `faults`."""
        recordings = {recording.path.stem: recording for recording in dataset.recordings}
        rows = []
        with self._listing:  # A second window waits for the first one's reading, and does not repeat it.
            for episode in dataset:
                with noting(faults):
                    rows.append(self._row(episode, recordings[_recording_id(episode)]))
        return rows

    def _current(self, recording: Episode) -> _Known | None:
        """Return what is known of a recording's file, and forget it if the file has changed."""
        name = recording.path.stem
        known = self._known.get(name)
        if known is None:
            return None
        with suppress(PaveError):  # A file that has just vanished is named when it is read.
            if known.stamp is not None and known.stamp == stamp_of(recording.path):
                return known
        self._known.pop(name, None)
        return None

    def _row(self, episode: Episode, recording: Episode) -> Json:
        known = self._known.get(recording.path.stem)
        if known is None:
            # The stamp is taken first, so that a change during the reading shows the next time.
            known = _Known(stamp_of(recording.path), recording.unedited().header)
            self._known[recording.path.stem] = known
        edits = recording.edits if episode is recording else recording.edits + episode.edits
        made_under, row = known.rows.get(episode.path.stem, (None, {}))
        if made_under != edits:
            row = self._make_row(episode)
            known.rows[episode.path.stem] = (edits, row)
        return row
