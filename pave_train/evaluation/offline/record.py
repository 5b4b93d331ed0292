"""What an offline evaluation stores, and how it reads as text."""

from __future__ import annotations

from typing import Literal

from pave_core.io.files import Model, Stored, read_json
from pave_core.io.tables import format_table
from pave_train.data.dataset import Episode
from pave_train.workspace.folders import Round
from pave_train.workspace.results import read_actor_record


class ActionError(Model):
    """The mean absolute errors of one action, in the robot's units, over all steps of all chunks."""

    error: float
    hold_still_error: float
    other_images_error: float | None
    other_instruction_error: float | None
    still_value: Literal["last", "zero"]
    """What holds the robot still: the last command for a position, and zero for a change or a speed."""


class TaskError(Model):
    """The two headline errors, over the frames of one task."""

    frames: int
    error: float
    hold_still_error: float


class GripperTiming(Model):
    """When one gripper opens or closes in the predicted chunks, beside the recorded ones."""

    switches: int
    """The number of recorded chunks in which the gripper opens or closes."""
    missed: int
    """The number of chunks in which the recording switches and the prediction does not."""
    spurious: int
    """The number of chunks in which the prediction switches and the recording does not."""
    error_ms: float | None
    """The mean absolute difference in the time of the switch, over the chunks in which both switch."""
    lag_ms: float | None
    """The mean signed difference in the time of the switch, which is positive if the policy is late."""


class PredictedChunk(Model):
    """What the policy answered at one held-out frame."""

    episode_id: str
    frames_key: str
    """The key of the episode's frames as converted, so that a plot never pairs the chunk with other frames."""
    frame: int
    """The frame at which the chunk starts, numbered as before any trim."""
    actions: tuple[tuple[float, ...], ...]
    """The predicted actions [horizon, action size], in the robot's units."""


class OfflineEvaluation(Stored):
    """The contents of `offline.json`.

    Errors over several actions are mean absolute errors, in halves of each action's range.
    """

    inputs_key: str
    policy_id: str
    round: int
    episodes: int
    frames: int
    error: float
    hold_still_error: float
    other_images_error: float | None
    """The error when the policy is shown the images of another demonstration. None if there is no other."""
    other_instruction_error: float | None
    """The error when the policy is given another instruction that it was trained on. None if there is no other."""
    spread: float
    """The mean distance between two chunks that differ only in their noise."""
    condition_shift: float | None
    """The mean distance between the positive and the negative chunk of one noise. None if no labels trained it."""
    actions: dict[str, ActionError]
    tasks: dict[str, TaskError]
    grippers: dict[str, GripperTiming]
    chunks: tuple[PredictedChunk, ...]

    def chunks_of(self, episode: Episode) -> list[PredictedChunk]:
        """Choose the chunks to plot over an episode: those predicted on it, skipping any that overlap."""
        chosen: list[PredictedChunk] = []
        for chunk in self.chunks:
            if (chunk.episode_id, chunk.frames_key) != (episode.facts.id, episode.header.frames_key):
                continue
            if not chosen or chunk.frame >= chosen[-1].frame + len(chunk.actions):
                chosen.append(chunk)
        return chosen

    @property
    def headline(self) -> str:
        """The result in one line."""
        return (
            f"offline error {self.error:.3f}, against {self.hold_still_error:.3f} for holding still, "
            f"on {self.frames} frames of {self.episodes} held-out demonstration{'s' if self.episodes > 1 else ''}"
        )

    def __str__(self) -> str:
        titles = ["Action", "Policy", "Holding still", "Other images", "Other instruction"]
        rows = [["all, in half ranges", *_figures(self)]]
        rows += [[name, *_figures(action)] for name, action in self.actions.items()]
        parts = [f"{self.policy_id}: {self.headline}", format_table(titles, rows)]
        if len(self.tasks) > 1:
            tasks = [
                [name, task.frames, figure(task.error), figure(task.hold_still_error)]
                for name, task in self.tasks.items()
            ]
            parts.append(format_table(["Task", "Frames", "Policy", "Holding still"], tasks))
        if self.grippers:
            titles = ["Gripper", "Switches", "Missed", "Spurious", "Off by (ms)", "Late by (ms)"]
            grippers = [
                [name, timing.switches, timing.missed, timing.spurious, _whole(timing.error_ms), _whole(timing.lag_ms)]
                for name, timing in self.grippers.items()
            ]
            parts.append(format_table(titles, grippers))
        return "\n\n".join(parts)


def figure(value: float | None) -> str:
    """Format an error with three significant digits, since the units range from metres to percent."""
    return "-" if value is None else f"{value:.3g}"


def _figures(of: OfflineEvaluation | ActionError) -> list[str]:
    errors = of.error, of.hold_still_error, of.other_images_error, of.other_instruction_error
    return [figure(error) for error in errors]


def _whole(value: float | None) -> int | None:
    return None if value is None else round(value)


def read_offline(folder: Round) -> OfflineEvaluation | None:
    """Read a round's stored evaluation, unless it has none or its actor has been replaced since."""
    if not folder.offline.is_file():
        return None
    stored = read_json(OfflineEvaluation, folder.offline)
    return stored if stored.policy_id == read_actor_record(folder.actor).policy_id else None
