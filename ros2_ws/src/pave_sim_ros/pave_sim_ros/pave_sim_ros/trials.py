"""Evaluates the running stack's policy on the twin, in real time."""

from __future__ import annotations

import argparse
import json
import sys
from contextlib import suppress

from rclpy.utilities import remove_ros_args

from pave_core.episode import Kind, Outcome
from pave_core.observation import Message
from pave_sim.seeds import Split, trial_seeds
from pave_sim_ros.remote import Refused, Remote
from pave_sim_ros.session import Interrupted, local_session

_MAX_SEED = 2**32 - 1


def run_trial(remote: Remote, seed: int, kind: Kind = Kind.EVALUATION) -> Message:
    """Run one episode on a layout until the twin or the controller ends it. Returns its last `Episode` message."""
    episode_id = remote.start(kind.value, seed, absolute=True)
    while not remote.ended(episode_id):
        verdict = remote.call("twin/judge")
        with suppress(Refused):  # The step limit or a stop came first, and the next pass sees that.
            if stop := remote.stops.get(episode_id):
                remote.call("reset", policy_at_fault=stop.origin in ("guard", "policy") or bool(verdict.hopeless))
            elif verdict.succeeded:
                remote.call("end_episode", outcome=Outcome.SUCCESS.value)
            elif verdict.hopeless:
                remote.call("stop", cause=verdict.hopeless)
        remote.let_pass(0)
    return remote.episodes[episode_id]


def main() -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(prog="trials", description=__doc__)
    parser.add_argument("--count", type=int, default=10, help="episodes to run (default: 10)")
    first_seed = trial_seeds(Split.EVALUATION, 1)[0]
    parser.add_argument("--first-seed", type=int, default=first_seed, help="the first layout (default: `pave eval`'s)")
    parser.add_argument("--json", action="store_true", help="print one JSON value on standard output")
    options = parser.parse_args(remove_ros_args()[1:])
    if options.count < 1 or not 0 <= options.first_seed <= _MAX_SEED - options.count + 1:
        parser.error(f"--count must be at least 1, and every seed from 0 to {_MAX_SEED}")

    episodes = []
    with local_session("pave_trials") as session:
        remote = Remote(session)
        remote.wait_for_nodes("driver", "recorder", "policy")
        try:
            for seed in range(options.first_seed, options.first_seed + options.count):
                facts = run_trial(remote, seed)
                episodes.append({"seed": seed, "id": facts.id, "outcome": facts.outcome, "reason": facts.reason})
                line = f"[{len(episodes)}/{options.count}] layout {seed}: {facts.outcome}"
                print(f"{line} ({facts.reason})" if facts.reason else line, file=sys.stderr)
        except Interrupted:
            remote.call("stop", cause="the trials were interrupted")
        remote.call("reset")
    successes = sum(episode["outcome"] == Outcome.SUCCESS for episode in episodes)
    summary = {"successes": successes, "trials": len(episodes), "episodes": episodes}
    print(json.dumps(summary) if options.json else f"{successes} of {len(episodes)} trials succeeded")
    if len(episodes) < options.count:
        sys.exit(130)
