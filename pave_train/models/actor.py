"""The actor: Equations 1 to 7."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from peft import LoraConfig, inject_adapter_in_model
from torch import Tensor, nn
from transformers import Qwen2Config, Qwen2Model

from pave_train.models.decoder import FlowDecoder
from pave_train.models.encoder import ColourMoments
from pave_train.models.layers import Standardiser, cosine_distance, masked_mean, mlp
from pave_train.presets import LanguageSettings, Preset

_ADAPTED = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


@dataclass(frozen=True)
class ActorBatch:
    """B training samples. Every mask is required, so that none can be lost on the way."""

    features: Tensor
    """[B, tokens, width]: the frozen encoder's tokens of the current frame."""
    state: Tensor
    """[B, state size], normalised."""
    token_ids: Tensor
    """[B, prompt length]."""
    placeholder_index: Tensor
    """[B, placeholders]."""
    actions: Tensor
    """[B, horizon, action size], normalised."""
    action_mask: Tensor
    """[B]: 1 where the chunk is whole and may be imitated."""
    local_features: Tensor
    """[B, tokens, width], of frame t + delta."""
    local_mask: Tensor
    """[B]."""
    relative_features: Tensor
    """[B, anchors, tokens, width]."""
    relative_weight: Tensor
    """[B, anchors]."""


class ActorLosses(NamedTuple):
    """The terms of Equation 7, and their weighted sum."""

    total: Tensor
    flow: Tensor
    local: Tensor
    relative: Tensor


def _backbone(settings: LanguageSettings, vocabulary: int) -> nn.Module:
    config = Qwen2Config(
        vocab_size=vocabulary,
        hidden_size=settings.width,
        intermediate_size=settings.mlp_width,
        num_hidden_layers=settings.layers,
        num_attention_heads=settings.heads,
        num_key_value_heads=settings.kv_heads,
        initializer_range=0.5 * settings.width**-0.5,
        use_cache=False,
    )
    config._attn_implementation = "eager"
    model = Qwen2Model(config)
    # Frozen words must be as loud as the projected visual tokens beside them.
    nn.init.normal_(model.embed_tokens.weight, std=0.5)
    adapters = LoraConfig(
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,
        lora_dropout=settings.lora_dropout,
        target_modules=_ADAPTED,
    )
    return inject_adapter_in_model(adapters, model)


class Projector(nn.Module):
    """P of Equation 1. Each token also gets a code for which one it is, as a ViT's tokens have."""

    def __init__(self, tokens: int, encoder_width: int, width: int) -> None:
        super().__init__()
        self.standardiser = Standardiser(encoder_width)
        self.widen, self.mix = nn.Linear(encoder_width, width), nn.Linear(width, width)
        self.places = nn.Parameter(0.5 * torch.randn(tokens, width))

    def forward(self, features: Tensor) -> Tensor:
        """[B, tokens, encoder width] to [B, tokens, width]."""
        return self.mix(nn.functional.gelu(self.widen(self.standardiser(features)) + self.places))  # type: ignore[no-any-return]


class Actor(nn.Module):
    """Frozen encoder, projector, Qwen2 with LoRA, flow decoder, and the predictive heads that only training uses."""

    def __init__(self, preset: Preset, views: int, state_size: int, action_size: int, vocabulary: int) -> None:
        super().__init__()
        width, self._prediction = preset.language.width, preset.prediction
        self.encoder = ColourMoments(preset.encoder, views)
        self.projector = Projector(self.encoder.tokens, self.encoder.width, width)
        self.backbone = _backbone(preset.language, vocabulary)
        self.decoder = FlowDecoder(preset.decoder, width, state_size, action_size, preset.masks.horizon)
        self.local_head = mlp(width, self._prediction.hidden_width, 2 * self.encoder.width)
        self.relative_head = mlp(width, self._prediction.hidden_width, 2 * self.encoder.width)
        self.horizon_embeddings = nn.Parameter(0.02 * torch.randn(len(preset.masks.fractions), 1, width))

    def represent(self, features: Tensor, token_ids: Tensor, placeholder_index: Tensor) -> tuple[Tensor, Tensor]:
        """Equation 1: the visual states V_t [B, tokens, width] and placeholder states M_t [B, placeholders, width]."""
        words = self.backbone.get_submodule("embed_tokens")(token_ids)
        visual = self.projector(features)
        sequence = torch.cat([words[:, :1], visual, words[:, 1:]], 1)
        length, count = sequence.shape[1], visual.shape[1]
        causal = torch.full((length, length), -1e9, device=sequence.device).triu(1)[None, None]
        states = self.backbone(inputs_embeds=sequence, attention_mask={"full_attention": causal}).last_hidden_state
        rows = (placeholder_index.long() + count)[..., None].expand(-1, -1, states.shape[-1])
        return states[:, 1 : 1 + count], states.gather(1, rows)

    def losses(self, batch: ActorBatch) -> ActorLosses:
        """Equation 7. Future frames enter only the targets."""
        visual, memory = self.represent(batch.features, batch.token_ids, batch.placeholder_index)
        flow = masked_mean(self.decoder.squared_error(batch.actions, memory, batch.state), batch.action_mask)
        now = self.projector.standardiser(batch.features)
        target = self.encoder.pair(now, self.projector.standardiser(batch.local_features))
        local = masked_mean(cosine_distance(self.local_head(visual), target).mean(-1), batch.local_mask)
        targets = self.encoder.pair(now[:, None], self.projector.standardiser(batch.relative_features))
        predicted = self.relative_head(visual[:, None] + self.horizon_embeddings)
        relative = masked_mean(cosine_distance(predicted, targets).mean(-1), batch.relative_weight)
        total = flow + self._prediction.local_weight * local + self._prediction.relative_weight * relative
        return ActorLosses(total, flow, local, relative)

    def forward(
        self, images: Tensor, state: Tensor, token_ids: Tensor, placeholder_index: Tensor, noise: Tensor
    ) -> Tensor:
        """The deployed path, from `GraphInputs` to a normalised chunk [B, horizon, action size]."""
        return self.decoder.sample(noise, self.represent(self.encoder(images), token_ids, placeholder_index)[1], state)
