"""Recording demonstrations and rollouts on the twin. Bags that exist are kept, so a killed run can resume."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from pave_control.execution.chunking import Chunking
from pave_core.episode import Kind
from pave_core.errors import PaveError
from pave_core.io.progress import console
from pave_core.profile import Profile
from pave_core.seeds import training_seeds
from pave_sim.operators.demonstrator import Demonstrator
from pave_sim.runner.episodes import Plan
from pave_sim.task import DEFAULT_TASK, load_task
from pave_train.experiments.twin.look import read_look
from pave_train.experiments.twin.run import run_plans
from pave_train.workspace.folders import Workspace

_UNRELATED_STOP_EVERY = 40
_UNRELATED_STOP_BY_S = 1.5
"""The latest time of an unrelated stop.

It is before the first grasp, when even a weak policy has not yet stopped the robot by itself.
"""


def collect_demonstrations(
    workspace: Workspace,
    profile: Profile,
    count: int,
    number: int = 0,
    task: str = DEFAULT_TASK,
    *,
    demonstrator: Demonstrator = Demonstrator.EXPERT,
) -> None:
    """Have the scripted operator demonstrate on `count` layouts, while its arms are pushed now and then."""
    plans = [
        Plan(Kind.DEMONSTRATION, seed, number, disturbed=True, demonstrator=Demonstrator(demonstrator))
        for seed in training_seeds(number, False, count)
    ]
    _record(workspace, profile, None, plans, "Recording demonstrations", task)


def collect_rollouts(
    workspace: Workspace,
    profile: Profile,
    count: int,
    number: int,
    task: str = DEFAULT_TASK,
    chunking: Chunking | None = None,
    *,
    mishap_share: float = 0.5,
    assisted_share: float = 0.5,
    policy: str | None = None,
) -> None:
    """Record `count` rollouts for round `number`, with `policy` or else with the previous round's bundle.

    The scripted operator may take over in `assisted_share` of the rollouts; the others show the critic how mistakes
    end. `mishap_share` of each kind have a mishap. Now and then the operator also stops the robot for a cause that is
    not the policy's.
    """
    kinds = rollout_kinds(count, mishap_share, assisted_share)
    if policy is None:
        previous = workspace.round(number - 1)
        previous.exported_policy()
        policy = str(previous.bundle)
    step_limit = load_task(task).in_profile(profile).task(task).step_limit
    early = min(step_limit // 8, round(_UNRELATED_STOP_BY_S * profile.rate_hz))
    plans = [
        Plan(
            Kind.ROLLOUT,
            seed,
            number,
            mishap=kinds[i].mishap,
            assisted=kinds[i].assisted,
            chunking=chunking,
            unrelated_stop_at=early if i % _UNRELATED_STOP_EVERY == 4 else None,
        )
        for i, seed in enumerate(training_seeds(number, True, count))
    ]
    _record(workspace, profile, policy, plans, f"Round {number}: recording rollouts", task)


class RolloutKind(NamedTuple):
    """Whether a rollout has a mishap, and whether the scripted operator may take over in it."""

    mishap: bool
    assisted: bool


def rollout_kinds(count: int, mishap_share: float, assisted_share: float) -> list[RolloutKind]:
    """Decide which rollouts have a mishap and which are assisted, spreading both shares evenly and independently.

    A larger count only appends to the list, so a collection can be extended.
    """
    for name, share in (("with a mishap", mishap_share), ("with assistance", assisted_share)):
        if not 0 <= share <= 1:
            raise PaveError(f"the share of rollouts {name} must be from 0 to 1, not {share}")
    kinds = []
    earlier: Counter[bool] = Counter()
    for i in range(count):
        assisted = _is_due(i, assisted_share)
        kinds.append(RolloutKind(mishap=_is_due(earlier[assisted], mishap_share), assisted=assisted))
        earlier[assisted] += 1
    return kinds


def _is_due(index: int, share: float) -> bool:
    exact = Fraction(share).limit_denominator()
    return math.floor((index + 1) * exact) > math.floor(index * exact)


def _record(
    workspace: Workspace, profile: Profile, policy: str | None, plans: Sequence[Plan], title: str, task: str
) -> None:
    prefix = f"{task}-" if task != DEFAULT_TASK else ""
    bags = {plan: workspace.bags / f"round-{plan.round}" / f"{prefix}{plan.kind}-{plan.seed:09d}" for plan in plans}
    missing = [plan for plan in plans if not bags[plan].exists()]
    if not missing:
        console.print(f"{title}: all {len(plans)} are there")
        return
    folders = [bags[plan] for plan in missing]
    look = read_look(workspace)
    results = run_plans(profile, policy, missing, title, folders, task=task, truth_in=workspace, look=look)
    outcomes = ", ".join(f"{n} {outcome}" for outcome, n in Counter(r.facts.outcome for r in results).most_common())
    rescued = sum(r.rescued for r in results)
    stopped = sum(r.stopped for r in results)
    console.print(f"{title}: {outcomes}; {rescued} with a takeover, {stopped} with a stop")
