"""Running many twin episodes in parallel, on every core."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from pave_bags.writer import finished_bag
from pave_core.io.files import key_of
from pave_core.policies.finding import find_policy
from pave_core.policies.protocol import LoadOptions, load_exactly
from pave_core.profile import Profile
from pave_core.system.parallel import run_jobs
from pave_sim.looks.look import Look
from pave_sim.runner.episodes import Plan, Runner, TwinEpisode
from pave_sim.task import DEFAULT_TASK, load_task, task_key
from pave_train.experiments.twin.truth import write_truth
from pave_train.workspace.folders import Workspace

TWIN_RUNTIME = "onnx"
"""The default runtime on the twin.

In lock step the policy's speed does not matter, each core runs its own copy, and a seed must repeat its episode.
"""


class _Setup(NamedTuple):
    """What a process needs to build its runner."""

    profile_json: str
    location: str
    """The policy's location, or empty if there is no policy."""
    policy_id: str
    runtime: str
    task: str
    look: Look
    contents_key: str
    """A hash of the policy's and the task's files, so that a cached runner is not reused after they are replaced."""


@lru_cache(maxsize=1)
def _runner(setup: _Setup) -> Runner:
    """Return this process's runner, which is cached so that the twin and the policy are loaded once."""
    profile = Profile.model_validate_json(setup.profile_json)
    if not setup.location:
        return Runner(profile, None, setup.task, setup.look)
    policy = load_exactly(find_policy(setup.location), setup.policy_id, profile, LoadOptions(runtime=setup.runtime))
    return Runner(profile, policy, setup.task, setup.look)


def _run(setup: _Setup, truth_in: Workspace | None, job: tuple[Plan, Path | None]) -> TwinEpisode:
    runner = _runner(setup)
    plan, bag = job
    if bag is None:
        return runner.run(plan)
    with finished_bag(bag) as folder:
        result = runner.run(plan, folder)
        # Write the truth before the bag gets its name, so that a killed run leaves no bag without one.
        if truth_in is not None:
            write_truth(truth_in, result.facts.id, result.truth)
    return result


def run_plans(
    profile: Profile,
    policy: str | Path | None,
    plans: Sequence[Plan],
    title: str,
    bags: Sequence[Path] = (),
    runtime: str = TWIN_RUNTIME,
    task: str = DEFAULT_TASK,
    truth_in: Workspace | None = None,
    look: Look = Look.PLAIN,
) -> list[TwinEpisode]:
    """Run each plan with a policy of any kind, recorded in its folder of `bags` if those are given.

    The truth of each recorded episode is stored in the workspace `truth_in`, if that is given. A policy that
    fails ends the run with its cause, and the episode that it was in leaves no trial and no bag.
    """
    profile = load_task(task).in_profile(profile)
    location = policy_id = files_key = ""
    if policy is not None:
        source = find_policy(policy)
        source.check_files()
        location = source.location
        policy_id = source.describe(profile).policy_id
        files_key = source.contents_key
    setup = _Setup(
        profile_json=profile.model_dump_json(),
        location=location,
        policy_id=policy_id,
        runtime=runtime,
        task=task,
        look=look,
        contents_key=key_of(files_key, task_key(task)),
    )
    return list(run_jobs(partial(_run, setup, truth_in), list(zip_longest(plans, bags)), title))
