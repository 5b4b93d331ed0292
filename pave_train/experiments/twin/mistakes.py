"""Planted mistakes: two recordings that agree up to a chunk, in which one of them goes wrong."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pave_core.arrays import Floats
from pave_core.episode import Kind, Outcome
from pave_core.profile import Profile
from pave_core.robots import s1
from pave_sim.looks.look import Look
from pave_sim.runner.episodes import Plan, TwinEpisode
from pave_sim.tasks.tabletop.scene import draw_layout
from pave_train.data.convert.conversion import convert
from pave_train.data.dataset import open_dataset
from pave_train.experiments.twin.run import run_plans
from pave_train.labelling.fitting import values
from pave_train.labelling.inputs import CriticInputs
from pave_train.models.critic import Critic
from pave_train.presets import Preset
from pave_train.workspace.results import Count

KINDS = ("missed grasp", "dropped block", "wrong mat")
_MISS_M = 0.06


@dataclass(frozen=True)
class _Planted:
    kind: str
    start: int
    plan: Plan


def plant(clean: TwinEpisode, kind: str, arm: int, horizon: int) -> tuple[int, Floats]:
    """Plant a mistake of one of `KINDS` in a clean demonstration, for the arm with this index in `s1.SIDES`.

    Returns:
        The frame at which the mistake's chunk starts, and the actions up to just past that chunk, with the mistake.
    """
    actions = clean.actions.copy()
    tool = actions[:, 7 * arm : 7 * arm + 7]
    closed = tool[:, 6] > s1.GRIPPER_CLOSED / 2
    grasp = int(closed.argmax())
    release = grasp + int(closed[grasp:].argmin())
    ramp = np.minimum(1, np.arange(1, len(actions) + 1) / (0.4 * horizon))[:, None]
    if kind == "missed grasp":
        start = max(grasp - round(0.6 * horizon), 0)
        tool[start:, 2:3] += ramp[: len(actions) - start] * _MISS_M
    elif kind == "dropped block":
        start = grasp + 2
        tool[start + horizon // 3 :, 6] = s1.GRIPPER_OPEN
    else:
        layout = draw_layout(clean.plan.seed)
        block = layout.named_block(s1.SIDES[arm])
        shift_m = np.subtract(layout.mats[layout.swapped().goals[block]], layout.mats[layout.goals[block]])
        start = release - round(0.8 * horizon)
        tool[start:, :2] += ramp[: len(actions) - start] * shift_m
    return start, actions[: start + horizon + 1]


def mistakes_ranked_lower(
    critics: Sequence[Critic], preset: Preset, profile: Profile, seeds: Sequence[int], look: Look = Look.PLAIN
) -> dict[str, Count]:
    """Count, by kind of mistake, how often the critics give its chunk a lower advantage than the clean chunk.

    No critic has seen these layouts. Each pair is scored by one fold's critic, in turn.
    """
    horizon = preset.masks.horizon
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        plans = [Plan(Kind.DEMONSTRATION, seed) for seed in seeds]
        bags = [scratch / f"bags/clean-{seed}" for seed in seeds]
        clean = run_plans(profile, None, plans, "Recording clean chunks", bags, look=look)
        clean = [result for result in clean if result.facts.outcome == Outcome.SUCCESS]
        planted = []
        for i, result in enumerate(clean):
            kind = KINDS[i % len(KINDS)]
            start, script = plant(result, kind, i // len(KINDS) % 2, horizon)
            plan = Plan(Kind.DEMONSTRATION, result.plan.seed, script=tuple(map(tuple, script.tolist())))
            planted.append(_Planted(kind, start, plan))
        bags = [scratch / f"bags/planted-{one.plan.seed}" for one in planted]
        faulty = run_plans(profile, None, [one.plan for one in planted], "Recording planted mistakes", bags, look=look)
        convert([scratch / "bags"], profile, scratch / "dataset").check()
        episodes = list(open_dataset(scratch / "dataset"))
        rows = CriticInputs(profile, episodes, preset, None).frames()
        frames = {episode.facts.id: row for episode, row in zip(episodes, rows, strict=True)}

    lower: dict[str, list[bool]] = {kind: [] for kind in KINDS}
    for i, (one, good, bad) in enumerate(zip(planted, clean, faulty, strict=True)):
        if len(bad.actions) > one.start + horizon:  # Otherwise the guard stopped it, and there is no whole chunk.
            # Both chunks earn the same rewards, so Equation 11 differs only in these two terms.
            critic = critics[i // (2 * len(KINDS)) % len(critics)]
            ends = [one.start, one.start + horizon]
            gains = [np.diff(values(critic, frames[r.facts.id], horizon)[ends]) for r in (good, bad)]
            lower[one.kind].append(bool(gains[1] < gains[0]))
    return {kind: Count(hits=sum(hits), trials=len(hits)) for kind, hits in lower.items()}
