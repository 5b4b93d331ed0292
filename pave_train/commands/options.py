"""Arguments that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

ANY_POLICY = "A bundle, a policy file or ws://HOST:PORT."

WorkspacePath = Annotated[Path, typer.Argument(metavar="WORKSPACE", help="The folder with the bags and the rounds.")]
RoundNumber = Annotated[int, typer.Option("--round", min=0, help="The round; 0 is the base actor's.")]
LatestRound = Annotated[int | None, typer.Option("--round", min=0, help="Default: the last round with an actor.")]
DueRound = Annotated[
    int | None,
    typer.Option("--round", min=0, help="Default: 0 without a base bundle, else the newest episodes' round."),
]
PresetName = Annotated[
    str | None,
    typer.Option(
        "--preset", help="A built-in preset or a file. Default: the base actor's, else paper; tiny on the twin."
    ),
]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, as in retrain.steps=100. May be repeated."),
]
Tasks = Annotated[
    list[str] | None, typer.Option("--task", help="Only this task. May be repeated. Default: the preset's.")
]
ServerAddress = Annotated[
    str, typer.Option("--address", metavar="HOST:PORT", help="Where to listen. Beyond loopback, a token is needed.")
]
DatasetPath = Annotated[Path, typer.Argument(metavar="DATASET", help="A folder that `pave convert` wrote.")]
Definitions = Annotated[
    list[Path] | None,
    typer.Option(metavar="FOLDER", help="Holds the .msg files of types that the bag does not define. May be repeated."),
]
