"""Collecting a round's demonstrations or rollouts."""

from __future__ import annotations

import asyncio
from pathlib import Path

from pave_console.collection.choices import Choices, read_choices, round_mismatch, usual_choices, write_choices
from pave_console.collection.tally import Tally
from pave_console.messages import Settings
from pave_console.programme import Entry, Progress, start_on_twin
from pave_console.stack import Stack, ask
from pave_core.episode import EpisodeFacts, Outcome, Platform
from pave_core.errors import PaveError
from pave_core.messages.values import Episode, Event, refuse
from pave_core.seeds import layout_group, training_seeds


class Collection:
    """A `pave_console.programme.Programme` whose episodes the operator sets up."""

    def __init__(self, stack: Stack, bags: Path) -> None:
        self._stack = stack
        self._bags = bags
        self._twin = stack.platform == Platform.TWIN
        self._tally = Tally(bags)
        self._choices: Choices | None = None
        self._unsaved = False
        self._file_fault = ""
        try:
            self._choices = read_choices(bags, stack)
        except PaveError as error:
            self._file_fault = f"The last set-up is lost, so check Set up. {error}"

    @property
    def settings(self) -> Settings:
        """The settings of the next episode."""
        choices = self._choices or usual_choices(self._stack, reversed(self._tally.episodes.values()))
        return choices.now(self._stack.snapshot)

    @property
    def task(self) -> str:
        return self.settings.task

    def configure(self, settings: Settings) -> None:
        """Adopt the settings from the page's form, or raise `PaveError` if they are not valid."""
        self._stack.profile.task(settings.task)
        if settings.kind == "rollout" and not settings.round:
            refuse("set up", "round 0 learns from demonstrations alone, so rollouts are for round 1 or later")
        self._choices = Choices(
            platform=self._stack.platform, settings=settings, policy_id=self._stack.snapshot.policy_id
        )
        self._unsaved = True

    def progress(self) -> Progress:
        settings = self.settings
        ended = self._ended_episodes(settings)
        outcomes = [facts.outcome for facts in ended if self._tally.counts(facts)]
        parts = {
            "succeeded": outcomes.count(Outcome.SUCCESS),
            "failed": outcomes.count(Outcome.FAILURE),
            "not counted": len(ended) - len(outcomes),
            "unreadable": self._tally.unreadable,
        }
        objection, advice = self._obstacle(settings)
        if not objection and len(outcomes) >= settings.target:
            advice = (
                f"The target of {settings.target} is reached. Train on these bags (pave sync, then pave round), "
                "or raise How many under Set up."
            )
        return Progress(
            title=f"Round {settings.round}: {settings.kind}s of {settings.task}",
            done=len(outcomes),
            target=settings.target,
            note=", ".join(f"{count} {words}" for words, count in parts.items() if count),
            instruction=settings.instruction,
            objection=objection,
            advice=advice,
            warning=self._file_fault or round_mismatch(settings, self._stack.snapshot),
        )

    def entry(self, facts: EpisodeFacts) -> Entry:
        name = f"{facts.kind} {facts.id[:8]} of round {facts.round}"
        if not facts.ended:
            return Entry(name)
        if not (self._tally.has_frames(facts) or facts.outcome.excluded):
            return Entry(name, "not counted", "it ended before its first frame")
        return Entry(name, "no outcome" if facts.outcome == Outcome.UNKNOWN else facts.outcome.value, facts.reason)

    def hear(self, record: Event | Episode) -> None:
        if isinstance(record, Episode):
            self._tally.hear(record.facts)

    async def keep(self, supervised: bool) -> None:
        await self._tally.keep(self._stack.snapshot)
        if supervised and not self._twin:
            self._stack.set_gamepad_episode(self.settings.model_dump(exclude={"target"}))
        if self._unsaved:
            await asyncio.to_thread(self.close)

    def close(self) -> None:
        if self._choices is None or not self._unsaved:
            return
        self._unsaved = False
        try:
            write_choices(self._bags, self._choices)
        except PaveError as error:
            self._file_fault = f"This set-up will not outlast the console. {error}"
        else:
            self._file_fault = ""

    async def start(self, operator: str) -> None:
        settings = self.settings
        if not self._twin:
            await ask(self._stack, "start_episode", **settings.model_dump(exclude={"target"}))
            return
        used = {facts.group for facts in self._tally.episodes.values()}
        seeds = training_seeds(settings.round, settings.kind == "rollout", len(used) + 1)
        seed = next(seed for seed in seeds if layout_group(settings.task, seed) not in used)
        fields = settings.model_dump(include={"kind", "task", "round"})
        fields["group"] = layout_group(settings.task, seed)
        if settings.instruction.strip():
            fields["instruction"] = settings.instruction
        await start_on_twin(self._stack, seed, operator, **fields)

    def _ended_episodes(self, settings: Settings) -> list[EpisodeFacts]:
        wanted = settings.kind, settings.task, settings.round, self._stack.platform
        ended = (facts for facts in self._tally.episodes.values() if facts.ended)
        return [facts for facts in ended if (facts.kind, facts.task, facts.round, facts.platform) == wanted]

    def _obstacle(self, settings: Settings) -> tuple[str, str]:
        """Return why no episode can start, and what to do about that."""
        if not self._tally.ready:
            return "the bags are being counted", "Wait while the bags are counted."
        if settings.kind == "rollout" and not self._stack.snapshot.policy_id:
            advice = "A rollout needs a policy. Wait for its bundle or load one, or choose demonstrations under Set up."
            return "a rollout needs a policy, and none is loaded", advice
        if not (self._twin or settings.instruction.strip()):
            return "there is no instruction", "Give the instruction under Set up."
        return "", ""
