"""`pave bag info` and `pave bag profile`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pave_core.commands.options import AsJson
from pave_core.errors import PaveError
from pave_core.io.files import write_text
from pave_core.io.progress import console
from pave_core.io.tables import format_table, printable
from pave_train.commands.options import Definitions

if TYPE_CHECKING:
    from pave_bags.bag import Bag
    from pave_train.data.bags.summary import BagSummary

info_app = typer.Typer(add_completion=False)
profile_app = typer.Typer(add_completion=False)

BagPath = Annotated[Path, typer.Argument(metavar="BAG", help="A rosbag2 folder, or a .mcap, .db3 or .bag file.")]


@info_app.command()
def info(path: BagPath, definitions: Definitions = None, as_json: AsJson = False) -> None:
    """Show a bag's topics with their rates, gaps and clock offsets, and whether it is complete."""
    from pave_train.data.bags.summary import summarise

    bag = _only_bag(path, definitions)
    summary = summarise(bag)
    if as_json:
        print(summary.model_dump_json())
        return
    state = "complete" if summary.complete else f"incomplete: {'; '.join(summary.losses)}"
    print(f"{bag.path}: {summary.messages} messages in {summary.duration_s:.1f} s, {state}")
    titles = ("Topic", "Messages", "Hz", "Gaps", "Longest, ms", "Offset, ms", "Type", "")
    print(format_table(titles, [_row(summary, topic) for topic in summary.topics]))


@profile_app.command()
def profile(
    path: BagPath,
    out: Annotated[Path | None, typer.Option(help="A new file. Default: standard output.")] = None,
    definitions: Definitions = None,
) -> None:
    """Draft a robot profile from a bag."""
    from pave_train.data.bags.draft import NOTE, draft_profile

    if out is not None and out.exists():
        raise PaveError(f"{out}: already exists, and a draft replaces nothing")
    text = draft_profile(_only_bag(path, definitions))
    if out is None:
        print(text, end="")
    else:
        write_text(out, text)
        for line in text.splitlines():
            if line.startswith(NOTE):
                console.print(printable(line.removeprefix(NOTE)))
        console.print(f"wrote {out}; read its comments before you convert with it")


def _only_bag(path: Path, definitions: list[Path] | None) -> Bag:
    from pave_bags.search import find_bags

    bag, *others = find_bags(path, definitions or ())
    if others:
        raise PaveError(f"{path}: holds {len(others) + 1} bags; name one, such as {bag.path}")
    return bag


def _row(summary: BagSummary, topic: str) -> tuple[object, ...]:
    timing = summary.timing[topic]
    flaws = {
        "dropped": summary.dropped.get(topic),
        "with zero stamps": timing.zero_stamps,
        "reordered": timing.reordered,
    }
    notes = [f"{count} {flaw}" for flaw, count in flaws.items() if count]
    span_ms = timing.clock_offset_range_ms
    if span_ms and span_ms[1] - span_ms[0] > 100:
        notes.append(f"offset from {span_ms[0]} to {span_ms[1]} ms")
    figures = summary.topics[topic], timing.rate_hz, timing.gaps, timing.longest_gap_ms, timing.clock_offset_ms
    return topic, *figures, summary.types[topic], ", ".join(notes)
