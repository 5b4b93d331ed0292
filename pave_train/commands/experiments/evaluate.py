"""`pave eval`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

import typer

from pave_control.execution.chunking import Chunking
from pave_core.commands.options import AsJson, Layouts
from pave_core.episode import Condition, Execution, word
from pave_core.errors import PaveError
from pave_core.seeds import Split
from pave_train.commands.options import ANY_POLICY, LatestRound, WorkspacePath
from pave_train.evaluation.offline import DEFAULT_FRAMES

app = typer.Typer(add_completion=False)

_OF_TRIALS = ("trials", "condition", "task", "variation", "execution", "committed", "executed", "delay_ms", "checks")


@app.command()
def main(
    context: typer.Context,
    path: WorkspacePath,
    others: Annotated[
        list[Path] | None, typer.Argument(metavar="[MORE]...", help="With --rank: more workspaces, or round folders.")
    ] = None,
    number: LatestRound = None,
    policy: Annotated[str | None, typer.Option(help=f"{ANY_POLICY} It is tried in place of a round's.")] = None,
    robot: Annotated[str | None, typer.Option(help="With --policy. Default: the workspace's, or else s1_demo.")] = None,
    trials: Annotated[int, typer.Option(min=1, help="How many layouts to run.")] = 100,
    layouts: Layouts = Split.EVALUATION,
    condition: Annotated[Condition, typer.Option(help="Deployment always uses positive.")] = Condition.POSITIVE,
    task: Annotated[str, typer.Option(help="Default: the first that the policy was trained on.")] = "",
    variation: Annotated[str, typer.Option(help="Held out: camera, light, background or all.")] = "none",
    execution: Annotated[Execution, typer.Option(help="auto is real time if it was trained so.")] = Execution.AUTO,
    committed: Annotated[int, typer.Option(min=0, help="Actions run during inference. Default: the bundle's.")] = 0,
    executed: Annotated[int, typer.Option(min=0, help="Actions between two requests. Default: the bundle's.")] = 0,
    delay_ms: Annotated[int, typer.Option(min=0, max=10_000, help="Added to each inference.")] = 0,
    runtime: Annotated[str, typer.Option(help="onnx, tensorrt or torch.")] = "onnx",
    mishap: Annotated[bool, typer.Option("--mishap", help="Spoil a grasp or let a grip slip in each trial.")] = False,
    checks: Annotated[
        bool, typer.Option("--checks", help="Also test that the policy uses pixels and words, and test the critics.")
    ] = False,
    offline: Annotated[
        bool, typer.Option("--offline", help="Compare it with held-out demonstrations instead, for any robot.")
    ] = False,
    frames: Annotated[int, typer.Option(min=1, help="With --offline: the most frames to compare.")] = DEFAULT_FRAMES,
    rank: Annotated[
        bool, typer.Option("--rank", help="With --offline: how well that error orders the rounds that have trials.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Evaluate a policy on the twin's unseen layouts, or a round's bundle offline on held-out demonstrations."""
    if others and not rank:
        raise PaveError(f"{others[0]}: only `--offline --rank` takes more than one workspace")
    if policy:
        _refuse(context, ["number", "checks", "offline"], "is for a round's bundle, and does not go with --policy")
    else:
        _refuse(context, ["robot"], "needs --policy")
    if offline and rank:
        _refuse(context, [*_OF_TRIALS, "number"], "does not go with --rank")
        _rank([path, *(others or [])], layouts, mishap, frames, runtime, as_json)
        return
    if offline:
        _refuse(context, [*_OF_TRIALS, "layouts", "mishap"], "is for trials on the twin, and not for --offline")
        _offline(path, number, frames, runtime, as_json)
        return
    _refuse(context, ["frames", "rank"], "needs --offline")

    from pave_sim.looks.variation import Variation
    from pave_sim.task import load_task
    from pave_train.experiments.twin.evaluate import Control, Subject, evaluate, usual_task
    from pave_train.workspace.folders import Workspace

    varied = word(Variation, "variation", variation)
    usual = (condition, execution, runtime, variation) == (Condition.POSITIVE, Execution.AUTO, "onnx", "none")
    if checks and (committed or executed or delay_ms or mishap or not usual):
        raise PaveError(
            "--checks runs under the positive condition only, with the default execution, runtime, looks and physics"
        )
    workspace = Workspace(path)
    profile = workspace.profile(robot)
    subject = Subject.of_policy(policy, workspace, profile) if policy else Subject.of_round(workspace.latest(number))
    interface = subject.interface
    chunking = Chunking.choose(interface, execution, committed, executed)
    task = task or usual_task(interface)
    if checks and load_task(task).controls is None:
        raise PaveError(f"--checks needs opposite instructions and other images, and the task {task} has no `controls`")
    evaluation = evaluate(
        subject,
        profile,
        trials,
        layouts,
        condition,
        Control.MISHAP if mishap else Control.NONE,
        chunking=chunking,
        delay_ms=delay_ms,
        runtime=runtime,
        task=task,
        variation=varied,
    )
    hits = evaluation.successes.hits
    result = {"round": subject.round, "policy_id": evaluation.policy_id, "successes": hits, "trials": trials}
    result |= {"execution": chunking.execution, "motion": evaluation.motion.model_dump()}
    text = f"{evaluation.policy_id}: {hits} of {trials} {layouts} trials succeeded, with execution {chunking.execution}"
    text += f"\n{evaluation.motion}"
    if policy:
        result["folder"] = str(subject.trials)
        text += f"\nThe trials are in {subject.trials}"
    if checks:
        from pave_train.experiments.twin.checks import run_checks

        folder = workspace.round(subject.round)
        result["checks"] = run_checks(workspace, folder.number, profile, trials, layouts, task).model_dump(mode="json")
        text += f"\nThe checks are in {folder.checks}; `pave report` shows them."
    print(json.dumps(result) if as_json else text)


def _refuse(context: typer.Context, names: list[str], why: str) -> None:
    """Raise `PaveError` if any of the named options differs from its default.

    An option that would have no effect is an error, so that nobody trusts a result to reflect it.
    """
    for option in context.command.params:
        if option.name in names and context.params[option.name] != option.default:
            raise PaveError(f"{option.opts[0]} {why}")


def _offline(path: Path, number: int | None, frames: int, runtime: str, as_json: bool) -> None:
    from pave_train.evaluation.offline.evaluation import evaluate_offline
    from pave_train.workspace.folders import Workspace

    workspace = Workspace(path)
    evaluation = evaluate_offline(workspace, workspace.latest(number).number, frames, runtime)
    print(json.dumps(evaluation.model_dump(mode="json", exclude={"chunks"})) if as_json else evaluation)


def _rank(paths: list[Path], layouts: Split, mishap: bool, frames: int, runtime: str, as_json: bool) -> None:
    from pave_train.evaluation.offline.ranking import rank_policies

    rankings = rank_policies(paths, layouts, mishap, frames, runtime)
    if as_json:
        print(json.dumps([ranking.model_dump(mode="json") for ranking in rankings]))
    else:
        print("\n\n".join(map(str, rankings)))
