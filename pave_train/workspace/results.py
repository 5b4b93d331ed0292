"""What a round stores about itself. Reading these needs no torch."""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar

from pydantic import Field

from pave_control.execution.chunking import Chunking
from pave_control.execution.motion_figures import Motion
from pave_core.bundle.manifest import Interface, Lineage
from pave_core.episode import Condition, Platform
from pave_core.errors import PaveError
from pave_core.evidence.trials import TrialOutcome, TrialRow, read_trials
from pave_core.io.files import Model, Stored, key_of, read_json
from pave_train.presets import Preset
from pave_train.workspace.release import Release

RECIPE_VERSION = 1
"""Raise this when the same inputs would give other labels, actors or trials; stages then run again."""

ACTOR_RECORD = "actor.json"
LABEL_RECORD = "labels.json"


class TrainingLog(Model):
    """The episodes, hardware and loss curves of an actor's training."""

    episodes: tuple[str, ...]
    """The ids of the episodes that the actor was trained on."""
    validation_episodes: tuple[str, ...]
    code: Release
    seconds: float
    hardware: str
    processes: int
    peak_gpu_gb: float | None
    states_out_of_range: float
    """The share of frames whose state passed the bound of the normalisation."""
    source_shares: dict[str, float] = Field(default_factory=dict)
    """The share of a batch that imitated `demonstrations`, `corrections`, and `positive` and `negative` chunks."""
    guidance_errors: dict[float, float] = Field(default_factory=dict)
    """By guidance weight, how far sampled chunks lie from the good ones that were held out."""
    steps: tuple[int, ...]
    losses: dict[str, tuple[float, ...]]
    """Each term's mean over the stretch that ends at each of `steps`."""
    validation_steps: tuple[int, ...]
    validation_losses: dict[str, tuple[float, ...]]


class ActorRecord(Stored):
    """The contents of `actor.json`: an actor's settings, interface, lineage and training log."""

    NEWEST_VERSION: ClassVar[int] = 2
    format_version: int = 2
    """From version 2 on, the policy's id covers its interface, and so its normalisation and guidance."""
    sha256: dict[str, str]
    pretrained: dict[str, str]
    """The digests of the weights of `encoder`, `target_encoder` and `language`, and of `tokenizer`."""
    preset: Preset
    interface: Interface
    lineage: Lineage
    log: TrainingLog

    @property
    def digest(self) -> str:
        """The hash that identifies the actor's weights and tokenizer."""
        return key_of(self.sha256)

    @property
    def policy_id(self) -> str:
        """The name of this actor's bundle, in steps, bags and trials."""
        behaviour = self.digest if self.format_version == 1 else key_of(self.digest, self.interface)
        return f"round{self.lineage.round}-{behaviour[:8]}"


def read_actor_record(folder: Path) -> ActorRecord:
    """Read the `actor.json` in an actor's folder, or raise `PaveError` if there is none."""
    if not (folder / ACTOR_RECORD).is_file():
        raise PaveError(f"{folder}: no actor has been trained here; `pave train` makes one")
    return read_json(ActorRecord, folder / ACTOR_RECORD)


class Choice(Model):
    """What a critic's nested split chose."""

    prediction_weight: float
    updates: int
    temperature: float = 1
    selection_losses: tuple[float, ...] = ()
    """Each candidate's best value loss on the selection episodes."""


class FoldCritic(Model):
    """The critic that scored one fold, having been fitted on the others."""

    file: str
    sha256: str
    normalisation_key: str
    training_episodes: int
    choice: Choice


class Diagnostics(Model):
    """Table 20's measures of the return, over the frames of rollouts that no critic was fitted on."""

    episodes: int
    frames: int
    mae: float
    cross_entropy: float | None
    """The mean cross-entropy of the return's distribution, or None for a scalar head."""
    rce: float


class LabelRecord(Stored):
    """The contents of `labels.json`: what a round's labels were made from, and their summary."""

    inputs_key: str
    preset: Preset
    pretrained: dict[str, str]
    """The digests of the weights of `encoder` and `text`."""
    models_key: str
    """The hash of the pretrained weights' digests, and of the ranges of the state's bins."""
    critics: tuple[FoldCritic, ...]
    """The critics, in order of fold."""
    chunks: int
    positives: int
    diagnostics: Diagnostics | None
    notes: tuple[str, ...]
    """Reasons to doubt the labels."""
    table_sha256: str = ""


class ComparisonRow(Model):
    """The results of one way to fit the critics."""

    diagnostics: Diagnostics | None
    jaccard: float
    """The Jaccard index of this row's positive chunks with those of the unchanged preset."""


class Comparison(Stored):
    """The contents of `diagnostics.json`: the rows of the paper's Table 20."""

    labels_key: str
    rows: dict[str, ComparisonRow]


class ReturnError(Model):
    """How far a predictor of the normalised return is from the observed one, out of fold, over frames."""

    mae: float
    rmse: float


class Count(Model):
    """A number of hits out of a number of trials."""

    hits: int
    trials: int


class Trial(Model):
    """What `Evaluation` stores of one episode on the twin."""

    layout: int
    instruction: str
    outcome: TrialOutcome
    frames: int
    reason: str
    arrangement: dict[str, str]
    """Where the task's bodies ended, by name."""
    motion: Motion | None = None
    group: str = ""
    measures: dict[str, float] = Field(default_factory=dict)
    """The task's own measurements, such as the beads that were spilt."""

    @property
    def succeeded(self) -> bool:
        return self.outcome == TrialOutcome.SUCCESS


class Evaluation(Stored):
    """`trials/NAME.json`: one policy on a run of layouts."""

    inputs_key: str
    policy_id: str
    task: str
    condition: Condition
    chunking: Chunking = Chunking()
    delay_ms: float = 0
    trials: tuple[Trial, ...]

    @property
    def successes(self) -> Count:
        return Count(hits=sum(trial.succeeded for trial in self.trials), trials=len(self.trials))

    @property
    def motion(self) -> Motion:
        return Motion.joined([trial.motion for trial in self.trials if trial.motion])

    def rows(self, method: str, training_seed: int, rate_hz: float) -> list[TrialRow]:
        """Return the trials as rows to compare, under the name `method`. `rate_hz` turns their ticks into seconds."""
        return [
            TrialRow(
                task=self.task,
                method=method,
                seed=str(training_seed),
                outcome=trial.outcome,
                layout=str(trial.layout),
                seconds=round((trial.motion.ticks if trial.motion else trial.frames) / rate_hz, 2),
                platform=Platform.TWIN,
                reason=trial.reason,
                policy_id=self.policy_id,
            )
            for trial in self.trials
        ]

    def agrees_with(self, sheet: Path) -> bool:
        """Return whether a CSV of trials can be read, and holds these trials with these outcomes."""
        try:
            rows = read_trials([sheet])
        except PaveError:
            return False
        own = [(self.policy_id, str(trial.layout), trial.outcome) for trial in self.trials]
        return own == [(row.policy_id or row.method, row.layout, row.outcome) for row in rows]


class Checks(Stored):
    """`checks.json`: whether a round's policy and critics learnt what they should."""

    inputs_key: str
    policy_id: str
    split: str
    own_images: Count
    other_images: Count
    both_instructions: Count
    """The layouts on which each of two opposite instructions gave its own arrangement."""
    return_errors: dict[str, ReturnError]
    """The errors of the critic and of the baselines. It is empty for the base actor, which has no critic."""
    mistakes: dict[str, Count]
    """By kind of planted mistake, how often its chunk ranks below the clean one."""
