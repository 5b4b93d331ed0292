"""`plan.json`: every trial of an evaluation, fixed before the first."""

from __future__ import annotations

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeInt, model_validator

from pave_core.episode import Platform
from pave_core.errors import PaveError
from pave_core.io.files import Model, Stored, read_json

PLAN = "plan.json"
MAX_TRIALS = 10_000
INVALID_IF = (
    "the robot or a gripper failed",
    "a camera, cable or computer failed",
    "the scene was not laid as planned, or was disturbed",
    "the wrong button was pressed",
)

Reason = Annotated[str, Field(pattern=r"\S", max_length=500)]


class Entrant(Model):
    """One of the compared policies."""

    path: str
    """A path on the policy node's computer, or an address."""
    policy_id: str
    method: str
    training_seed: str
    tasks: tuple[str, ...]


class Configuration(Model):
    """One initial scene. Every bundle of its task is tried on it once, so that the trials are paired."""

    layout: str
    group: str
    task: str
    instruction: str
    setup: str = ""
    twin_seed: NonNegativeInt | None = None


class Plan(Stored):
    """The contents of `plan.json`: an evaluation's policies, its scenes and the order of its trials."""

    seed: int
    platform: Platform
    robot: str
    invalid_if: Annotated[tuple[Reason, ...], Field(min_length=1, max_length=9)] = INVALID_IF
    """The reasons for which an operator may declare a trial invalid."""
    entrants: tuple[Entrant, ...]
    configurations: tuple[Configuration, ...]
    order: Annotated[tuple[tuple[NonNegativeInt, NonNegativeInt], ...], Field(min_length=1, max_length=MAX_TRIALS)]
    """For each trial, the index of its configuration and the index of its entrant."""

    @model_validator(mode="after")
    def _whole(self) -> Plan:
        if any(scene >= len(self.configurations) or entrant >= len(self.entrants) for scene, entrant in self.order):
            raise ValueError("order: names a configuration or an entrant that the plan does not have")
        if any((scene.twin_seed is None) == (self.platform == Platform.TWIN) for scene in self.configurations):
            raise ValueError("configurations: each has a twin_seed on the twin, and none on hardware")
        if self.platform == Platform.TWIN and len({scene.task for scene in self.configurations}) > 1:
            raise ValueError("configurations: on the twin all have one task, since its table is built for one")
        return self

    @property
    def twin_task(self) -> str:
        """The task that the twin must be built for."""
        return self.configurations[0].task

    def trial(self, number: int) -> tuple[Configuration, Entrant]:
        """Return the scene and the policy of a trial. Trials are numbered from 1."""
        scene, entrant = self.order[number - 1]
        return self.configurations[scene], self.entrants[entrant]


def draw_order(
    configurations: Sequence[Configuration], entrants: Sequence[Entrant], seed: int
) -> list[tuple[int, int]]:
    """Return the trials in random order, as pairs of a configuration's index and an entrant's index.

    The scenes are shuffled. Each is then run with all its bundles in a row, in random order, so that drift affects all
    bundles alike.
    """
    rng = random.Random(seed)
    order = list[tuple[int, int]]()
    for scene in rng.sample(range(len(configurations)), len(configurations)):
        able = [i for i, entrant in enumerate(entrants) if configurations[scene].task in entrant.tasks]
        order += [(scene, entrant) for entrant in rng.sample(able, len(able))]
    return order


def read_plan(folder: Path) -> Plan:
    """Read the plan in an evaluation's folder, or raise `PaveError` if it is missing or invalid."""
    if not (folder / PLAN).is_file():
        raise PaveError(f"{folder}: not an evaluation, for it has no {PLAN}; `pave protocol plan` makes one")
    return read_json(Plan, folder / PLAN)
