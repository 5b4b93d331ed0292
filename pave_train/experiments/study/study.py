"""The file of a study on the twin."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, PositiveInt, model_validator

from pave_core.episode import Condition
from pave_core.profile import Profile, load_profile
from pave_sim.looks.look import Look
from pave_sim.looks.variation import Variation
from pave_sim.operators.demonstrator import Demonstrator
from pave_sim.task import load_task, task_key
from pave_train.experiments.study.design import Design, Job, Name

Share = Annotated[float, Field(ge=0, le=1)]
_FIRST_LIMIT_S = 10


class Study(Design):
    """A study on the twin. A key without a description is as the option of `pave collect` that has its name."""

    robot: str = "s1_demo"
    tasks: Annotated[tuple[Name, ...], Field(min_length=1)]
    """Each task is trained by itself, once for each seed."""
    demonstrations: PositiveInt
    look: Look = Look.PLAIN
    demonstrator: Demonstrator = Demonstrator.EXPERT
    mishap_share: Share = 0.5
    assisted_share: Share = 0.5
    recovery: bool = False
    """Whether every round and method is also evaluated with a mishap in each trial."""
    compare_on: tuple[Name, ...] = ()
    """The tasks on which `methods` run. Empty means all tasks."""
    conditions: tuple[Literal["null", "negative"] | None, ...] = ()
    """Other conditions to evaluate the last actor under. None means `null`, since YAML reads a bare `null` as None."""
    variations: tuple[Variation, ...] = ()
    """The held-out variations to evaluate the last actor under."""
    critics: bool = False
    """Whether to add the paper's Table 20, the critics' baselines, and planted mistakes."""

    @model_validator(mode="after")
    def _tasks_fit(self) -> Study:
        strangers = set(self.compare_on) - set(self.tasks)
        if strangers:
            raise ValueError(f"compare_on: {min(strangers)} is not among the tasks")
        if self.critics and not self.rounds:
            raise ValueError("critics: there are none without rounds")
        if len(set(self.tasks)) < len(self.tasks):
            raise ValueError("tasks: one is named twice")
        return self

    @property
    def other_conditions(self) -> list[Condition]:
        return list(dict.fromkeys(Condition(each or "null") for each in self.conditions))

    @property
    def pools(self) -> tuple[str, ...]:
        return self.tasks

    @property
    def compared(self) -> tuple[str, ...]:
        return self.compare_on or self.tasks

    def profile(self, task: str) -> Profile:
        return load_task(task).in_profile(self._robot_profile())

    def _robot_profile(self) -> Profile:
        profile = load_profile(self.robot)
        if not self.first_edition or self.robot not in ("s1", "s1_demo"):
            return profile
        tabletop = profile.task("tabletop").model_copy(update={"step_limit": round(_FIRST_LIMIT_S * profile.rate_hz)})
        return profile.model_copy(update={"tasks": profile.tasks | {"tabletop": tabletop}})

    def recorded(self) -> object:
        # Here and below, settings at their defaults add nothing, so that they invalidate no stored study.
        data = self.model_dump(include={"demonstrator", "mishap_share", "assisted_share"}, exclude_defaults=True)
        return self._robot_profile(), self.demonstrations, *(data | self.look.key).items()

    def assessed(self, job: Job) -> object:
        compared = bool(self.methods) and job.task in self.compared
        tables = None if job.method else (self.other_conditions, self.variations, self.critics, compared)
        trials = self.model_dump(include={"recovery"}, exclude_defaults=True) | task_key(job.task)
        return (tables, trials) if trials else tables
