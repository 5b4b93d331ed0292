"""The settings of training runs, and of the machine that does them."""

from __future__ import annotations

import math
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from pave_core.io.files import Model
from pave_train.data.masks import FrameCount
from pave_train.presets.models import EncoderSettings, Share, TextSettings

Fraction = Annotated[float, Field(ge=0, le=1)]


class ScaledSteps(Model):
    """A run on `frames` training frames takes `steps` updates. Four times the frames get twice the updates."""

    steps: Annotated[int, Field(gt=0, le=10_000_000)]
    frames: PositiveInt


class Schedule(Model):
    """One training run. The learning rate warms up linearly, and follows a cosine down to `final_share` of its peak."""

    steps: Annotated[int, Field(ge=0, le=10_000_000)]
    """The number of updates. With 0, `scaled_steps` derives it from the amount of data."""
    scaled_steps: ScaledSteps | None = None
    batch_size: Annotated[int, Field(gt=0, le=100_000)]
    """The number of samples in one update, over all processes and passes."""
    learning_rate: PositiveFloat
    optimiser: Literal["adamw", "muon"] = "adamw"
    muon_max_size: PositiveInt | None = None
    """A matrix with both sides above this uses AdamW, as Muon's cost grows with the cube of the smaller side."""
    beta2: Share = 0.999
    weight_decay: NonNegativeFloat = 0
    warmup_share: Share = 0.03
    """The share of the updates that the warm-up takes."""
    final_share: Fraction = 0.05
    validations: PositiveInt = 20
    """How many times in the run the held-out episodes are scored."""
    patience: NonNegativeInt = 0
    """Stop after this many validations in a row that are no better. With 0, never stop early."""

    @model_validator(mode="after")
    def _has_steps(self) -> Schedule:
        if not self.steps and self.scaled_steps is None:
            raise ValueError("steps must be greater than 0, unless scaled_steps is given")
        return self

    def for_frames(self, frames: int) -> Schedule:
        """Return this schedule with its number of steps settled for a run on `frames` training frames."""
        if self.steps or self.scaled_steps is None:
            return self
        steps = math.ceil(self.scaled_steps.steps * math.sqrt(frames / self.scaled_steps.frames))
        return self.model_copy(update={"steps": max(steps, 1)})


class RolloutShares(Model):
    """How `data_use: by_source` divides the part of a batch that is not demonstrations. Only the proportions count."""

    corrections: NonNegativeFloat = 0.6
    positive: NonNegativeFloat = 0.2
    negative: NonNegativeFloat = 0.2

    @model_validator(mode="after")
    def _any(self) -> RolloutShares:
        if not (self.corrections or self.positive or self.negative):
            raise ValueError("one must be above 0; for demonstrations alone, set demonstration_share to 1")
        return self


class CriticSettings(Model):
    """The critics and how they are fitted."""

    encoder: EncoderSettings | None = None
    """The critics' visual encoder; by default the actor's target encoder."""
    text: TextSettings | None = None
    """The critics' language model. Without one, they read a fixed random code of the words, and the state's bins."""
    fusion_widths: tuple[PositiveInt, PositiveInt] = (1024, 512)
    head_width: PositiveInt = 512
    head: Literal["distribution", "scalar"] = "distribution"
    """Whether the value head predicts a distribution of returns or a single number."""
    score: Literal["advantage", "q_minus_v"] = "advantage"
    """What chunks are ranked by: Equation 11's advantage, or Q - V from an extra head that reads the chunk."""
    history_offset: FrameCount = 4
    """How many frames back the critic's earlier image is."""
    standardise: bool = True
    """Give each pooled feature zero mean and unit spread over the training episodes."""
    input_dropout: Share = 0
    input_noise: NonNegativeFloat = 0
    """The noise on the features in training, in standard deviations. Like `input_dropout`, it hinders memorising."""
    folds: Annotated[int, Field(ge=1, le=100)] = 2
    """The number of folds, each labelled by a critic fitted on the others. With 1, it labels its own episodes."""
    prediction_weights: Annotated[tuple[NonNegativeFloat, ...], Field(min_length=1)] = (0.1, 0.3, 1)
    """The candidates for the weight of the critic's predictive loss, Equation 10's lambda_J."""
    temperature: bool = False
    """Calibrate the distribution with a fitted temperature."""
    selection_share: Annotated[float, Field(gt=0, lt=1)] = 0.2
    """The share of a critic's episodes that is held out to choose its lambda_J, updates and temperature."""
    diagnostic_share: Share = 0.1
    """The share of the rollouts that is kept for diagnostics, and that no critic is fitted on."""
    rescues: Literal["observed", "censored", "failure"] = "observed"
    """The return of the frames before a takeover: the episode's, none, or that of an attempt which failed there."""
    demonstrations: bool = False
    """Fit on the successful demonstrations too. They show what progress looks like, and there are more of them."""
    value: Literal["expected", "given_success"] = "expected"
    """`given_success` leaves out the chance of failing, which mishaps make far noisier than any chunk's progress."""
    charge_early_failure: bool = True
    """Charge a failure for the steps that it left unused, so that failing early is no gain."""
    allow_one_outcome: bool = False
    """Accept a task whose rollouts all succeeded, or all failed."""
    schedule: Schedule

    @property
    def ranks_given_success(self) -> bool:
        """Whether chunks are ranked by the value given success. A scalar head has only the expected value."""
        return self.value == "given_success" and self.head == "distribution"

    @property
    def selects(self) -> bool:
        """Whether anything is left to choose on a nested split."""
        return len(self.prediction_weights) > 1 or self.temperature or self.schedule.patience > 0


class LabelSettings(Model):
    """How advantages become conditions. The defaults are the paper's."""

    smoothing: Annotated[int, Field(ge=0, le=1000)] = 0
    """Average each value with those of this many frames to either side."""
    stages: Annotated[int, Field(ge=1, le=1000)] = 1
    """Split each task's chunks into this many groups of similar value, and rank them within each group."""
    lost_ground_is_negative: bool = False
    """In an attempt that failed or was taken over, label negative what the policy did after its value peaked."""
    reaction_s: Annotated[float, Field(ge=0, le=60)] = 1.2
    """The operator's reaction time. `lost_ground_is_negative` puts the peak at least this long before a takeover."""
    positive_only_in_successes: bool = False
    """Give no positive label in an attempt that failed or was taken over, as the critic may have missed the mistake."""
    demonstration_slack: PositiveFloat | None = None
    """Label a demonstrated chunk negative if it loses this share of its time against a good one. By default none is."""


class Augmentation(Model):
    """Random changes to the current frame's images. Each value is the largest change in either direction."""

    crop_share: Annotated[float, Field(gt=0.1, le=1)] = 0.95
    """The share of the image's side that the random crop keeps."""
    rotation_deg: Annotated[float, Field(ge=0, le=180)] = 5
    """The largest rotation. A camera with `wrist` in its name frames the gripper, so is not cropped or rotated."""
    brightness: Share = 0.3
    contrast: Share = 0.4
    saturation: Share = 0.5
    copies: Annotated[int, Field(ge=0, le=100)] = 0
    """Cache this many augmented copies of a frame, and draw among them and the original. With 0, each draw is new."""


def _storable(bits: int) -> int:
    if bits not in (2, 4, 8, 32):
        raise ValueError("must be 2, 4, 8, or 32 for no loss")
    return bits


Bits = Annotated[int, AfterValidator(_storable)]


class CacheSettings(Model):
    """The frozen encoders' outputs on disk."""

    budget_gb: NonNegativeFloat = 200
    """The size limit for everything in the cache's folder. With 0 there is no cache, and nothing is quantised."""
    folder: str = ""
    """The cache's folder; by default `features` in the workspace."""
    frame_bits: Bits = 8
    """The bits that each number of a frame's tokens is quantised to: 2, 4, 8, or 32 for no loss."""
    target_bits: Bits = 4
    """The bits for each number of a video encoder's predictive targets: 2, 4, 8, or 32 for no loss."""


class Compute(Model):
    """How an actor's update is computed. Changing these does not invalidate a trained actor."""

    micro_batch: PositiveInt | Literal["auto"] = "auto"
    """The most samples in one pass of one process. `auto` fits it to the GPU's memory."""
    checkpointing: Literal["auto", "none", "selective", "full"] = "auto"
    """What the backbone computes again in the backward pass: nothing, all but its matmuls, or everything."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """The precision of matmuls. `auto` uses bf16 where the hardware has it."""
    save_minutes: NonNegativeFloat = 15
    """The time between the checkpoints that an interrupted run resumes from."""
    validation_samples: PositiveInt = 256
    """The number of held-out samples that each validation scores."""
