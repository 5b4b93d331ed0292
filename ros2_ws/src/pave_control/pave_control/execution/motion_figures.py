"""How fluently a policy moved: its idle ticks, and its steps where chunks meet against those inside chunks."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pave_core.arrays import Floats
from pave_core.episode import Source
from pave_core.io.files import Model
from pave_core.messages.values import Step


class StepSizes(Model):
    """The mean and the largest change in the requested action from one frame to the next.

    The keys are `joints` in joint space, and `position_m`, `rotation_rad` and `gripper` in tool space.
    """

    count: int = 0
    mean: dict[str, float] = {}  # noqa: RUF012
    largest: dict[str, float] = {}  # noqa: RUF012

    @classmethod
    def joined(cls, parts: Sequence[StepSizes]) -> StepSizes:
        """Pool several results, weighting each mean by its count."""
        parts = [part for part in parts if part.count]
        count = sum(part.count for part in parts)
        kinds = parts[0].mean if parts else {}
        return cls(
            count=count,
            mean={kind: sum(part.count * part.mean[kind] for part in parts) / count for kind in kinds},
            largest={kind: max(part.largest[kind] for part in parts) for kind in kinds},
        )


class Motion(Model):
    """How smoothly a policy moved, in one episode or in several."""

    episodes: int = 1
    ticks: int
    """The number of all ticks, including those spent waiting for the first chunk."""
    idle_ticks: int
    """The number of ticks on which the policy was in control and had begun to move, but the robot only held."""
    boundary: StepSizes
    inside: StepSizes

    @classmethod
    def joined(cls, parts: Sequence[Motion]) -> Motion:
        """Pool the figures of several episodes."""
        return cls(
            episodes=sum(part.episodes for part in parts),
            ticks=sum(part.ticks for part in parts),
            idle_ticks=sum(part.idle_ticks for part in parts),
            boundary=StepSizes.joined([part.boundary for part in parts]),
            inside=StepSizes.joined([part.inside for part in parts]),
        )

    def __str__(self) -> str:
        lines = [f"An episode has {self.ticks / max(1, self.episodes):.1f} ticks; {self.idle_ticks} in all were idle"]
        for kind in sorted(self.boundary.mean.keys() & self.inside.mean.keys()):
            at, inside = (f"{s.mean[kind]:.3g} (largest {s.largest[kind]:.3g})" for s in (self.boundary, self.inside))
            lines.append(f"Mean step in {kind}: {at} at chunk boundaries, {inside} inside chunks")
        return "\n".join(lines)


def measure_motion(steps: Sequence[Step]) -> Motion:
    """Measure how smoothly the policy moved, from one episode's steps in order."""
    idle = 0
    last = None
    changes = {True: list[Floats](), False: list[Floats]()}
    for step in steps:
        if step.source != Source.POLICY:
            last = None
        elif step.held:
            idle += last is not None
        else:
            if last is not None:
                changes[step.chunk_id != last.chunk_id].append(step.action_asked - last.action_asked)
            last = step
    # Only steps in tool space have a frame id.
    boundary, inside = (_sizes(np.array(changes[at]), any(step.frame_id for step in steps)) for at in (True, False))
    return Motion(ticks=len(steps), idle_ticks=idle, boundary=boundary, inside=inside)


def _sizes(changes: Floats, tool_space: bool) -> StepSizes:
    """Summarise action changes [n, action size]. Each row counts with the arm, or the joint, that moved most."""
    if not len(changes):
        return StepSizes()
    sizes = {"joints": np.abs(changes)}
    if tool_space:
        arms = changes.reshape(len(changes), 2, -1)
        kinds = {"position_m": arms[..., :3], "rotation_rad": arms[..., 3:6], "gripper": arms[..., 6:]}
        sizes = {kind: np.linalg.norm(part, axis=-1) for kind, part in kinds.items()}
    return StepSizes(
        count=len(changes),
        mean={kind: size.max(1).mean() for kind, size in sizes.items()},
        largest={kind: size.max() for kind, size in sizes.items()},
    )
