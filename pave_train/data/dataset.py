"""Reading a dataset: a sequence of episodes, each loaded when it is first used."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import overload

import numpy as np
import pyarrow as pa

from pave_core.arrays import Bools, Floats, Ints, Pixels
from pave_core.episode import EpisodeFacts, EventKind, Kind, Outcome, Source
from pave_core.errors import InvalidFrameError, PaveError, choices_hint
from pave_core.files import key_of, read_json
from pave_core.images import decode_image
from pave_core.profile import Profile
from pave_train.data import layout
from pave_train.data.edit_log import edits_in_force
from pave_train.data.edits import Cause, Edit, View, edited_facts, edited_frames
from pave_train.data.layout import Event, Frames, Header, Provenance, Strings

MAX_MAPPED_EPISODES = 256


@lru_cache(MAX_MAPPED_EPISODES)
def _mapped(path: Path, key: str) -> pa.Table:
    header, table = layout.map_episode(path)
    if header.key != key:
        raise PaveError(f"{path}: converted again while it was in use; open the dataset again")
    return table


def _image_column(path: Path, table: pa.Table, camera: str) -> pa.ChunkedArray:
    column = table.schema.get_field_index(layout.IMAGE_PREFIX + camera)
    if column < 0:
        raise PaveError(f"{path}: no camera {camera!r}; {choices_hint(camera, layout.cameras_in(table))}")
    return table.column(column)


class Episode:
    """One episode of L frames, as edited. Arrays are read-only, in the robot's units, and NaN on invalid frames."""

    def __init__(self, path: Path, edits: tuple[Edit, ...] = ()) -> None:
        self.path, self.edits = path, edits

    def __reduce__(self) -> tuple[type[Episode], tuple[Path, tuple[Edit, ...]]]:
        return Episode, (self.path, self.edits)

    def unedited(self) -> Episode:
        """As it was converted."""
        return Episode(self.path) if self.edits else self

    def untrimmed(self) -> Episode:
        """With all its other edits."""
        changes = (edit.change.model_copy(update={"trim": None}) for edit in self.edits)
        edits = (edit.model_copy(update={"change": change}) for edit, change in zip(self.edits, changes, strict=True))
        return Episode(self.path, tuple(edits)) if self.edits else self

    @cached_property
    def header(self) -> Header:
        return layout.map_episode(self.path)[0]

    @cached_property
    def _view(self) -> View:
        header = self.header
        return edited_frames(
            layout.read_frames(_mapped(self.path, header.key)), header.facts, header.events, self.edits
        )

    @property
    def _frames(self) -> Frames:
        return self._view.frames

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"Episode({self.path.stem})"

    @property
    def rows(self) -> range:
        """Each frame's number before any trim."""
        return self._view.rows if self.edits else range(self.header.length)

    @cached_property
    def facts(self) -> EpisodeFacts:
        return edited_facts(self.header.facts, self.edits)

    @cached_property
    def key(self) -> str:
        """A hash of the facts, events, arrays and images. Key whatever is derived from the episode by it."""
        if not any(edit.change.trains for edit in self.edits):
            return self.header.key
        return key_of(self.header.key, self.facts, self.frames_key, np.flatnonzero(self.correction_kept).tolist())

    @cached_property
    def frames_key(self) -> str:
        """A hash of the arrays and images alone, which a new outcome or instruction leaves as it is."""
        if not any(edit.change.trim or edit.change.mask for edit in self.edits):
            return self.header.frames_key
        return key_of(self.header.frames_key, self.rows.start, self.valid.tolist())

    @property
    def events(self) -> tuple[Event, ...]:
        return self._view.events if self.edits else self.header.events

    @property
    def provenance(self) -> Provenance:
        return self.header.provenance

    @property
    def rescued(self) -> bool:
        """Whether the operator took over from a policy, even for less than a frame."""
        taken_over = any(event.kind == EventKind.TAKEOVER for event in self.events)
        return (taken_over and self.facts.kind != Kind.DEMONSTRATION) or bool((self.source == Source.CORRECTION).any())

    @property
    def causes(self) -> tuple[Cause, ...]:
        """Why the attempt failed, as an edit has said: the primary cause first."""
        return next((edit.change.cause for edit in self.edits[::-1] if edit.change.cause is not None), ())

    @property
    def spilled(self) -> bool:
        """Whether an edit has recorded a spill."""
        return next((edit.change.spill for edit in self.edits[::-1] if edit.change.spill is not None), False)

    @property
    def stopped(self) -> bool:
        """Whether there was a safety stop."""
        return any(event.kind == EventKind.STOP for event in self.events)

    @property
    def interrupted(self) -> bool:
        """Whether a stop, abort or crash left the outcome unknown, rather than a user who did not state it."""
        unstated = self.facts.ended and bool(self.provenance.tags_key)
        return self.facts.outcome == Outcome.UNKNOWN and not unstated

    @property
    def time_ns(self) -> Ints:
        """[L] The time of each frame's tick."""
        return self._frames.time_ns

    @property
    def state(self) -> Floats:
        """[L, state size] What the models see of the robot."""
        return self._frames.state

    @property
    def action(self) -> Floats:
        """[L, action size] The action sent, after the guard."""
        return self._frames.action

    @property
    def action_asked(self) -> Floats:
        """[L, action size] The action before the guard."""
        return self._frames.action_asked

    @property
    def joints(self) -> Floats:
        """[L, state joints] The measured joints."""
        return self._frames.joints

    @property
    def posture(self) -> Floats:
        """[L, posture joints] The measured joints that are never commanded."""
        return self._frames.posture

    @property
    def valid(self) -> Bools:
        """[L] Whether the frame has a sound observation and action."""
        return self._frames.valid

    @property
    def invalid_reason(self) -> Strings:
        """[L] Why a frame is invalid; empty on a valid one."""
        return self._frames.invalid_reason

    @property
    def source(self) -> Strings:
        """[L] Who was in control; compare with the values of `Source`."""
        return self._frames.source

    @property
    def correction_kept(self) -> Bools:
        """[L] Whether the frame belongs to a correction that has been verified."""
        return self._view.correction_kept

    @property
    def policy_id(self) -> Strings:
        """[L] The policy that was in control; empty for a person."""
        return self._frames.policy_id

    @property
    def chunk_id(self) -> Ints:
        """[L] The chunk that the action came from; 0 if none."""
        return self._frames.chunk_id

    @property
    def chunk_index(self) -> Ints:
        """[L] The action's row in that chunk."""
        return self._frames.chunk_index

    @property
    def segment(self) -> Ints:
        """[L] The frame's segment, counted from 0; -1 on an invalid frame."""
        return self._frames.segment

    def image_bytes(self, camera: str, t: int) -> bytes:
        """A camera's JPEG or PNG at frame `t`, as recorded. An invalid frame has none: `InvalidFrameError`."""
        table = _mapped(self.path, self.header.key)
        data: bytes | None = _image_column(self.path, table, camera)[self.rows[t]].as_py()
        if data is None or (self.edits and not self.valid[t]):
            raise InvalidFrameError(f"{self.path}: frame {t} is invalid: {self.invalid_reason[t]}")
        return data

    def image(self, camera: str, t: int) -> Pixels:
        """A camera's image at frame `t`, as RGB [height, width, 3]."""
        return decode_image(self.image_bytes(camera, t))


def image_sizes(episode: Episode, camera: str) -> Ints:
    """[L] The bytes in each of a camera's images, found without reading them; 0 where there is none."""
    table = _mapped(episode.path, episode.header.key)
    return layout.image_sizes(_image_column(episode.path, table, camera))[episode.rows.start : episode.rows.stop]


class Dataset(Sequence[Episode]):
    """The episodes that a folder held when it was opened, in order of id."""

    def __init__(self, path: Path) -> None:
        if not (path / layout.MANIFEST).is_file():
            cause = f"it has no {layout.MANIFEST}" if path.exists() else "no such folder"
            raise PaveError(f"{path}: not a dataset ({cause}); `pave convert` makes one")
        self.path = path
        self.profile: Profile = read_json(layout.Manifest, path / layout.MANIFEST).profile
        edits = edits_in_force(path)
        self._episodes = [Episode(file, edits.get(file.stem, ())) for file in layout.episode_files(path)]

    def __len__(self) -> int:
        return len(self._episodes)

    def __iter__(self) -> Iterator[Episode]:
        return iter(self._episodes)

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> list[Episode]: ...
    def __getitem__(self, index: int | slice) -> Episode | list[Episode]:
        return self._episodes[index]


def open_dataset(path: str | Path) -> Dataset:
    """Open a folder that `pave convert` wrote."""
    return Dataset(Path(path))
