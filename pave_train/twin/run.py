"""Many twin episodes, on every core."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import zip_longest
from pathlib import Path

from pave_control.bag_writer import finished_bag
from pave_core.bundle import read_manifest
from pave_core.parallel import run_jobs
from pave_core.policy import Policy
from pave_core.profile import Profile
from pave_sim.episodes import Plan, Result, Runner
from pave_sim.task import TABLETOP, load_task
from pave_train.twin.truth import write_truth
from pave_train.workspace import Workspace

TWIN_RUNTIME = "onnx"
"""In lock step nothing waits for the policy, each core runs its own, and a seed must give the same episode again."""


@lru_cache(maxsize=1)
def _runner(profile_json: str, bundle: Path | None, policy_id: str, runtime: str, task: str) -> Runner:
    """One twin and one policy for each process. `policy_id` tells a bundle from the one that it replaced."""
    profile = Profile.model_validate_json(profile_json)
    return Runner(profile, None if bundle is None else Policy(bundle, profile, runtime), task)


def _run(
    setup: tuple[str, Path | None, str, str, str], truth_in: Workspace | None, job: tuple[Plan, Path | None]
) -> Result:
    runner = _runner(*setup)
    plan, bag = job
    if bag is None:
        return runner.run(plan)
    with finished_bag(bag) as folder:
        result = runner.run(plan, folder)
        # Before the bag gets its name, so that a killed run leaves no bag without its truth.
        if truth_in is not None:
            write_truth(truth_in, result.facts.id, result.truth)
    return result


def run_plans(
    profile: Profile,
    bundle: Path | None,
    plans: Sequence[Plan],
    title: str,
    bags: Sequence[Path] = (),
    runtime: str = TWIN_RUNTIME,
    task: str = TABLETOP,
    truth_in: Workspace | None = None,
) -> list[Result]:
    """Run each plan with the bundle's policy, recorded in its folder of `bags` if those are given.

    The truth of each recorded episode is stored in the workspace `truth_in`, if that is given.
    """
    policy_id = "" if bundle is None else read_manifest(bundle).policy_id
    setup = load_task(task).in_profile(profile).model_dump_json(), bundle, policy_id, runtime, task
    return list(run_jobs(partial(_run, setup, truth_in), list(zip_longest(plans, bags)), title))
