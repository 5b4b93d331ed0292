"""The pieces that the pages of a study and of a benchmark share."""

from __future__ import annotations

import statistics
from collections.abc import Collection, Iterable, Sequence

from pave_train.experiments.study.folder import Findings


def spread(values: Iterable[float | None], digits: int) -> str:
    """Format the mean of the values that are not None, and if there are several, ± their sample standard deviation."""
    known = [value for value in values if value is not None]
    mean = f"{statistics.fmean(known):.{digits}f}" if known else ""
    return f"{mean} ± {statistics.stdev(known):.{digits}f}" if len(known) > 1 else mean


def markdown_table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Format a Markdown table. Short rows are padded with empty cells."""
    lines = (titles, ["---"] * len(titles), *([*row, *[""] * (len(titles) - len(row))] for row in rows))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def provenance(done: Collection[Findings]) -> str:
    """Return a sentence that names the hardware and the PAVE releases that ran the jobs."""
    releases = sorted(
        {f"{f.code.version} {f.code.commit[:8]}".strip() + (", modified" if f.code.modified else "") for f in done}
    )
    trained = f"Trained on {' and '.join(sorted({f.hardware for f in done}))}, by PAVE {'; '.join(releases)}."
    return trained if done else "Nothing has been trained yet."
