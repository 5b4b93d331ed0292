"""Planted mistakes: two recordings that agree up to a chunk, in which one of them goes wrong."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pave_core.episode import Kind, Outcome
from pave_core.profile import Profile
from pave_sim.looks.look import Look
from pave_sim.runner.episodes import Plan, TwinEpisode
from pave_sim.task import Task
from pave_train.data.convert.conversion import convert
from pave_train.data.dataset import open_dataset
from pave_train.experiments.twin.run import run_plans
from pave_train.labelling.fitting import predict
from pave_train.labelling.inputs import CriticInputs
from pave_train.models.critic import Critic
from pave_train.presets import Preset
from pave_train.workspace.results import Count


@dataclass(frozen=True)
class _Planted:
    kind: str
    start: int
    plan: Plan


def mistakes_ranked_lower(
    critics: Sequence[Critic], preset: Preset, profile: Profile, seeds: Sequence[int], task: Task, look: Look
) -> dict[str, Count]:
    """Count, by the task's kinds of mistake, how often the critics give it a lower advantage than the clean chunk.

    No critic has seen these layouts. Kinds, arms and the folds' critics take turns.
    """
    kinds = list(task.controls.mistakes) if task.controls else []
    if not kinds:
        return {}
    horizon = preset.masks.horizon
    profile = task.in_profile(profile)
    record = partial(run_plans, profile, None, task=task.name, look=look)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        plans = [Plan(Kind.DEMONSTRATION, seed) for seed in seeds]
        bags = [scratch / f"bags/clean-{seed}" for seed in seeds]
        clean = record(plans, "Recording clean chunks", bags)
        clean = [result for result in clean if result.facts.outcome == Outcome.SUCCESS]
        planted = [
            _plant(task, result, kinds[i % len(kinds)], i // len(kinds), horizon) for i, result in enumerate(clean)
        ]
        bags = [scratch / f"bags/planted-{one.plan.seed}" for one in planted]
        faulty = record([one.plan for one in planted], "Recording planted mistakes", bags)
        convert([scratch / "bags"], profile, scratch / "dataset").check()
        episodes = list(open_dataset(scratch / "dataset"))
        rows = CriticInputs(profile, episodes, preset, None).frames()
        frames = {episode.facts.id: row for episode, row in zip(episodes, rows, strict=True)}

    lower: dict[str, list[bool]] = {kind: [] for kind in kinds}
    for i, (one, good, bad) in enumerate(zip(planted, clean, faulty, strict=True)):
        if len(bad.actions) > one.start + horizon:  # Otherwise the guard stopped it, and there is no whole chunk.
            # Both chunks earn the same rewards, so Equation 11 differs only in these two terms.
            critic = critics[i // (2 * len(kinds)) % len(critics)]
            ends = [one.start, one.start + horizon]
            gains = [np.diff(predict(critic, frames[r.facts.id], horizon).value[ends]) for r in (good, bad)]
            lower[one.kind].append(bool(gains[1] < gains[0]))
    return {kind: Count(hits=sum(hits), trials=len(hits)) for kind, hits in lower.items()}


def _plant(task: Task, clean: TwinEpisode, kind: str, turn: int, horizon: int) -> _Planted:
    """Plan a replay of a clean demonstration that ends just past its spoilt chunk. `turn` chooses the arm."""
    layout = task.draw_layout(clean.plan.seed)
    arm = layout.arms[turn % len(layout.arms)]
    start, actions = task.required_controls().mistakes[kind](layout, clean.actions, arm, horizon)
    script = tuple(map(tuple, actions[: start + horizon + 1].tolist()))
    return _Planted(kind, start, Plan(Kind.DEMONSTRATION, clean.plan.seed, script=script))
