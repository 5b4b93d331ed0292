"""A residual MLP over the whole chunk. At a size that a CPU can train, it is still wide enough to carry the noise."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from pave_train.models.decoders.flow import Context, FlowDecoder, Sizes
from pave_train.presets.models import DecoderSettings

_CODE_WIDTH = 32
_FREQUENCIES = 4


class Block(nn.Module):
    """A feed-forward layer under a norm that the flow time and the condition scale and shift."""

    def __init__(self, settings: DecoderSettings) -> None:
        super().__init__()
        self.modulation = nn.Linear(_CODE_WIDTH, 2 * settings.width)
        self.widen = nn.Linear(settings.width, settings.mlp_width)
        self.narrow = nn.Linear(settings.mlp_width, settings.width)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, hidden: Tensor, code: Tensor) -> Tensor:
        """Update `hidden` [batch, width], given the code [batch, code width] of time and condition."""
        scale, shift = self.modulation(code).chunk(2, -1)
        normed = functional.layer_norm(hidden, hidden.shape[-1:]) * (1 + scale) + shift
        change: Tensor = self.narrow(self.dropout(functional.gelu(self.widen(normed))))
        return hidden + change


class ResidualDecoder(FlowDecoder):
    """A decoder that sums projections of M_t, the state, the noisy chunk and the mask of committed rows."""

    def __init__(self, settings: DecoderSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        chunk_size = sizes.horizon * sizes.action
        self.memory_input = nn.Linear(sizes.memory_tokens * sizes.memory_width, settings.width)
        self.state_input = nn.Linear(sizes.state, settings.width, bias=False)
        self.state_dropout = nn.Dropout(settings.state_dropout)
        self.chunk_input = nn.Linear(chunk_size, settings.width, bias=False)
        self.committed_input = nn.Linear(sizes.horizon, settings.width, bias=False)
        self.time_encoder = nn.Linear(2 * _FREQUENCIES, _CODE_WIDTH)
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.layers))
        self.output = nn.Linear(settings.width, chunk_size)

    @property
    def code_width(self) -> int:
        return _CODE_WIDTH

    def code(self, tau: Tensor, condition: Tensor | None) -> Tensor:
        """Encode flow times and conditions [batch] as the code [batch, code width] that modulates the blocks' norms."""
        angles = torch.pi * tau[:, None] * torch.arange(1, _FREQUENCIES + 1, device=tau.device)
        time = self.time_encoder(torch.cat([angles.sin(), angles.cos()], -1))
        return functional.silu(time + self.condition_code(condition))

    def predict(self, noisy: Tensor, tau: Tensor, context: Context) -> Tensor:
        committed = torch.zeros_like(noisy[..., 0]) if context.committed is None else context.committed.float()
        # A pretrained backbone's last norm can make its states ten times as large as the other inputs.
        memory = context.memory.float()
        hidden = self.memory_input((memory / memory.square().mean(-1, keepdim=True).sqrt()).flatten(1))
        hidden = hidden + self.state_dropout(self.state_input(context.state))
        hidden = hidden + self.chunk_input(noisy.flatten(1))
        hidden = hidden + self.committed_input(committed)
        code = self.code(tau, context.condition)
        for block in self.blocks:
            hidden = block(hidden, code)
        output: Tensor = self.output(functional.layer_norm(hidden, hidden.shape[-1:]))
        return output.view_as(noisy)
