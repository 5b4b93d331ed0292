"""`pave convert`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from pave_core.commands.options import AsJson
from pave_core.errors import PaveError
from pave_core.io.files import validate
from pave_core.io.progress import console
from pave_core.io.tables import printable
from pave_core.profile import load_profile
from pave_train.commands.data import conversion_options
from pave_train.commands.options import Definitions

app = typer.Typer(add_completion=False)


@app.command()
def main(
    bags: Annotated[list[Path], typer.Argument(metavar="BAG...", help="Bags, or folders to search for bags.")],
    out: conversion_options.Out,
    robot: conversion_options.Robot = None,
    task: conversion_options.Task = None,
    source: conversion_options.Source = None,
    outcome: conversion_options.Outcome = None,
    instruction: conversion_options.Instruction = None,
    round_number: conversion_options.Round = None,
    definitions: Definitions = None,
    mix_platforms: conversion_options.MixPlatforms = False,
    as_json: AsJson = False,
) -> None:
    """Convert bags into a dataset, or add them to one."""
    from pave_train.data.convert.conversion import convert
    from pave_train.data.convert.tags import Tags, missing_options

    given = conversion_options.given_tags(task, source, outcome, instruction, round_number)
    if given and (missing := missing_options(given)):
        raise PaveError(f"a bag that PAVE did not record also needs {missing}")
    tags = validate(Tags, given, "options") if given else None
    profile = load_profile(robot) if robot else None
    report = convert(bags, profile, out, tags=tags, mix_platforms=mix_platforms, definitions=definitions or ())
    if report.added or report.replaced:
        _warn_of_dataset(out)
    conversion_options.tell(report, out, as_json)


def _warn_of_dataset(path: Path) -> None:
    from pave_train.data.curate.health import dataset_warnings
    from pave_train.data.dataset import open_dataset

    for warning in dataset_warnings(open_dataset(path), with_notes=False):
        console.print(printable(f"warning: {warning}"))
