"""`pave bag info`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from pave_core.errors import PaveError

app = typer.Typer(add_completion=False)


@app.command()
def info(
    path: Annotated[Path, typer.Argument(metavar="BAG", help="A rosbag2 folder, or a .mcap, .db3 or .bag file.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Count a bag's messages, and say whether it is complete."""
    from pave_train.bags.search import find_bags
    from pave_train.bags.summary import summarise

    bag, *others = find_bags(path)
    if others:
        raise PaveError(f"{path}: holds {len(others) + 1} bags; name one, such as {bag.path}")
    summary = summarise(bag)
    if as_json:
        print(summary.model_dump_json())
        return
    state = "complete" if summary.complete else f"incomplete: {'; '.join(summary.losses)}"
    print(f"{bag.path}: {summary.messages} messages in {summary.duration_s:.1f} s, {state}")
    width = max(map(len, summary.topics), default=0)
    for topic, count in summary.topics.items():
        dropped = f", {summary.dropped[topic]} dropped" if topic in summary.dropped else ""
        print(f"  {topic:<{width}} {count:>8}  {summary.types[topic]}{dropped}")
