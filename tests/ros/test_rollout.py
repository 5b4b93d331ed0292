"""An exported policy drives the twin through the nodes, and what it saw comes back out of the bag."""

import json
import pickle
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from pave_core.observation import Observation
from pave_core.policy import Policy
from pave_msgs.msg import Chunk, Step

# So slow that no policy, however poor, reaches the table or the other arm and causes a stop of its own.
CRAWL = {"tool_speed_m_s": 0.01, "tool_turn_rad_s": 0.05}


@pytest.fixture
def convert(stack, run_on_workstation):
    def convert(horizon):
        dataset, dump = stack.folder / "dataset", stack.folder / "episode.pickle"
        pave = ("-c", "from pave_core.cli import main; main()")
        run_on_workstation(*pave, "convert", stack.bags, "--robot", stack.profile, "--out", dataset)
        run_on_workstation(Path(__file__).with_name("dump_episode.py"), dataset, horizon, dump)
        return SimpleNamespace(**pickle.loads(dump.read_bytes()))

    return convert


def test_a_rollout_with_slow_inference_a_takeover_and_a_stop(stack, bundle, convert):
    policy = Policy(bundle)
    horizon = policy.interface.horizon
    steps, chunks = [], []
    stack.node.create_subscription(Step, "pave/step", steps.append, 1000)
    stack.node.create_subscription(Chunk, "pave/chunk", chunks.append, 1000)
    remote = stack.launch(bundle, limits=CRAWL, inference_delay_ms=200, seed=7)

    def let_run(source, frames):
        first = len(steps)
        remote.wait(source, lambda: sum(s.source == source and not s.held for s in steps[first:]) >= frames)

    episode_id = remote.start("rollout", seed=3, round=1)
    let_run("policy", 2 * horizon + 2)
    remote.call("twin/scripted_operator", data=True)
    remote.call("take_over", absolute=True)
    let_run("correction", horizon + 2)
    remote.call("release")
    remote.call("resume")
    let_run("policy", horizon + 2)
    remote.call("stop", cause="a test")
    remote.let_pass(300_000_000)
    remote.call("reset", policy_at_fault=True)
    stack.closed_bags(1)
    assert set(stack.interrupt().values()) == {0}

    episode = convert(horizon)
    facts, length = episode.facts, len(episode.source)
    assert (facts["id"], facts["policy_id"], facts["platform"]) == (episode_id, policy.id, "twin")
    assert (facts["outcome"], facts["reason"]) == ("failure", "safety stop: a test")
    assert set(episode.invalid_reason) == {""}

    # The frames are the live steps, less the held ones.
    own = [step for step in steps if step.episode_id == episode_id]
    assert episode.action_asked == [list(step.action_asked) for step in own if not step.held]
    by_policy = [held for (source, held), _ in groupby((step.source, step.held) for step in own) if source == "policy"]
    assert by_policy[:6] == [True, False] * 3
    assert min(chunk.inference_ns for chunk in chunks) >= 200_000_000

    # The masks break where the takeover starts and ends, and at the stop. Waiting for inference breaks nothing.
    taken = episode.source.index("correction")
    back = episode.source.index("policy", taken)
    assert episode.events == [
        ("takeover", taken),
        ("release", back),
        ("resume", back),
        ("stop", length),
        ("reset", length),
    ]
    assert episode.segment == [0] * taken + [1] * (back - taken) + [2] * (length - back)
    assert episode.chunk_mask == [
        not any(t < end < t + horizon for end in (taken, back, length)) for t in range(length)
    ]

    # Each chunk's first frame is the observation that the live policy had: it hashes alike and gives the same actions.
    first_frames = {c: t for t, c in enumerate(episode.chunk_id) if c and episode.chunk_index[t] == 0}
    assert len(first_frames) >= 5
    rng = np.random.default_rng(7)
    for chunk in chunks:
        if (t := first_frames.pop(chunk.chunk_id, None)) is None:
            rng.standard_normal(len(chunk.actions))  # A dropped chunk drew its noise too.
            continue
        sensed = (np.array(column[t]) for column in (episode.joints, episode.posture, episode.state))
        observation = Observation(episode.images[t], *sensed, {})
        assert observation.digest() == chunk.observation_digest
        np.testing.assert_allclose(policy.act(observation, facts["instruction"], rng).ravel(), chunk.actions, atol=1e-4)
    assert not first_frames


def test_trials_run_to_the_step_limit_and_are_counted(stack, bundle, run_installed):
    stack.launch(bundle, step_limit=5, limits=CRAWL)
    done = run_installed("pave_sim_ros", "trials", "--count", 2, "--first-seed", 11, "--json")
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    assert (summary["successes"], summary["trials"]) == (0, 2)
    limit = "reached the step limit of 5"
    assert [(episode["seed"], episode["reason"]) for episode in summary["episodes"]] == [(11, limit), (12, limit)]
    assert {bag.name[-8:] for bag in stack.closed_bags(2)} == {episode["id"][:8] for episode in summary["episodes"]}
