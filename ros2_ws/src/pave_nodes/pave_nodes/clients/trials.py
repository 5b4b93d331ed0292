"""Whole episodes on the twin, through the running stack and in real time."""

from __future__ import annotations

from contextlib import suppress

from pave_core.episode import Kind, Outcome
from pave_core.observation import Message
from pave_core.seeds import layout_group
from pave_nodes.clients.client import Client, Refused

_SETTLE_NS = 300_000_000
_ARMING_PATIENCE_S = 60
"""How long to retry arming.

One slow answer from the policy, as while the nodes start, blocks arming until 100 more have come. That can take 50 s.
"""


def start_trial(client: Client, kind: Kind, seed: int, round: int = 0) -> str:
    """Disarm, reset the twin to a seed's layout, arm, and start an episode. Return the episode's id."""
    client.call("twin/judge")  # Only a twin answers this, so a real robot is never sent the requests below.
    client.call("reset", caused_by="other")
    layout = client.insist("twin/reset", seed=seed)
    client.let_pass(_SETTLE_NS)  # Every node must have seen the new scene.
    client.insist("arm", patience_s=_ARMING_PATIENCE_S)
    facts = {"task": layout.task, "instruction": layout.instruction, "group": layout_group(layout.task, seed)}
    episode_id = str(client.insist("start_episode", kind=kind.value, round=round, **facts).episode_id)
    if kind == Kind.DEMONSTRATION:
        client.call("twin/scripted_operator", data=True)
        try:
            client.call("take_over", absolute=True)
        except Refused:  # A stop ends this trial like any other, and not the run.
            client.let_pass(_SETTLE_NS)
            if not client.stop_of(episode_id):
                raise
    return episode_id


def run_trial(client: Client, seed: int, kind: Kind = Kind.EVALUATION, round: int = 0) -> Message:
    """Run one episode on a seed's layout until the twin or the controller ends it. Return its last `Episode`."""
    episode_id = start_trial(client, kind, seed, round)
    while not client.ended(episode_id):
        verdict = client.call("twin/judge")
        with suppress(Refused):  # The step limit or a stop came first, and the next pass sees that.
            stop = client.stop_of(episode_id)
            if stop:
                at_fault = stop.origin in ("guard", "policy") or bool(verdict.hopeless)
                client.call("reset", caused_by="policy" if at_fault else "other")
            elif verdict.succeeded:
                client.call("end_episode", outcome=Outcome.SUCCESS.value)
            elif verdict.hopeless:
                client.call("stop", cause=verdict.hopeless)
        client.let_pass(0)
    return client.episodes[episode_id]
