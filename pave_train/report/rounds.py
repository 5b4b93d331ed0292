"""Reading each round's stored results, so that one damaged file does not hide the others."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from pave_core.errors import PaveError, noting, reason
from pave_core.evidence.trials import TrialRow
from pave_core.io.files import read_json
from pave_core.seeds import Split
from pave_train.evaluation.offline.record import OfflineEvaluation, read_offline
from pave_train.workspace.folders import Round, Workspace
from pave_train.workspace.results import ActorRecord, Checks, Evaluation, read_actor_record

T = TypeVar("T")

_GIF_START = b"GIF8"
_GIF_END = b";"


@dataclass(frozen=True)
class RoundResults:
    """A trained round's results. Each is None if it is missing, damaged, or of an actor that has been replaced."""

    folder: Round
    actor: ActorRecord
    evaluation: Evaluation | None
    recovery: Evaluation | None
    """The trials with a mishap in each."""
    checks: Checks | None
    offline: OfflineEvaluation | None
    film: bytes | None
    unsound_trials: frozenset[bool]
    """The values of `mishap` for which trials exist, but their record or their CSV is damaged."""

    @property
    def number(self) -> int:
        return self.folder.number

    @property
    def name(self) -> str:
        return round_name(self.number)

    def trials(self, mishap: bool) -> list[TrialRow]:
        """Return the twin's trials as rows to compare. They come from the record, since a CSV has no checksum."""
        evaluation = self.recovery if mishap else self.evaluation
        if evaluation is None:
            return []
        return evaluation.rows(self.name, self.actor.preset.seed, self.actor.interface.rate_hz)


def round_name(number: int) -> str:
    """Return the one name by which the report calls a round and its policy."""
    return f"round {number}"


def with_round_names(text: str, rounds: Mapping[int, RoundResults]) -> str:
    """Replace the ids of these rounds' policies in a text by the names that the report uses."""
    for results in rounds.values():
        text = text.replace(results.actor.policy_id, results.name)
    return text


def read_or_note(faults: list[str], read: Callable[[], T]) -> T | None:
    """Return what `read` returns, or else None, with the reason added to `faults`."""
    with noting(faults):
        return read()
    return None


def read_rounds(workspace: Workspace, split: Split, faults: list[str]) -> dict[int, RoundResults]:
    """Read the rounds whose actor can be read, by number. Every damaged file is named in `faults`."""
    rounds = {}
    for folder in workspace.rounds():
        with noting(faults):
            rounds[folder.number] = _read_round(folder, split, faults)
    return rounds


def _read_round(folder: Round, split: Split, faults: list[str]) -> RoundResults:
    actor = read_actor_record(folder.actor)
    trials: dict[bool, Evaluation | None] = {}
    unsound = set()
    for mishap in (False, True):
        try:
            trials[mishap] = folder.stored_trials(split, mishap)
            _check_sheet(folder, split, mishap, trials[mishap])
        except PaveError as error:
            faults.append(str(error))
            unsound.add(mishap)
    return RoundResults(
        folder=folder,
        actor=actor,
        evaluation=trials.get(False),
        recovery=trials.get(True),
        checks=read_or_note(faults, lambda: _read_checks(folder, actor, split)),
        offline=read_or_note(faults, lambda: read_offline(folder)),
        film=read_or_note(faults, lambda: _read_film(folder)),
        unsound_trials=frozenset(unsound),
    )


def _check_sheet(folder: Round, split: Split, mishap: bool, evaluation: Evaluation | None) -> None:
    """Raise `PaveError` unless the CSV agrees with the record, since `pave stats` and `pave promote` read the CSV."""
    sheet = folder.trials_file(split, mishap).with_suffix(".csv")
    if evaluation is not None and not evaluation.agrees_with(sheet):
        raise PaveError(f"{sheet}: is missing, cut short or changed; `pave eval` writes it again")


def _read_checks(folder: Round, actor: ActorRecord, split: Split) -> Checks | None:
    if not folder.checks.is_file():
        return None
    checks = read_json(Checks, folder.checks)
    return checks if checks.policy_id == actor.policy_id and checks.split == split else None


def _read_film(folder: Round) -> bytes | None:
    """Return a round's GIF, or None if it is missing or older than the actor, since a film names no policy."""
    if not folder.film.is_file() or folder.film.stat().st_mtime < folder.actor.stat().st_mtime:
        return None
    try:
        film = folder.film.read_bytes()
    except OSError as error:
        raise PaveError(f"{folder.film}: {reason(error)}") from None
    if not (film.startswith(_GIF_START) and film.endswith(_GIF_END)):
        raise PaveError(f"{folder.film}: not a GIF, or cut short")
    return film
