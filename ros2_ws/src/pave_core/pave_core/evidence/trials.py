"""CSV files of trials, with one row for each evaluation episode. `docs/how-to/evaluate.md` describes the columns."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from pave_core.episode import Outcome, Platform, Word
from pave_core.errors import PaveError, choices_hint
from pave_core.io.files import Model, atomic
from pave_core.io.settings import fold
from pave_core.io.sheets import list_faults, read_sheet, sheet_bytes

REQUIRED = ("task", "method", "seed", "outcome")
COLUMNS = (*REQUIRED, "layout", "seconds", "takeovers", "platform", "reason", "policy_id")
PLANNED_TRIALS = "trials.csv"
"""The name of the CSV file that a planned evaluation has once it is finished."""

W = TypeVar("W", bound=Word)


class TrialOutcome(Word):
    """How a trial ended.

    As in the paper's Appendix A.5, a rescue and a task-related stop are failures, and an invalid trial does not count.
    """

    SUCCESS = "success"
    FAILURE = "failure"
    RESCUE = "rescue"
    SAFETY_STOP = "safety_stop"
    INVALID = "invalid"

    @classmethod
    def of(cls, outcome: Outcome, takeovers: int = 0, stopped: bool = False) -> TrialOutcome:
        """Return the verdict on an episode that ended with `outcome`, on the robot or on any simulator.

        An excluded episode is invalid, and any other with a takeover is a rescue. A stop counts as a safety stop if the
        policy was blamed for it. Otherwise the episode's outcome is unknown, and the trial invalid.
        """
        if outcome.excluded:
            return cls.INVALID
        if takeovers:
            return cls.RESCUE
        if outcome == Outcome.UNKNOWN:
            return cls.INVALID
        return cls.SAFETY_STOP if stopped else cls(outcome.value)


class TrialRow(Model):
    """One evaluation trial, as a row of the CSV file. Every table, comparison and promotion is made from these."""

    task: str
    method: str
    seed: str
    """The seed that the policy was trained with."""
    outcome: TrialOutcome
    layout: str = ""
    """The name of the initial scene. Trials of the same layout are paired."""
    seconds: float | None = None
    takeovers: int = 0
    platform: Platform | None = None
    reason: str = ""
    policy_id: str = ""
    """The id of the policy that ran. It is needed only where `method` is a different name."""

    @property
    def succeeded(self) -> bool:
        return self.outcome == TrialOutcome.SUCCESS

    def cells(self) -> dict[str, object]:
        """Return the row as `write_trials` takes it, by column."""
        return self.model_dump(mode="json", exclude_none=True)


def write_trials(path: Path, rows: Iterable[Mapping[str, object]], more_columns: Iterable[str] = ()) -> None:
    """Write trials to a CSV file atomically, with `more_columns` after the standard ones."""
    with atomic(path) as partial:
        partial.write_bytes(sheet_bytes([*COLUMNS, *more_columns], rows))


def read_trials(paths: Iterable[Path]) -> list[TrialRow]:
    """Read the trials of all these CSV files, in order.

    One `PaveError` lists the faulty rows of all files. Names that differ only in case are taken for the same name.
    """
    trials = []
    faults = []
    spelt = dict[tuple[str, str], str]()
    first_in: dict[tuple[str, ...], Path] = {}
    for path in {path.resolve(): path for path in paths}.values():
        rows = read_sheet(path, COLUMNS, "outcome", required=REQUIRED, others=True)
        if not rows:
            raise PaveError(f"{path}: holds no trial")
        for place, cells in rows:
            try:
                trial = _trial({name: unicodedata.normalize("NFKC", text) for name, text in cells.items()})
            except PaveError as error:
                faults.append(f"{place}: {error}")
                continue
            names = {key: getattr(trial, key) for key in ("task", "method", "seed", "layout")}
            if trial.platform == Platform.TWIN and trial.layout and trial.outcome != TrialOutcome.INVALID:
                key = tuple(name.casefold() for name in names.values())
                other = first_in.setdefault(key, path)
                if other != path:
                    faults.append(f"{place}: {other} has this trial too, and the twin's would count twice")
            trials.append(
                trial.model_copy(update={k: spelt.setdefault((k, v.casefold()), v) for k, v in names.items()})
            )
    if faults:
        raise PaveError(list_faults(faults))
    return trials


def _trial(cells: Mapping[str, str]) -> TrialRow:
    missing = [name for name in REQUIRED if name not in cells]
    if missing:
        raise PaveError(f"{missing[0]}: is empty; every row must be one trial, with its own {', '.join(REQUIRED)}")
    outcome = _word("outcome", cells["outcome"], TrialOutcome)
    takeovers = _name(cells.get("takeovers", "0"))
    if not takeovers.isdecimal() or len(takeovers) > 6:
        raise PaveError(f"takeovers: {cells['takeovers'][:40]!r} is no count")
    if int(takeovers) and outcome == TrialOutcome.SUCCESS:
        raise PaveError("outcome: a trial with a takeover is a rescue, not a success")
    return TrialRow(
        task=cells["task"],
        method=cells["method"],
        seed=_name(cells["seed"]),
        outcome=outcome,
        layout=_name(cells.get("layout", "")),
        seconds=_seconds(cells["seconds"]) if "seconds" in cells else None,
        takeovers=max(int(takeovers), outcome == TrialOutcome.RESCUE),
        platform=_word("platform", cells["platform"], Platform) if "platform" in cells else None,
        reason=cells.get("reason", ""),
        policy_id=cells.get("policy_id", ""),
    )


def _word(column: str, text: str, words: type[W]) -> W:
    word = fold(text)
    known = [each.value for each in words]
    if word not in known:
        raise PaveError(f"{column}: {text[:40]!r} is not known; {choices_hint(text, known)}")
    return words(word)


def _name(text: str) -> str:
    """Undo a spreadsheet's formatting of a whole number: decimals, leading zeros or thousands separators."""
    if re.fullmatch(r"[1-9][0-9]{0,2}([,. '][0-9]{3}){2,}|[1-9][0-9]{0,2}[ '][0-9]{3}", text):
        return re.sub(r"\D", "", text)
    if re.fullmatch(r"[0-9][.,][0-9]+E\+[0-9]+", text, re.IGNORECASE):
        raise PaveError(f"{text!r} has been rounded by the spreadsheet; format its column as whole numbers")
    match = re.fullmatch(r"'?0*([0-9]+)([.,]0{1,2})?", text)
    return match[1] if match else text


def _seconds(text: str) -> float:
    if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", text):
        raise PaveError(f"seconds: {text!r} could be read two ways; write it without a comma")
    if re.fullmatch(r"[0-9]{1,2}:[0-9]{2}:[0-9]{2}([.,][0-9]+)?", text):
        hours, minutes, seconds = map(float, text.replace(",", ".").split(":"))
        return 3600 * hours + 60 * minutes + seconds
    match = re.fullmatch(r"\+?(([0-9]{1,6}([.,][0-9]*)?|[.,][0-9]+)([Ee][+-]0?[0-5])?) ?s?", text)
    if not match:
        raise PaveError(f"seconds: {text[:40]!r} is no time; write it as 42.5 or 0:00:42")
    return float(match[1].replace(",", "."))
