"""Writing `ColourMoments`.

It is not traced, since its matmuls must stay in float32 at every precision, to resolve positions within a pixel.
"""

from __future__ import annotations

from pave_train.export.stages.graph import Graph
from pave_train.models.encoders.colour_moments import FAINT_SHARE, MIN_CHROMA, ColourMoments
from pave_train.presets.models import EncoderSettings


def write_colour_moments(g: Graph, images: str, encoder: ColourMoments, settings: EncoderSettings, views: int) -> str:
    """Write the tokens of `images` [1, views, size, size, 3]."""
    planes = g.op("Transpose", g.op("Reshape", images, [views, -1, 3]), perm=[0, 2, 1])
    opponent = g.op("MatMul", g.weight("chroma_axes", encoder.chroma_axes), planes)
    squares = g.op("Mul", opponent, opponent)
    chroma = g.op("Sqrt", g.op("Add", g.cut(squares, 1, 0, 1), g.cut(squares, 1, 1, 2)))
    chroma = g.op("Max", chroma, MIN_CHROMA)
    vivid = g.op("Min", g.op("Mul", g.op("Sub", chroma, MIN_CHROMA), 4.0), 1.0)
    cosines = g.op("MatMul", g.weight("hue_axes", encoder.hue_axes), g.op("Div", opponent, chroma))
    hues = g.op("Mul", g.op("Relu", g.op("Sub", cosines, encoder.cone)), vivid)
    moments = g.op("MatMul", hues, g.weight("moments", encoder.moments / (1 - encoder.cone)))
    total = g.op("Add", g.cut(moments, 2, 0, 1), FAINT_SHARE)
    means = g.op("Div", moments, total)
    features = g.op("Concat", g.cut(means, 2, 0, 1), g.op("Sqrt", total), g.cut(means, 2, 1, 3), axis=2)
    return g.op("Transpose", features, perm=[1, 0, 2])
