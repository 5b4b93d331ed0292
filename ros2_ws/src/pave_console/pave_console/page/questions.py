"""The words of the questions that a page asks before a record is changed. Each names its record."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pave_console.blind_trials import Evaluation
from pave_console.console import Console
from pave_core.episode import EpisodeFacts


def questions(console: Console, plain: Callable[[str], str]) -> dict[str, Any]:
    """Return the questions' texts by the id of their HTML element. `plain` makes a sentence fit for the page."""
    facts = console.episode
    words = _blame(console)
    if facts is not None:
        name = console.programme.entry(facts).name
        words["discard-title"] = f"Discard {name}?"
        words["invalid-title"] = f"Why is {name} invalid?"
        words["undo-title"] = f"How did {name} end?"
        words["invalid-facts"] = _standing(console, facts)
        words["discard-facts"] = f"{_standing(console, facts)} Its instruction: {facts.instruction}"
    return {key: plain(text) for key, text in words.items()}


def _standing(console: Console, facts: EpisodeFacts) -> str:
    if console.open_episode and not facts.ended:
        return "It is still open, and this ends it."
    outcome = console.programme.entry(facts).outcome or "cut off"
    return f"It has ended, and stands as: {outcome}."


def _blame(console: Console) -> dict[str, str]:
    programme = console.programme
    episode = console.open_episode
    if not isinstance(programme, Evaluation):
        yes = "it is a failure"
        no = "something else did"
    elif episode and programme.was_taken_over(episode):
        yes = "the trial is a rescue"
        no = "the trial is still a rescue"
    else:
        yes = "it is a failure"
        no = "the trial is invalid"
    return {"blame-words": f"Yes: {yes}", "absolve-words": f"No: {no}"}
