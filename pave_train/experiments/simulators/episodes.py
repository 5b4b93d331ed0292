"""A policy's episodes on a simulator, into the same kind of bag as the twin's and the robot's."""

from __future__ import annotations

import itertools
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from pave_core.arrays import Floats
from pave_core.bundle.manifest import read_manifest
from pave_core.episode import EpisodeFacts, Kind, Outcome, Platform
from pave_core.errors import PaveError
from pave_core.io.files import key_of
from pave_core.messages.values import Chunk, ChunkRequest
from pave_core.observation import Observation
from pave_core.policy import Policy
from pave_core.profile import Profile
from pave_train.experiments.simulators.design import Benchmark
from pave_train.experiments.simulators.loop import Operator, play
from pave_train.experiments.simulators.manifest import Start, Task, begin
from pave_train.experiments.simulators.simulator import Simulator, SimulatorError
from pave_train.experiments.simulators.tape import Tape, recording

_MOST_FAILURES = 5
"""The number of episodes in a row in which the simulator may fail.

More point to a fault of the computer, and end the run rather than count against the policy.
"""


@dataclass(frozen=True)
class Plan:
    """One episode to run. The same plan and policy give the same episode, as far as the simulator is deterministic."""

    kind: Kind
    task: Task
    start: Start
    group: str
    round: int = 0


class SimulatedEpisode(NamedTuple):
    """A finished episode's facts and length. Its outcome is invalid if the simulator failed."""

    facts: EpisodeFacts
    frames: int


class ChunkPolicy(Protocol):
    """What an episode needs of a policy. A loaded bundle is one."""

    @property
    def id(self) -> str: ...

    def prompt(self, instruction: str) -> object:
        """Raise `PaveError` if the policy cannot take the instruction."""

    def act(self, observation: Observation, instruction: str, rng: np.random.Generator) -> Floats:
        """Return the next actions [horizon, action size]."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Entrant:
    """A policy that is loaded only if an episode is missing."""

    policy_id: str
    load: Callable[[], ChunkPolicy]
    executed_actions: int | None = None
    """The actions of a chunk that are executed before the policy is asked again. None means all of them."""

    @classmethod
    def of_bundle(cls, benchmark: Benchmark, bundle: Path, runtime: str) -> Entrant:
        load = partial(Policy, bundle, benchmark.profile(), runtime)
        return cls(read_manifest(bundle).policy_id, load, benchmark.executed_actions)


OperatorFactory = Callable[[Simulator, np.random.Generator], Operator]


class Runner:
    """Runs episodes of one policy on any number of simulators, since a copy for each would not fit on a GPU."""

    def __init__(
        self, profile: Profile, policy: ChunkPolicy, thread: ThreadPoolExecutor, executed_actions: int | None
    ) -> None:
        """Take a loaded policy and the `thread` that loaded it, on which all its chunks are computed."""
        self.policy = policy
        self._profile = profile
        self._thread = thread
        self._executed_actions = executed_actions
        self._failures_in_a_row = 0

    def run(
        self, simulator: Simulator, plan: Plan, bag: Path | None = None, watch: OperatorFactory | None = None
    ) -> SimulatedEpisode:
        """Run one episode, and record it in `bag` if that is given.

        If the simulator fails, a fresh one runs the episode again. A second failure makes the outcome invalid, or
        raises `PaveError` once too many episodes in a row have failed. `watch` makes the episode's operator, and
        needs a bag.
        """
        with suppress(SimulatorError):
            result = self._attempt(simulator, plan, bag, watch, last=False)
            self._failures_in_a_row = 0
            return result
        self._failures_in_a_row += 1
        try:
            return self._attempt(simulator, plan, bag, watch, last=self._failures_in_a_row <= _MOST_FAILURES)
        except SimulatorError as error:
            raise PaveError(f"{plan.task.name}, start {plan.start.number}: {error}") from None

    def _attempt(
        self, simulator: Simulator, plan: Plan, bag: Path | None, watch: OperatorFactory | None, last: bool
    ) -> SimulatedEpisode:
        view = begin(simulator, plan.task, plan.start)
        facts = EpisodeFacts(
            id=str(uuid.uuid5(uuid.NAMESPACE_OID, key_of(vars(plan), self.policy.id))),
            kind=plan.kind,
            task=plan.task.name,
            instruction=plan.start.instruction,
            round=plan.round,
            group=plan.group,
            platform=Platform.TWIN,
            policy_id=self.policy.id,
            step_limit=plan.task.step_limit,
        )
        operator = watch(simulator, _generator(plan.group, "operator")) if watch else None
        with recording(self._profile, facts, bag) as tape:
            try:
                play(simulator, tape, view, operator, self._chunks(tape), self._executed_actions)
            except SimulatorError as error:
                if not last:
                    raise
                tape.end(Outcome.INVALID, str(error).partition("; see ")[0])
        return SimulatedEpisode(tape.facts, tape.frames)

    def _chunks(self, tape: Tape) -> Iterator[Chunk]:
        """Ask the policy for a chunk from the tape's current frame, each time that one is wanted."""
        facts = tape.facts
        noise = _generator(facts.group)
        for number in itertools.count(1):
            observation = tape.observation()
            actions = self._thread.submit(self.policy.act, observation, facts.instruction, noise).result()
            if not np.isfinite(actions).all():
                raise PaveError(f"{self.policy.id} gave an action that is not finite, on {facts.group}")
            request = ChunkRequest(tape.now_ns, facts.id, number, facts.instruction)
            yield request.answer(self.policy.id, tape.now_ns, observation, actions)


def _generator(*names: str) -> np.random.Generator:
    return np.random.default_rng(int(key_of(*names), 16))


@contextmanager
def open_runner(profile: Profile, entrant: Entrant) -> Iterator[Runner]:
    """Load a policy and yield its `Runner`. Close the policy at the end, to free memory for the training after it."""
    with ThreadPoolExecutor(1, "policy") as thread:
        policy = thread.submit(entrant.load).result()
        try:
            yield Runner(profile, policy, thread, entrant.executed_actions)
        finally:
            thread.submit(policy.close)
