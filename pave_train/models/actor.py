"""The actor: Equations 1 to 7."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from pave_train.models.backbone import Backbone
from pave_train.models.decoders import make_decoder
from pave_train.models.decoders.flow import Context, Sizes
from pave_train.models.layers import cosine_distance, masked_mean, mlp
from pave_train.models.modulation import Words
from pave_train.models.projectors import make_projector
from pave_train.presets import Preset


class Totals(NamedTuple):
    """The sum of each loss's weights over a global batch."""

    chunks: float
    local: float
    relative: float


@dataclass(frozen=True)
class ActorBatch:
    """B training samples: a global batch, or a part of one. Every mask is required, so that none can be lost."""

    features: Tensor
    """[B, tokens, width]: the frozen encoder's tokens of the current frame."""
    state: Tensor
    """[B, state size]: the robot's state, normalised."""
    token_ids: Tensor
    """[B, prompt length]: the prompt's tokens."""
    placeholder_index: Tensor
    """[B, placeholders]: the placeholders' positions in the prompt."""
    actions: Tensor
    """[B, horizon, action size]: the chunk to imitate, normalised."""
    action_mask: Tensor
    """[B]: 1 where the chunk may be imitated."""
    step_mask: Tensor
    """[B, horizon]: true for the rows that were recorded. A chunk is cut short where its segment ends."""
    condition: Tensor
    """[B]: each sample's index into `CONDITIONS`."""
    noise: Tensor
    """[B, horizon, action size]: the Gaussian noise that the flow starts from."""
    time_draw: Tensor
    """[B]: a uniform draw on [0, 1], which sets the flow time."""
    committed: Tensor | None
    """[B, horizon]: the first rows of each chunk, which are given and not learnt; None without real-time chunking."""
    local_target: Tensor | None
    """[B, tokens, pair width]: the features of the local pair, or None while that loss is off."""
    local_mask: Tensor
    """[B]: 1 where the local pair trains."""
    relative_target: Tensor | None
    """[B, anchors, tokens, pair width]: the features of the relative pairs, or None while that loss is off."""
    relative_weight: Tensor
    """[B, anchors]: each relative pair's weight in the loss, which is 0 where it is masked."""
    totals: Totals


class ActorLosses(NamedTuple):
    """The terms of Equation 7 and their weighted sum. Over the parts of a global batch, they add up to its losses."""

    total: Tensor
    flow: Tensor
    local: Tensor
    relative: Tensor


class Actor(nn.Module):
    """All that follows the frozen encoder: projector, backbone, flow decoder, and the heads that only training uses."""

    def __init__(self, preset: Preset, views: int, state_size: int, action_size: int, vocabulary: int) -> None:
        super().__init__()
        width = preset.language.width
        self._prediction = preset.prediction
        self.projector = make_projector(preset, views)
        self.backbone = Backbone(preset.language, vocabulary)
        self.visual_memory = self.projector.tokens if preset.decoder.reads_visual else 0
        """How many visual states come before the placeholders' in what the decoder reads."""
        sizes = Sizes(
            memory_tokens=self.visual_memory + preset.language.placeholders,
            memory_width=width,
            state=state_size,
            action=action_size,
            horizon=preset.masks.horizon,
        )
        self.decoder = make_decoder(preset.decoder, sizes)
        self.local_head = mlp(width, self._prediction.hidden_width, self.projector.target_width)
        self.relative_head = mlp(width, self._prediction.hidden_width, self.projector.target_width)
        self.horizon_embeddings = nn.Parameter(0.02 * torch.randn(preset.masks.anchor_count, 1, width))
        # Unused heads are frozen, since distributed training needs a gradient for every trainable parameter.
        self.local_head.requires_grad_(self._prediction.local_weight > 0)
        self.relative_head.requires_grad_(self._prediction.relative_weight > 0)
        self.horizon_embeddings.requires_grad_(self._prediction.relative_weight > 0)

    def words(self, token_ids: Tensor, placeholder_index: Tensor) -> Words:
        """Look up a batch of prompts in the backbone's embeddings."""
        return Words(self.backbone.embeddings(token_ids), placeholder_index[:, 0])

    def represent(self, features: Tensor, token_ids: Tensor, placeholder_index: Tensor) -> tuple[Tensor, Tensor]:
        """Return Equation 1's visual states V_t [B, tokens, width] and the decoder's memory [B, its tokens, width]."""
        words = self.words(token_ids, placeholder_index)
        visual = self.projector(features, words)
        count = visual.shape[1]
        states = self.backbone(torch.cat([words.embeddings[:, :1], visual, words.embeddings[:, 1:]], 1))
        rows = (placeholder_index.long() + count)[..., None].expand(-1, -1, states.shape[-1])
        memory = torch.cat([states[:, 1 : 1 + self.visual_memory], states.gather(1, rows)], 1)
        return states[:, 1 : 1 + count], memory

    def forward(self, batch: ActorBatch) -> tuple[ActorLosses, Tensor]:
        """Return Equation 7's losses, and whether each sample's are finite [B]. Future frames enter only targets."""
        visual, memory = self.represent(batch.features, batch.token_ids, batch.placeholder_index)
        context = Context(memory, batch.state, batch.committed, batch.condition)
        flow = self.decoder.error(batch.actions, batch.step_mask, batch.noise, batch.time_draw, context)
        local = torch.zeros_like(batch.local_mask)
        relative = torch.zeros_like(batch.relative_weight)
        if batch.local_target is not None:
            local = self._distance(self.local_head(visual), batch.local_target)
        if batch.relative_target is not None:
            # The first layer is linear, so the anchors can share its work on the tokens.
            first = cast("nn.Linear", self.relative_head[0])
            rest = self.relative_head[1:]
            hidden = first(visual)[:, None] + nn.functional.linear(self.horizon_embeddings, first.weight)
            relative = self._distance(rest(hidden), batch.relative_target)
        finite = (flow + local + relative.sum(1)).isfinite()
        flow = masked_mean(flow, batch.action_mask, batch.totals.chunks)
        local = masked_mean(local, batch.local_mask, batch.totals.local)
        relative = masked_mean(relative, batch.relative_weight, batch.totals.relative)
        total = flow + self._prediction.local_weight * local + self._prediction.relative_weight * relative
        return ActorLosses(total, flow, local, relative), finite

    def _distance(self, predicted: Tensor, target: Tensor) -> Tensor:
        return cosine_distance(predicted, self.projector.standardised(target)).mean(-1)


class Deployed(nn.Module):
    """The PyTorch reference for what a bundle computes: from `GraphInputs` to a chunk [B, horizon, action size]."""

    def __init__(self, encoder: nn.Module, actor: Actor) -> None:
        super().__init__()
        self.encoder = encoder
        self.actor = actor

    def forward(
        self,
        images: Tensor,
        state: Tensor,
        token_ids: Tensor,
        placeholder_index: Tensor,
        noise: Tensor,
        prefix: Tensor | None = None,
        committed: Tensor | None = None,
        guidance: Tensor | None = None,
    ) -> Tensor:
        memory = self.actor.represent(self.encoder(images), token_ids, placeholder_index)[1]
        rows = None
        if committed is not None and committed.any():
            rows = torch.arange(noise.shape[1], device=noise.device) < committed[:, None]
        return self.actor.decoder.sample(noise, Context(memory, state, rows), prefix, guidance)
