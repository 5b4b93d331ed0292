"""The demo, which runs the whole loop on the twin: collecting, training, evaluating and reporting."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from pave_core.episode import Kind
from pave_core.errors import PaveError
from pave_core.io.files import Stored, read_json, write_json
from pave_core.io.progress import console
from pave_core.seeds import Split, trial_seeds
from pave_sim.runner.episodes import Plan
from pave_train.experiments.twin.checks import run_checks
from pave_train.experiments.twin.collect import collect_demonstrations, collect_rollouts
from pave_train.experiments.twin.evaluate import Control, evaluate
from pave_train.experiments.twin.film import make_film
from pave_train.report.page import write_report
from pave_train.rounds import convert_new_bags, run_round
from pave_train.workspace.folders import Workspace


@dataclass(frozen=True)
class Size:
    """A demo's preset, and its numbers of episodes, rounds and trials."""

    preset: str
    demonstrations: int
    rounds: int
    rollouts: int
    trials: int
    filmed: int
    """How many trials with a mishap are filmed, before and after the rounds."""


FULL = Size("tiny", demonstrations=300, rounds=3, rollouts=100, trials=100, filmed=3)
QUICK = Size("quick", demonstrations=40, rounds=1, rollouts=16, trials=8, filmed=1)

_MISHAP_SHARE = 1.0
_ASSISTED_SHARE = 0.8
"""The share of rollouts with an operator. Those teach recovery, and the others show the critic how mistakes end."""


class _Marker(Stored):
    """`demo.json`: which demo a folder belongs to."""

    preset: str


def run_demo(out: Path, size: Size, split: Split = Split.EVALUATION) -> Path:
    """Run the demo in the workspace `out`, resuming any earlier run, and return the report's path."""
    _claim(out, size)
    workspace = Workspace(out)
    profile = workspace.profile(None)
    preset = workspace.preset(size.preset)
    for number in range(size.rounds + 1):
        if number:
            collect_rollouts(
                workspace, profile, size.rollouts, number, mishap_share=_MISHAP_SHARE, assisted_share=_ASSISTED_SHARE
            )
        else:
            collect_demonstrations(workspace, profile, size.demonstrations)
        convert_new_bags(workspace)
        run_round(workspace, number, preset)
        plain = evaluate(workspace.round(number), profile, size.trials, split).successes
        recovery = evaluate(workspace.round(number), profile, size.trials, split, control=Control.MISHAP).successes
        found = f"{plain.hits} of {size.trials} {split} trials succeeded, and {recovery.hits} with a mishap in each"
        console.print(f"Round {number}: {found}", style="bold")
    run_checks(workspace, size.rounds, profile, size.trials, split)
    console.print("Filming the first and the last policy")
    # No trial is picked for its outcome.
    plans = [Plan(Kind.EVALUATION, seed, mishap=True) for seed in trial_seeds(split, size.filmed)]
    for folder in (workspace.round(0), workspace.round(size.rounds)):
        make_film(folder.film, folder.bundle, profile, plans)
    return write_report(workspace, split)


def _claim(out: Path, size: Size) -> None:
    """Mark `out` as this demo's, or refuse it if it holds other work, since the demo replaces actors and bundles."""
    marker = out / "demo.json"
    if marker.is_file():
        preset = read_json(_Marker, marker).preset
        if preset != size.preset:
            raise PaveError(f"{out}: holds a demo of the preset {preset}, not {size.preset}; choose another folder")
    elif out.exists() and (not out.is_dir() or any(not path.name.startswith(".") for path in out.iterdir())):
        raise PaveError(f"{out}: is not empty, and holds no earlier demo; choose a new folder")
    write_json(marker, _Marker(preset=size.preset))
