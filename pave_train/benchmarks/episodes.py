"""One episode on a simulator, in lock step, into the same kind of bag as the twin's and the robot's."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pave_control.records import Chunk, ChunkRequest
from pave_core.episode import EpisodeFacts, Kind, Outcome, Platform, Source
from pave_core.errors import PaveError
from pave_core.files import key_of
from pave_core.policy import Policy
from pave_core.profile import Profile
from pave_train.benchmarks.design import Benchmark
from pave_train.benchmarks.manifest import Start, Task, begin
from pave_train.benchmarks.simulator import Simulator, SimulatorError
from pave_train.benchmarks.tape import Tape, recording

_MOST_FAILURES = 5
"""In a row. More are a fault of the machine, and end the run rather than count against the policy."""


@dataclass(frozen=True)
class Plan:
    """What to run. The same plan and policy give the same episode, as far as the simulator does."""

    kind: Kind
    task: Task
    start: Start
    group: str
    round: int = 0


class Result(NamedTuple):
    """The outcome is invalid if the simulator failed."""

    facts: EpisodeFacts
    frames: int


class Runner:
    """One policy for any number of simulators, since a copy for each would not fit a GPU."""

    def __init__(self, profile: Profile, policy: Policy, thread: ThreadPoolExecutor, executed: int | None) -> None:
        """`thread` has loaded the policy."""
        self._profile, self.policy, self._thread = profile, policy, thread
        self._executed = min(executed or policy.interface.horizon, policy.interface.horizon)
        self._failures_in_a_row = 0

    def run(self, simulator: Simulator, plan: Plan, bag: Path | None = None) -> Result:
        """If the simulator fails in the episode, a fresh one runs it again. Its second failure stands."""
        with suppress(SimulatorError):
            result, self._failures_in_a_row = self._attempt(simulator, plan, bag, last=False), 0
            return result
        self._failures_in_a_row += 1
        try:
            return self._attempt(simulator, plan, bag, last=self._failures_in_a_row <= _MOST_FAILURES)
        except SimulatorError as error:
            raise PaveError(f"{plan.task.name}, start {plan.start.number}: {error}") from None

    def _attempt(self, simulator: Simulator, plan: Plan, bag: Path | None, last: bool) -> Result:
        task, start = plan.task, plan.start
        view = begin(simulator, task, start)
        facts = EpisodeFacts(
            id=str(uuid.uuid5(uuid.NAMESPACE_OID, key_of(vars(plan), self.policy.id))),
            kind=plan.kind,
            task=task.name,
            instruction=start.instruction,
            round=plan.round,
            group=plan.group,
            platform=Platform.TWIN,
            policy_id=self.policy.id,
            step_limit=task.step_limit,
        )
        with recording(self._profile, facts, bag) as tape:
            outcome, reason = Outcome.FAILURE, "reached the step limit"
            noise = np.random.default_rng(int(key_of(plan.group), 16))
            for frame in range(task.step_limit):
                number, index = divmod(frame, self._executed)
                if bag or not index:
                    tape.sense(view)
                if not index:
                    chunk = self._chunk(tape, facts, number + 1, noise)
                action = chunk.actions.reshape(chunk.horizon, -1)[index]
                tape.step(Source.POLICY, action, chunk, index)
                try:
                    view = simulator.call("step", action=action, look=bool(bag) or index == self._executed - 1)
                except SimulatorError as error:
                    if not last:
                        raise
                    outcome, reason = Outcome.INVALID, str(error).partition("; see ")[0]
                    break
                if view["success"]:
                    outcome, reason = Outcome.SUCCESS, ""
                    break
            tape.end(outcome, reason)
        return Result(tape.facts, tape.frames)

    def _chunk(self, tape: Tape, facts: EpisodeFacts, number: int, noise: np.random.Generator) -> Chunk:
        observation = tape.observation()
        actions = self._thread.submit(self.policy.act, observation, facts.instruction, noise).result()
        if not np.isfinite(actions).all():
            raise PaveError(f"{self.policy.id} gave an action that is not finite, on {facts.group}")
        request = ChunkRequest(tape.now_ns, facts.id, number, facts.instruction)
        tape.write(chunk := request.answer(self.policy.id, tape.now_ns, observation, actions))
        return chunk


@contextmanager
def open_runner(benchmark: Benchmark, bundle: Path, runtime: str) -> Iterator[Runner]:
    """The policy's memory is given back at the end, for the training that follows."""
    profile = benchmark.profile()
    with ThreadPoolExecutor(1, "policy") as thread:
        policy = thread.submit(Policy, bundle, profile, runtime).result()
        try:
            yield Runner(profile, policy, thread, benchmark.executed_actions)
        finally:
            thread.submit(policy.close)
