"""A benchmark's file: one of the paper's tables or tasks of Meta-World, and where the simulators are."""

from __future__ import annotations

import os
import re
from abc import abstractmethod
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt, create_model, field_validator, model_validator

from pave_core.episode import Word
from pave_core.errors import PaveError, choices_hint
from pave_core.io.files import Model, user_path
from pave_core.io.settings import load_settings
from pave_core.profile import Profile, load_profile
from pave_core.seeds import Split
from pave_train.experiments.simulators.hosts.metaworld_instructions import INSTRUCTIONS
from pave_train.experiments.study.design import Design, Job, Name, load_design


class Track(Word):
    """Episodes of one kind. `LIBERO_PLUS` and `ROBOTWIN_RANDOM` never train."""

    LIBERO = "libero"
    LIBERO_PLUS = "libero_plus"
    ROBOTWIN_CLEAN = "robotwin_clean"
    ROBOTWIN_RANDOM = "robotwin_random"
    METAWORLD = "metaworld"

    @property
    def robot(self) -> str:
        """The name of its profile, and of its host."""
        return self.value.partition("_")[0]

    @property
    def simulator(self) -> str:
        """Its key under `simulators`."""
        return self.value if self.robot == "libero" else self.robot


_TRACKS = {1: (Track.LIBERO,), 2: (Track.LIBERO_PLUS,), 3: (Track.ROBOTWIN_CLEAN, Track.ROBOTWIN_RANDOM)}


class Installation(Model):
    """Where a simulator or a baseline is. Both may use environment variables."""

    python: str
    folder: str = ""
    """Its checkout, unless that Python has it installed. RoboTwin always needs one."""


class Benchmark(Design):
    """What the files of all outside simulators share. `docs/how-to/benchmarks.md` describes each key."""

    simulators: dict[Literal["libero", "libero_plus", "robotwin", "metaworld"], Installation]
    only: tuple[str, ...] = ("*",)
    """Patterns for the tasks that are used."""
    skip_trials: tuple[str, ...] = ()
    """Patterns for tasks that are not tried. Unlike `only`, it leaves the training as it is."""
    step_limit: PositiveInt | None = None
    image_size_px: Annotated[int, Field(ge=32, le=1024)] = 128
    """LIBERO's must be that of its demonstrations. RoboTwin's cameras keep their own."""
    executed_actions: PositiveInt | None = None
    """The policy is asked again after this many actions of a chunk. Without it, after all of them."""
    recorded_trials: Annotated[int, Field(ge=0)] = 4
    workers: Annotated[int, Field(ge=1, le=256)] = 8

    @model_validator(mode="after")
    def _runnable(self) -> Benchmark:
        missing = [track for track in (self.clean, *self.tracks) if track.simulator not in self.simulators]
        if missing:
            raise ValueError(f"simulators: {self.title} needs {missing[0].simulator}")
        suites = [suite for pool in self.pools for suite in self.suites(pool)]
        if len(set(suites)) < len(suites):
            raise ValueError("a suite or task is named twice, and would count twice")
        if self.execution != "wait":
            raise ValueError("execution: a simulator waits for each chunk, so it must be wait")
        if self.rollouts > 10_000:
            raise ValueError("rollouts: at most 10000 a round")
        return self

    @property
    @abstractmethod
    def title(self) -> str:
        """What a message calls it."""

    @property
    @abstractmethod
    def clean(self) -> Track:
        """Where demonstrations, rollouts and validation trials come from."""

    @property
    def tracks(self) -> tuple[Track, ...]:
        """Where the policies are tried."""
        return (self.clean,)

    @abstractmethod
    def suites(self, pool: str) -> tuple[str, ...]:
        """Gives the suites, or single tasks, that one policy learns."""

    def profile(self, task: str = "") -> Profile:
        return load_profile(self.clean.robot)

    def uses(self, task: str) -> bool:
        return any(fnmatchcase(task, pattern) for pattern in self.only)

    def tries(self, task: str) -> bool:
        return not any(fnmatchcase(task, pattern) for pattern in self.skip_trials)


class PaperTable(Benchmark):
    """One of the paper's Tables 1 to 3."""

    table: Annotated[int, Field(ge=1, le=3)]
    demonstrations: str
    groups: Annotated[dict[Name, Annotated[tuple[Name, ...], Field(min_length=1)]], Field(min_length=1)]
    """What one policy is trained on: suites of LIBERO, or tasks of RoboTwin."""

    @property
    def title(self) -> str:
        return f"table {self.table}"

    @property
    def clean(self) -> Track:
        return Track.ROBOTWIN_CLEAN if self.table == 3 else Track.LIBERO

    @property
    def tracks(self) -> tuple[Track, ...]:
        """Nothing may be chosen by LIBERO-Plus or Random, so validation has neither."""
        return _TRACKS[self.table] if self.layouts == Split.EVALUATION else (self.clean,)

    @property
    def pools(self) -> tuple[str, ...]:
        return tuple(self.groups)

    @property
    def name(self) -> str:
        return f"table{self.table}" + ("-validation" if self.layouts == Split.VALIDATION else "")

    def suites(self, pool: str) -> tuple[str, ...]:
        return self.groups[pool]

    def recorded(self) -> object:
        released = self.clean, self.groups, self.only, self.step_limit, self.image_size_px
        return (*released, self.executed_actions) if self.executed_actions else released

    def assessed(self, job: Job) -> object:
        return self.tracks, self.skip_trials


class Act(Installation):
    """LeRobot's ACT as a baseline, and the Python that has LeRobot."""

    minutes: Annotated[float, Field(gt=0, le=14 * 24 * 60)]
    """Of wall time, from its first update."""
    chunk_size: Annotated[int, Field(ge=1, le=1000)] = 20
    executed_actions: PositiveInt = 10
    arguments: tuple[str, ...] = ()
    """For LeRobot's trainer, such as `--policy.optimizer_lr=1e-4`."""

    @model_validator(mode="after")
    def _chunk_fits(self) -> Act:
        if self.executed_actions > self.chunk_size:
            raise ValueError(f"executed_actions: at most chunk_size, which is {self.chunk_size}")
        return self


class OperatorTime(Word):
    """Two ways to count what a rollout costs its operator."""

    CORRECTING = "correcting"
    WATCHING = "watching"
    """From the rollout's start to its end, corrections included."""


class MetaWorld(Benchmark):
    """One policy for each of some tasks of Meta-World, from its experts' demonstrations."""

    tasks: Annotated[tuple[Name, ...], Field(min_length=1)]
    demonstrations: Annotated[int, Field(ge=1, le=5000)]
    """For each task."""
    takeovers: bool = True
    """Whether the scripted operator watches the rollouts."""
    act: dict[Name, Act] = Field(default_factory=dict)
    """By the name that it has in the results."""
    more_demonstrations: tuple[OperatorTime, ...] = ()
    """Controls, which spend the rounds' operator time on demonstrations instead."""

    @model_validator(mode="after")
    def _baselines_fit(self) -> MetaWorld:
        if self.more_demonstrations and not (self.rounds and self.takeovers):
            raise ValueError("more_demonstrations: needs rounds with takeovers, whose time it spends")
        names = [name.casefold() for name in ("PAVE", "base", *self.methods, *self.act)]
        if len(set(names)) < len(names):
            raise ValueError("act and methods: each needs a name of its own, other than PAVE and base")
        return self

    @field_validator("tasks")
    @classmethod
    def _tasks_exist(cls, tasks: tuple[str, ...]) -> tuple[str, ...]:
        for task in tasks:
            if task not in INSTRUCTIONS:
                raise ValueError(f"Meta-World has no task {task!r}; {choices_hint(task, INSTRUCTIONS)}")
        return tasks

    @property
    def title(self) -> str:
        return "Meta-World"

    @property
    def clean(self) -> Track:
        return Track.METAWORLD

    @property
    def pools(self) -> tuple[str, ...]:
        return self.tasks

    @property
    def name(self) -> str:
        return "metaworld-validation" if self.layouts == Split.VALIDATION else "metaworld"

    def suites(self, pool: str) -> tuple[str, ...]:
        return (pool,)

    def recorded(self) -> object:
        in_rollouts = (self.executed_actions, self.takeovers) if self.rollouts else None
        return self.clean, self.demonstrations, self.step_limit, self.image_size_px, in_rollouts

    def assessed(self, job: Job) -> object:
        baselines = None if job.method else (self.act, self.more_demonstrations)
        return self.skip_trials, self.executed_actions, baselines


def load_benchmark(path: Path, overrides: Mapping[str, object] | None = None) -> PaperTable | MetaWorld:
    """Read a file of either kind: Meta-World's names `tasks`. `overrides` take the place of its keys."""
    keys: dict[str, Any] = dict.fromkeys(PaperTable.model_fields | MetaWorld.model_fields, (Any, None))
    given = load_settings(create_model("Keys", **keys), path, None, "benchmark").model_fields_set
    return load_design(MetaWorld, path, overrides) if "tasks" in given else load_design(PaperTable, path, overrides)


def expand(setting: str, text: str) -> Path:
    """A path in which `$NAME` and `~` are filled in."""
    unset = [name for name in re.findall(r"\$\{?(\w+)", text) if not os.environ.get(name)]
    if unset:
        raise PaveError(f"{setting} is {text}, but the environment variable {unset[0]} is not set")
    return user_path(os.path.expandvars(text))
