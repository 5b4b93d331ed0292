"""The groups by which the review page filters episodes and the report counts them. One definition serves both."""

from __future__ import annotations

from pave_core.episode import Kind, Outcome, Word
from pave_train.data.dataset import Episode


class Group(Word):
    """What can be said of an episode. One episode may be in several groups."""

    EXCLUDED = "excluded"
    """It is discarded or invalid. Such an episode is in no other group but `STOPPED`."""
    STOPPED = "stopped"
    """It has a safety stop. A stop by the hardware makes its episode invalid, and must be seen all the same."""
    SUCCEEDED = "succeeded"
    """It is a success without a takeover."""
    FAILURE = "failure"
    """Its outcome is failure."""
    UNKNOWN = "unknown"
    """Its outcome is unknown."""
    SPILLED = "spilled"
    """An edit has recorded a spill."""
    ATTEMPT = "attempt"
    """A policy ran it. The groups below hold only attempts."""
    RESCUED = "rescued"
    """It has a takeover."""
    FAILED = "failed"
    """It is a failure or has a takeover, which an evaluation counts alike."""
    UNEXPLAINED = "unexplained"
    """It has failed in that sense, and no edit has given a cause."""


def groups_of(episode: Episode) -> frozenset[Group]:
    """Return the groups that an episode is in, as it is edited now."""
    outcome = episode.facts.outcome
    holds = {Group.EXCLUDED: outcome.excluded, Group.STOPPED: episode.stopped}
    if not outcome.excluded:
        attempt = episode.facts.kind != Kind.DEMONSTRATION
        rescued = attempt and episode.rescued
        failed = rescued or (attempt and outcome == Outcome.FAILURE)
        holds |= {
            Group.SUCCEEDED: outcome == Outcome.SUCCESS and not rescued,
            Group.FAILURE: outcome == Outcome.FAILURE,
            Group.UNKNOWN: outcome == Outcome.UNKNOWN,
            Group.SPILLED: episode.spilled,
            Group.ATTEMPT: attempt,
            Group.RESCUED: rescued,
            Group.FAILED: failed,
            Group.UNEXPLAINED: failed and not episode.causes,
        }
    return frozenset(group for group, is_member in holds.items() if is_member)
