"""Presets: every size, weight and schedule of one way to train. They differ in settings only."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, model_validator

from pave_core.io.files import Stored
from pave_core.io.settings import change_settings, fold, load_settings
from pave_train.data.data_use import load_data_use
from pave_train.data.data_use.rule import DataUse
from pave_train.data.masks import MaskSettings
from pave_train.presets.models import (
    DecoderSettings,
    EncoderSettings,
    KeypointSettings,
    LanguageSettings,
    PredictionSettings,
    Share,
)
from pave_train.presets.training import (
    Augmentation,
    CacheSettings,
    Compute,
    CriticSettings,
    Fraction,
    LabelSettings,
    RolloutShares,
    Schedule,
)

MAX_GUIDANCE = 10


def _known_rule(name: str) -> str:
    name = name if ":" in name else fold(name)
    load_data_use(name)
    return name


class Preset(Stored):
    """One way to train: every size, source of weights and schedule."""

    name: str
    """The preset's name, which is recorded with every actor that it trains."""
    edition: Annotated[int, Field(ge=1, le=2)] = 1
    """The edition of the built-in preset. A workspace keeps the edition that trained its base."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """The seed of the initial weights, the batches and the critics' fits."""
    tasks: tuple[str, ...] = ()
    """The tasks to train on; by default all. Chunks are ranked within each task."""
    masks: MaskSettings = MaskSettings()
    encoder: EncoderSettings
    """The actor's frozen visual encoder."""
    target_encoder: EncoderSettings | None = None
    """The encoder of the predictive targets; by default `encoder`. Both need the same grid of patches."""
    keypoints: KeypointSettings | None = None
    """Reduce each view to one token of keypoints. By default the backbone gets all of the encoder's tokens."""
    modulated: bool = False
    """Let the instruction scale and shift the projector's features. The projector then trains in every round."""
    language: LanguageSettings
    decoder: DecoderSettings
    max_delay: NonNegativeInt = 0
    """The most actions that run while a chunk is computed, up to half the horizon. With 0, the robot waits."""
    committed_s: NonNegativeFloat = 0
    """The time that deployment allows for inference, rounded down to ticks. With 0, it is `max_delay` ticks."""
    executed_s: NonNegativeFloat = 0
    """The time between requests in deployment, rounded down to ticks. With 0, it is the longest possible."""
    committed_stray: NonNegativeFloat = 0
    """How far training lets committed actions drift, in typical steps of the demonstrations."""
    short_chunks: bool = False
    """Also imitate the chunks that their segment's end cuts short, by masking the missing steps."""
    prediction: PredictionSettings
    augmentation: Augmentation | None = None
    validation_share: Share = 0.05
    """The share of the episodes that is held out for validation, and that no round trains on."""
    conditioned: bool = True
    """Train on each chunk's label as a condition."""
    condition_dropout: Share = 0.3
    """The share of conditions that training replaces by null."""
    base: Schedule
    """The schedule that trains the base actor."""
    cache: CacheSettings = CacheSettings()
    compute: Compute = Compute()
    # The rest matter only after the base.
    retrain: Schedule
    """The schedule that trains each later round's actor."""
    start_from: Literal["base", "previous"] = "base"
    """Whether a round starts from the base actor or from the previous round's."""
    critic: CriticSettings
    labels: LabelSettings = LabelSettings()
    positive_rule: Literal["top_share", "above_zero"] = "top_share"
    """Which chunks are positive: the best `positive_share`, or those with an advantage above zero."""
    positive_share: Fraction = 0.3
    """The share of each task's ranked chunks that `top_share` labels positive."""
    demonstration_share: Fraction = 0.75
    """The demonstrations' share of a batch."""
    rollout_shares: RolloutShares = RolloutShares()
    data_use: Annotated[str, AfterValidator(_known_rule)] = "pave"
    """The rule that fills batches: `pave`, `by_source`, an ablation's name, or `module:object` for your own."""
    label_flip_share: Fraction = 0
    """The share of labels to reverse, for the paper's Table 28."""
    guidance: Annotated[float, Field(ge=0, le=MAX_GUIDANCE)] | Literal["auto"] = 1.0
    """The guidance weight: 0 follows the negative condition, 1 the positive, and more extrapolates past it."""

    @model_validator(mode="after")
    def _parts_fit(self) -> Preset:
        own = self.encoder
        target = self.targets
        same_grid = own.image_size_px // own.patch_px == target.image_size_px // target.patch_px
        if self.keypoints and (target != own or own.encodes_pairs or not own.gives_grid):
            raise ValueError("keypoints: they need an encoder that gives a grid for an image, and no target_encoder")
        if target != own and not (own.is_vit and target.is_vit and same_grid):
            raise ValueError("target_encoder: it and encoder must be ViTs with the same grid of patches")
        if 2 * self.max_delay > self.masks.horizon:
            raise ValueError(f"max_delay: at most half of masks.horizon, which is {self.masks.horizon}")
        if self.critic.temperature and self.critic.head == "scalar":
            raise ValueError("critic.temperature: a scalar head has none")
        if self.labels.demonstration_slack and not self.critic.demonstrations:
            raise ValueError("labels.demonstration_slack: ranking demonstrations needs critic.demonstrations")
        if self.guidance not in (1, "auto") and not self.decoder.conditioned:
            raise ValueError("guidance: any weight but 1 needs decoder.conditioned")
        return self

    @property
    def rule(self) -> DataUse:
        """The rule that `data_use` names."""
        return load_data_use(self.data_use)

    @property
    def batch_shares(self) -> dict[str, float]:
        """The share of a batch that each source should have."""
        parts = self.rollout_shares.model_dump()
        scale = (1 - self.demonstration_share) / sum(parts.values())
        return {"demonstrations": self.demonstration_share} | {name: part * scale for name, part in parts.items()}

    @property
    def guided(self) -> bool:
        """Whether the condition enters the decoder."""
        return self.conditioned and self.decoder.conditioned

    @property
    def targets(self) -> EncoderSettings:
        """The encoder of the actor's predictive targets."""
        return self.target_encoder or self.encoder

    @property
    def critic_encoder(self) -> EncoderSettings:
        """The critics' visual encoder, which by default is that of the actor's predictive targets."""
        return self.critic.encoder or self.targets

    @property
    def needs_labels(self) -> bool:
        """Whether a round's actor depends on what the critics say."""
        return self.conditioned or self.rule.reads_labels

    def changed(self, changes: Sequence[str]) -> Preset:
        """Return a copy with changes such as `retrain.steps=100` applied."""
        return change_settings(self, changes)


def load_preset(name: str | Path) -> Preset:
    """Load a built-in preset by name, or a YAML file by path."""
    return load_settings(Preset, name, Path(__file__).parent, "preset")


def load_first_edition(name: str | Path) -> Preset:
    """Load a preset's first edition. For one that has a later edition, it is in the folder `first_edition`."""
    preset = load_preset(name)
    return (
        preset
        if preset.edition == 1
        else load_settings(Preset, name, Path(__file__).with_name("first_edition"), "preset")
    )
