"""Comparing a round's bundle with demonstrations that it never trained on."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pave_core.arrays import Bools, Floats
from pave_core.bundle.manifest import read_manifest
from pave_core.errors import PaveError
from pave_core.io.files import key_of, read_json, write_json
from pave_core.policy import Policy
from pave_core.profile import Profile
from pave_train.data.dataset import open_dataset
from pave_train.evaluation.offline import DEFAULT_FRAMES
from pave_train.evaluation.offline.frames import Frame, demonstrations_of
from pave_train.evaluation.offline.grippers import gripper_columns, gripper_timing
from pave_train.evaluation.offline.hold_still import relative_actions
from pave_train.evaluation.offline.predictions import Predictions, predict
from pave_train.evaluation.offline.record import (
    ActionError,
    GripperTiming,
    OfflineEvaluation,
    PredictedChunk,
    TaskError,
)
from pave_train.workspace.folders import Workspace
from pave_train.workspace.results import read_actor_record

_METHOD_VERSION = 2
"""The method's version. Increase it when the same inputs would give other figures, to invalidate stored results."""
_LEAST_GRIPPER_TRAVEL = 0.5
"""The travel, in half ranges, below which a gripper is taken never to open or close in the held-out chunks."""


class NothingHeldOutError(PaveError):
    """An actor has no held-out demonstration to be measured on."""


def evaluate_offline(
    workspace: Workspace, number: int, frames: int = DEFAULT_FRAMES, runtime: str = "onnx"
) -> OfflineEvaluation:
    """Measure a round's bundle on at most `frames` held-out frames, and store and return the result.

    A stored result of the same inputs is returned without running the policy.

    Raises:
        NothingHeldOutError: No held-out demonstration has a whole chunk.
    """
    folder = workspace.round(number)
    record = read_actor_record(folder.actor)
    policy_id = folder.exported_policy()
    dataset = open_dataset(workspace.dataset)
    demonstrations = demonstrations_of(workspace, dataset, record)
    if not demonstrations.held_out:
        raise NothingHeldOutError(
            f"{folder.actor}: no demonstration with a whole chunk was held out of its training, so it has no offline "
            f"error; record a few more and `pave convert` them, or train the base with a larger validation_share"
        )
    chosen = demonstrations.spread_frames(frames)
    read = demonstrations.held_out + demonstrations.trained
    key = key_of(
        _METHOD_VERSION,
        read_manifest(folder.bundle, check_files=False),
        dataset.profile,
        runtime,
        [episode.key for episode in read],
        [(frame.episode.facts.id, frame.t) for frame in chosen],
    )
    with suppress(PaveError):  # A missing or damaged result is computed again.
        stored = read_json(OfflineEvaluation, folder.offline)
        if stored.inputs_key == key:
            return stored

    labelled = number > 0 and record.preset.conditioned
    with closing(Policy(folder.bundle, dataset.profile, runtime)) as policy:
        predictions = predict(policy, demonstrations, chosen, labelled)
    if not np.isfinite(predictions.own).all():
        raise PaveError(f"{folder.bundle}: gives actions that are not finite on held-out frames")
    scores = _Scores(
        frames=chosen,
        predictions=predictions,
        recorded=np.array([frame.recorded(record.interface.horizon) for frame in chosen]),
        last=np.array([frame.last_action for frame in chosen]),
        relative=relative_actions(dataset.profile, read),
        half_range=np.abs(record.interface.action_normaliser.half_range),
    )
    evaluation = OfflineEvaluation(
        inputs_key=key,
        policy_id=policy_id,
        round=number,
        episodes=len({frame.episode.facts.id for frame in chosen}),
        frames=len(chosen),
        error=scores.distance(predictions.own, scores.recorded),
        hold_still_error=scores.distance(scores.still, scores.recorded),
        other_images_error=scores.error(predictions.other_images),
        other_instruction_error=scores.error(predictions.other_instruction),
        spread=scores.spread(),
        condition_shift=scores.condition_shift(),
        actions=scores.by_action(dataset.profile.action_names),
        tasks=scores.by_task(),
        grippers=scores.grippers(dataset.profile),
        chunks=tuple(map(_stored_chunk, chosen, predictions.own)),
    )
    write_json(folder.offline, evaluation)
    return evaluation


@dataclass(frozen=True)
class _Scores:
    """The errors of predicted chunks against the recorded ones [n, horizon, action size]."""

    frames: Sequence[Frame]
    predictions: Predictions
    recorded: Floats
    last: Floats
    """The command that preceded each chunk [n, action size]."""
    relative: Bools
    half_range: Floats

    @property
    def still(self) -> Floats:
        """The chunks [n, 1, action size] of a robot that holds still."""
        return np.where(self.relative, 0, self.last)[:, None]

    def distance(self, chunks: Floats, others: Floats) -> float:
        """Return the mean absolute difference between two sets of chunks, in halves of each action's range."""
        return float((np.abs(chunks - others) / self.half_range).mean())

    def error(self, chunks: Floats | None) -> float | None:
        return None if chunks is None else self.distance(chunks, self.recorded)

    def spread(self) -> float:
        by_noise = self.predictions.redrawn.swapaxes(0, 1)
        return float(np.mean([self.distance(one, other) for one, other in combinations(by_noise, 2)]))

    def condition_shift(self) -> float | None:
        negative = self.predictions.negative
        return None if negative is None else self.distance(self.predictions.redrawn[:, 0], negative)

    def by_action(self, names: Sequence[str]) -> dict[str, ActionError]:
        def error(chunks: Floats, column: int) -> float:
            return float(np.abs(chunks - self.recorded)[..., column].mean())

        images = self.predictions.other_images
        instruction = self.predictions.other_instruction
        return {
            name: ActionError(
                error=error(self.predictions.own, column),
                hold_still_error=error(self.still, column),
                other_images_error=None if images is None else error(images, column),
                other_instruction_error=None if instruction is None else error(instruction, column),
                still_value="zero" if self.relative[column] else "last",
            )
            for column, name in enumerate(names)
        }

    def by_task(self) -> dict[str, TaskError]:
        tasks = [frame.episode.facts.task for frame in self.frames]
        errors = {}
        for task in sorted(set(tasks)):
            rows = np.array(tasks) == task
            errors[task] = TaskError(
                frames=int(rows.sum()),
                error=self.distance(self.predictions.own[rows], self.recorded[rows]),
                hold_still_error=self.distance(self.still[rows], self.recorded[rows]),
            )
        return errors

    def grippers(self, profile: Profile) -> dict[str, GripperTiming]:
        timings = {}
        for column in gripper_columns(profile):
            # The demonstrations set the middle, since a gripper may close only as far as its object.
            commands = np.append(self.recorded[..., column], self.last[:, column])
            if np.ptp(commands) >= _LEAST_GRIPPER_TRAVEL * self.half_range[column]:
                timings[profile.action_names[column]] = gripper_timing(
                    last=self.last[:, column],
                    recorded=self.recorded[..., column],
                    predicted=self.predictions.own[..., column],
                    middle=float(commands.min() + commands.max()) / 2,
                    rate_hz=profile.rate_hz,
                )
        return timings


def _stored_chunk(frame: Frame, actions: Floats) -> PredictedChunk:
    return PredictedChunk(
        episode_id=frame.episode.facts.id,
        frames_key=frame.episode.header.frames_key,
        frame=frame.episode.rows[frame.t],
        actions=tuple(map(tuple, actions.astype(float).round(5).tolist())),
    )
