"""One episode of a LeRobot dataset as the input of a conversion."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from pave_core.arrays import Bools, Floats, Ints
from pave_core.episode import EpisodeFacts, Kind, Outcome, Source
from pave_core.errors import InvalidFrameError, PaveError
from pave_core.observation import Observation, in_space
from pave_core.profile import Profile, joint_names
from pave_core.sensing.images import check_encoded, encode_jpeg
from pave_train.data.convert.frames import build_frames
from pave_train.data.convert.spool import Spool, SpooledImages
from pave_train.data.convert.staging import Converted
from pave_train.data.convert.tags import Tags
from pave_train.data.convert.ticks.command_ticks import MAX_INTERVAL_PERIODS, RATE_TOLERANCE
from pave_train.data.convert.ticks.timeline import Tick, Timeline, check_length, cut_short
from pave_train.data.formats.lerobot.columns import Columns, Numbers
from pave_train.data.formats.lerobot.layout import LABEL, Piece, StoredEpisode
from pave_train.data.formats.lerobot.names import JOIN
from pave_train.data.formats.lerobot.rows import Rows, after_gap, floats_of, timestamps_s
from pave_train.data.formats.lerobot.video import read_video
from pave_train.data.formats.lerobot.video_frames import Neighbours, match_frames
from pave_train.data.layout import JPEG_QUALITY, content_key

_DONE = "next.done"
_SAME_FRAME_S = 1e-6


@dataclass(frozen=True)
class LeRobotInput:
    """One episode of a LeRobot dataset, or one task's stretch of it, as an `Input`."""

    name: str
    root: Path
    stored: StoredEpisode
    rows: Rows
    kept: tuple[int, int | None]
    """The start and stop of the slice of the episode's rows that is taken. The stop is None if all are taken."""
    rejected: tuple[int, ...]
    """The rows that the dataset itself calls invalid."""
    fps: float
    videos: dict[str, Neighbours]
    """For each camera that is stored as video, by feature key, what else is in its video file."""
    trust_timestamps: bool
    profile: Profile
    columns: Columns
    tags: Tags
    tags_key: str
    piece: Piece | None
    """Where the episode came from, if PAVE exported it."""
    key: str
    notes: tuple[str, ...]

    def claimed_key(self) -> str:
        return self.key

    def discard_mark(self) -> None:
        return None

    def convert(self, spool: Spool) -> Converted:
        profile = self.profile
        columns = self.columns
        facts = self._facts("")
        notes = list(self.notes)
        kept = slice(*self.kept)
        check_length(facts, len(range(self.stored.length)[kept]))
        try:
            whole, order = self.rows.read(self._column_names())
            table = whole[kept]
            check_length(facts, len(table))
            times_s = timestamps_s(whole, self.fps)
            notes += self._rate_notes(times_s, after_gap(whole))
            images = {name: self._images(key, times_s, order, spool, notes) for name, key in columns.cameras.items()}
            state = _numbers(table, columns.state)
            action = _numbers(table, columns.action)
            joints = _optional(table, columns.joints, len(joint_names(profile.state)))
            posture = _optional(table, columns.posture, len(joint_names(profile.posture)))
            ticks = self._ticks(table, times_s[kept], action)
            notes += self._flag_notes(table)
        except (pa.ArrowException, OSError, KeyError, ValueError, IndexError, TypeError) as error:
            raise PaveError(f"{self.rows.files[0]}: cannot be read ({error})") from None

        def observe(t: int) -> Observation:
            if not (np.isfinite(state[t]).all() and np.isfinite(action[t]).all()):
                raise InvalidFrameError("a value of the state or the action is not finite")
            seen = {}
            for camera, key in columns.cameras.items():
                image = images[camera][t]
                if image is None:
                    raise InvalidFrameError(f"{key}: it has no image for this frame")
                check_encoded(key, image)
                seen[camera] = image
            model_state = state[t] if columns.in_space else in_space(profile, state[t], posture[t])
            return Observation(images=seen, joints=joints[t], posture=posture[t], state=model_state, used=())

        timeline = Timeline(facts, ticks, actions_are_joints=not columns.in_space)
        frames, kept_images = build_frames(profile, timeline, observe, spool, range(len(ticks)))
        facts = self._facts(content_key(frames, kept_images))
        if LABEL in table.column_names and self.piece:
            corrected = frames.source == Source.CORRECTION
            facts = facts.model_copy(update={"corrections_kept": bool((floats_of(table, LABEL)[corrected] > 0).all())})
        reasons, counts = np.unique(frames.invalid_reason[~frames.valid], return_counts=True)
        notes += [f"{count} frames are invalid: {reason}" for reason, count in zip(reasons, counts, strict=True)]
        if len(whole) != self.stored.length:
            notes.append(f"its metadata promises {self.stored.length} frames, but {len(whole)} are there")
        if len(whole) < self.stored.length and self.kept[1] in (None, len(whole)):
            facts = cut_short(facts, notes[-1])
        return Converted(
            profile=profile,
            timeline=replace(timeline, facts=facts),
            frames=frames,
            images=kept_images,
            source_key=self.key,
            tags_key=self.tags_key,
            notes=notes,
        )

    def _column_names(self) -> list[str]:
        columns = self.columns
        numbers = (columns.state, columns.action, columns.joints, columns.posture)
        names = [name for part in numbers if part for name in part.feature.split(JOIN)]
        return [*names, "timestamp", LABEL, _DONE, *([columns.takeover] if columns.takeover else [])]

    def _facts(self, key: str) -> EpisodeFacts:
        facts = self.tags.facts(key, self.profile)
        if self.piece is None:
            return facts
        own = self.piece.facts
        ended = own.ended and not self.piece.interrupted
        facts = facts.model_copy(update={"platform": own.platform, "group": own.group or own.id, "ended": ended})
        if facts.kind == Kind.ROLLOUT and not self.piece.whole:  # A part of a rollout did not earn the whole's return.
            facts = facts.model_copy(update={"outcome": Outcome.UNKNOWN, "reason": "a part of an episode"})
        return facts

    def _rate_notes(self, times_s: Floats, gaps: Bools) -> list[str]:
        """Note a small difference between the timestamps' rate and the stated one, and refuse a large one.

        A policy that learns from rows at another rate than the stated one moves too fast or too slowly.
        """
        intervals_s = np.diff(times_s)[~gaps[1:]]
        periods = float(np.median(intervals_s)) * self.fps if len(intervals_s) else 1
        if abs(periods - 1) <= RATE_TOLERANCE:
            return []
        words = f"its timestamps come {self.fps / periods:.3g} times a second, and its fps is {self.fps:g}"
        if not 1 / MAX_INTERVAL_PERIODS < periods < MAX_INTERVAL_PERIODS:
            raise PaveError(f"{words}; correct the one that is wrong")
        return [words]

    def _images(self, key: str, times_s: Floats, order: Ints, spool: Spool, notes: list[str]) -> SpooledImages:
        """Return one camera's image for each kept row. `times_s` and `order` cover all of the episode's rows."""
        kept = slice(*self.kept)
        images = SpooledImages(spool, len(times_s[kept]))
        found = self._filmed(key, times_s, notes) if key in self.videos else self._embedded(key, order[kept])
        for t, image in found:
            images[t] = image
        return images

    def _filmed(self, key: str, times_s: Floats, notes: list[str]) -> Iterator[tuple[int, bytes]]:
        if key not in self.stored.videos:
            raise PaveError(f"the listing does not say where its video of {key} is")
        clip = self.stored.videos[key]
        match = match_frames(clip, self.videos[key], times_s, self.stored.length, self.fps, self.trust_timestamps)
        if match.note:
            notes.append(match.note)
        frames_s = match.times_s[slice(*self.kept)]
        rows = np.flatnonzero(np.isfinite(frames_s)).tolist()
        decoded = read_video(clip.path, frames_s[rows].tolist(), _SAME_FRAME_S) if rows else iter(())
        for t, rgb in zip(rows, decoded, strict=True):
            if rgb is not None:
                yield t, encode_jpeg(rgb, JPEG_QUALITY)

    def _embedded(self, key: str, stored_rows: Ints) -> Iterator[tuple[int, bytes]]:
        frame_of = {row: t for t, row in enumerate(stored_rows.tolist())}
        cells = (cell for batch in self.rows.batches([key]) for cell in batch[key].to_pylist())
        for row, cell in enumerate(cells):
            if row in frame_of and (image := self._image_in(cell)):
                yield frame_of[row], image

    def _image_in(self, cell: object) -> bytes | None:
        """Return the image that a cell holds or names the file of, if any. The path may be from another computer."""
        if not isinstance(cell, dict):
            return cell if isinstance(cell, bytes) else None
        if cell.get("bytes"):
            return bytes(cell["bytes"])
        path = Path(cell.get("path") or "")
        if path.is_absolute() and "images" in path.parts:
            path = Path("images", str(path).rpartition("/images/")[2])
        inside = not path.is_absolute() and ".." not in path.parts
        return (self.root / path).read_bytes() if inside and (self.root / path).is_file() else None

    def _ticks(self, table: pa.Table, times_s: Floats, action: Floats) -> list[Tick]:
        taken = _flags(table, self.columns.takeover if self.tags.source == "policy" else None)
        late = np.diff(times_s, prepend=times_s[0]) > MAX_INTERVAL_PERIODS / self.profile.rate_hz
        breaks = late | after_gap(table) | _restarts(table)
        rejected = {row - self.kept[0] for row in self.rejected}
        return [
            Tick(
                time_ns=round(float(times_s[t]) * 1e6) * 1000,
                source=Source.CORRECTION.value if taken[t] else self.tags.source,
                action=action[t],
                action_asked=action[t],
                breaks=bool(breaks[t]),
                fault="the dataset marks it as not valid" if t in rejected else "",
            )
            for t in range(len(table))
        ]

    def _flag_notes(self, table: pa.Table) -> list[str]:
        notes = []
        if self.tags.source != "policy" and len(set(_flags(table, self.columns.takeover))) > 1:
            notes.append(f"{self.columns.takeover} marks takeovers, so a policy acted too; give --source policy")
        restarts = np.flatnonzero(_restarts(table)).tolist()
        if restarts:
            starts = "; ".join(map(str, restarts))
            notes.append(f"it goes on after {_DONE}; `pave dataset edit --split '{starts}'` makes episodes of it")
        return notes


def _flags(table: pa.Table, name: str | None) -> Bools:
    return np.asarray(floats_of(table, name)[:, 0] > 0) if name else np.zeros(len(table), bool)


def _restarts(table: pa.Table) -> Bools:
    """Mark the rows that start a new attempt: the previous row has `next.done` set, and this one does not."""
    done = _flags(table, _DONE if _DONE in table.column_names else None)
    return np.asarray(np.diff(done.astype(int), prepend=0) < 0)


def _numbers(table: pa.Table, part: Numbers) -> Floats:
    values = floats_of(table, part.feature)
    if values.shape[1] != part.size:
        raise PaveError(f"its {part.feature} has {values.shape[1]} numbers a row, and the metadata says {part.size}")
    values = values[:, part.indices]
    return np.asarray(values * part.scale + part.offset) if part.scale else values


def _optional(table: pa.Table, part: Numbers | None, size: int) -> Floats:
    return _numbers(table, part) if part else np.full((len(table), size), np.nan)
