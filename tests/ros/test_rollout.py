"""An exported policy drives the twin through the nodes, and what it saw comes back out of the bag."""

import json
from itertools import groupby

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray

from pave_core.observation import Observation, stamp_ns
from pave_core.policy import Policy
from pave_msgs.msg import Chunk, Step
from pave_nodes.clients.client import Refused


@pytest.mark.parametrize(("execution", "committed"), [("wait", 0), ("real_time", 4)])
def test_a_rollout_with_slow_inference_a_takeover_and_a_stop(stack, bundle, crawl, execution, committed):
    policy = Policy(bundle)
    horizon = policy.interface.horizon
    steps, chunks = [], []
    stack.node.create_subscription(Step, "pave/step", steps.append, 1000)
    stack.node.create_subscription(Chunk, "pave/chunk", chunks.append, 1000)
    client = stack.launch(bundle, limits=crawl, inference_delay_ms=200, seed=7, execution=execution)

    def let_run(source, frames):
        first = len(steps)
        client.wait(source, lambda: sum(s.source == source and not s.held for s in steps[first:]) >= frames)

    episode_id = stack.begin(seed=3, round=1)
    let_run("policy", 2 * horizon + 2)
    client.call("twin/scripted_operator", data=True)
    client.call("take_over", absolute=True)
    let_run("correction", horizon + 2)
    client.call("release")
    client.call("resume")
    let_run("policy", horizon + 2)
    client.call("stop", cause="a test")
    client.let_pass(300_000_000)
    client.call("reset", caused_by="policy")
    stack.closed_bags(1)
    assert set(stack.interrupt().values()) == {0}

    episode = stack.convert(horizon)[episode_id]
    facts, length = episode.facts, len(episode.source)
    assert (facts["id"], facts["policy_id"], facts["platform"]) == (episode_id, policy.id, "twin")
    assert (facts["outcome"], facts["reason"]) == ("failure", "safety stop: a test")
    assert set(episode.invalid_reason) == {""}

    # The frames are the live steps, less the held ones.
    own = [step for step in steps if step.episode_id == episode_id]
    assert episode.action_asked == [list(step.action_asked) for step in own if not step.held]
    by_policy = [held for (source, held), _ in groupby((step.source, step.held) for step in own) if source == "policy"]
    assert committed or by_policy[:6] == [True, False] * 3
    assert episode.chunk_index[: horizon + 2] == [*range(horizon), committed, committed + 1]
    assert min(chunk.inference_ns for chunk in chunks if chunk.episode_id) >= 200_000_000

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

    # The frame of each chunk's row 0 is the observation that the live policy had: it hashes alike, and with the actions
    # that ran meanwhile it gives the same chunk.
    first_frames = {c: episode.chunk_id.index(c) for c in episode.chunk_id if c}
    assert len(first_frames) >= 5
    rng, compared = np.random.default_rng(7), 0
    frame_stamps_ns = [stamp_ns(step) for step in own if not step.held] + [2**63]
    for chunk in (chunk for chunk in chunks if chunk.episode_id):
        first = first_frames.pop(chunk.chunk_id, None)
        t = None if first is None else first - episode.chunk_index[first]
        if t is None or stamp_ns(chunk) >= frame_stamps_ns[t + 1]:  # Dropped, or on a busy computer observed late.
            rng.standard_normal(len(chunk.actions))
            continue
        compared += 1
        sensed = (np.array(column[t]) for column in (episode.joints, episode.posture, episode.state))
        observation = Observation(episode.images[t], *sensed, ())
        assert observation.digest() == chunk.observation_digest
        actions = policy.act(observation, facts["instruction"], rng, committed=episode.action_asked[t:first])
        np.testing.assert_allclose(actions.ravel(), chunk.actions, atol=1e-4)
    assert not first_frames
    assert compared >= 4


@pytest.mark.parametrize("namespace", ["cell_2"])
def test_trials_with_a_remote_policy_in_a_namespace_on_simulated_time(stack, bundle, crawl, namespace):
    reports = {}
    stack.node.create_subscription(
        DiagnosticArray, "/diagnostics", lambda array: reports.update({s.name: s for s in array.status}), 10
    )
    client = stack.launch(step_limit=5, limits=crawl, namespace=namespace, use_sim_time="true", time_scale=0.5)
    stack.add("policy_nodes", bundle=bundle)
    done = stack.pave("trials", "--count", 2, "--first-seed", 11, "--namespace", namespace, "--json")
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    assert (summary["successes"], summary["trials"]) == (0, 2)
    limit = "reached the step limit of 5"
    assert [(episode["seed"], episode["reason"]) for episode in summary["episodes"]] == [(11, limit), (12, limit)]
    assert {bag.name[-8:] for bag in stack.closed_bags(2)} == {episode["id"][:8] for episode in summary["episodes"]}
    assert stamp_ns(client.step) < 10**12
    assert all(all(episode.valid) for episode in stack.convert().values())
    assert set(reports) == {f"cell_2/pave_{name}" for name in ("controller", "driver", "recorder", "policy")}
    assert "free_mb" in {value.key for value in reports["cell_2/pave_recorder"].values}


def test_bundles_are_swapped_between_episodes_and_one_that_does_not_fit_is_refused(stack, bundle, copy_bundle, crawl):
    client = stack.launch(copy_bundle("wrong", wrong_by=0.01), limits=crawl)
    client.wait("the miss", lambda: "misses" in getattr(client.statuses.get("policy"), "fault", ""))
    stack.ready()
    stack.refuses("arm", r"the policy says: .*misses the reference actions by 0\.01", for_s=2)
    client.insist("load_bundle", path=str(bundle))
    first = stack.begin()
    with pytest.raises(Refused, match="an episode is open"):
        client.call("load_bundle", path=str(bundle))
    facts = {"kind": "rollout", "instruction": Policy(bundle).manifest.lineage.instructions[0]}
    client.call("end_episode", outcome="success")
    with pytest.raises(Refused, match="nowhere: not a policy bundle"):
        client.call("load_bundle", path="nowhere")
    with pytest.raises(Refused, match="pink"):
        client.call("start_episode", kind="rollout", instruction="put the pink block down")

    tasks = json.loads((bundle / "bundle.json").read_text())["interface"]["tasks"]
    tasks["tabletop"]["posture"]["astribot_head_joint_2"] = 0.5
    client.call("load_bundle", path=str(copy_bundle("looks-up", interface={"tasks": tasks})))
    with pytest.raises(Refused, match=r"trained with astribot_head_joint_2 at 0\.5"):
        client.call("start_episode", **facts)

    client.call("load_bundle", path=str(copy_bundle("second")))
    second = client.insist("start_episode", **facts).episode_id
    stack.moves()
    client.call("end_episode", outcome="success")
    stack.closed_bags(2)
    assert client.episodes[second].policy_id == "second" != client.episodes[first].policy_id
    assert stack.convert()[second].facts["outcome"] == "success"
    client.call("discard", reason="wrong block")
    client.wait("the mark", lambda: any(stack.bags.glob("*/discarded.json")))
    discarded = stack.convert()[second]
    assert (discarded.facts["reason"], any(discarded.local_mask), any(discarded.value_mask)) == ("wrong block", 0, 0)

    client.call("reset")
    client.call("load_bundle", path=str(copy_bundle("impatient", interface={"max_latency_ms": 0.5})))
    stack.refuses("arm", r"p99 latency is .* trained for 0\.5 ms", for_s=6)
