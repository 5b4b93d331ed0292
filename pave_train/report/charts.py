"""The report's charts, as SVG."""

from __future__ import annotations

import io
import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from pave_core.arrays import Floats
from pave_core.bundle.normalisation import MIN_HALF_RANGE
from pave_core.evidence.rates import Rate, Summary
from pave_train.evaluation.offline.record import PredictedChunk
from pave_train.report.rounds import round_name
from pave_train.workspace.results import Count, TrainingLog

_BLUE = "#1f5fa8"
_ORANGE = "#c2570c"
_PANELS_IN_A_ROW = 4


def wilson_percent(count: Count) -> tuple[float, float]:
    """Return the 95% Wilson interval of a success rate, in percent."""
    rate = Rate.of(count.hits, count.trials)
    return rate.low, rate.high


def _svg(figure: Figure) -> bytes:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.25)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()


def success_chart(successes: Mapping[int, Count], recoveries: Mapping[int, Count] | None = None) -> bytes:
    """Plot success by round with intervals, and beside it success with a mishap in every trial."""
    figure = Figure((6, 3), layout="constrained")
    axes = figure.subplots()
    recoveries = recoveries or {}
    # Side by side, so that neither interval hides the other.
    shift = 0.03 if successes and recoveries else 0
    series = (
        ("no mishap", successes, _BLUE, "o-", -shift),
        ("a mishap in every trial", recoveries, _ORANGE, "s-", shift),
    )
    for label, counts, colour, style, offset in series:
        if not counts:
            continue
        places = [number + offset for number in counts]
        for place, count in zip(places, counts.values(), strict=True):
            interval = wilson_percent(count)
            axes.plot([place, place], interval, color=colour, alpha=0.35, linewidth=6, solid_capstyle="butt")
        rates = [100 * count.hits / count.trials for count in counts.values()]
        axes.plot(places, rates, style, color=colour, clip_on=False, label=label)
    numbers = sorted({*successes, *recoveries})
    axes.set_xticks(numbers, [round_name(number) for number in numbers])
    axes.set(ylim=(0, 100), ylabel="success (%)", xmargin=0.15)
    if recoveries:
        figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return _svg(figure)


def chunks_chart(recorded: Floats, chunks: Sequence[PredictedChunk], names: Sequence[str], rate_hz: float) -> bytes:
    """Plot each action of an episode [L, action size] in a panel of its own, under the predicted chunks."""
    columns = min(len(names), _PANELS_IN_A_ROW)
    rows = math.ceil(len(names) / columns)
    figure = Figure((9, 0.6 + 1.5 * rows), layout="constrained")
    for column, name in enumerate(names):
        axes = figure.add_subplot(rows, columns, column + 1)
        axes.plot(np.arange(len(recorded)) / rate_hz, recorded[:, column], color="#9aa1ab", linewidth=2.5)
        for chunk in chunks:
            seconds = (chunk.frame + np.arange(len(chunk.actions))) / rate_hz
            values = [action[column] for action in chunk.actions]
            axes.plot(seconds, values, "o-", color=_ORANGE, linewidth=1.2, markersize=3, markevery=[0])
        # Without a least range, the noise of an action that never moves would fill its panel.
        low, high = axes.get_ylim()
        middle = (low + high) / 2
        axes.set_ylim(min(low, middle - MIN_HALF_RANGE), max(high, middle + MIN_HALF_RANGE))
        axes.set_title(name, fontsize=9, parse_math=False)
        axes.tick_params(labelsize=8)
    figure.supxlabel("time (s)", fontsize=9)
    figure.legend(
        figure.axes[0].lines[:2], ["recorded", "predicted"], loc="outside upper center", ncols=2, frameon=False
    )
    return _svg(figure)


def seeds_chart(by_task: Mapping[str, Sequence[Summary]], joined: bool) -> bytes:
    """Plot a panel for each task, with every seed's success rate, and their mean and standard deviation.

    `joined` connects the means with a line, as suits successive rounds.
    """
    figure = Figure((4.6 * len(by_task), 3.2), layout="constrained")
    panels = figure.subplots(1, len(by_task), sharey=True, squeeze=False)[0]
    for axes, (task, rows) in zip(panels, by_task.items(), strict=True):
        places = range(len(rows))
        means = [row.mean or 0 for row in rows]
        axes.errorbar(places, means, [row.sd or 0 for row in rows], fmt="o-" if joined else "o", color=_BLUE, capsize=4)
        for place, row in enumerate(rows):
            rates = [seed.rate for seed in row.seeds.values()]
            axes.plot([place + 0.1] * len(rates), rates, ".", color="grey", clip_on=False)
        slant = {} if joined else {"rotation": 25, "ha": "right"}
        axes.set_xticks(places, [row.method for row in rows], **slant)
        axes.set(title=task, xmargin=0.15)
    # A few points must show near the ceiling, but a narrower range than this would make noise look like a trend.
    # The top leaves room for a marker at 100.
    panels[0].set(ylabel="success (%)", ylim=(min(max(panels[0].get_ylim()[0] // 10 * 10, 0), 70), 101))
    return _svg(figure)


def loss_chart(logs: Mapping[int, TrainingLog]) -> bytes:
    """Plot each term of the actor's loss in a panel of its own, with training and validation curves for every round."""
    figure = Figure((9, 2.6), layout="constrained")
    titles = {"flow": "flow matching", "local": "local prediction", "relative": "trajectory-relative prediction"}
    for axes, (term, title) in zip(figure.subplots(1, 3, sharey=True), titles.items(), strict=True):
        for number, log in logs.items():
            (line,) = axes.plot(log.steps, log.losses[term], label=round_name(number))
            axes.plot(log.validation_steps, log.validation_losses[term], "--", color=line.get_color(), linewidth=1)
        axes.set_title(title, fontsize=10)
        axes.set(xlabel="update", yscale="log")
    figure.axes[0].legend(frameon=False)
    return _svg(figure)


def calibration_chart(curves: Mapping[int, Floats]) -> bytes:
    """Plot the calibration of each round's critics, from its mean predicted and observed returns [bins, 2]."""
    figure = Figure((4.2, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot([-1, 0], [-1, 0], color="#999", linewidth=1, linestyle=":")
    for number, curve in curves.items():
        axes.plot(*curve.T, "o-", markersize=4, color=f"C{number % 10}", label=round_name(number))
    axes.set(xlabel="predicted return", ylabel="observed return", aspect="equal")
    axes.legend(frameon=False)
    return _svg(figure)
