"""Demonstrations by a simulator's scripted expert, recorded as bags."""

from __future__ import annotations

import uuid
from collections.abc import Iterable
from pathlib import Path

from pave_core.episode import EpisodeFacts, Kind, Outcome, Platform
from pave_core.errors import PaveError
from pave_core.io.files import key_of
from pave_core.profile import Profile
from pave_core.seeds import benchmark_group, training_seeds
from pave_train.experiments.simulators.design import Benchmark
from pave_train.experiments.simulators.loop import play
from pave_train.experiments.simulators.manifest import ATTEMPTS, Start, Task, begin, find_start
from pave_train.experiments.simulators.metaworld.operator import Expert
from pave_train.experiments.simulators.simulator import Simulator, on_simulators
from pave_train.experiments.simulators.tape import recording
from pave_train.workspace.folders import Workspace

_FOLLOW_THROUGH_S = 0.25
"""How long the expert carries on after the success. Without it, no chunk would start in the last frames before that."""


class _ExpertFailed(Exception):
    """Raised to abandon a recording, so that no bag appears."""


def demonstration_seeds(count: int) -> range:
    """Return the first seed of each demonstration. The seeds in between are fallbacks for when the expert fails."""
    return training_seeds(0, False, count * ATTEMPTS)[::ATTEMPTS]


def record_demonstrations(
    benchmark: Benchmark, task: Task, folder: Path, workspace: Workspace, seeds: Iterable[int]
) -> list[Path]:
    """Return the bag of a successful demonstration for each of `seeds`, recording those that are missing.

    The bags go into `workspace`. `folder` is the run's folder, which gets the simulator's log.
    """
    profile = benchmark.profile()
    bags = {seed: workspace.bags / "round-0" / f"{task.name}-{seed}" for seed in seeds}

    def record(simulator: Simulator, seed: int) -> None:
        for number in range(seed, seed + ATTEMPTS):
            try:
                return _demonstrate(simulator, profile, task, find_start(simulator, task, [number]), bags[seed])
            except _ExpertFailed:
                continue
        raise PaveError(f"the expert of {task.name} failed from {ATTEMPTS} starts in a row, in {task.step_limit} steps")

    missing = [seed for seed, bag in bags.items() if not bag.exists()]
    on_simulators(benchmark, benchmark.clean, folder, record, missing, f"Recording demonstrations of {task.name}")
    return list(bags.values())


def _demonstrate(simulator: Simulator, profile: Profile, task: Task, start: Start, bag: Path) -> None:
    view = begin(simulator, task, start)
    facts = EpisodeFacts(
        id=str(uuid.uuid5(uuid.NAMESPACE_OID, key_of(Kind.DEMONSTRATION, task, start))),
        kind=Kind.DEMONSTRATION,
        task=task.name,
        instruction=start.instruction,
        group=benchmark_group(None, simulator.track, task.name, start.number),
        platform=Platform.TWIN,
        step_limit=task.step_limit,
    )
    follow_through = round(_FOLLOW_THROUGH_S * profile.rate_hz)
    with recording(profile, facts, bag) as tape:
        play(simulator, tape, view, Expert(simulator), follow_through_frames=follow_through)
        if tape.facts.outcome != Outcome.SUCCESS:
            raise _ExpertFailed
