"""`pave trials`."""

from __future__ import annotations

import json
import sys
from typing import Annotated

import typer

from pave_control.execution.motion_figures import Motion, measure_motion
from pave_core.commands.options import AsJson
from pave_core.episode import Kind, Outcome
from pave_core.errors import PaveError
from pave_core.messages.values import Step
from pave_core.seeds import Split, layout_group, split_of, training_seeds, trial_seeds
from pave_core.system.isolation import stay_on_this_computer
from pave_nodes.clients.client import connect
from pave_nodes.clients.trials import run_trial
from pave_nodes.commands import Namespace
from pave_nodes.ros import graph

app = typer.Typer(add_completion=False)


@app.command()
def trials(
    count: Annotated[int, typer.Option(min=1, max=1_000_000, help="Episodes to run.")] = 10,
    first_seed: Annotated[
        int | None, typer.Option(min=0, max=2**31, help="The first layout. Default: `pave eval`'s or `pave collect`'s.")
    ] = None,
    kind: Annotated[Kind, typer.Option(help="The scripted operator gives demonstrations.")] = Kind.EVALUATION,
    number: Annotated[
        int | None, typer.Option("--round", min=0, help="The first to train on them. Default: 0, or 1 for rollouts.")
    ] = None,
    namespace: Namespace = "",
    as_json: AsJson = False,
) -> None:
    """Evaluate the running stack's policy on the twin, or collect there, in real time."""
    number = int(kind == Kind.ROLLOUT) if number is None else number
    seeds = _seeds(kind, number, first_seed, count)
    stay_on_this_computer()
    episodes = []
    steps = list[Step]()
    motions = list[Motion]()
    with connect("pave_trials", namespace) as client:
        client.wait_for_nodes("driver", "recorder")
        if kind != Kind.DEMONSTRATION:
            client.wait_for_nodes("policy")
        client.call("twin/judge")
        graph.subscribe_records(client.node, Step, steps.append)
        try:
            for seed in seeds:
                facts = run_trial(client, seed, kind, number)
                episodes.append({"seed": seed, "id": facts.id, "outcome": facts.outcome, "reason": facts.reason})
                motions.append(measure_motion([step for step in steps if step.episode_id == facts.id]))
                steps.clear()
                line = f"[{len(episodes)}/{count}] layout {seed}: {facts.outcome}"
                print(f"{line} ({facts.reason})" if facts.reason else line, file=sys.stderr)
        except KeyboardInterrupt:
            client.call("stop", cause="the trials were interrupted")
        client.call("reset", caused_by="other")
        if kind == Kind.DEMONSTRATION:
            client.call("twin/scripted_operator", data=False)
    successes = sum(episode["outcome"] == Outcome.SUCCESS for episode in episodes)
    motion = Motion.joined(motions)
    summary = {"successes": successes, "trials": len(episodes), "episodes": episodes, "motion": motion.model_dump()}
    print(json.dumps(summary) if as_json else f"{successes} of {len(episodes)} trials succeeded\n{motion}")
    if len(episodes) < count:
        raise typer.Exit(130)


def _seeds(kind: Kind, number: int, first: int | None, count: int) -> range:
    if kind == Kind.EVALUATION:
        return trial_seeds(Split.EVALUATION, count) if first is None else range(first, first + count)
    if kind == Kind.ROLLOUT and not number:
        raise PaveError("--round: rollouts start with round 1, for the base learns from demonstrations alone")
    seeds = training_seeds(number, kind == Kind.ROLLOUT, count) if first is None else range(first, first + count)
    split = split_of(layout_group("", seeds[0])) or split_of(layout_group("", seeds[-1]))
    if split:
        raise PaveError(f"--first-seed: these layouts are kept for {split}, and a {kind} would train on them")
    return seeds
