"""Q of Equation 1: a causal language model from transformers, frozen except for its LoRA adapters."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn
from torch.utils import checkpoint
from transformers import AutoConfig, AutoModel

from pave_train.models.adapters import FastLora
from pave_train.presets.models import RANDOM, LanguageSettings

_ADAPTED = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
_ADAPTED_IN_NEOX = ["query_key_value", "dense", "dense_h_to_4h", "dense_4h_to_h"]
NEOX_ROTARY_SHARE = 0.25
_COSTLY = ("pave.adapted_linear", "aten._scaled_dot_product")
"""The operators whose outputs selective checkpointing keeps.

Matmuls and attention take most of a layer's time, and the steps between them most of its memory.
"""


class Backbone(nn.Module):
    """The language model. Attention is causal and has no other mask, so no position depends on a later one."""

    def __init__(self, settings: LanguageSettings, vocabulary: int) -> None:
        super().__init__()
        self.checkpointing = "none"
        self._is_neox = settings.kind == "gpt_neox"
        rope = {"rope_type": "default", "rope_theta": settings.rope_theta}
        own: dict[str, Any] = {
            "num_key_value_heads": settings.kv_heads,
            "rms_norm_eps": settings.norm_eps,
            "rope_parameters": rope,
        }
        if self._is_neox:
            rope["partial_rotary_factor"] = NEOX_ROTARY_SHARE
            own = {"layer_norm_eps": settings.norm_eps, "rope_parameters": rope}
        config = AutoConfig.for_model(
            settings.kind,
            vocab_size=vocabulary,
            hidden_size=settings.width,
            intermediate_size=settings.mlp_width,
            num_hidden_layers=settings.layers,
            num_attention_heads=settings.heads,
            initializer_range=0.5 * settings.width**-0.5,
            use_cache=False,
            **own,
        )
        model = AutoModel.from_config(config, attn_implementation="sdpa")  # type: ignore[no-untyped-call]
        # Random word embeddings stay frozen, so they must start as large as the projected visual tokens beside them.
        nn.init.normal_(model.get_input_embeddings().weight, std=0.5)
        adapters = LoraConfig(
            r=settings.lora_rank,
            lora_alpha=settings.lora_alpha,
            lora_dropout=settings.lora_dropout,
            target_modules=_ADAPTED_IN_NEOX if self._is_neox else _ADAPTED,
            init_lora_weights=True if settings.weights == RANDOM else "gaussian",
        )
        self.model: Any = inject_adapter_in_model(adapters, model)
        self._adapted: list[Any] = [module for module in self.modules() if isinstance(module, LoraLayer)]
        for module in self._adapted:
            module.__class__ = FastLora

    @property
    def embeddings(self) -> nn.Embedding:
        """The frozen table of word embeddings."""
        table: nn.Embedding = self.model.get_input_embeddings()
        return table

    def forward(self, sequence: Tensor) -> Tensor:
        """Map embeddings [B, length, width] to the states after the final norm, of the same shape."""
        angles = self.model.rotary_emb(sequence, torch.arange(sequence.shape[1], device=sequence.device)[None])
        selective = partial(checkpoint.create_selective_checkpoint_contexts, _keeps)
        contexts = selective if self.checkpointing == "selective" else checkpoint.noop_context_fn
        for module in self._adapted:
            module.checkpointed = self.checkpointing != "none"
        for layer in self.model.layers:
            run = partial(layer, attention_mask=None, position_embeddings=angles)
            if self.checkpointing == "none" or not torch.is_grad_enabled():
                sequence = run(sequence)
            else:
                sequence = checkpoint.checkpoint(run, sequence, use_reentrant=False, context_fn=contexts)
        norm = self.model.final_layer_norm if self._is_neox else self.model.norm
        states: Tensor = norm(sequence)
        return states


def _keeps(_: object, operation: object, *inputs: object, **options: object) -> checkpoint.CheckpointPolicy:
    costly = str(operation).startswith(_COSTLY)
    return checkpoint.CheckpointPolicy.MUST_SAVE if costly else checkpoint.CheckpointPolicy.PREFER_RECOMPUTE
