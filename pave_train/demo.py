"""The whole loop on the twin."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from pave_core.errors import PaveError
from pave_core.files import Stored, read_json, write_json
from pave_core.profile import load_profile
from pave_core.progress import console
from pave_core.seeds import Split, trial_seeds
from pave_train.presets import load_preset
from pave_train.report.page import write_report
from pave_train.rounds import convert_new_bags, run_round
from pave_train.twin.checks import run_checks
from pave_train.twin.collect import collect_demonstrations, collect_rollouts
from pave_train.twin.evaluate import evaluate
from pave_train.twin.film import first_layout_both_ways, make_film
from pave_train.workspace import DEMO_PROFILE, Workspace


@dataclass(frozen=True)
class Size:
    """How much a demo does."""

    preset: str
    demonstrations: int
    rounds: int
    rollouts: int
    trials: int


FULL = Size("tiny", demonstrations=300, rounds=2, rollouts=300, trials=100)
QUICK = Size("quick", demonstrations=40, rounds=1, rollouts=16, trials=8)


class _Marker(Stored):
    """`demo.json`: which demo a folder belongs to."""

    preset: str


def run_demo(out: Path, size: Size, split: Split = Split.EVALUATION) -> Path:
    """Run the demo in a workspace, going on from wherever an earlier run stopped. Returns the report."""
    _claim(out, size)
    workspace, profile, preset = Workspace(out), load_profile(DEMO_PROFILE), load_preset(size.preset)
    for number in range(size.rounds + 1):
        if number:
            collect_rollouts(workspace, profile, size.rollouts, number)
        else:
            collect_demonstrations(workspace, profile, size.demonstrations)
        convert_new_bags(workspace)
        run_round(workspace, number, preset)
        score = evaluate(workspace.round(number), profile, size.trials, split).successes
        console.print(f"Round {number}: {score.hits} of {score.trials} {split} trials succeeded", style="bold")
    last = workspace.round(size.rounds)
    run_checks(workspace, last.number, profile, size.trials, split)
    console.print("Filming the last policy")
    make_film(last.film, last.bundle, profile, first_layout_both_ways(trial_seeds(split, 1)[0]))
    return write_report(workspace, split)


def _claim(out: Path, size: Size) -> None:
    """The demo replaces actors and bundles, so it must never run in a workspace that holds other work."""
    marker = out / "demo.json"
    if marker.is_file():
        if (preset := read_json(_Marker, marker).preset) != size.preset:
            raise PaveError(f"{out}: holds a demo of the preset {preset}, not {size.preset}; choose another folder")
    elif out.exists() and (not out.is_dir() or any(not path.name.startswith(".") for path in out.iterdir())):
        raise PaveError(f"{out}: is not empty, and holds no earlier demo; choose a new folder")
    write_json(marker, _Marker(preset=size.preset))
