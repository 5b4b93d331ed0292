"""`pave dataset info` and `pave dataset check`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated

import typer

from pave_core.commands.options import AsJson
from pave_core.errors import PaveError
from pave_core.io.tables import format_table, printable
from pave_train.commands.options import DatasetPath

if TYPE_CHECKING:
    from pave_train.data.masks import MaskSettings

info_app = typer.Typer(add_completion=False)
check_app = typer.Typer(add_completion=False)

MasksOf = Annotated[str, typer.Option("--preset", help="The preset, by name or file, whose masks are counted.")]
_SECTIONS = {
    "outcomes": "Episodes by kind and outcome",
    "no_chunk_reasons": "Frames that start no chunk, because",
    "invalid_reasons": "Invalid frames by reason",
    "excluded": "Excluded as hardware-invalid or discarded",
}
_COLUMNS = (
    "task",
    "round",
    "source",
    "episodes",
    "frames",
    "invalid_frames",
    "actor_chunks",
    "local_pairs",
    "relative_pairs",
)
_SHOWN_PER_CODE = 10


@info_app.command()
def info(
    path: DatasetPath,
    preset: MasksOf = "paper",
    episodes: Annotated[bool, typer.Option("--episodes", help="List the episodes instead.")] = False,
    as_json: AsJson = False,
) -> None:
    """Count a dataset's frames, chunks and pairs, and say what is masked and why."""
    from pave_train.data.curate.edit_requests import sheet_row
    from pave_train.data.curate.inventory import take_inventory
    from pave_train.data.dataset import open_dataset

    settings = _masks(preset)
    dataset = open_dataset(path)
    if episodes:
        rows = [sheet_row(episode) for episode in dataset]
        titles = [name for name in (rows[0] if rows else ()) if any(row[name] != "" for row in rows)]
        print(json.dumps(rows) if as_json else format_table(titles, [[row[name] for name in titles] for row in rows]))
        return
    inventory = take_inventory(dataset, settings)
    if as_json:
        print(inventory.model_dump_json())
        return
    print(f"{path}: robot {printable(dataset.profile.name)}, preset {preset} (chunks of {settings.horizon} actions)\n")
    table = [[getattr(group, name) for name in _COLUMNS] for group in inventory.groups]
    table.append(["All", None, "", *(getattr(inventory, name) for name in _COLUMNS[3:])])
    print(format_table([name.replace("_", " ").capitalize() for name in _COLUMNS], table), end="\n\n")
    for name, count in inventory.model_dump(exclude={"groups", *_SECTIONS, *_COLUMNS}).items():
        print(f"{name.replace('_', ' ').capitalize():<18} {count:>10,}")
    for name, title in _SECTIONS.items():
        lines = [printable(f"  {key}: {value}") for key, value in getattr(inventory, name).items()]
        if lines:
            print("", title, *lines, sep="\n")


@check_app.command()
def check(
    path: DatasetPath,
    preset: MasksOf = "paper",
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a warning too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Look for damage, and warn of frozen cameras, idle ends and other signs of bad data."""
    from pave_train.data.curate.health import check_dataset
    from pave_train.data.dataset import open_dataset

    dataset = open_dataset(path)
    health = check_dataset(dataset, _masks(preset).horizon)
    if as_json:
        print(health.model_dump_json())
    else:
        for code in dict.fromkeys(finding.code for finding in health.warnings):
            found = [finding for finding in health.warnings if finding.code == code]
            print(f"{code.replace('_', ' ').capitalize()}: {len(found)}")
            for each in found[:_SHOWN_PER_CODE]:
                print(printable(f"  {each}"))
            if len(found) > _SHOWN_PER_CODE:
                print(f"  and {len(found) - _SHOWN_PER_CODE} more; --json lists them all")
        if dataset.profile.limits is None:
            print("The profile has no limits, so no step was compared with the guard's.")
        print(f"{path}: {health.episodes} episodes, {len(health.errors)} damaged, {len(health.warnings)} warnings")
    if health.errors:
        raise PaveError("\n".join(finding.message for finding in health.errors))
    if strict and health.warnings:
        raise PaveError(f"{path}: {len(health.warnings)} warnings")


def _masks(preset: str) -> MaskSettings:
    from pave_train.presets import load_preset

    return load_preset(preset).masks
