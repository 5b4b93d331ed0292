"""The twin at the pace of real time, behind the console and without ROS."""

from __future__ import annotations

import asyncio
import queue
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pave_bags.open_bag import Arrival
from pave_console.page.streams import StreamWatch
from pave_console.seat import Supervision
from pave_console.stack import DEVICE, Answer, Health, Snapshot
from pave_control.execution.chunking import Chunking
from pave_control.execution.latency import WINDOW
from pave_control.recorder.sorter import DiskLimits, Recorder
from pave_control.safety.journal import Journal
from pave_control.services import Services
from pave_control.state_folder import StateFolder
from pave_control.teleop.takeover import Form, Target
from pave_core.arrays import Floats
from pave_core.episode import Platform
from pave_core.errors import PaveError
from pave_core.io.progress import console
from pave_core.messages.values import Episode, Event, Hazard, Origin, Record, Step
from pave_core.profile import Profile
from pave_sim.looks.look import Look
from pave_sim.runner.rig import Rig
from pave_sim.task import DEFAULT_TASK, profile_for
from pave_sim.twin import Twin
from pave_train.experiments.twin.live_parts import LiveParts, LiveTable

_DISK = DiskLimits(least_free_mb=200, max_unsynced_ms=10_000)
"""Lenient disk limits, since the twin's bags are small and a slow disk endangers nothing."""


class LiveTwin:
    """A `pave_console.stack.Stack`, with the real controller, recorder and safety log.

    Its clock is simulated, so on a busy computer it slows down instead of stopping.
    """

    platform = Platform.TWIN
    mode = "command"

    def __init__(
        self, profile: Profile, bags: Path, state: StateFolder, look: Look = Look.PLAIN, task: str = DEFAULT_TASK
    ) -> None:
        profile = profile_for(profile, task)
        self.profile = profile
        self.snapshot = Snapshot()
        twin = Twin(profile, task, look=look)
        self._rig = rig = Rig(profile, twin)
        rig.now_ns = time.time_ns()
        state.prepare()
        state.claim()
        self._recorder = Recorder(bags, profile, rig.store, lambda: rig.now_ns, _DISK)
        self._journal = Journal(state, self.platform)
        self._parts = LiveParts(profile, twin, rig, self._recorder, self._journal)
        self._services = Services(profile, self.platform, rig.controller, self._parts)
        self._table = LiveTable(profile, twin, rig)
        self._watch = StreamWatch(profile.model_copy(update={"chassis": None}))
        rig.record = lambda *arrival: self._recorder.add(Arrival(*arrival))
        rig.announce = self._announce
        rig.sense = self._watch.add
        rig.controller.watchdog = self._watchdog
        rig.controller.restore(self._journal.read_latch())
        # SimpleQueue.get can wait for ever when its timeout runs out just as it is woken, as by Ctrl-C.
        self._work: queue.Queue[Callable[[], None]] = queue.Queue()
        self._news: deque[Event | Episode] = deque()
        self._inference_ms: deque[float] = deque(maxlen=WINDOW)
        self._noise = np.random.default_rng(0)
        self._supervised_by = ""

    def serve(self, service: str, fields: Mapping[str, Any]) -> Answer:
        """Answer a service at once, or raise `PaveError` to refuse. Call it on the thread that made this object."""
        if service == "twin/reset":
            return self._table.reset(**fields)
        if service == "twin/judge":
            return self._table.judge()
        return asyncio.run(self._services.answer(service, fields))

    def news(self) -> list[Event | Episode]:
        return [self._news.popleft() for _ in range(len(self._news))]

    def call(self, service: str, fields: Mapping[str, object]) -> Future[Answer]:
        future = Future[Answer]()
        self._work.put(partial(self._answer, service, fields, future))
        return future

    def steer(self, held: str, rates: Floats | None, idle_arm: str, age_ns: int) -> None:
        self._work.put(partial(self._steer, held, rates, idle_arm))

    def set_gamepad_episode(self, fields: Mapping[str, object]) -> None:
        """Do nothing, since this stack has no operator's node."""

    def run(self, supervision: Callable[[], Supervision], done: Callable[[], object]) -> None:
        """Tick in real time until `done` returns true, asking `supervision` for the console's state before each tick.

        Call it on the thread that made this object, which owns the renderer.
        """
        due_s = time.monotonic()
        while not done():
            due_s = max(due_s + 1 / self.profile.rate_hz, time.monotonic())
            while (left_s := due_s - time.monotonic()) > 0 or not self._work.empty():
                try:
                    self._work.get(timeout=max(0, left_s))()
                except queue.Empty:
                    break
            self._parts.seat = supervision()
            self._tick()

    def close(self) -> None:
        """Stop an armed twin, and close its bag."""
        controller = self._rig.controller
        if controller.token:
            controller.stop("the controller was shut down", Origin.CONTROLLER)
        self._rig.flush()
        self._journal.keep(controller.latch)
        for line in [line for lines in (*self._recorder.close(), self._journal.close()) for line in lines]:
            console.print(line)

    def _tick(self) -> None:
        rig = self._rig
        controller = self._rig.controller
        policy = self._parts.policy
        if not controller.token:
            self._supervised_by = ""
            rig.now_ns = max(rig.now_ns, time.time_ns()) if rig.follower.at_rest else rig.now_ns
        self._infer()
        step = rig.tick()
        observed_ns = rig.now_ns - self.profile.period_ns
        self._table.watch()
        self._journal.keep(controller.latch)
        for line in [line for lines in self._recorder.poll() for line in lines]:
            console.print(line)
        streams, images = self._watch.at(observed_ns)
        self.snapshot = Snapshot(
            activity=controller.activity,
            stop_cause=controller.stop_cause,
            warning=self._journal.fault,
            supervision=self._parts.supervision,
            in_control=step.source,
            moving=not step.held,
            command=step.joint_target,
            episode_id=step.episode_id,
            frames=controller.frames,
            policy_id=policy.id if policy else "",
            policy_round=self._parts.policy_round,
            inference_ms=tuple(self._inference_ms),
            inference_limit_ms=Chunking.choose(policy.interface).max_latency_ms(policy.interface) if policy else 0,
            free_mb=self._recorder.free_mb,
            streams=streams,
            nodes=(Health("recorder", self._recorder.fault()),),
            images=images,
        )

    def _infer(self) -> None:
        policy = self._parts.policy
        if policy and (request := self._rig.request()):
            observation = self._rig.observation()
            started_ns = time.monotonic_ns()
            try:
                actions = policy.act(observation, request.instruction, self._noise, committed=request.committed)
            except PaveError as error:
                self._rig.deliver(request.refuse(policy.id, self._rig.now_ns, str(error)))
                return
            took_ns = time.monotonic_ns() - started_ns
            self._inference_ms.append(took_ns / 1e6)
            self._rig.deliver(request.answer(policy.id, self._rig.now_ns, observation, actions, took_ns))

    def _watchdog(self) -> None:
        token, lapse = self._parts.seat
        self._supervised_by = self._supervised_by or token
        # Only a page can arm this twin, so it is never armed and unsupervised on purpose.
        if not token or token != self._supervised_by:
            raise Hazard(f"the console says: {lapse}", Origin.CONSOLE)
        fault = self._journal.fault
        if fault:
            raise Hazard(fault, Origin.CONTROLLER)
        if self._rig.controller.episode and (fault := self._recorder.fault()):
            raise Hazard(f"the recorder says: {fault}", Origin.RECORDER)

    def _announce(self, record: Record) -> None:
        if isinstance(record, Event):
            self._journal.log(record)
        if isinstance(record, Event | Episode):
            self._news.append(record)
        elif isinstance(record, Step) and record.stopped:
            self._rig.follower.accept(record)

    def _answer(self, service: str, fields: Mapping[str, object], future: Future[Answer]) -> None:
        if not future.set_running_or_notify_cancel() and service != "stop":
            return
        try:
            answer = self.serve(service, fields)
        except PaveError as error:
            future.set_exception(error)
        else:
            if future.running():
                future.set_result(answer)

    def _steer(self, held: str, rates: Floats | None, idle_arm: str) -> None:
        controller = self._rig.controller
        try:
            controller.button(DEVICE, held)
        except PaveError as error:
            console.print(str(error))
        if rates is not None:
            controller.operate(Target(rates, Form.RATE, idle_arm, DEVICE))
