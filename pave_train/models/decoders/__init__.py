"""Flow decoders, which carry noise to a chunk of actions.

`flow` has what they all share: the flow's space, the loss, guidance and the Euler steps. Each other module is a
network for it.
"""

from __future__ import annotations

from pave_train.models.decoders.flow import FlowDecoder, Sizes
from pave_train.models.decoders.residual import ResidualDecoder
from pave_train.models.decoders.transformer import TransformerDecoder
from pave_train.presets.models import DecoderSettings

_KINDS: dict[str, type[FlowDecoder]] = {"transformer": TransformerDecoder, "residual": ResidualDecoder}


def make_decoder(settings: DecoderSettings, sizes: Sizes) -> FlowDecoder:
    """Build the decoder that the settings name, with fresh weights."""
    return _KINDS[settings.kind](settings, sizes)
