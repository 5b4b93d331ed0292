"""Presets: every size, weight and schedule of one way to train. They differ in settings only."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from pave_core.files import Model, Stored
from pave_core.settings import load_settings
from pave_train.data.masks import MaskSettings

Share = Annotated[float, Field(ge=0, lt=1)]


class EncoderSettings(Model):
    """The frozen visual encoder."""

    kind: Literal["colour_moments"]
    image_size_px: PositiveInt
    hues: Annotated[int, Field(ge=3)]


class LanguageSettings(Model):
    """The Qwen2 backbone, its adapters and its prompt."""

    width: PositiveInt
    layers: PositiveInt
    heads: PositiveInt
    kv_heads: PositiveInt
    mlp_width: PositiveInt
    lora_rank: PositiveInt
    lora_alpha: PositiveInt
    lora_dropout: Share
    template: Annotated[str, Field(pattern=r"\{instruction\}")]
    placeholders: PositiveInt
    prompt_length: PositiveInt
    """The most tokens of prompt, condition and placeholders together."""

    @model_validator(mode="after")
    def _heads_fit(self) -> LanguageSettings:
        if self.width % (2 * self.heads) or self.heads % self.kv_heads:
            raise ValueError("width must be a multiple of 2 x heads, and heads of kv_heads")
        return self


class DecoderSettings(Model):
    """The flow decoder."""

    width: PositiveInt
    layers: Annotated[int, Field(ge=2)]
    heads: PositiveInt
    mlp_width: PositiveInt
    state_width: PositiveInt
    """The hidden width of the state encoder and of the output head."""
    queries: PositiveInt
    dropout: Share
    state_dropout: Share
    euler_steps: PositiveInt = 4
    noise_skew: PositiveFloat = 1.5
    """One minus the flow time is drawn from Beta(noise_skew, 1). More puts more training where the chunk is decided."""
    output: Literal["velocity", "actions"] = "velocity"
    """What the last layer gives: the velocity itself, or the clean chunk that the velocity points to."""

    @model_validator(mode="after")
    def _heads_fit(self) -> DecoderSettings:
        if self.width % (2 * self.heads):
            raise ValueError("width must be a multiple of 2 x heads")
        return self


class PredictionSettings(Model):
    """The actor's predictive heads, and their weights in Equation 7."""

    hidden_width: PositiveInt
    local_weight: NonNegativeFloat = 0.5
    relative_weight: NonNegativeFloat = 0.5


class Schedule(Model):
    """One training run: a linear warm-up, then a cosine to a twentieth of the peak."""

    steps: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    optimiser: Literal["adamw", "muon"] = "adamw"
    weight_decay: NonNegativeFloat = 0
    warmup_share: Share = 0.03


class CriticSettings(Model):
    """The critics and how they are fitted."""

    fusion_widths: tuple[PositiveInt, PositiveInt] = (1024, 512)
    head_width: PositiveInt = 512
    history_offset: PositiveInt = 4
    input_dropout: Share = 0
    input_noise: NonNegativeFloat = 0
    """In standard deviations. Both blur vision and text in training, whose exact values would name an episode."""
    folds: Annotated[int, Field(ge=2)] = 2
    prediction_weight: NonNegativeFloat = 0.3
    """Equation 10's lambda_J."""
    charge_early_failure: bool = True
    schedule: Schedule


class Preset(Stored):
    """`docs/method.md` describes each key."""

    name: str
    seed: Annotated[int, Field(ge=0)] = 0
    masks: MaskSettings
    encoder: EncoderSettings
    language: LanguageSettings
    decoder: DecoderSettings
    prediction: PredictionSettings
    base: Schedule
    retrain: Schedule
    critic: CriticSettings
    positive_share: Share = 0.3
    condition_dropout: Share = 0.3
    demonstration_share: Share = 0.75


def load_preset(name: str | Path) -> Preset:
    """Load a built-in preset by name, or a YAML file by path."""
    return load_settings(Preset, name, Path(__file__).parent, "preset")
