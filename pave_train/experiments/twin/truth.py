"""The twin's truth about the episodes that a workspace collected. Labels are measured against it; no model reads it."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from pydantic import model_validator

from pave_core.io.files import Stored, read_json, write_text
from pave_sim.runner.truth import Truth
from pave_train.workspace.folders import Workspace


class _TruthFile(Stored):
    """The fields of `Truth`, as `truth/EPISODE_ID.json` holds them."""

    work_left_m: list[float]
    setback: list[bool]
    pausing: list[bool]

    @model_validator(mode="after")
    def _one_length(self) -> _TruthFile:
        if not len(self.work_left_m) == len(self.setback) == len(self.pausing):
            raise ValueError("work_left_m, setback and pausing must have one value for each frame")
        return self


def write_truth(workspace: Workspace, episode_id: str, truth: Truth) -> None:
    """Store an episode's truth, with the work left rounded to a tenth of a millimetre."""
    stored = _TruthFile(
        work_left_m=truth.work_left_m.round(4).tolist(),
        setback=truth.setback.tolist(),
        pausing=truth.pausing.tolist(),
    )
    write_text(_path(workspace, episode_id), stored.model_dump_json() + "\n")


def read_truth(workspace: Workspace, episode_id: str) -> Truth | None:
    """Return an episode's truth by its `facts.id`, or None if it has none, as when a robot recorded it."""
    path = _path(workspace, episode_id)
    if not path.is_file():
        return None
    stored = read_json(_TruthFile, path)
    return Truth(
        work_left_m=np.array(stored.work_left_m, dtype=np.float64),
        setback=np.array(stored.setback, dtype=bool),
        pausing=np.array(stored.pausing, dtype=bool),
    )


def _path(workspace: Workspace, episode_id: str) -> Path:
    return workspace.path / "truth" / f"{episode_id}.json"
