"""The episode that has ended last. Until the next one starts, it can be discarded, and that can be undone."""

from __future__ import annotations

from pave_core.episode import EpisodeFacts, Outcome
from pave_core.messages.values import refuse

_GIVEN_LATER = "struck while it ran, and given its outcome afterwards"


class LastEpisode:
    """Keeps the episode's present facts, and the ending that a discard has replaced."""

    def __init__(self, facts: EpisodeFacts, stopped: bool) -> None:
        """Keep an episode that has just ended. `stopped` says whether the robot was stopped at that time."""
        self.facts = facts
        self._stopped = stopped
        self._ending = None if facts.outcome.excluded else facts

    def discard(self, reason: str) -> None:
        """Mark the episode as never to be used."""
        verdict = {"outcome": Outcome.DISCARDED, "reason": reason, "corrections_kept": False}
        self.facts = self.facts.model_copy(update=verdict)

    def restore(self, outcome: Outcome | None) -> None:
        """Bring back the ending that the episode had before it was discarded.

        An episode that was discarded or declared invalid while it ran has no such ending, and takes `outcome`.
        """
        if not self.facts.outcome.excluded:
            refuse("restore", "the last episode is neither discarded nor invalid")
        if self._ending is None:
            self._ending = self._late_ending(outcome)
        elif outcome not in (None, self._ending.outcome):
            refuse("restore", f"the episode ended as {self._ending.outcome}, and keeps that outcome")
        self.facts = self._ending

    def _late_ending(self, outcome: Outcome | None) -> EpisodeFacts:
        if outcome is None or outcome.excluded:
            refuse("restore", "the episode was struck while it ran, so say whether it was a success or a failure")
        if outcome == Outcome.SUCCESS and self._stopped:
            refuse("restore", "the robot was stopped, so the episode was no success")
        return self.facts.model_copy(update={"outcome": outcome, "reason": _GIVEN_LATER, "corrections_kept": True})
