"""`attempts.json`, which records what became of each start of a trial, and the two CSV files derived from it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydantic import AwareDatetime, PositiveInt

from pave_core.episode import EpisodeFacts
from pave_core.errors import PaveError, reason
from pave_core.evidence.trials import PLANNED_TRIALS, TrialOutcome, TrialRow, write_trials
from pave_core.io.files import Model, Stored, key_of, locked, read_json, write_json
from pave_ops.evaluation.plan import PLAN, read_plan

ATTEMPTS = "attempts.json"
EXCLUSIONS = "exclusions.csv"
UNFINISHED = "unfinished.csv"
_MORE_COLUMNS = ("trial", "group", "episode", "started", "session", "operator")


class Attempt(Model):
    """One start of a trial. It is written as invalid when it begins, so that no crash can hide it."""

    trial: PositiveInt
    episode: str
    started: AwareDatetime
    session: str
    """An id that all attempts from one run of the console share."""
    operator: str = ""
    outcome: TrialOutcome = TrialOutcome.INVALID
    reason: str = "the console or the controller ended during the trial"
    seconds: float | None = None
    takeovers: int = 0
    struck: TrialOutcome | None = None
    """The outcome that the attempt had before it was discarded."""

    def judged(self, facts: EpisodeFacts, takeovers: int, stopped: bool, seconds: float) -> Attempt:
        """Return the attempt with the outcome that the paper's Appendix A.5 gives its ended episode."""
        outcome = TrialOutcome.of(facts.outcome, takeovers, stopped)
        why = facts.reason or (f"ended as {facts.outcome}, with no reason" if outcome == TrialOutcome.INVALID else "")
        verdict = {"outcome": outcome, "reason": why, "takeovers": takeovers, "seconds": round(seconds, 2)}
        return self.model_copy(update=verdict)

    def discarded(self, why: str) -> Attempt:
        """Return the attempt as invalid, for a discard after its end. Its earlier outcome is kept in `struck`."""
        if self.outcome == TrialOutcome.INVALID:
            return self
        verdict = {"outcome": TrialOutcome.INVALID, "reason": why or "discarded, with no reason"}
        return self.model_copy(update=verdict | {"struck": self.outcome})


class Attempts(Stored):
    """The contents of `attempts.json`."""

    plan_key: str
    attempts: tuple[Attempt, ...]


class Ledger:
    """The plan and the attempts in an evaluation's folder. To write, get one from `claimed`, which holds the lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.plan = read_plan(folder)
        # Bundles may move, and are known by their ids.
        self._key = key_of(self.plan.configurations, self.plan.order, [each.policy_id for each in self.plan.entrants])
        self.attempts: dict[str, Attempt] = {}
        """The attempts by episode id, oldest first."""
        if (folder / ATTEMPTS).exists():
            stored = read_json(Attempts, folder / ATTEMPTS)
            if stored.plan_key != self._key or any(each.trial > len(self.plan.order) for each in stored.attempts):
                raise PaveError(f"{folder / PLAN}: changed since its trials began; put it back, or plan anew")
            self.attempts = {attempt.episode: attempt for attempt in stored.attempts}

    def due(self) -> list[int]:
        """Return the numbers, counted from 1, of the trials that have no valid attempt yet."""
        done = {attempt.trial for attempt in self.attempts.values() if attempt.outcome != TrialOutcome.INVALID}
        return [number for number in range(1, len(self.plan.order) + 1) if number not in done]

    def excluded(self) -> list[Attempt]:
        """Return the invalid attempts, which make up the exclusion log."""
        return [attempt for attempt in self.attempts.values() if attempt.outcome == TrialOutcome.INVALID]

    def save(self, attempts: Sequence[Attempt]) -> None:
        """Replace the stored attempts with these, durably, and then rewrite the CSV files."""
        valid = [self._row(each) for each in attempts if each.outcome != TrialOutcome.INVALID]
        invalid = [self._row(each) for each in attempts if each.outcome == TrialOutcome.INVALID]
        finished = len(valid) >= len(self.plan.order)
        # Nothing takes the unfinished CSV for evidence, so a comparison cannot be broken off while it looks good.
        sheet, outdated = (PLANNED_TRIALS, UNFINISHED) if finished else (UNFINISHED, PLANNED_TRIALS)
        try:
            write_json(self.folder / ATTEMPTS, Attempts(plan_key=self._key, attempts=tuple(attempts)), durable=True)
            write_trials(self.folder / EXCLUSIONS, invalid, [*_MORE_COLUMNS, "struck"])
            write_trials(self.folder / sheet, valid, _MORE_COLUMNS)
            (self.folder / outdated).unlink(missing_ok=True)
        except OSError as error:
            raise PaveError(f"{self.folder}: cannot be written: {reason(error)}") from None

    def _row(self, attempt: Attempt) -> dict[str, object]:
        scene, entrant = self.plan.trial(attempt.trial)
        row = TrialRow(
            task=scene.task,
            method=entrant.method,
            seed=entrant.training_seed,
            outcome=attempt.outcome,
            layout=scene.layout,
            seconds=attempt.seconds,
            takeovers=attempt.takeovers,
            platform=self.plan.platform,
            reason=attempt.reason,
            policy_id=entrant.policy_id,
        )
        return attempt.model_dump(mode="json", exclude_none=True) | row.cells() | {"group": scene.group}


@contextmanager
def claimed(folder: Path) -> Iterator[Ledger]:
    """Lock an evaluation's folder and yield its ledger. Raises `PaveError` if its trials are being run already."""
    read_plan(folder)
    with locked(folder, "its trials are being run already"):
        ledger = Ledger(folder)
        if ledger.attempts:  # A crash may have come between writing the attempts and writing their CSV files.
            ledger.save(list(ledger.attempts.values()))
        yield ledger
