"""A LeRobot dataset as the inputs of a conversion: one for each episode, or for each task within an episode."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from pave_core.episode import Kind
from pave_core.errors import PaveError
from pave_core.io.files import file_digest, key_of, read_json, validate
from pave_core.profile import Profile
from pave_train.data.convert.conversion import Report
from pave_train.data.convert.tags import Tags, missing_options
from pave_train.data.edit_log import READING_MARK
from pave_train.data.formats.lerobot.columns import NONE, Choices, Features, placeholders
from pave_train.data.formats.lerobot.episode import LeRobotInput
from pave_train.data.formats.lerobot.layout import SIDECAR, Listing, Sidecar, StoredEpisode, read_listing
from pave_train.data.formats.lerobot.names import read_modality
from pave_train.data.formats.lerobot.rows import survey_rows, with_undeclared_flags
from pave_train.data.formats.lerobot.tasks import Stretch, Tasks
from pave_train.data.formats.lerobot.video_frames import Neighbours, neighbours

_READER_VERSION = 2
"""Increase this when some dataset would be read differently; its episodes are then converted again."""
_VALIDITY = "annotation.human.validity"
_REWARD = "next.reward"
_VERDICTS = {"success": True, "true": True, "failure": False, "false": False}


def lerobot_inputs(
    root: Path,
    profile: Profile | None,
    given: dict[str, object],
    choices: Choices,
    report: Report,
    existing: Profile | None = None,
) -> list[LeRobotInput]:
    """List a dataset's episodes.

    Args:
        root: The dataset's folder.
        profile: The robot; None for the one that the dataset describes.
        given: Those fields of `Tags` that the user set.
        choices: What the user says where the dataset does not.
        report: Gets the episodes that cannot be imported, and notes on the whole dataset.
        existing: The profile of the dataset that they are to join, if that has one.
    """
    listing = read_listing(root)
    report.failed.update(listing.faults)
    if not listing.episodes:
        raise PaveError("it lists no episodes")
    source = _Source(root, listing, profile, given, choices, existing)
    notes = source.notes()
    if notes:
        report.notes[str(root)] = notes
    inputs = []
    for episode in listing.episodes.values():
        if episode.index not in listing.info.discarded_episode_indices:
            with report.noting(source.name(episode)):
                inputs += source.inputs(episode, report)
    return inputs


class _Source:
    """A dataset, and how its user wants it read."""

    def __init__(
        self,
        root: Path,
        listing: Listing,
        profile: Profile | None,
        given: dict[str, object],
        choices: Choices,
        existing: Profile | None,
    ) -> None:
        self._root = root
        self._listing = listing
        self._given = given
        self._choices = choices
        self._sidecar = _read_sidecar(root, listing)
        self._digest = cache(lambda path: file_digest(path) if path.is_file() else "")

        info = with_undeclared_flags(listing)
        features = Features(info, read_modality(root), choices)
        stated = profile or (self._sidecar.profile if self._sidecar else None)
        own = stated or features.own_profile(self._absent_cameras())
        self._inferred = stated is None
        self._profile = existing if self._inferred and existing and _same_robot(own, existing) else own
        self._columns = features.columns(
            self._profile,
            inferred=self._inferred and (self._profile == own or _is_nameless(self._profile)),
            # PAVE exports numbers in the profile's units.
            scaled_by_profile=profile is not None and self._sidecar is None,
        )
        self._loses_names = _is_nameless(self._profile) and not _is_nameless(own)
        self._check_given()

        self._tasks = Tasks(root, info.shares_files)
        self._task_column = features.task_column()
        surveyed = [name for name in (self._task_column, self._columns.outcome, _VALIDITY, _REWARD) if name]
        self._survey = survey_rows(root, listing, surveyed)
        self._neighbours = {
            key: neighbours(listing.episodes.values(), key, info.fps)
            for key in self._columns.cameras.values()
            if info.features[key].dtype == "video"
        }
        self._any_success = any(self._success(episode, Stretch("")) for episode in listing.episodes.values())

    def _absent_cameras(self) -> list[str]:
        """Return the cameras that the metadata describes but that have no video file, unless all cameras lack one."""
        episodes = self._listing.episodes.values()
        cameras = {key: feature for key, feature in self._listing.info.features.items() if feature.holds_images}
        absent = [
            key
            for key, feature in cameras.items()
            if feature.dtype == "video"
            and not any(key in episode.videos and episode.videos[key].path.exists() for episode in episodes)
        ]
        return absent if len(absent) < len(cameras) else []

    def _check_given(self) -> None:
        listed = any(episode.success is not None for episode in self._listing.episodes.values())
        states_outcome = self._columns.outcome or (listed and self._choices.features.get("outcome") != NONE)
        needed = ("source",) if states_outcome else ("source", "outcome")
        if self._sidecar is None and (missing := missing_options(self._given, needed)):
            unsaid = "who acted" if states_outcome else "who acted and how it ended"
            raise PaveError(f"this LeRobot dataset does not say {unsaid}, so give {missing}")

    def notes(self) -> list[str]:
        """Say what was guessed, and what of the dataset is not used."""
        info = self._listing.info
        notes = list(self._columns.notes)
        if self._loses_names:
            notes.append("the dataset that it joins has no names for its numbers, so they were taken in order")
        unused = [k for k, f in info.features.items() if f.holds_images and k not in self._columns.cameras.values()]
        if self._inferred and unused:
            notes.append(f"left out, as depth maps or without any video: {', '.join(unused)}")
        if info.discarded_episode_indices:
            notes.append(f"{len(info.discarded_episode_indices)} episodes that it calls discarded are left out")
        unlisted = self._survey.rows.keys() - self._listing.episodes.keys()
        if unlisted:
            notes.append(f"{len(unlisted)} episodes have rows but are not listed, and are left out")
        elif (info.total_episodes or 0) > len(self._listing.episodes) + len(self._listing.faults):
            notes.append(f"it counts {info.total_episodes} episodes, but lists only {len(self._listing.episodes)}")
        others = sorted((info.splits or {}).keys() - {"train"})
        if others:
            notes.append(f"as in LeRobot, the episodes of its splits {', '.join(others)} are taken like the rest")
        rewarded = {any(map(_verdict, values.get(_REWARD, ()))) for values in self._survey.values.values()}
        if len(rewarded) > 1 and not self._columns.outcome:
            notes.append(f"only some episodes have a reward; if the others failed, give --feature outcome={_REWARD}")
        for part, numbers in (("state", self._columns.state), ("action", self._columns.action)):
            if numbers.scale:
                changed = sum(pair != (1, 0) for pair in zip(numbers.scale, numbers.offset, strict=True))
                notes.append(f"{changed} of the {len(numbers.scale)} numbers of the {part} were scaled or offset")
        return notes

    def name(self, episode: StoredEpisode) -> str:
        """Return an episode's name, as shown to the user."""
        return f"{self._root.absolute()}#{episode.index}"

    def inputs(self, episode: StoredEpisode, report: Report) -> list[LeRobotInput]:
        """Return an input for each stretch of rows with one instruction. A stretch with none fails in `report`."""
        if episode.index not in self._survey.rows:
            raise PaveError(self._survey.unreadable.get(episode.data, f"{episode.data}: has no row of this episode"))
        stretches = [Stretch("")]
        if not self._given.get("instruction") or "task" not in self._given:
            stretches = self._stretches(episode)
        inputs = []
        for stretch in stretches:
            name = self.name(episode) + (f".{stretch.start}" if stretch.stop else "")
            with report.noting(name):
                inputs.append(self._input(name, episode, stretch, last=stretch is stretches[-1]))
        return inputs

    def _stretches(self, episode: StoredEpisode) -> list[Stretch]:
        cells = self._survey.values[episode.index].get(self._task_column or "")
        if not self._given.get("instruction"):
            return self._tasks.stretches(episode, cells)
        # One instruction for all rows keeps the episode whole. The dataset's words only name its task.
        words = self._tasks.text(cells[0]) if cells else None
        return [Stretch(words or next(iter(episode.tasks), ""))]

    def _input(self, name: str, episode: StoredEpisode, stretch: Stretch, last: bool) -> LeRobotInput:
        piece = self._sidecar.episodes[episode.index] if self._sidecar else None
        exported: dict[str, object] = {}
        if piece:
            exported = piece.facts.model_dump(mode="json", include={"task", "outcome", "round"})
            exported["source"] = "policy" if piece.facts.kind == Kind.ROLLOUT else "demonstration"
        notes = []
        words = stretch.words if stretch.words.strip() else self._given.get("instruction") or self._given.get("task")
        if not words:
            raise PaveError("its task is empty; --instruction gives words to every episode, --task only to such ones")
        if stretch.stop:
            notes.append("the task changes within its episode, so each task's rows became an episode of their own")
        elif episode.tasks and stretch.words.strip() and stretch.words not in episode.tasks:
            notes.append("its rows name another task than the listing does, and the rows' was taken")
        fields = {"task": words, "instruction": words} | exported | self._given
        if piece is None:
            fields["outcome"] = self._outcome(episode, stretch, last, notes)
        tags = validate(Tags, fields, f"episode {episode.index}")

        rows = self._survey.rows[episode.index]
        validity = self._survey.values[episode.index].get(_VALIDITY, [])
        rejected = tuple(t for t, cell in enumerate(validity) if (self._tasks.text(cell) or "valid").lower() != "valid")
        videos = {key: found.get(episode.index, Neighbours()) for key, found in self._neighbours.items()}
        clips = [clip for key, clip in episode.videos.items() if key in videos]
        # This hash names the recording in episodes and edits that are already stored, so what it covers is fixed.
        listed = dict.fromkeys(("task", "instruction"), episode.tasks[0]) if episode.tasks else {}
        files = [episode.data, *(clip.path for clip in clips)]
        origin = key_of([self._digest(file) for file in files], episode.index, episode.length, listed | exported)
        reading = key_of(
            _READER_VERSION,
            [self._digest(file) for file in rows.files],
            [(clip.start_s, clip.end_s) for clip in clips],
            self._listing.info.fps,
            self._columns,
            stretch,
            rejected,
            tags,
        )
        return LeRobotInput(
            name=name,
            root=self._root,
            stored=episode,
            rows=rows,
            kept=(stretch.start, stretch.stop),
            rejected=rejected,
            fps=self._listing.info.fps,
            videos=videos,
            trust_timestamps=self._choices.trust_timestamps,
            profile=self._profile,
            columns=self._columns,
            tags=tags,
            tags_key=key_of(self._given, self._choices),
            piece=piece,
            key=f"{origin}{READING_MARK}{reading}",
            notes=tuple(notes),
        )

    def _success(self, episode: StoredEpisode, stretch: Stretch) -> bool | None:
        """Return whether a stretch succeeded, or None if the dataset does not say.

        As in LeRobot's evaluation, a success on any row counts for the whole.
        """
        if self._choices.features.get("outcome") == NONE:
            return None
        cells: Sequence[object] = self._survey.values.get(episode.index, {}).get(self._columns.outcome or "", [])
        verdicts = {_verdict(cell) for cell in cells[stretch.start : stretch.stop]} - {None}
        return any(verdicts) if verdicts else _verdict(episode.success)

    def _outcome(self, episode: StoredEpisode, stretch: Stretch, last: bool, notes: list[str]) -> object:
        """Return a stretch's outcome. What the dataset says of one episode overrides `--outcome`, which is for all."""
        given = self._given.get("outcome")
        rollout = self._given.get("source") == "policy"
        success = self._success(episode, stretch)
        if not last and not (success and self._columns.outcome):
            # The outcome at an episode's end says nothing of its earlier tasks.
            success = None if rollout else self._success(episode, Stretch(""))
            given = "unknown" if rollout else given
        if success is None:
            return given or "unknown"
        where = self._columns.outcome or "the listing"
        if not rollout and not self._any_success:
            # Many sets of demonstrations have such a column and never fill it in.
            if given is None:
                raise PaveError(f"{where} is false in every demonstration, so it may be unused; give --outcome")
            notes.append(f"{where} is false in every demonstration, so --outcome was taken instead")
            return given
        stated = "success" if success else "failure"
        if given not in (None, "unknown", stated):
            notes.append(f"{where} says {stated}, which goes before --outcome; `--feature outcome=none` ignores it")
        return stated


def _verdict(cell: object) -> bool | None:
    if isinstance(cell, str):
        return _VERDICTS.get(cell.strip().lower())
    return cell > 0 if isinstance(cell, int | float) and not math.isnan(cell) else None


def _read_sidecar(root: Path, listing: Listing) -> Sidecar | None:
    if not (root / SIDECAR).is_file():
        return None
    sidecar = read_json(Sidecar, root / SIDECAR)
    exported = set(range(len(sidecar.episodes)))
    if listing.episodes.keys() - exported or (exported - listing.episodes.keys() and not listing.faults):
        raise PaveError(f"{SIDECAR} describes other episodes than the dataset now has; delete that file")
    return sidecar


def _is_nameless(profile: Profile) -> bool:
    return list(profile.state_names) == placeholders("state", profile.state_size)


def _same_robot(own: Profile, existing: Profile) -> bool:
    """Return whether `existing` has the cameras of `own`, and either its names in any order or no names at all."""
    names = [(sorted(profile.state_names), sorted(profile.action_names)) for profile in (own, existing)]
    return own.cameras.keys() == existing.cameras.keys() and (names[0] == names[1] or _is_nameless(existing))
