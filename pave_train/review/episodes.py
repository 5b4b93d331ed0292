"""What the review page is told of an episode. Frames are numbered as before any trim, as edits number them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from pave_core.episode import Outcome, Source
from pave_core.errors import noting
from pave_core.io.files import read_json
from pave_train.data.curate.edit_requests import describe_change, sheet_row
from pave_train.data.curate.groups import groups_of
from pave_train.data.dataset import Episode
from pave_train.data.edits import Edit, in_force, taken_back
from pave_train.data.masks import MaskSettings, episode_masks
from pave_train.evaluation.offline.record import OfflineEvaluation, read_offline
from pave_train.labelling.store import read_label_rows
from pave_train.workspace.folders import Workspace
from pave_train.workspace.results import LABEL_RECORD, LabelRecord, read_actor_record

Json = dict[str, Any]

_FINAL_FRAMES = 3
_SUCCESS_VALUE = -0.25
"""The value above which a critic expects success: halfway between a success's final return, 0, and a failure's.

A failure ends with a return of -0.5 or less.
"""


class RoundLabels:
    """The labels of each round of a workspace, as they were when the review began."""

    def __init__(self, workspace: Workspace | None) -> None:
        self._rows: dict[int, dict[str, Json]] = {}
        self.unreadable: list[str] = []
        self.masks = MaskSettings()
        """The mask settings of the newest labels, or else of the base actor, or else the paper's."""
        if workspace and workspace.round(0).actor.exists():
            with noting(self.unreadable):
                self.masks = read_actor_record(workspace.round(0).actor).preset.masks
        for folder in workspace.labelled_rounds() if workspace else ():
            with noting(self.unreadable):
                self.masks = read_json(LabelRecord, folder.labels / LABEL_RECORD).preset.masks
                self._rows[folder.number] = read_label_rows(folder.labels)

    def of(self, episode: Episode, log: Sequence[Edit]) -> list[Json]:
        """Return an episode's labels, values and advantages from each round that labelled it.

        `log` holds the episode's edits. Labels from before an edit are still returned, at the frames that they had
        then, and are marked as outdated.
        """
        found = []
        for number, rows in self._rows.items():
            row = rows.get(episode.facts.id)
            if row is None:
                continue
            earlier = (episode.with_edits(in_force(log[:count])) for count in range(len(log), -1, -1))
            labelled = next((each for each in earlier if each.key == row["episode_key"]), None)
            if labelled:
                first = labelled.rows.start
                curves = {name: _curve(row[name], first) for name in ("value", "advantage")}
                outdated = labelled.key != episode.key
                found.append(
                    {"round": number, "outdated": outdated, "labels": _runs(row["condition"], first), **curves}
                )
        return found

    def disagrees(self, episode: Episode) -> bool:
        """Return whether the newest critic that scored an episode expected the opposite outcome at its end."""
        outcome = episode.facts.outcome
        scored = [rows[episode.facts.id] for rows in self._rows.values() if episode.facts.id in rows]
        if not scored or outcome not in (Outcome.SUCCESS, Outcome.FAILURE):
            return False
        values = np.array(scored[-1]["value"], float)
        final = values[np.isfinite(values)][-_FINAL_FRAMES:]
        if not len(final):
            return False
        expects_success = bool(final.mean() > _SUCCESS_VALUE)
        return expects_success != (outcome == Outcome.SUCCESS)


class RoundPredictions:
    """What each round's policy answered on held-out demonstrations, as stored when the review began."""

    def __init__(self, workspace: Workspace | None) -> None:
        self._evaluations: list[OfflineEvaluation] = []
        self.unreadable: list[str] = []
        for folder in workspace.rounds() if workspace else ():
            with noting(self.unreadable):
                evaluation = read_offline(folder)
                if evaluation:
                    self._evaluations.append(evaluation)
        self.episode_ids = {chunk.episode_id for each in self._evaluations for chunk in each.chunks}

    def of(self, episode: Episode) -> Json | None:
        """Return an episode's recorded actions with their names, and each round's chunks. None if no round has any."""
        rounds = [
            {"round": each.round, "chunks": [chunk.model_dump(include={"frame", "actions"}) for chunk in chunks]}
            for each in self._evaluations
            if (chunks := each.chunks_of(episode))
        ]
        if not rounds:
            return None
        recorded = [_curve(column.tolist(), 0) for column in episode.unedited().action.T]
        return {"names": list(self._evaluations[-1].actions), "recorded": recorded, "rounds": rounds}


def summary(episode: Episode, labels: RoundLabels) -> Json:
    """Make an episode's row of the list."""
    facts = episode.facts
    return {
        **facts.model_dump(mode="json", include={"id", "kind", "task", "instruction", "round", "outcome", "reason"}),
        "bag": episode.provenance.bag,
        "rescued": episode.rescued,
        "stopped": episode.stopped,
        "spilled": episode.spilled,
        "causes": episode.causes,
        "edited": bool(episode.edits),
        "groups": sorted(group.value for group in groups_of(episode)),
        "disagrees": labels.disagrees(episode),
    }


def details(episode: Episode, labels: RoundLabels, log: Sequence[Edit]) -> Json:
    """Return all that the page shows while an episode plays. `log` has all its edits, including undone ones."""
    stored = episode.unedited()
    first = episode.rows.start
    masks = episode_masks(episode, labels.masks)
    untrimmed = episode.untrimmed()
    verdicts = np.where(untrimmed.correction_kept, "keep", "reject")
    trains = {"action": masks.chunk, "prediction": masks.local | masks.relative_weight.any(1), "value": masks.value}
    return {
        **summary(episode, labels),
        "policy_id": episode.facts.policy_id,
        "form": {name: sheet_row(episode)[name] for name in ("outcome", "exclude")},
        "seconds": ((stored.time_ns - stored.time_ns[0]) / 1e9).round(3).tolist(),
        "trim": [first, episode.rows[-1]],
        "source": _runs(untrimmed.source),
        "corrections": _runs(np.where(untrimmed.source == Source.CORRECTION, verdicts, "")),
        "invalid": _runs(untrimmed.invalid_reason),
        "trains": {name: _runs(np.where(mask, name, ""), first) for name, mask in trains.items()},
        "events": [event.model_dump(mode="json") for event in stored.events],
        "rounds": labels.of(episode, log),
        "edits": _history(log),
    }


def _history(log: Sequence[Edit]) -> list[Json]:
    """List an episode's edits. `taken_back_by` is the number of the undo or reset that keeps one from counting."""
    takers = taken_back(log)
    return [
        {
            "number": edit.number,
            "time": edit.time.isoformat(),
            "author": edit.author,
            "what": describe_change(edit.change, edit.reason),
            "is_undo": edit.change.undo is not None,
            "taken_back_by": takers[edit.id].number if edit.id in takers else None,
        }
        for edit in log
    ]


def _runs(words: Iterable[object], first: int = 0) -> list[tuple[int, int, str]]:
    """Return the first frame, the last frame and the word of each run of equal words, skipping empty words."""
    runs = []
    for word, run in groupby(map(str, words)):
        last = first + sum(1 for _ in run) - 1
        if word:
            runs.append((first, last, word))
        first = last + 1
    return runs


def _curve(values: Sequence[float | None], first: int) -> list[float | None]:
    return [None] * first + [None if value is None or not np.isfinite(value) else round(value, 4) for value in values]
