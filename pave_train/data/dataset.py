"""Reading a dataset: a sequence of episodes, each loaded when it is first used."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import overload

import numpy as np
import pyarrow as pa

from pave_core.arrays import Bools, Floats, Ints, Pixels
from pave_core.episode import EpisodeFacts, EventKind, Kind, Outcome, Source
from pave_core.errors import InvalidFrameError, PaveError, choices_hint
from pave_core.io.files import key_of
from pave_core.profile import Profile
from pave_core.sensing.images import decode_image
from pave_train.data import layout, mapping
from pave_train.data.edit_log import edits_in_force
from pave_train.data.edits import (
    PART_MARK,
    Cause,
    Edit,
    Span,
    View,
    edited_facts,
    edited_frames,
    part_facts,
    split_of,
    takeovers_of,
)
from pave_train.data.layout import Event, Frames, Header, Provenance, Strings

MAX_MAPPED_EPISODES = mapping.MAX_MAPPED_EPISODES

StepLimits = Callable[[str], int | None]
"""A function from a task's name to the step limit of its rollouts that were converted without one."""


def _image_column(path: Path, table: pa.Table, camera: str) -> pa.ChunkedArray:
    column = table.schema.get_field_index(layout.IMAGE_PREFIX + camera)
    if column < 0:
        raise PaveError(f"{path}: no camera {camera!r}; {choices_hint(camera, layout.cameras_in(table))}")
    return table.column(column)


class Episode:
    """One episode of L frames, as edited. Arrays are read-only, in the robot's units, and NaN on invalid frames."""

    def __init__(
        self,
        path: Path,
        edits: tuple[Edit, ...] = (),
        inherited: tuple[Edit, ...] = (),
        step_limits: StepLimits | None = None,
    ) -> None:
        """Refer to an episode's file, without reading it yet.

        Args:
            path: The file. For a part of a split recording, a path beside the file that is named after the part.
            edits: The episode's own edits that are in force.
            inherited: For a part, the edits of the whole recording.
            step_limits: Gives the step limit of a rollout that states none.
        """
        self.path = path
        self.edits = edits
        self._inherited = inherited
        self._step_limits = step_limits
        self._file = path.with_stem(path.stem.partition(PART_MARK)[0]) if PART_MARK in path.stem else path
        self._all_edits = tuple(sorted((*inherited, *edits), key=lambda edit: edit.number)) if inherited else edits

    def __reduce__(self) -> tuple[Callable[..., Episode], tuple[object, ...]]:
        limits = {}
        with suppress(PaveError):  # The worker that reads a damaged episode names it.
            if self._step_limits and self._lacks_step_limit:
                limits[self.facts.task] = self.facts.step_limit
        return _unpickled, (self.path, self.edits, self._inherited, limits, mapping.checked_stamp(self._file))

    def unedited(self) -> Episode:
        """Return the episode as it was converted. For a part, that is the whole recording."""
        return Episode(self._file) if self._all_edits else self

    def untrimmed(self) -> Episode:
        """Return the whole recording, without trims and splits but with all its other edits."""
        whole = {"trim": None, "split": None}
        edits = [edit.model_copy(update={"change": edit.change.model_copy(update=whole)}) for edit in self._all_edits]
        return Episode(self._file, tuple(edits)) if edits else self

    def with_edits(self, edits: tuple[Edit, ...]) -> Episode:
        """Return the same episode with these edits instead of its own."""
        return Episode(self.path, edits, self._inherited, self._step_limits)

    def with_step_limit(self, step_limit: int) -> Episode:
        """Return the same episode, under the same key, with another step limit by which to scale its returns."""
        other = self.with_edits(self.edits)
        other.key = self.key
        other.facts = self.facts.model_copy(update={"step_limit": step_limit})
        return other

    def verify(self) -> None:
        """Raise `PaveError` unless all of the episode's file, with its images, is as it was written."""
        self._table(with_images=True)

    def _table(self, with_images: bool = False) -> pa.Table:
        header, table = mapping.mapped(self._file, with_images)
        if header.key != self.header.key:
            raise PaveError(f"{self._file}: converted again while it was in use; open the dataset again")
        return table

    @cached_property
    def header(self) -> Header:
        """The header of the episode's file, which edits do not change."""
        return mapping.mapped(self._file)[0]

    @cached_property
    def _part(self) -> Span | None:
        first = self.path.stem.partition(PART_MARK)[2]
        return next((span for span in split_of(self._inherited) if str(span.first) == first), None)

    @cached_property
    def _view(self) -> View:
        stored = layout.read_frames(self._table())
        return edited_frames(stored, self.header.facts, self.header.events, self._all_edits, self._part)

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
        return self._view.rows if self._all_edits else range(self.header.length)

    @cached_property
    def stated_facts(self) -> EpisodeFacts:
        """The facts as recorded and edited, without a step limit that the dataset derives."""
        if self._part is not None:
            return part_facts(self.header.facts, self.path.stem, self._all_edits)
        return edited_facts(self.header.facts, self._all_edits)

    @property
    def _lacks_step_limit(self) -> bool:
        return self.stated_facts.kind == Kind.ROLLOUT and not self.stated_facts.step_limit

    @cached_property
    def facts(self) -> EpisodeFacts:
        """The facts as recorded and edited. A rollout that states no step limit gets the one its dataset derives."""
        facts = self.stated_facts
        if self._step_limits and self._lacks_step_limit:
            return facts.model_copy(update={"step_limit": self._step_limits(facts.task) or 0})
        return facts

    @cached_property
    def key(self) -> str:
        """A hash of the facts, events, arrays and images. Key whatever is derived from the episode by it."""
        if self.facts == self.header.facts and not any(edit.change.trains for edit in self._all_edits):
            return self.header.key
        return key_of(self.header.key, self.facts, self.frames_key, np.flatnonzero(self.correction_kept).tolist())

    @cached_property
    def frames_key(self) -> str:
        """A hash of the arrays and images alone, which a new outcome or instruction leaves as it is."""
        key = self.header.frames_key
        if self._part or any(edit.change.trim or edit.change.mask for edit in self._all_edits):
            key = key_of(key, self.rows.start, self.valid.tolist())
        if takeovers_of(self._all_edits):
            key = key_of(key, self.source.tolist())
        return key

    @property
    def events(self) -> tuple[Event, ...]:
        """The changes of control, with their frames numbered as in the edited episode."""
        return self._view.events if self._all_edits else self.header.events

    @property
    def provenance(self) -> Provenance:
        """What the episode was converted from."""
        return self.header.provenance

    @property
    def rescued(self) -> bool:
        """Whether the operator took over from a policy, even for less than a frame."""
        taken_over = any(event.kind == EventKind.TAKEOVER for event in self.events)
        return (taken_over and self.facts.kind != Kind.DEMONSTRATION) or bool((self.source == Source.CORRECTION).any())

    @property
    def causes(self) -> tuple[Cause, ...]:
        """Why the attempt failed, as an edit has said: the primary cause first."""
        return next((edit.change.cause for edit in self._all_edits[::-1] if edit.change.cause is not None), ())

    @property
    def spilled(self) -> bool:
        """Whether an edit has recorded a spill."""
        return next((edit.change.spill for edit in self._all_edits[::-1] if edit.change.spill is not None), False)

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
        """Return a camera's JPEG or PNG at frame `t`, as recorded. An invalid frame raises `InvalidFrameError`."""
        table = self._table(with_images=True)
        data: bytes | None = _image_column(self.path, table, camera)[self.rows[t]].as_py()
        if data is None or (self._all_edits and not self.valid[t]):
            raise InvalidFrameError(f"{self.path}: frame {t} is invalid: {self.invalid_reason[t]}")
        return data

    def image(self, camera: str, t: int) -> Pixels:
        """Return a camera's image at frame `t`, as RGB [height, width, 3]."""
        return decode_image(self.image_bytes(camera, t))


def _unpickled(
    path: Path,
    edits: tuple[Edit, ...],
    inherited: tuple[Edit, ...],
    step_limits: dict[str, int],
    checked: mapping.Stamp | None,
) -> Episode:
    """Rebuild a pickled episode, such that a worker need not hash again the images that its parent has checked."""
    mapping.remember_checked(checked)
    return Episode(path, edits, inherited, step_limits.get)


def parts_of(recording: Episode, edits: dict[str, tuple[Edit, ...]]) -> list[Episode]:
    """Return the episodes that edits split a recording into, or the recording alone. `edits` are by episode id."""
    parts = []
    for span in split_of(recording.edits):
        path = recording.path.with_stem(f"{recording.path.stem}{PART_MARK}{span.first}")
        parts.append(Episode(path, edits.get(path.stem, ()), recording.edits, recording._step_limits))
    return parts or [recording]


def image_sizes(episode: Episode, camera: str) -> Ints:
    """Return the size in bytes [L] of each of a camera's images, without reading them; 0 where there is none."""
    table = episode._table()
    return layout.image_sizes(_image_column(episode.path, table, camera))[episode.rows.start : episode.rows.stop]


class Dataset(Sequence[Episode]):
    """The episodes that a folder held when it was opened, in order of id."""

    def __init__(self, path: Path) -> None:
        if not (path / layout.MANIFEST).is_file():
            cause = f"it has no {layout.MANIFEST}" if path.exists() else "no such folder"
            raise PaveError(f"{path}: not a dataset ({cause}); `pave convert` makes one")
        self.path = path
        manifest = layout.read_manifest(path)
        self.stated_profile = manifest.profile
        self.profile: Profile = manifest.profile
        """The stated profile, with a `state_range` from the episodes if it has none."""
        if not self.profile.state_range:
            self.profile = self.profile.model_copy(update={"state_range": manifest.derived_state_range})
        edits = edits_in_force(path)
        self.recordings = [
            Episode(file, edits.get(file.stem, ()), step_limits=self._step_limit) for file in layout.episode_files(path)
        ]
        """One episode for each file, whether or not edits split it into parts."""
        self._episodes = [part for recording in self.recordings for part in parts_of(recording, edits)]

    def _step_limit(self, task: str) -> int | None:
        return self.derived_step_limits.get(task)

    @cached_property
    def derived_step_limits(self) -> dict[str, int]:
        """The step limit, by task, for rollouts that state none.

        It is the length of the longest such rollout, or the highest limit stated for that task if that is more.
        """
        limits: dict[str, int] = {}
        stated = defaultdict(int, {name: task.step_limit for name, task in self.profile.tasks.items()})
        for episode in self._episodes:
            with suppress(layout.DamagedEpisodeError):  # It is refused when it is used.
                facts = episode.stated_facts
                if facts.kind != Kind.ROLLOUT or facts.outcome.excluded:
                    continue
                stated[facts.task] = max(stated[facts.task], facts.step_limit)
                if not facts.step_limit:
                    limits[facts.task] = max(limits.get(facts.task, 0), len(episode))
        return {task: max(longest, stated[task]) for task, longest in limits.items()}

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
