"""The console's logic: what each page may ask, and what the stack is then asked."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pave_console.collection import Collection
from pave_console.corrections import CorrectionTimer
from pave_console.messages import Action, Beat, Command, Configure, PageMessage, Stop
from pave_console.programme import Programme
from pave_console.protocol.attempts import Ledger
from pave_console.protocol.running import Evaluation
from pave_console.seat import Seat, Viewer
from pave_console.stack import Snapshot, Stack, ask
from pave_console.teleop import Teleop
from pave_control.gamepad import Gamepad
from pave_control.records import Activity, Episode, Event, refuse
from pave_core.episode import EpisodeFacts, EventKind, Kind, Platform, Source
from pave_core.errors import PaveError

STALE_S = 1.0
"""A command that was this long on its way is refused, and a snapshot of this age is no longer shown."""
AFTER_END_S = 2.0
"""No motion starts this soon after an episode. It may have ended by itself just as a shared pedal was to end it."""
AT_REST = (Activity.DISARMED, Activity.STOPPED)
_STARTS_MOTION = ("arm", "home", "start", "resume")
_PAD_ACTIONS = {"start_episode": "start"}


class _Motion(NamedTuple):
    """An action that is starting motion, and the token of the supervision under which it was asked."""

    task: asyncio.Task[None]
    token: str


class Console:
    """It runs on the server's thread. Only `seat.supervision` is for another."""

    def __init__(self, stack: Stack, bags: Path, timeout_s: float, ledger: Ledger | None = None) -> None:
        """With a `ledger` it runs that evaluation, and else it collects."""
        self.stack, self.seat, self.teleop = stack, Seat(time.monotonic, timeout_s), Teleop(stack)
        self.programme: Programme = Evaluation(stack, ledger) if ledger else Collection(stack, bags)
        self.viewers: dict[Viewer, Gamepad | None] = {}
        """With each page's gamepad as it last was."""
        self.episode: EpisodeFacts | None = None
        """The newest, ended or not."""
        self.stop: Event | None = None
        """The first since the last reset."""
        self.notice = self.verdict = self.doing = ""
        """The last refusal; what the twin's judge says; the action that is under way."""
        self.corrections = CorrectionTimer(stack.profile.rate_hz)
        self._tasks: set[asyncio.Task[None]] = set()
        self._motion: _Motion | None = None
        self._stopping, self._ended_s = False, -math.inf

    @property
    def snapshot(self) -> Snapshot:
        """The stack's, unless its thread has hung."""
        snapshot = self.stack.snapshot
        return snapshot if time.monotonic() - snapshot.taken_s < STALE_S else Snapshot()

    @property
    def armed(self) -> bool:
        """Whether the robot could move."""
        return self.snapshot.activity not in (None, *AT_REST)

    @property
    def open_episode(self) -> EpisodeFacts | None:
        return self.episode if self.episode and self.episode.id == self.snapshot.episode_id else None

    def objections(self) -> dict[str, str]:
        """Why each button does nothing now; empty where it works. The controller has the last word."""
        snapshot, episode, watching = self.snapshot, self.open_episode, self.stack.mode == "watch"
        activity, token = snapshot.activity, self.seat.supervision().token
        unarmed_start = activity == Activity.DISARMED and (watching or self.stack.platform == Platform.TWIN)
        by_policy = bool(episode and episode.kind != Kind.DEMONSTRATION)
        possible = {
            "arm": activity == Activity.DISARMED and not watching,
            "home": activity == Activity.IDLE,
            "start": activity == Activity.IDLE or unarmed_start,
            "success": activity == Activity.EPISODE,
            "failure": activity == Activity.EPISODE,
            "discard": activity is not None and self.episode is not None and self.doing != "start",
            "resume": activity == Activity.EPISODE and by_policy and snapshot.in_control == Source.NONE,
            "reset": activity not in (None, Activity.DISARMED, Activity.EPISODE),
            "takeover": self.armed and not watching,
        }
        objections = {name: "that is not possible now" * (not can) for name, can in possible.items()}
        unheard = "the controller has not heard this console" * (not token or snapshot.supervision != token)
        early = "an episode has only just ended" * (time.monotonic() - self._ended_s < AFTER_END_S)
        for name in _STARTS_MOTION:
            objections[name] = objections[name] or unheard or early or f"{self.doing} is under way" * bool(self.doing)
        objections["start"] = objections["start"] or self.programme.progress().objection
        return objections

    def leave(self, viewer: Viewer) -> None:
        """A page's connection has ended."""
        self.viewers.pop(viewer, None)
        self.seat.give_up(viewer, "the operator's page was closed, or lost contact")

    def hear(self, viewer: Viewer, message: PageMessage) -> None:
        """Take a page's message. It never waits, so nothing can hold up a stop."""
        self._take_news()
        try:
            if isinstance(message, Stop):
                self._stop(viewer)
            elif isinstance(message, Beat):
                self._beat(viewer, message)
            elif isinstance(message, Configure):
                refuse("set up", self._not_holder(viewer), "an episode is open" * bool(self.snapshot.episode_id))
                if isinstance(self.programme, Collection):
                    self.programme.configure(message.settings)
            else:
                self._command(viewer, message)
        except PaveError as error:
            self.notice = str(error)

    async def run(self) -> None:
        """Until it is cancelled."""
        try:
            await asyncio.gather(self._follow(), self._keep_programme(), self._judge_twin())
        finally:
            self.seat.lapse("it has ended")
            if isinstance(self.programme, Evaluation):
                self._take_news()
                self.programme.close()

    async def _follow(self) -> None:
        while True:
            self._take_news()
            self.corrections.follow(self.snapshot)
            if self._motion and self._motion.token != self.seat.supervision().token:
                self._motion.task.cancel()
            await asyncio.sleep(0.02)

    def _take_news(self) -> None:
        for record in self.stack.news():
            self.programme.hear(record)
            if isinstance(record, Episode):
                self.episode = record.facts
                if record.facts.ended:
                    self._ended_s = time.monotonic()
            elif record.kind == EventKind.RESET:
                self.stop = None
            elif record.kind == EventKind.STOP and self.stop is None:
                self.stop = record
                if self._motion:
                    self._motion.task.cancel()

    async def _keep_programme(self) -> None:
        while True:
            await self.programme.keep(bool(self.seat.supervision().token) and not self.doing)
            await asyncio.sleep(0.05)

    async def _judge_twin(self) -> None:
        """In a trial the judge decides, as in `pave eval`. In a collection it only advises."""
        while self.stack.platform == Platform.TWIN:
            await asyncio.sleep(0.1)
            if (episode := self.open_episode) is None or self.snapshot.activity != Activity.EPISODE:
                self.verdict = ""
                continue
            with suppress(PaveError):
                verdict = await ask(self.stack, "twin/judge")
                self.verdict = "the task is done" if verdict["succeeded"] else verdict["hopeless"]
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
        before, pad = self.viewers.get(viewer), Gamepad(usable.axes, usable.buttons) if usable else None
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
        if self._motion:
            self._motion.task.cancel()
        if not self._stopping:
            who = "the operator" if viewer is self.seat.holder else "a viewer"
            self._stopping = True
            self._spawn(self._ask_stop(f"{who} pressed the console's stop"))

    async def _ask_stop(self, cause: str) -> None:
        try:
            self.notice = (await ask(self.stack, "stop", cause=cause))["message"]
        except PaveError as error:
            self.seat.lapse(cause)  # The heartbeat is a second way to the controller.
            raise PaveError(f"the stop was not confirmed, so use the e-stop: {error}") from None
        finally:
            self._stopping = False

    def _command(self, viewer: Viewer, command: Command) -> None:
        action, verb = command.action, command.action.replace("_", " ")
        refuse(verb, "the request was too long on its way" * (time.monotonic() - command.at_ms / 1e3 > STALE_S))
        if action == "take_command":
            self.seat.take(viewer, self.armed)
            viewer.name, self.notice = command.text.strip()[:60], ""
            return
        refuse(verb, self._not_holder(viewer))
        if action == "give_up_command":
            refuse(verb, "disarm the robot first" * self.armed)
            self.seat.give_up(viewer, "the operator gave up command")
            return
        refuse(verb, self.objections()[action])
        self.notice = ""
        task = self._spawn(self._act(action, command.text, viewer.name))
        if action in _STARTS_MOTION:
            self.doing, self._motion = action, _Motion(task, self.seat.supervision().token)
            task.add_done_callback(self._motion_done)

    async def _act(self, action: Action, text: str, operator: str) -> None:
        stack, programme = self.stack, self.programme
        if action == "start":
            await programme.start(operator)
        elif action in ("success", "failure"):
            await ask(stack, "end_episode", outcome=action)
        elif action == "discard" and isinstance(programme, Evaluation):
            refuse("strike the trial", "give one of the plan's reasons" * (text not in programme.plan.invalid_if))
            if self.snapshot.episode_id:
                await ask(stack, "end_episode", outcome="invalid", reason=text)
            else:
                await ask(stack, "discard", reason=text)
        else:
            fields = {
                "arm": {"operator_name": operator},
                "home": {"task": programme.task},
                "discard": {"reason": text},
                "reset": {"caused_by": text},
            }
            await ask(stack, action, **fields.get(action, {}))

    def _motion_done(self, _: asyncio.Task[None]) -> None:
        self.doing, self._motion = "", None

    def _not_holder(self, viewer: Viewer) -> str:
        return "this page is only watching" * (viewer is not self.seat.holder)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def done(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self.notice = str(error) if isinstance(error, PaveError) else repr(error)

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(done)
        return task
