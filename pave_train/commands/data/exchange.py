"""`pave dataset import`, `pave dataset export` and `pave dataset mix`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from pave_core.commands.options import AsJson
from pave_core.episode import word
from pave_core.errors import PaveError, choices_hint
from pave_core.io.progress import console
from pave_core.io.settings import fold
from pave_core.io.tables import printable
from pave_core.profile import load_profile
from pave_train.commands.data import conversion_options
from pave_train.commands.options import Changes, DatasetPath, PresetName, RoundNumber, Tasks, WorkspacePath

import_app = typer.Typer(add_completion=False)
export_app = typer.Typer(add_completion=False)
mix_app = typer.Typer(add_completion=False)

_FORMATS = {"lerobot-v3": "v3.0", "lerobot-v2.1": "v2.1"}
_NewFolder = Annotated[Path, typer.Option(help="A new folder.")]
_FormatName = Annotated[str, typer.Option("--format", help=" or ".join(_FORMATS) + ".")]
_AsVideo = Annotated[bool, typer.Option("--video", help="Write H.264 instead of the recorded images.")]


@import_app.command()
def import_(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="LeRobot datasets, HDF5 files, or folders of HDF5.")
    ],
    out: conversion_options.Out,
    robot: conversion_options.Robot = None,
    task: conversion_options.Task = None,
    source: conversion_options.Source = None,
    outcome: conversion_options.Outcome = None,
    instruction: conversion_options.Instruction = None,
    round_number: conversion_options.Round = None,
    feature: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PART=KEY", help="LeRobot's feature for state, action, a camera, outcome, takeover or task."
        ),
    ] = None,
    by_order: Annotated[bool, typer.Option("--by-order", help="Take LeRobot's numbers in order, not by name.")] = False,
    scale: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES=FACTOR", help="Multiply LeRobot's numbers, as in '*=deg' or gripper=0.01."),
    ] = None,
    offset: Annotated[
        list[str] | None, typer.Option(metavar="NAMES=NUMBER", help="Add to LeRobot's numbers, after --scale.")
    ] = None,
    trust_timestamps: Annotated[
        bool, typer.Option("--trust-timestamps", help="Take a video that is longer or shorter than its rows.")
    ] = False,
    benchmark: Annotated[
        str, typer.Option(help="libero or robotwin: its demonstrations, in its simulator's conventions.")
    ] = "",
    mix_platforms: conversion_options.MixPlatforms = False,
    as_json: AsJson = False,
) -> None:
    """Add episodes from Astribot's HDF5 files, LeRobot datasets, or a benchmark's demonstrations."""
    from pave_core.sensing.units import parse_rules
    from pave_train.data.convert.conversion import Report
    from pave_train.data.formats.benchmark_import import import_demonstrations
    from pave_train.data.formats.importing import import_episodes
    from pave_train.data.formats.lerobot.columns import Choices

    wrong = [pair for pair in feature or () if "=" not in pair]
    if wrong:
        raise PaveError(f"--feature {wrong[0]}: expected PART=KEY, as in head=observation.images.top")
    choices = Choices(
        features=dict(pair.split("=", 1) for pair in feature or ()),
        by_order=by_order,
        trust_timestamps=trust_timestamps,
        scale=parse_rules("--scale", scale or ()),
        offset=parse_rules("--offset", offset or ()),
    )
    given = conversion_options.given_tags(task, source, outcome, instruction, round_number)
    if not benchmark:
        report = import_episodes(paths, load_profile(robot) if robot else None, out, given, choices, mix_platforms)
    elif robot or mix_platforms or scale or offset or trust_timestamps or given.keys() - {"task"}:
        raise PaveError("--benchmark knows its robot and its episodes, and takes only --task and --feature")
    else:
        report = Report()
        for path in paths:
            import_demonstrations(path, fold(benchmark), out, report, [task] if task else (), features=choices.features)
        if not any(vars(report).values()):
            of_task = f" of {task}" if task else ""
            raise PaveError(f"{paths[0]}: holds no demonstration{of_task}")
    try:
        conversion_options.tell(report, out, as_json)
    finally:
        if report.added or report.replaced or report.known:
            _tell_of_dataset(out)


def _tell_of_dataset(out: Path) -> None:
    """Print the values that were derived for the critic, and the dataset's warnings."""
    from pave_train.data.curate.health import dataset_warnings
    from pave_train.data.dataset import open_dataset

    dataset = open_dataset(out)
    lines = []
    if dataset.profile != dataset.stated_profile:
        lines.append("the profile states no state_range, so the critic's is what the episodes span")
    for task, limit in dataset.derived_step_limits.items():
        lines.append(f"the rollouts of {task!r} state no step limit, so theirs is {limit}, which the longest fits")
    lines += [f"warning: {warning}" for warning in dataset_warnings(dataset, with_notes=False)]
    for line in lines:
        console.print(printable(f"{out}: {line}"))


@export_app.command()
def export(
    path: DatasetPath,
    out: _NewFolder,
    format_name: _FormatName = "lerobot-v3",
    labels: Annotated[Path | None, typer.Option(help="A round's labels, such as WORKSPACE/rounds/1/labels.")] = None,
    video: _AsVideo = False,
    as_json: AsJson = False,
) -> None:
    """Write a dataset as a LeRobot dataset, with takeover flags and labels."""
    from pave_train.data.dataset import open_dataset
    from pave_train.export.lerobot.dataset import export_lerobot

    version = _version(format_name)
    done = export_lerobot(open_dataset(path), out, version, video, labels)
    print(
        done.model_dump_json()
        if as_json
        else f"{out}: {done.episodes} episodes, {done.frames} frames; {done.split_episodes} episodes were split or "
        f"shortened, and {done.invalid_frames} invalid frames and {done.left_out_episodes} episodes left out"
    )


@mix_app.command()
def mix(
    path: WorkspacePath,
    out: _NewFolder,
    number: RoundNumber,
    labels: Annotated[
        str, typer.Option(help="filter keeps the policy's positive chunks, prompt marks the others, none needs none.")
    ] = "filter",
    frames: Annotated[int | None, typer.Option(min=1, help="About how many. Default: enough to hold each.")] = None,
    format_name: _FormatName = "lerobot-v3",
    video: _AsVideo = False,
    preset: PresetName = None,
    changes: Changes = None,
    tasks: Tasks = None,
    as_json: AsJson = False,
) -> None:
    """Write a round's batches as a LeRobot dataset, on which LeRobot's or openpi's trainer runs that round."""
    from pave_train.export.lerobot.mix import LabelUse, MixOptions, export_mix, labelling_preset
    from pave_train.workspace.folders import Workspace

    options = MixOptions(_version(format_name), video, word(LabelUse, "use of labels", fold(labels)), frames)
    workspace = Workspace(path)
    labelled_with = None if preset or tasks else labelling_preset(workspace, number)
    settings = labelled_with.changed(changes or []) if labelled_with else workspace.preset(preset, changes, tasks)
    record = export_mix(workspace, number, settings, out, options)
    if as_json:
        print(record.model_dump_json(exclude={"episodes", "tasks"}))
        return
    shares = ", ".join(f"{share:.0%} {source}" for source, share in record.shares.items())
    print(f"{out}: {record.frames} frames, {record.distinct_frames} of them distinct; {shares}")


def _version(format_name: str) -> str:
    version = _FORMATS.get(format_name.lower().removesuffix(".0"))
    if version is None:
        raise PaveError(f"no format {format_name!r}; {choices_hint(format_name, _FORMATS)}")
    return version
