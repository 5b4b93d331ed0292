"""The paper's decoder: a diffusion transformer with a token for each action."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from pave_train.models.decoders.flow import Context, FlowDecoder, Sizes
from pave_train.models.layers import mlp
from pave_train.presets.models import DecoderSettings

_TIME_BUCKETS = 1000
_TIME_CODE_WIDTH = 256


def _waves(tau: Tensor, count: int, divisor: int) -> tuple[Tensor, Tensor]:
    """Return the sines and cosines [..., count] that encode flow times."""
    angles = (tau * _TIME_BUCKETS).trunc()[..., None] * 10_000 ** (-torch.arange(count, device=tau.device) / divisor)
    return angles.sin(), angles.cos()


def _by_token(rows: Tensor, clean: Tensor | None) -> Tensor:
    """Pick each token's row of `rows` [batch, 2, width]: time 1's if `clean` [batch, n], else the chunk's time's."""
    return rows[:, :1] if clean is None else torch.where(clean[..., None], rows[:, 1:], rows[:, :1])


class Block(nn.Module):
    """Attention under a time-dependent norm, then a feed-forward layer."""

    def __init__(self, settings: DecoderSettings, context_width: int) -> None:
        super().__init__()
        width = settings.width
        self.heads = settings.heads
        self.modulation = nn.Linear(width, 2 * width)
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(context_width, width)
        self.value = nn.Linear(context_width, width)
        self.output = nn.Linear(width, width)
        self.widen = nn.Linear(width, settings.mlp_width)
        self.narrow = nn.Linear(settings.mlp_width, width)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, tokens: Tensor, time: Tensor, clean: Tensor | None, memory: Tensor | None) -> Tensor:
        """Attend from tokens [batch, n, width] to `memory`, or to themselves without one."""
        scale, shift = _by_token(self.modulation(time), clean).chunk(2, -1)
        normed = functional.layer_norm(tokens, tokens.shape[-1:]) * (1 + scale) + shift
        context = normed if memory is None else memory
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(normed), self.key(context), self.value(context))
        )
        weights = ((query * query.shape[-1] ** -0.5) @ key.transpose(2, 3)).softmax(-1)
        attended = self.output((weights @ value).transpose(1, 2).flatten(2))
        tokens = tokens + self.dropout(self.dropout(attended))  # Twice, as JEPA-WAM's weights were trained.
        hidden = functional.gelu(self.widen(functional.layer_norm(tokens, tokens.shape[-1:])), approximate="tanh")
        return tokens + self.dropout(self.narrow(self.dropout(hidden)))  # type: ignore[no-any-return]


class TransformerDecoder(FlowDecoder):
    """A decoder whose tokens are the state, the learnable queries and the noisy actions. Even layers attend to M_t.

    Committed actions enter at flow time 1, and every other token keeps the chunk's time.
    """

    def __init__(self, settings: DecoderSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width = settings.width
        hidden = settings.state_width
        self.state_encoder = mlp(sizes.state, hidden, width, nn.ReLU)
        self.state_dropout = nn.Dropout(settings.state_dropout)
        self.action_input = nn.Linear(sizes.action, width)
        self.action_encoder = mlp(2 * width, width, width, nn.SiLU)
        self.queries = nn.Parameter(0.02 * torch.randn(settings.queries, width))
        self.positions = nn.Parameter(0.02 * torch.randn(max(sizes.horizon, settings.positions), width))
        self.time_encoder = mlp(_TIME_CODE_WIDTH, width, width, nn.SiLU)
        self.blocks = nn.ModuleList(
            Block(settings, width if i % 2 else sizes.memory_width) for i in range(settings.layers)
        )
        self.output_modulation = nn.Linear(width, 2 * width)
        self.output = nn.Linear(width, hidden)
        self.action_decoder = mlp(hidden, hidden, sizes.action, nn.ReLU)

    @property
    def code_width(self) -> int:
        return self.settings.width

    def time_codes(self, tau: Tensor, condition: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return two codes [..., width] of flow times: the action encoder's, and the modulations'.

        Only the second includes the condition.
        """
        half = self.positions.shape[1] // 2
        sin, cos = _waves(tau, _TIME_CODE_WIDTH // 2, _TIME_CODE_WIDTH // 2 - 1)
        time = self.time_encoder(torch.cat([cos, sin], -1)) + self.condition_code(condition)
        return torch.cat(_waves(tau, half, half), -1), functional.silu(time)

    def predict(self, noisy: Tensor, tau: Tensor, context: Context) -> Tensor:
        batch, horizon = noisy.shape[:2]
        memory, state, committed, condition = context
        times = tau[:, None] if committed is None else torch.stack([tau, torch.ones_like(tau)], 1)
        action_time, time = self.time_codes(times, None if condition is None else condition[:, None])
        action_time = _by_token(action_time, committed).expand(-1, horizon, -1)
        actions = self.action_encoder(torch.cat([self.action_input(noisy), action_time], -1))
        actions = actions + self.positions[:horizon]
        state_token = self.state_dropout(self.state_encoder(state))[:, None]
        tokens = torch.cat([state_token, self.queries.expand(batch, -1, -1), actions], 1)
        clean = None if committed is None else functional.pad(committed, (1 + len(self.queries), 0))
        for i, block in enumerate(self.blocks):
            tokens = block(tokens, time, clean, None if i % 2 else memory)
        # No velocity is taken for a committed row, so all rows have the chunk's time here.
        shift, scale = self.output_modulation(time[:, :1]).chunk(2, -1)
        normed = functional.layer_norm(tokens[:, -horizon:], tokens.shape[-1:], eps=1e-6) * (1 + scale) + shift
        return self.action_decoder(self.output(normed))  # type: ignore[no-any-return]
