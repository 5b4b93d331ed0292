"""`pave convert`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from pave_core.commands.options import AsJson
from pave_core.errors import PaveError
from pave_core.files import validate
from pave_core.profile import load_profile
from pave_core.progress import console
from pave_core.tables import printable
from pave_train.commands import converting
from pave_train.commands.options import Definitions

app = typer.Typer(add_completion=False)


@app.command()
def main(
    bags: Annotated[list[Path], typer.Argument(metavar="BAG...", help="Bags, or folders to search for bags.")],
    out: converting.Out,
    robot: converting.Robot = None,
    task: converting.Task = None,
    source: converting.Source = None,
    outcome: converting.Outcome = None,
    instruction: converting.Instruction = None,
    round_number: converting.Round = None,
    definitions: Definitions = None,
    mix_platforms: converting.MixPlatforms = False,
    as_json: AsJson = False,
) -> None:
    """Convert bags into a dataset, or add them to one."""
    from pave_train.data.convert import convert
    from pave_train.data.tags import Tags, missing_options

    given = converting.given_tags(task, source, outcome, instruction, round_number)
    if given and (missing := missing_options(given)):
        raise PaveError(f"a bag that PAVE did not record also needs {missing}")
    tags, profile = validate(Tags, given, "options") if given else None, load_profile(robot) if robot else None
    report = convert(bags, profile, out, tags=tags, mix_platforms=mix_platforms, definitions=definitions or ())
    if report.added or report.replaced:
        _warn_of_dataset(out)
    converting.tell(report, out, as_json)


def _warn_of_dataset(path: Path) -> None:
    from pave_train.data.dataset import open_dataset
    from pave_train.data.health import dataset_warnings

    for warning in dataset_warnings(open_dataset(path), with_notes=False):
        console.print(printable(f"warning: {warning}"))
