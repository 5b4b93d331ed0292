"""Evaluation on the twin: no takeovers, no disturbances unless asked for, and layouts that no training has seen."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from pave_control.execution.chunking import Chunking
from pave_core.bundle.manifest import RobotInterface
from pave_core.episode import Condition, Kind, Word
from pave_core.errors import PaveError
from pave_core.evidence.trials import COLUMNS, TrialOutcome, write_trials
from pave_core.io.files import key_of, read_derived, write_json
from pave_core.policies.finding import find_policy
from pave_core.profile import Profile
from pave_core.seeds import Split, trial_seeds
from pave_sim.looks.look import Look
from pave_sim.looks.variation import Variation
from pave_sim.runner.episodes import Plan, TwinEpisode
from pave_sim.task import DEFAULT_TASK, load_task, task_key
from pave_train.experiments.twin.look import look_of_bundle, read_look
from pave_train.experiments.twin.run import TWIN_RUNTIME, run_plans
from pave_train.workspace.folders import Round, Workspace
from pave_train.workspace.results import RECIPE_VERSION, Evaluation, Trial, read_actor_record


class Control(Word):
    """A change to the trials that tests what the policy relies on."""

    NONE = "none"
    OTHER_IMAGES = "other-images"
    SWAPPED = "swapped"
    MISHAP = "mishap"


def usual_task(interface: RobotInterface) -> str:
    """Return the first task that a policy was trained on, or the twin's default task if it names none."""
    return next(iter(interface.tasks), DEFAULT_TASK)


@dataclass(frozen=True)
class Subject:
    """A policy to evaluate, and where its trials are kept."""

    location: str
    policy_id: str
    interface: RobotInterface
    round: int
    training_seed: int
    look: Look
    trials: Path
    title: str

    @classmethod
    def of_round(cls, folder: Round) -> Subject:
        """Make the subject for a round's bundle, which must be the export of its current actor."""
        policy_id = folder.exported_policy()
        record = read_actor_record(folder.actor)
        return cls(
            location=str(folder.bundle),
            policy_id=policy_id,
            interface=record.interface,
            round=folder.number,
            training_seed=record.preset.seed,
            look=look_of_bundle(folder.bundle),
            trials=folder.trials,
            title=f"Round {folder.number}",
        )

    @classmethod
    def of_policy(cls, location: str, workspace: Workspace, profile: Profile) -> Subject:
        """Make the subject for a policy of any kind, to be evaluated on a workspace's twin."""
        card = find_policy(location).describe(profile)
        return cls(
            location=location,
            policy_id=card.policy_id,
            interface=card.interface,
            round=card.round,
            training_seed=card.training_seed,
            look=read_look(workspace),
            trials=workspace.trials_of(card.policy_id),
            title=card.policy_id,
        )


def evaluate(
    tried: Round | Subject,
    profile: Profile,
    trials: int,
    split: Split = Split.EVALUATION,
    condition: Condition = Condition.POSITIVE,
    control: Control = Control.NONE,
    chunking: Chunking | None = None,
    delay_ms: float = 0,
    runtime: str = TWIN_RUNTIME,
    task: str = DEFAULT_TASK,
    variation: Variation = Variation.NONE,
) -> Evaluation:
    """Evaluate a round's bundle or another policy on the first `trials` layouts of a split, and store the trials.

    Stored trials are reused, so only the missing ones run. `delay_ms` is added to each inference, and `chunking`
    defaults to the policy's own.
    """
    subject = Subject.of_round(tried) if isinstance(tried, Round) else tried
    policy_id = subject.policy_id
    usual = Chunking.choose(subject.interface)
    chunking = chunking or usual
    words = task, condition, control, variation, chunking, f"{delay_ms:g}ms", runtime
    own_task = usual_task(subject.interface)
    plain = own_task, Condition.POSITIVE, Control.NONE, Variation.NONE, usual, "0ms", TWIN_RUNTIME
    variant = [str(word) for word in words if word not in plain]
    path = subject.trials / f"{'-'.join([split, *variant])}.json"
    sheet = path.with_suffix(".csv")
    look = subject.look
    # The plain look and the built-in tasks add nothing, so that their stored trials stay current.
    scene = (look.key | task_key(task)).items()
    key = key_of(RECIPE_VERSION, policy_id, load_task(task).in_profile(profile), chunking, *scene)
    stored = read_derived(Evaluation, path)
    if stored and stored.inputs_key == key and len(stored.trials) >= trials:
        if not stored.agrees_with(sheet):
            _write_sheet(sheet, stored, subject.training_seed, profile.rate_hz)
        return stored.model_copy(update={"trials": stored.trials[:trials]})
    # A trial depends on its layout alone, so asking for more runs only those that are missing.
    done = stored.trials if stored and stored.inputs_key == key else ()
    swapped = control == Control.SWAPPED
    other_images = control == Control.OTHER_IMAGES
    plan = Plan(Kind.EVALUATION, 0, subject.round, condition=condition, swapped=swapped, other_images=other_images)
    plan = replace(plan, chunking=chunking, delay_ms=delay_ms, variation=variation, mishap=control == Control.MISHAP)
    plans = [replace(plan, seed=seed) for seed in trial_seeds(split, trials)[len(done) :]]
    title = f"{subject.title}: {path.stem} trials"
    results = run_plans(profile, subject.location, plans, title, runtime=runtime, task=task, look=look)
    if results[0].facts.policy_id != policy_id:
        raise PaveError(f"{subject.location}: the policy has changed: it is no longer {policy_id}")
    evaluation = Evaluation(
        inputs_key=key,
        policy_id=policy_id,
        task=task,
        condition=condition,
        chunking=chunking,
        delay_ms=delay_ms,
        trials=(*done, *map(_trial, results)),
    )
    _write_sheet(sheet, evaluation, subject.training_seed, profile.rate_hz)
    write_json(path, evaluation)
    return evaluation


def _write_sheet(path: Path, evaluation: Evaluation, training_seed: int, rate_hz: float) -> None:
    """Write an evaluation's CSV, with the task's measures as further columns."""
    rows = evaluation.rows(evaluation.policy_id, training_seed, rate_hz)
    cells = []
    for trial, row in zip(evaluation.trials, rows, strict=True):
        details = {"instruction": trial.instruction, "frames": trial.frames, "group": trial.group}
        measures = {name: value for name, value in trial.measures.items() if name not in COLUMNS}
        cells.append(row.cells() | details | measures)
    write_trials(path, cells, [name for name in cells[0] if name not in COLUMNS])


def _trial(result: TwinEpisode) -> Trial:
    facts = result.facts
    return Trial(
        layout=result.plan.seed,
        instruction=facts.instruction,
        outcome=TrialOutcome.of(facts.outcome, stopped=result.stopped),
        frames=len(result.actions),
        reason=facts.reason,
        arrangement=result.arrangement,
        motion=result.motion,
        group=result.group,
        measures=result.measures,
    )
