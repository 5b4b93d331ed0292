"""Turning what a user types, as options or in a CSV file, into edits that fit the dataset."""

from __future__ import annotations

import re
import sys
import uuid
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from itertools import pairwise
from typing import Any, get_args

import numpy as np

from pave_core.episode import Kind, Outcome, Source
from pave_core.errors import PaveError, choices_hint
from pave_core.io.files import DamagedFileError
from pave_core.io.progress import console
from pave_core.io.settings import fold
from pave_core.io.sheets import Row, list_faults
from pave_core.io.tables import printable
from pave_train.data.dataset import Dataset, Episode, parts_of
from pave_train.data.edit_log import Request, edits_in_force, read_edits
from pave_train.data.edits import (
    AS_RECORDED,
    PART_MARK,
    Cause,
    Change,
    Edit,
    EditReference,
    Span,
    in_force,
    split_of,
    taken_back,
    takeovers_of,
)

SHOWN_ONLY = ("bag", "kind", "round", "frames")
"""The CSV columns that only inform the reader, and cannot be edited."""
COLUMNS = (
    "episode",
    *SHOWN_ONLY,
    "outcome",
    "task",
    "instruction",
    "takeover",
    "corrections",
    "split",
    "trim",
    "mask",
    "exclude",
    "cause",
    "spill",
    "reset",
    "reason",
    "as_of",
)
_MIN_ID_PREFIX = 4
_YES = ("yes", "true", "y", "1", "x")
_NO = ("no", "false", "n", "0")
_RANGE = re.compile(r"([0-9]{1,9})?(\.\.\.?|…|-|\N{EN DASH})([0-9]{1,9})?|([0-9]{1,9})")


def plan_edits(dataset: Dataset, rows: Sequence[Row]) -> list[Request]:
    """Return the edits that `rows` ask for, without logging them. Values that an episode already has are left out.

    If any rows are faulty, one `PaveError` reports their faults together.
    """
    finder = _Finder(dataset)
    log = read_edits(dataset.path)
    requests = []
    faults = []
    said: dict[tuple[str, str], tuple[str, object]] = {}
    current: dict[str, Episode] = {}
    edits = edits_in_force(dataset.path)
    for place, cells in rows:
        try:
            episode = finder.find(cells.get("episode", ""))
            episode = current.get(episode.facts.id, episode)
            values = _parse(_touched(cells, episode, log), episode, dataset)
            # Masks, takeovers and verdicts on some frames add up over rows. Other columns have one value per episode.
            additive = {"mask", "takeover"}
            if "corrections_in" in values:
                additive |= {"corrections", "corrections_in"}
            for name in values.keys() - additive:
                other_place, other = said.setdefault((episode.facts.id, name), (place, values[name]))
                if other != values[name]:
                    raise PaveError(f"{name}: contradicts {other_place.rpartition(': ')[2]}")
            reason = cells.get("reason", "")
            change = _news(values, episode, reason)
            if change != Change():
                edited = current[episode.facts.id] = _with(episode, change, reason)
                for part in parts_of(edited, edits):
                    _check(part)
                requests.append(Request(episode.facts.id, change, reason))
        except PaveError as error:
            faults.append(f"{place}: {error}")
    if faults:
        raise PaveError(f"{list_faults(faults)}\nnothing was changed")
    return requests


def plan_undo(dataset: Dataset, number: int, reason: str = "", episode_id: str | None = None) -> Request:
    """Plan to take back the one edit of that number, unless the episode would make no sense without it.

    `episode_id` narrows the search to one episode's edits.
    """
    log = [edit for edit in read_edits(dataset.path) if episode_id in (None, edit.episode_id)]
    target = next((edit for edit in reversed(log) if edit.number == number), None)
    if target is None:
        raise PaveError(f"{dataset.path}: has no edit {number}; `pave dataset edit --log` lists them")
    own = [edit for edit in log if edit.episode_id == target.episode_id]
    taker = taken_back(own).get(target.id)
    if taker is not None:
        raise PaveError(f"{dataset.path}: edit {number} has been taken back already, by edit {taker.number}")
    change = Change(undo=EditReference(id=target.id, number=number))
    try:
        episode = _Finder(dataset).find(target.episode_id)
        undone = episode.with_edits(in_force([*own, _trial_edit(episode, change, reason)]))
        for part in parts_of(undone, edits_in_force(dataset.path)):
            _check(part)
    except PaveError as error:
        raise PaveError(f"edit {number} cannot be undone on its own: {error}") from None
    return Request(target.episode_id, change, reason)


def sheet_rows(dataset: Dataset) -> list[dict[str, object]]:
    """Return the rows of a CSV file for the user to edit, one for each episode.

    The column `as_of` holds the number of the latest edit, by which cells that were left alone are recognised later.
    """
    as_of = max((edit.number for edit in read_edits(dataset.path)), default=0)
    return [sheet_row(episode) | {"as_of": as_of} for episode in dataset]


def _touched(cells: Mapping[str, str], episode: Episode, log: Sequence[Edit]) -> Mapping[str, str]:
    """Return the cells that the user changed since the CSV was written, so that an old CSV undoes no later edit."""
    if "as_of" not in cells:
        return cells
    if not re.fullmatch(r"[0-9]{1,9}(\.0)?", cells["as_of"]):
        raise PaveError(f"as_of: {cells['as_of']!r} is not as it was written")
    as_of = int(float(cells["as_of"]))
    then = in_force([edit for edit in log if edit.episode_id == episode.facts.id and edit.number <= as_of])
    written, now = (
        {name: " ".join(str(value).split()) for name, value in sheet_row(each).items()}
        for each in (episode.with_edits(then), episode)
    )
    touched = {name: text for name, text in cells.items() if text != written.get(name)}
    for name in sorted(cells.keys() - touched.keys()):
        if written[name] != now[name]:
            console.print(printable(f"{episode.facts.id}: {name} was edited since the sheet was written, and stays"))
    if "outcome" in touched and not written["outcome"] and "exclude" in cells:
        touched["exclude"] = cells["exclude"]  # A new outcome alone would take back the operator's discard.
    return touched


def sheet_row(episode: Episode) -> dict[str, object]:
    """Return the CSV row that describes an episode as it is now. Read back unchanged, it edits nothing."""
    facts = episode.facts
    stored = episode.unedited()
    outcome = _with(episode, Change(exclude=False), "").facts.outcome
    whole = episode.untrimmed()
    verdicts = set(whole.correction_kept[whole.source == Source.CORRECTION].tolist())
    return {
        "episode": facts.id,
        **dict(zip(SHOWN_ONLY, (episode.provenance.bag, facts.kind.value, facts.round, len(stored)), strict=True)),
        "outcome": "" if outcome == Outcome.DISCARDED else outcome.value,
        "task": facts.task,
        "instruction": facts.instruction,
        "takeover": "; ".join(map(str, takeovers_of(episode.edits))),
        "corrections": ("keep" if verdicts.pop() else "reject") if len(verdicts) == 1 else "",
        "split": "; ".join(map(str, split_of(episode.edits))),
        "trim": (f"{episode.rows[0]}..{episode.rows[-1]}" if len(episode) < len(stored) else ""),
        "mask": "; ".join(str(span) for edit in episode.edits for span in edit.change.mask),
        "exclude": "yes" if facts.outcome == Outcome.DISCARDED else "no",
        "cause": "; ".join(episode.causes),
        "spill": "yes" if episode.spilled else "no",
    }


def describe_change(change: Change, reason: str) -> str:
    """Describe an edit in a few words."""
    parts = []
    for name in change.model_dump(exclude_defaults=True, exclude={"step_limit"}):
        value = getattr(change, name)
        if isinstance(value, bool):
            value = "yes" if value else "no"
        words = (" ".join(map(str, value)) or "none") if isinstance(value, tuple) else value
        parts.append(f"{name.replace('_', ' ')} {words}")
    words = ", ".join(parts) or "note"
    return f"{words} ({reason})" if reason else words


class _Finder:
    """A lookup of episodes by id, id prefix or bag name. A part is named as `ANY_OF_THOSE@FRAME`."""

    def __init__(self, dataset: Dataset) -> None:
        self._by_id = {episode.path.stem.lower(): episode for episode in dataset.recordings}
        self._parts = {episode.path.stem.lower(): episode for episode in dataset if PART_MARK in episode.path.stem}
        self._by_bag: dict[str, list[Episode]] = defaultdict(list)

    def find(self, name: str) -> Episode:
        if not name:
            raise PaveError("episode: is empty")
        key = name.lower()
        episode = self._by_id.get(key)
        if episode:
            return episode
        recording, _, first = name.rpartition(PART_MARK)
        if self._parts and recording and first.isdecimal():
            part_id = f"{self.find(recording).path.stem}{PART_MARK}{first}".lower()
            if part_id not in self._parts:
                raise PaveError(f"episode: no part is called {name!r}; {choices_hint(part_id, self._parts)}")
            return self._parts[part_id]
        if not self._by_bag:  # Built only when needed, since it opens every episode's file.
            for each in self._by_id.values():
                with suppress(DamagedFileError):  # It must not keep the others from being edited.
                    self._by_bag[each.provenance.bag.lower()].append(each)
        found = self._by_bag.get(key.rstrip("/").rpartition("/")[2]) or [
            episode for known, episode in self._by_id.items() if len(key) >= _MIN_ID_PREFIX and known.startswith(key)
        ]
        if len(found) == 1:
            return found[0]
        if found:
            raise PaveError(f"episode: {name!r} fits {len(found)} episodes; give its id, such as {found[0].facts.id}")
        names = [*self._by_id, *(each[0].provenance.bag for each in self._by_bag.values())]
        raise PaveError(f"episode: no episode or bag is called {name!r}; {choices_hint(name, names)}")


def _parse(cells: Mapping[str, str], episode: Episode, dataset: Dataset) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for column, text in cells.items():
        if column == "outcome":
            values[column] = _word(column, text, ("success", "failure", "unknown", "invalid"))
        elif column in ("exclude", "reset", "spill"):
            values[column] = _word(column, text, _YES + _NO) in _YES
        elif column == "cause":
            words = (_word(column, part, ("none", *get_args(Cause))) for part in re.findall(r"[^\s,;]+", text))
            values[column] = tuple(dict.fromkeys(word for word in words if word != "none"))
        elif column == "task":
            values[column] = next((name for name in dataset.profile.tasks if fold(name) == fold(text)), text)
        elif column == "instruction":
            values[column] = text
        elif column == "corrections":
            verdict, *frames = text.split(maxsplit=1)
            values[column] = _word(
                column, {"kept": "keep", "rejected": "reject"}.get(fold(verdict), verdict), ("keep", "reject")
            )
            if frames:
                values["corrections_in"] = _one_span(column, frames[0], episode)
        elif column == "trim":
            values[column] = _one_span(column, ".." if fold(text) == "none" else text, episode)
        elif column == "mask":
            values[column] = _spans(column, text, episode)
        elif column == "takeover":
            values[column] = () if fold(text) == "none" else _takeovers(text, episode)
        elif column == "split":
            values[column] = () if fold(text) == "none" else _parts(text, episode)
    if "task" in values and values["task"] != episode.facts.task:
        task = dataset.profile.tasks.get(values["task"])
        values["step_limit"] = task.step_limit if task else 0
    return values


def _word(column: str, text: str, words: Collection[str]) -> str:
    word = fold(text).removeprefix("hardware_")
    if word not in words:
        raise PaveError(f"{column}: {text!r} is not known; {choices_hint(text, words)}")
    return word


def _spans(column: str, text: str, episode: Episode) -> tuple[Span, ...]:
    time_ns = episode.unedited().time_ns
    spans = []
    if re.search(r"[0-9],[0-9]{3}\b", text):
        raise PaveError(f"{column}: {text!r} could be one number or two; leave out the comma, or put a space after it")
    for part in re.split(r"[\s,;]+", re.sub(r"\s*(\.\.+|…|-|\N{EN DASH})\s*", r"\1", text.strip(" ,;"))):
        match = _RANGE.fullmatch(part)
        if not match or (match[2] == "-" and not (match[1] and match[3])):
            raise PaveError(
                f"{column}: {part!r} is no range of frames; write FIRST..LAST, which no spreadsheet takes for a date"
            )
        first = int(match[1] or match[4] or 0)
        last = int(match[3] or match[4] or len(time_ns) - 1)
        if not first <= last < len(time_ns):
            raise PaveError(f"{column}: {part} is not a range within the episode's frames, 0..{len(time_ns) - 1}")
        end = {"last": last, "last_ns": int(time_ns[last])} if match[3] or match[4] else {}
        spans.append(Span(first=first, first_ns=int(time_ns[first]), **end))
    return tuple(spans)


def _takeovers(text: str, episode: Episode) -> tuple[Span, ...]:
    if episode.facts.kind == Kind.DEMONSTRATION:
        raise PaveError("takeover: a demonstration has none; if a policy acted, convert it with --source policy")
    return _spans("takeover", text, episode)


def _parts(text: str, episode: Episode) -> tuple[Span, ...]:
    """Parse a split. Ranges are the parts themselves; single numbers are the frames at which a new part starts."""
    if PART_MARK in episode.path.stem:
        raise PaveError(f"split: this is a part already; split its recording anew, {episode.header.facts.id}")
    spans = sorted(_spans("split", text, episode), key=lambda span: span.first)
    single = [span.first == span.last for span in spans]
    if all(single):
        starts = sorted({0, *(span.first for span in spans)})
        ranges = [f"{first}..{following - 1}" for first, following in pairwise(starts)]
        return _spans("split", " ".join([*ranges, f"{starts[-1]}..{len(episode.unedited()) - 1}"]), episode)
    if any(single):
        raise PaveError(f"split: {text!r} mixes ranges and single frames; write '0..99; 120..300', or '100; 250'")
    for span, following in pairwise(spans):
        if span.last is None or span.last >= following.first:
            raise PaveError(f"split: the parts {span} and {following} overlap")
    return tuple(spans)


def _one_span(column: str, text: str, episode: Episode) -> Span:
    span, *others = _spans(column, text, episode)
    if others or (column == "trim" and text.isdecimal()):
        raise PaveError(f"{column}: {text!r} must be one range of frames, as in 10..200, 10.. or ..200")
    return span


def _news(values: dict[str, Any], episode: Episode, reason: str) -> Change:
    """Return the change that sets those of `values` that the episode does not have yet."""
    if values.pop("reset", False) and episode.edits:
        values["reset"] = True
        episode = episode.with_edits(())
    now = sheet_row(episode)
    stored = episode.unedited()
    if now["exclude"] == "yes" and not now["outcome"] and values.get("exclude") is False and "outcome" not in values:
        raise PaveError("exclude: the operator discarded it; to take it back, give it an outcome")
    same: dict[str, bool] = {
        name: values[name] == now[name] for name in ("outcome", "task", "instruction") if name in values
    }
    if values.get("split") or split_of(episode.edits):
        # The parts of a rollout have no outcome until they are given one, even if that is the recording's.
        same["outcome"] = False
    # A new outcome takes back the operator's discard, unless the same row keeps the episode out.
    revived = not now["outcome"] and "outcome" in values
    same["exclude"] = values.get("exclude") == (now["exclude"] == "yes") and not revived
    same |= {"cause": values.get("cause") == episode.causes, "spill": values.get("spill") == episode.spilled}
    trim = values.get("trim")
    if trim:
        same["trim"] = range(len(stored))[trim.rows(stored.time_ns)] == episode.rows
    if "mask" in values:
        known = [span for edit in episode.edits for span in edit.change.mask]
        values["mask"] = tuple(span for span in values["mask"] if span not in known)
    same["split"] = values.get("split") == split_of(episode.edits)
    if "takeover" in values:
        marked = takeovers_of(episode.edits)
        new = tuple(span for span in values["takeover"] if span not in marked)
        same["takeover"] = not new if values["takeover"] else not takeovers_of(episode.untrimmed().edits)
        values["takeover"] = new
    if "corrections" in values:
        span = values.get("corrections_in")
        whole = episode.untrimmed()
        if "takeover" in values and not same["takeover"]:
            whole = _with(whole, Change(takeover=values["takeover"]), reason)
        if not (whole.source[span.rows(stored.time_ns) if span else slice(None)] == Source.CORRECTION).any():
            raise PaveError("corrections: the episode has no correction" + (f" in {span}" if span else ""))
        verdict = Change(corrections=values["corrections"], corrections_in=span)
        unchanged = np.array_equal(_with(whole, verdict, reason).correction_kept, whole.correction_kept)
        same["corrections"] = same["corrections_in"] = unchanged
    if _returns_to_recorded_outcome(values, episode):
        values["outcome"] = AS_RECORDED
    return Change(**{name: value for name, value in values.items() if not same.get(name)})


def _returns_to_recorded_outcome(values: Mapping[str, Any], episode: Episode) -> bool:
    """Return whether `values` set the outcome that was recorded. The parts of a split recording have none."""
    is_split = PART_MARK in episode.path.stem or values.get("split") or split_of(episode.edits)
    return not is_split and values.get("outcome") == episode.header.facts.outcome


def _with(episode: Episode, change: Change, reason: str) -> Episode:
    return episode.with_edits(in_force([*episode.edits, _trial_edit(episode, change, reason)]))


def _trial_edit(episode: Episode, change: Change, reason: str) -> Edit:
    """Make the edit that a change would become, to see its effect before it is logged."""
    return Edit(
        id=uuid.uuid4().hex,
        number=sys.maxsize,
        time=datetime.now(timezone.utc),
        author="",
        episode_id=episode.facts.id,
        change=change,
        reason=reason,
    )


def _check(episode: Episode) -> None:
    """Raise `PaveError` if an episode, as an edit would leave it, makes no sense."""
    stated = episode.stated_facts
    length = len(episode)
    if stated.kind == Kind.ROLLOUT and 0 < stated.step_limit < length:
        raise PaveError(f"task: {stated.task} has a step limit of {stated.step_limit}, and the episode {length} frames")
    if episode.causes and stated.outcome == Outcome.SUCCESS and not episode.rescued:
        raise PaveError("cause: a success without a takeover has none; change the outcome too, or give the cause none")
