"""An evaluation's trials, run from the console by an operator who is not told which bundle drives."""

from __future__ import annotations

import asyncio
import secrets
import shlex
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone

from pave_console.programme import Entry, Progress, start_on_twin
from pave_console.stack import Stack, ask
from pave_core.episode import EpisodeFacts, EventKind, Kind, Outcome
from pave_core.errors import PaveError
from pave_core.evidence.trials import TrialOutcome
from pave_core.messages.values import Episode, Event, refuse
from pave_core.seeds import layout_group
from pave_ops.evaluation.attempts import Attempt, Ledger
from pave_ops.evaluation.plan import PLAN, Configuration


@dataclass
class _Watched:
    """A trial's episode. Topics can overtake each other, so it is judged again at each message about it."""

    attempt: Attempt
    started_ns: int
    ending: Episode | None = None
    discard: str | None = None


@dataclass
class _Events:
    takeovers: set[str] = field(default_factory=set)
    stopped_ns: int = 0


class Evaluation:
    """A `pave_console.programme.Programme` that runs the trials of a plan.

    A bundle is loaded before every trial, even if it is the same one, while the operator lays the scene.
    """

    def __init__(self, stack: Stack, ledger: Ledger) -> None:
        self._stack = stack
        self._ledger = ledger
        self.plan = ledger.plan
        place = ledger.folder / PLAN
        if self.plan.platform != stack.platform:
            raise PaveError(f"{place}: planned for the {self.plan.platform}, and this is the {stack.platform}")
        if stack.mode != "command":
            raise PaveError(f"{place}: no trial can run while PAVE does not command the robot")
        unknown = {scene.task for scene in self.plan.configurations} - stack.profile.tasks.keys()
        if unknown:
            raise PaveError(f"{place}: the profile {stack.profile.name} has no task {min(unknown)!r}")
        self._session = secrets.token_hex(4)
        self._operator = ""
        self._watched: dict[str, _Watched] = {}
        self._events: dict[str, _Events] = {}
        self._due = ledger.due()
        self._loaded: tuple[int, int] | None = None
        self._loading: asyncio.Task[None] | None = None
        self._asked = 0
        """The trial whose start has been asked for, and not yet seen."""
        self._unsaved = False
        self._disk_fault = ""
        self._load_fault = ""
        self._supervised = False

    @property
    def task(self) -> str:
        return self.plan.trial(self._due[0] if self._due else len(self.plan.order))[0].task

    def hide(self, text: str) -> str:
        """Return the text without the bundles' paths and ids, which would tell the operator which one drives."""
        for name in sorted((name for e in self.plan.entrants for name in (e.path, e.policy_id)), key=len, reverse=True):
            text = text.replace(name, "this trial's bundle")
        return text

    def progress(self) -> Progress:
        total = len(self.plan.order)
        running = {key for key, each in self._watched.items() if each.ending is None}
        excluded = sum(attempt.episode not in running for attempt in self._ledger.excluded())
        title = "Blind evaluation"
        note = f"{excluded} invalid, run again" if excluded else ""
        objection, advice = self._obstacle()
        progress = Progress(
            title=title,
            done=total - len(self._due),
            target=total,
            note=note,
            instruction="",
            objection=objection,
            advice=advice,
        )
        if not self._due:
            return progress
        scene, _ = self.plan.trial(self._due[0])
        setup = f"Trial {self._due[0]}: {scene.task}, group {scene.group}, layout {scene.layout}. {scene.setup}"
        return progress._replace(instruction=scene.instruction, setup=setup)

    def entry(self, facts: EpisodeFacts) -> Entry:
        attempt = self._ledger.attempts.get(facts.id)
        if attempt is None:
            return Entry(f"episode {facts.id[:8]}", "not counted" if facts.ended else "", "it is no trial of the plan")
        name = f"trial {attempt.trial}"
        if not facts.ended:
            return Entry(name, "", "it was taken over, so it counts as a rescue" if self.was_taken_over(facts) else "")
        reason = "it was taken over" if attempt.outcome == TrialOutcome.RESCUE else attempt.reason
        return Entry(name, attempt.outcome.value.replace("_", " "), reason.removeprefix("safety stop: "))

    def was_taken_over(self, facts: EpisodeFacts) -> bool:
        """Return whether a trial had a takeover, and so counts as a rescue however it ends, unless it is excluded."""
        return bool(self._events.get(facts.id, _Events()).takeovers)

    def hear(self, record: Event | Episode) -> None:
        if isinstance(record, Event):
            episode_id = record.episode_id
            self._hear_event(record)
        else:
            episode_id = record.facts.id
            self._hear_episode(record)
        if episode_id in self._watched:
            self._judge(self._watched[episode_id])

    async def keep(self, supervised: bool) -> None:
        self._supervised = supervised
        if self._unsaved:
            self._unsaved = False
            try:
                await asyncio.to_thread(self._ledger.save, list(self._ledger.attempts.values()))
            except PaveError as error:
                self._unsaved = True
                self._disk_fault = str(error)
                return
            self._disk_fault = ""
        if self._loading is not None and self._loading.done():
            self._loading.result()
            self._loading = None
        snapshot = self._stack.snapshot
        if not supervised or snapshot.episode_id or snapshot.activity is None:
            return
        # The gamepad's Start knows nothing of the plan, and is refused without an instruction.
        self._stack.set_gamepad_episode({"instruction": ""})
        if self._due and not self._ready() and self._loading is None:
            self._loading = asyncio.create_task(self._load(self._turn()))

    async def start(self, operator: str) -> None:
        refuse("start", self.progress().objection)
        scene, _ = self.plan.trial(self._due[0])
        self._asked = self._due[0]
        self._operator = operator
        fields = {"kind": Kind.EVALUATION.value, "task": scene.task, "group": _group(scene)}
        if scene.twin_seed is None:
            await ask(self._stack, "start_episode", instruction=scene.instruction, **fields)
        else:
            await start_on_twin(self._stack, scene.twin_seed, operator, **fields)

    def close(self) -> None:
        if self._unsaved:
            self._ledger.save(list(self._ledger.attempts.values()))

    def _obstacle(self) -> tuple[str, str]:
        """Return why no trial can start, and what to do about that."""
        if self._disk_fault:
            return self._disk_fault, f"Make room on the disk; the console keeps trying to write. {self._disk_fault}"
        if not self._due:
            command = f"pave protocol show {shlex.quote(str(self._ledger.folder))}"
            return "every trial is done", f"Every trial is done. For the results, run: {command}"
        if self._ready():
            return "", ""
        if self._load_fault:
            return self._load_fault, f"Tell an engineer; the console keeps trying to load it. {self._load_fault}"
        if not self._supervised:
            return "the bundle is loaded once a page commands", "Keep this page in view, so that the bundle is loaded."
        return "the bundle is being loaded", "Wait while the bundle is loaded."

    def _turn(self) -> tuple[int, int]:
        """Return the next trial and the number of attempts, so that a trial which is run again gets a new load."""
        return self._due[0], len(self._ledger.attempts)

    def _ready(self) -> bool:
        wanted = self.plan.trial(self._due[0])[1].policy_id
        return self._loaded == self._turn() and self._stack.snapshot.policy_id == wanted

    async def _load(self, turn: tuple[int, int]) -> None:
        self._loaded = None
        _, entrant = self.plan.trial(turn[0])
        try:
            loaded = (await ask(self._stack, "load_bundle", path=entrant.path, blind=True))["policy_id"]
            if loaded != entrant.policy_id:
                raise PaveError(f"{entrant.path} has been replaced since the plan was made")
        except PaveError as error:
            self._load_fault = "" if "an episode is open" in str(error) else str(error)
            await asyncio.sleep(1)
        else:
            self._loaded = turn
            self._load_fault = ""
            await asyncio.sleep(0.3)  # Give the snapshot time to show the new policy.

    def _hear_event(self, event: Event) -> None:
        events = self._events.setdefault(event.episode_id, _Events())
        if event.kind == EventKind.TAKEOVER:
            events.takeovers.add(event.id)
        elif event.kind == EventKind.STOP:
            events.stopped_ns = events.stopped_ns or event.stamp_ns

    def _hear_episode(self, record: Episode) -> None:
        facts = record.facts
        if facts.id not in self._watched and self._is_next(record):
            now = datetime.now(timezone.utc).replace(microsecond=0)
            attempt = Attempt(
                trial=self._asked, episode=facts.id, started=now, session=self._session, operator=self._operator
            )
            self._watched[facts.id] = _Watched(attempt, record.stamp_ns)
            self._asked = 0
        if facts.ended and (watched := self._watched.get(facts.id)):
            if watched.ending is None:
                watched.ending = record
            elif facts.outcome == Outcome.DISCARDED:
                watched.discard = facts.reason
            else:  # It has been restored, and ended when it first did.
                watched.ending = replace(watched.ending, facts=facts)
                watched.discard = None

    def _is_next(self, record: Episode) -> bool:
        if not self._asked:
            return False
        facts = record.facts
        (scene, entrant) = self.plan.trial(self._asked)
        return (facts.kind, facts.group, facts.policy_id) == (Kind.EVALUATION, _group(scene), entrant.policy_id)

    def _judge(self, watched: _Watched) -> None:
        attempt = watched.attempt
        events = self._events.get(watched.attempt.episode, _Events())
        ending = watched.ending
        if ending:
            seconds = max(0, (events.stopped_ns or ending.stamp_ns) - watched.started_ns) / 1e9
            attempt = attempt.judged(ending.facts, len(events.takeovers), bool(events.stopped_ns), seconds)
        if watched.discard is not None:
            attempt = attempt.discarded(watched.discard)
        if attempt != self._ledger.attempts.get(attempt.episode):
            self._ledger.attempts[attempt.episode] = attempt
            self._unsaved = True
            self._due = self._ledger.due()


def _group(scene: Configuration) -> str:
    return f"{scene.task}-{scene.layout}" if scene.twin_seed is None else layout_group(scene.task, scene.twin_seed)
