"""The projectors in a graph: from the encoder's tokens to the backbone's visual tokens."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from pave_train.export.stages.graph import Graph
from pave_train.export.stages.layers import Affine, linear
from pave_train.models.modulation import Modulation, place_codes
from pave_train.models.projectors import TOKEN_GAIN, KeypointProjector, Projector

Modulate = Callable[[str], str]


def write_projector(g: Graph, projector: Projector, features: str, words: str, places: str, length: int) -> str:
    """Write the projection of the encoder's `features` to the backbone's visual tokens.

    `words` are the prompt's embeddings [1, length, width], and `places` the positions of its placeholders.
    """

    def modulate(hidden: str) -> str:
        if projector.modulation is None:
            return hidden
        return _modulated(g, projector.modulation, hidden, words, g.cut(places, 0, 0, 1), length)

    write = _keypoints if isinstance(projector, KeypointProjector) else _tokens
    return write(g, projector, features, modulate)


def _tokens(g: Graph, projector: Any, features: str, modulate: Modulate) -> str:  # noqa: ANN401
    widen = Affine.of(projector.widen)
    standardiser = projector.standardiser
    if standardiser is not None:
        widen = widen.after(Affine(torch.diag(1 / standardiser.scale), -standardiser.mean / standardiser.scale))
    hidden = linear(g, features, "projector.widen", widen, exact=standardiser is not None)
    if projector.places is not None:
        hidden = g.op("Add", hidden, g.weight("projector.places", projector.places))
    return linear(g, g.op("Gelu", modulate(hidden)), "projector.mix", Affine.of(projector.mix))


def _modulated(g: Graph, modulation: Modulation, hidden: str, words: str, word_count: str, length: int) -> str:
    spoken = g.op("Less", np.arange(length, dtype=np.int32)[:, None], word_count)
    # The codes are multiplied by the length, so that the mean over all positions is the sum over the words.
    places = g.weight("projector.word_places", length * place_codes(length, len(modulation.mean_code)))
    code = g.op("ReduceMean", g.op("Mul", words, g.op("Where", spoken, places, 0.0)), [1], keepdims=1)
    code = g.op("Sub", code, g.weight("projector.mean_code", modulation.mean_code))
    code = g.op("Div", code, float(modulation.code_scale))
    mean_square = g.op("ReduceMean", g.op("Mul", code, code), [-1], keepdims=1)
    code = g.op("Div", code, g.op("Sqrt", g.op("Max", mean_square, 1.0)))
    both = linear(g, code, "projector.modulation", Affine.of(modulation.linear).scaled(modulation.gain), exact=True)
    width = modulation.linear.out_features // 2
    scaled = g.op("Mul", hidden, g.op("Add", g.cut(both, 2, 0, width), 1.0))
    return g.op("Add", scaled, g.cut(both, 2, width, 2 * width))


def _keypoints(g: Graph, projector: Any, features: str, modulate: Modulate) -> str:  # noqa: ANN401
    """Write the keypoint projector, all in float32, which is needed to resolve positions within a cell."""
    views = projector.tokens
    features = g.op("Reshape", features, [views, len(projector.cells), -1])
    hidden = linear(g, features, "projector.narrow", Affine(*projector.folded_narrow()), exact=True)
    hidden = g.op("Relu", modulate(hidden))
    scores = linear(g, hidden, "projector.scores", Affine.of(projector.scores), exact=True)
    scores = g.op("Add", scores, g.weight("projector.leanings", projector.cells @ projector.leanings))
    attention = g.op("Softmax", g.op("Transpose", scores, perm=[0, 2, 1]), axis=-1)
    positions = g.op("MatMul", attention, g.weight("projector.cells", projector.cells))
    values = linear(g, g.op("MatMul", attention, hidden), "projector.values", Affine.of(projector.values), exact=True)
    points = g.op("Reshape", g.op("Concat", positions, values, axis=2), [views, 1, -1])
    weights = g.weight("projector.mix.weight", torch.stack([mix.weight.T for mix in projector.mix]))
    biases = g.weight("projector.mix.bias", torch.stack([mix.bias[None] for mix in projector.mix]))
    tokens = g.op("Mul", g.op("Add", g.op("MatMul", points, weights), biases), TOKEN_GAIN)
    return g.op("Reshape", tokens, [1, views, -1])
