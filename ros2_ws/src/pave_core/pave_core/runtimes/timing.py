"""How long a runtime's calls take."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from pave_core.io.files import Model


class Timing(Model):
    """The latency of a runtime's calls, from preprocessed images to a chunk in the CPU's memory."""

    calls: int
    p50_ms: float
    p95_ms: float
    stages_ms: dict[str, float]
    """Each stage's median time, which is measured in separate calls."""

    @classmethod
    def of(cls, seconds: Sequence[float], stages: Sequence[Mapping[str, float]]) -> Timing:
        """Summarise the seconds of whole calls, and the seconds by stage of other calls."""
        p50_ms, p95_ms = (1e3 * np.percentile(seconds, [50, 95])).tolist()
        medians = {name: 1e3 * float(np.median([each[name] for each in stages])) for name in stages[0]}
        return cls(calls=len(seconds), p50_ms=p50_ms, p95_ms=p95_ms, stages_ms=medians)

    def __str__(self) -> str:
        stages = ", ".join(f"{name} {milliseconds(ms)}" for name, ms in self.stages_ms.items())
        return (
            f"p50 {milliseconds(self.p50_ms)} ms, p95 {milliseconds(self.p95_ms)} ms over {self.calls} calls; {stages}"
        )


def milliseconds(ms: float) -> str:
    """Format a time in ms to about three significant digits, without the unit."""
    return f"{ms:,.0f}" if ms >= 100 else f"{ms:.3g}"
