"""LeRobot datasets as other tools write them."""

import json
from itertools import count

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from pave_train import open_dataset
from pave_train.data.formats.importing import import_episodes
from pave_train.data.formats.lerobot.columns import Choices
from pave_train.data.formats.lerobot.layout import DATA_PATH, VIDEO_PATH
from pave_train.data.formats.lerobot.video import write_video

CAMERA = "observation.images.top"
GREY_PER_ROW = 8


class Foreign:
    """Three episodes of ten rows at 10 Hz, to change and then import. A row's state and its grey tell its number."""

    camera = CAMERA

    def __init__(self, root, version):
        self.root = root
        self.out = root.with_name(f"{root.name}-imported")
        self.shared = version == "v3.0"
        layout = "v3.0" if self.shared else "v2.1"
        self.features = {CAMERA: {"dtype": "video", "shape": [16, 16, 3]}}
        for key in ("observation.state", "action"):
            self.features[key] = {"dtype": "float32", "shape": [2], "names": ["a", "b"]}
        self.info = {"codebase_version": version, "fps": 10, "features": self.features}
        self.info |= {"data_path": DATA_PATH[layout], "video_path": VIDEO_PATH[layout]}
        self.tasks = {0: "lift"}
        self.listing = [{"episode_index": i, "tasks": ["lift"], "length": 10} for i in range(3)]
        self.films = [list(range(10 * i, 10 * i + 10)) for i in range(3)]
        self.files = {}
        self.rows = [
            {
                "observation.state": [[float(n), n / 10] for n in numbers],
                "action": [[n + 0.5, n / 9] for n in numbers],
                "timestamp": [t / 10 for t in range(10)],
                "frame_index": list(range(10)),
                "index": list(numbers),
                "episode_index": [i] * 10,
                "task_index": [0] * 10,
            }
            for i, numbers in enumerate(self.films)
        ]

    @staticmethod
    def image(number):
        return np.full((16, 16, 3), GREY_PER_ROW * number + 4, np.uint8)

    @staticmethod
    def shown(episode):
        """The numbers in the images of the valid frames."""
        return [int(episode.image("top", t).mean() // GREY_PER_ROW) for t in np.flatnonzero(episode.valid)]

    def column(self, key, by_episode, dtype="float32", **feature):
        self.features[key] = {"dtype": dtype, "shape": [1]} | feature
        for rows, cells in zip(self.rows, by_episode, strict=True):
            rows[key] = cells

    def keep_rows(self, episode, kept):
        self.rows[episode] = {key: [cells[t] for t in kept] for key, cells in self.rows[episode].items()}

    def write(self):
        (self._write_shared if self.shared else self._write_apart)()
        for name, value in ({"info.json": self.info} | self.files).items():
            (self.root / "meta" / name).write_text(json.dumps(value))
        return self

    def _table(self, name, table):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        parquet.write_table(table, self.root / name)

    def _write_shared(self):
        listing = []
        frames = 0
        for entry, film in zip(self.listing, self.films, strict=True):
            place = {f"{part}/{kind}_index": 0 for part in ("data", f"videos/{CAMERA}") for kind in ("chunk", "file")}
            place[f"videos/{CAMERA}/from_timestamp"] = frames / 10
            frames += len(film)
            place[f"videos/{CAMERA}/to_timestamp"] = frames / 10
            listing.append(place | entry)
        self._table("meta/episodes/chunk-000/file-000.parquet", pa.Table.from_pylist(listing))
        self._table("meta/tasks.parquet", pa.table({"task_index": [*self.tasks], "task": [*self.tasks.values()]}))
        self._table("data/chunk-000/file-000.parquet", pa.concat_tables(map(pa.table, self.rows)))
        images = [self.image(number) for film in self.films for number in film]
        write_video(self.root / f"videos/{CAMERA}/chunk-000/file-000.mp4", images, 10)

    def _write_apart(self):
        for i, (rows, film) in enumerate(zip(self.rows, self.films, strict=True)):
            self._table(f"data/chunk-000/episode_{i:06d}.parquet", pa.table(rows))
            write_video(self.root / f"videos/chunk-000/{CAMERA}/episode_{i:06d}.mp4", map(self.image, film), 10)
        tasks = [{"task_index": i, "task": text} for i, text in self.tasks.items()]
        (self.root / "meta").mkdir(exist_ok=True)
        for name, lines in (("episodes", self.listing), ("tasks", tasks)):
            (self.root / f"meta/{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))

    def imported(self, profile=None, given=None, **choices):
        """The episodes in the order of their rows. `report`, `failed` and `notes` tell the rest."""
        if not self.root.exists():
            self.write()
        given = given or {"source": "demonstration", "outcome": "success"}
        self.report = import_episodes([self.root], profile, self.out, given, Choices(**choices))
        self.failed = {name.rpartition("#")[2]: cause for name, cause in self.report.failed.items()}
        self.notes = "\n".join(note for notes in self.report.notes.values() for note in notes)
        episodes = open_dataset(self.out) if self.out.exists() else ()
        return sorted(episodes, key=lambda episode: (episode.provenance.bag, episode.rows.start))


@pytest.fixture
def lerobot(tmp_path, one_core):
    numbers = count()
    return lambda version="v3.0": Foreign(tmp_path / f"set{next(numbers)}", version)
