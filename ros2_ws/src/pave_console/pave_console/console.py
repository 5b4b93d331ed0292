"""The console's logic: what each page may ask, and what the stack is then asked."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from pave_console.blind_trials import Evaluation
from pave_console.collection.running import Collection
from pave_console.feedback.corrections import CorrectionTimer
from pave_console.feedback.notice import Notice
from pave_console.feedback.objections import state_objections
from pave_console.messages import Action, Beat, Command, Configure, PageMessage, Stop
from pave_console.programme import Programme
from pave_console.seat import Seat, Viewer
from pave_console.stack import Snapshot, Stack, ask
from pave_console.teleop import Teleop
from pave_control.teleop.gamepad import Gamepad
from pave_core.episode import EpisodeFacts, EventKind, Kind, Platform
from pave_core.errors import PaveError
from pave_core.messages.values import Activity, Episode, Event, refuse
from pave_ops.evaluation.attempts import Ledger

STALE_S = 1.0
"""The age at which a page's command is refused, and at which a snapshot is no longer shown."""
AFTER_END_S = 2.0
"""No motion starts this soon after an episode. It may have ended by itself just as a shared pedal was to end it."""
AT_REST = (Activity.DISARMED, Activity.STOPPED)
_STARTS_MOTION = ("arm", "home", "start", "resume")
_PAD_ACTIONS = {"start_episode": "start"}


@dataclass
class _Motion:
    """An action that is starting motion, and the token of the supervision under which it was asked."""

    task: asyncio.Task[None]
    token: str
    broken_off: str = ""
    """Why the action is being cancelled; empty until it is."""


class Console:
    """Passes the pages' messages to the stack, and keeps the state that the pages show.

    It runs on the server's thread. Only `seat.supervision` may be called from another.
    """

    def __init__(self, stack: Stack, bags: Path, timeout_s: float, ledger: Ledger | None = None) -> None:
        """Run the evaluation in `ledger` if one is given, and otherwise collect episodes into `bags`.

        A page that is silent for `timeout_s` no longer supervises the robot.
        """
        self.stack = stack
        self.seat = Seat(time.monotonic, timeout_s)
        self.teleop = Teleop(stack)
        self.programme: Programme = Evaluation(stack, ledger) if ledger else Collection(stack, bags)
        self.viewers: dict[Viewer, Gamepad | None] = {}
        """The open pages, each with the last reading of its gamepad."""
        self.episode: EpisodeFacts | None = None
        """The newest episode, whether it has ended or not."""
        self.stop: Event | None = None
        """The first stop since the last reset."""
        self.notice = Notice()
        self.verdict = ""
        """What the twin's judge says of the open episode."""
        self.doing = ""
        """The action that is starting motion; empty if none is under way."""
        self.corrections = CorrectionTimer(stack.profile.rate_hz)
        self._tasks: set[asyncio.Task[None]] = set()
        self._motion: _Motion | None = None
        self._stopping = False
        self._ended_s = -math.inf
        self._judged_id = ""
        """The newest episode that has had an outcome which an undo can bring back."""

    @property
    def snapshot(self) -> Snapshot:
        """The stack's latest snapshot, or an empty one if that is stale because the stack's thread has hung."""
        snapshot = self.stack.snapshot
        return snapshot if time.monotonic() - snapshot.taken_s < STALE_S else Snapshot()

    @property
    def armed(self) -> bool:
        """Whether the robot could move."""
        return self.snapshot.activity not in (None, *AT_REST)

    @property
    def open_episode(self) -> EpisodeFacts | None:
        """The episode that the controller has open, if the console has heard of it."""
        return self.episode if self.episode and self.episode.id == self.snapshot.episode_id else None

    @property
    def undo_needs_outcome(self) -> bool:
        """Whether the newest episode was excluded while it ran, so that it has no outcome to go back to."""
        return self.episode is not None and self.episode.id != self._judged_id

    def objections(self) -> dict[str, str]:
        """Return, for each button, why it does nothing now. The text is empty for a button that works."""
        objections = state_objections(self.stack, self.snapshot, self.episode)
        for name in _STARTS_MOTION:
            objections[name] = objections[name] or self._motion_objection()
        objections["start"] = objections["start"] or self.programme.progress().objection
        if self.doing == "start":  # The newest episode is about to be another.
            objections["discard"] = objections["undo"] = "an episode is starting"
        return objections

    def leave(self, viewer: Viewer) -> None:
        """Forget a page whose connection has ended. If it was in command, its supervision ends."""
        self.viewers.pop(viewer, None)
        self.seat.give_up(viewer, "the operator's page was closed, or lost contact")

    def hear(self, viewer: Viewer, message: PageMessage) -> None:
        """Handle a page's message. This never waits, so nothing can hold up a stop."""
        self._take_news()
        try:
            if isinstance(message, Stop):
                self._stop(viewer)
            elif isinstance(message, Beat):
                self._beat(viewer, message)
            elif isinstance(message, Configure):
                self._configure(viewer, message)
            else:
                viewer.commands_heard += 1
                self._command(viewer, message)
        except PaveError as error:
            self.notice.post(str(error))

    async def run(self) -> None:
        """Follow the stack and keep the programme going until cancelled. Then end the supervision, and save."""
        try:
            await asyncio.gather(self._follow(), self._keep_programme(), self._judge_twin())
        finally:
            self.seat.lapse("it has ended")
            self._take_news()
            self.programme.close()

    async def _follow(self) -> None:
        while True:
            self._take_news()
            self.corrections.follow(self.snapshot)
            token, lapse = self.seat.supervision()
            # `asyncio.wait_for` can swallow a cancellation, so one is repeated until the task has ended.
            if self._motion and (self._motion.broken_off or self._motion.token != token):
                self._break_off(lapse)
            await asyncio.sleep(0.02)

    def _take_news(self) -> None:
        for record in self.stack.news():
            self.programme.hear(record)
            if isinstance(record, Episode):
                self._hear_episode(record.facts)
            else:
                self._hear_event(record)

    def _hear_episode(self, facts: EpisodeFacts) -> None:
        before = self.episode if self.episode and self.episode.id == facts.id else None
        self.episode = facts
        if before is None and not facts.ended and self.stop is None and not self._stopping:
            self.notice.clear()
        if facts.ended and not (before and before.ended):
            self._ended_s = time.monotonic()
        if facts.ended and not facts.outcome.excluded:
            self._judged_id = facts.id

    def _hear_event(self, event: Event) -> None:
        if event.kind == EventKind.RESET:
            self.stop = None
        elif event.kind == EventKind.STOP and self.stop is None:
            self.stop = event
            self._break_off("the robot was stopped")
        elif event.kind == EventKind.TAKEOVER:
            self.notice.clear(keep_lasting=True)
        elif event.kind == EventKind.RELEASE and event.cause:
            self.notice.post(f"the robot only holds: {event.cause}")

    def _motion_objection(self) -> str:
        token = self.seat.supervision().token
        if not token or self.snapshot.supervision != token:
            return "the controller has not heard this console"
        if time.monotonic() - self._ended_s < AFTER_END_S:
            return "an episode has only just ended"
        return f"{self.doing} is under way" if self.doing else ""

    async def _keep_programme(self) -> None:
        while True:
            await self.programme.keep(bool(self.seat.supervision().token) and not self.doing)
            await asyncio.sleep(0.05)

    async def _judge_twin(self) -> None:
        """Poll the twin's judge. In a trial it decides the outcome, as in `pave eval`; in a collection it advises."""
        while self.stack.platform == Platform.TWIN:
            await asyncio.sleep(0.1)
            episode = self.open_episode
            if episode is None or self.snapshot.activity != Activity.EPISODE:
                self.verdict = ""
                continue
            with suppress(PaveError):
                verdict = await ask(self.stack, "twin/judge")
                # The judge knows the layout's goals, and nothing of what a typed instruction asks for.
                typed = isinstance(self.programme, Collection) and self.programme.settings.instruction.strip()
                self.verdict = "the task is done" if verdict["succeeded"] and not typed else verdict["hopeless"]
                planned = isinstance(self.programme, Evaluation) and episode.kind == Kind.EVALUATION
                if planned and verdict["succeeded"]:
                    await ask(self.stack, "end_episode", outcome="success")
                elif planned and verdict["hopeless"]:
                    await ask(self.stack, "stop", cause=verdict["hopeless"])
                    await ask(self.stack, "reset", caused_by="policy")

    def _beat(self, viewer: Viewer, beat: Beat) -> None:
        self.seat.beat(viewer, beat.at_ms / 1e3, beat.hidden)
        # The operator's node may be reading the same gamepad.
        usable = beat.pad if self.teleop.steers and not self.snapshot.has_gamepad else None
        before = self.viewers.get(viewer)
        pad = Gamepad(usable.axes, usable.buttons) if usable else None
        self.viewers[viewer] = pad
        if viewer is self.seat.holder:
            self.teleop.take(beat, pad, round((time.monotonic() - viewer.heard_s) * 1e9))
        for service, fields in pad.requests(before) if pad else ():
            action = fields.get("outcome") or _PAD_ACTIONS.get(service, service)
            if service == "stop":
                self._stop(viewer)
            elif action in get_args(Action):
                given = {"type": "command", "at_ms": beat.at_ms, "action": action, "text": fields.get("caused_by", "")}
                self._command(viewer, Command.model_validate(given))

    def _stop(self, viewer: Viewer) -> None:
        self._break_off("Stop was pressed")
        if not self._stopping:
            who = "the operator" if viewer is self.seat.holder else "a viewer"
            self._stopping = True
            self._spawn(self._ask_stop(f"{who} pressed the console's stop"))

    async def _ask_stop(self, cause: str) -> None:
        try:
            message = (await ask(self.stack, "stop", cause=cause))["message"]
            if message:
                self.notice.post(message)
        except PaveError as error:
            self.seat.lapse(cause)  # The heartbeat is a second way to the controller.
            self.notice.post(f"the stop was not confirmed, so use the e-stop: {error}", lasting=True)
        finally:
            self._stopping = False

    def _break_off(self, why: str) -> None:
        """Cancel the action that is starting motion, if there is one."""
        if self._motion:
            self._motion.broken_off = self._motion.broken_off or why
            self._motion.task.cancel()

    def _configure(self, viewer: Viewer, message: Configure) -> None:
        refuse("set up", self._not_holder(viewer), "an episode is open" if self.snapshot.episode_id else "")
        if not isinstance(self.programme, Collection):
            raise PaveError("cannot set up: an evaluation follows its plan")
        self.programme.configure(message.settings)
        self.notice.clear()

    def _command(self, viewer: Viewer, command: Command) -> None:
        action = command.action
        verb = command.action.replace("_", " ")
        refuse(verb, "the request was too long on its way" if time.monotonic() - command.at_ms / 1e3 > STALE_S else "")
        if action == "take_command":
            self.seat.take(viewer, self.armed)
            viewer.name = command.text.strip()[:60]
            self.notice.clear(keep_lasting=True)
            return
        refuse(verb, self._not_holder(viewer))
        if action == "give_up_command":
            refuse(verb, "disarm the robot first" if self.armed else "")
            self.seat.give_up(viewer, "the operator gave up command")
            return
        refuse(verb, self.objections()[action])
        if command.episode and (self.episode is None or self.episode.id != command.episode):
            refuse(verb, "another episode has begun since the page named it")
        self.notice.clear()
        # These may fail after many seconds, when the operator is looking at the robot.
        task = self._spawn(self._act(command, viewer.name), lasting=action in ("arm", "start"))
        if action in _STARTS_MOTION:
            self.doing = action
            self._motion = _Motion(task, self.seat.supervision().token)
            task.add_done_callback(self._motion_done)

    async def _act(self, command: Command, operator: str) -> None:
        action = command.action
        if action == "start":
            await self.programme.start(operator)
        elif action in ("success", "failure"):
            await ask(self.stack, "end_episode", outcome=action)
        elif action == "discard":
            await self._discard(command)
        elif action == "undo":
            await ask(self.stack, "restore", episode_id=command.episode, outcome=command.text)
        else:
            fields = {
                "arm": {"operator_name": operator},
                "home": {"task": self.programme.task},
                "reset": {"caused_by": command.text},
            }
            await ask(self.stack, action, **fields.get(action, {}))

    async def _discard(self, command: Command) -> None:
        if isinstance(self.programme, Evaluation):
            if command.text not in self.programme.plan.invalid_if:
                refuse("strike the trial", "give one of the plan's reasons")
            if self.episode is not None and not self.episode.ended:
                await ask(self.stack, "end_episode", outcome="invalid", reason=command.text)
                return
        await ask(self.stack, "discard", reason=command.text, episode_id=command.episode)

    def _motion_done(self, task: asyncio.Task[None]) -> None:
        if self._motion and task.cancelled():
            self.notice.post(f"{self.doing} was broken off: {self._motion.broken_off}", lasting=True)
        self.doing = ""
        self._motion = None

    def _not_holder(self, viewer: Viewer) -> str:
        return "this page is only watching" if viewer is not self.seat.holder else ""

    def _spawn(self, work: Coroutine[Any, Any, None], lasting: bool = False) -> asyncio.Task[None]:
        def done(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self.notice.post(str(error) if isinstance(error, PaveError) else repr(error), lasting)

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(done)
        return task
