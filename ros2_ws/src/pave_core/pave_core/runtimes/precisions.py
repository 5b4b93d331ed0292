"""The precision of each stage, as a user writes it: `bf16`, or `bf16,language=tf32`."""

from __future__ import annotations

from pathlib import Path

from pave_core.bundle.manifest import STAGES, WHOLE, Manifest, Precision, graph_file
from pave_core.episode import word
from pave_core.errors import PaveError, choices_hint

PRECISION_HELP = "bf16, fp16, tf32 or fp32, with exceptions by stage, as in bf16,language=tf32"
_COARSEST_FIRST = (Precision.BF16, Precision.FP16, Precision.TF32, Precision.FP32)


class Precisions:
    """A precision for each of a bundle's stages."""

    def __init__(self, text: str | None, default: Precision = Precision.BF16) -> None:
        """Parse a text such as `bf16,language=tf32`.

        A stage that the text does not name takes the precision that is given without a stage, or else `default`.
        """
        asked: dict[str, Precision] = {}
        for item in text.lower().split(",") if text else ():
            stage, _, name = (part.strip() for part in item.rpartition("="))
            if stage and stage not in STAGES:
                raise PaveError(f"precision {text}: there is no stage {stage!r}; {choices_hint(stage, STAGES)}")
            if stage in asked:
                raise PaveError(f"precision {text}: it gives two for {stage or 'all stages'}")
            asked[stage] = word(Precision, "precision", name)
        self.by_stage = {stage: asked.get(stage, asked.get("", default)) for stage in STAGES}

    @property
    def uniform(self) -> bool:
        """Whether all stages have the same precision."""
        return len(set(self.by_stage.values())) == 1

    @property
    def coarsest(self) -> Precision:
        """The coarsest precision of any stage, which sets how far the actions may be from the reference."""
        return min(self.by_stage.values(), key=_COARSEST_FIRST.index)

    def of(self, part: str) -> Precision:
        """Return the precision of a stage, or of the whole graph."""
        if part != WHOLE:
            return self.by_stage[part]
        if not self.uniform:
            raise PaveError(f"one engine for the whole graph takes one precision, not {self}")
        return self.coarsest

    def check(self, bundle: Path, manifest: Manifest) -> None:
        """Raise `PaveError` if the bundle was exported without a graph that these precisions need."""
        for stage, precision in self.by_stage.items():
            if graph_file(stage, precision) not in manifest.sha256:
                raise PaveError(f"{bundle}: has no graph in {precision}; move it away, and `pave export` writes one")

    def __str__(self) -> str:
        if self.uniform:
            return str(self.coarsest)
        return ",".join(f"{stage}={precision}" for stage, precision in self.by_stage.items())
