"""`pave dataset`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True)

_SECTIONS = {
    "outcomes": "Episodes by kind and outcome",
    "invalid_reasons": "Invalid frames by reason",
    "excluded": "Excluded as hardware-invalid or discarded",
}


@app.callback()
def main() -> None:
    """Look into a dataset."""


@app.command()
def info(
    path: Annotated[Path, typer.Argument(metavar="DATASET", help="A folder that `pave convert` wrote.")],
    preset: Annotated[str, typer.Option(help="The preset, by name or file, whose masks are counted.")] = "paper",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Count a dataset's frames, chunks and pairs, and say what is masked and why."""
    from pave_train.data.dataset import open_dataset
    from pave_train.data.inventory import take_inventory
    from pave_train.data.masks import MaskSettings

    settings = MaskSettings()
    if preset != "paper":
        from pave_train.presets import load_preset

        settings = load_preset(preset).masks
    dataset = open_dataset(path)
    inventory = take_inventory(dataset, settings)
    if as_json:
        print(inventory.model_dump_json())
        return
    print(f"{path}: robot {dataset.profile.name}, preset {preset} (chunks of {settings.horizon} actions)")
    for name, count in inventory.model_dump(exclude=set(_SECTIONS)).items():
        print(f"  {name.replace('_', ' '):<18} {count:>10,}")
    for name, title in _SECTIONS.items():
        if rows := getattr(inventory, name):
            print(title, *(f"  {key}: {value}" for key, value in rows.items()), sep="\n")
