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
    """A simulator with one kind of scene. Episodes of `LIBERO_PLUS` and `ROBOTWIN_RANDOM` are never trained on."""

    LIBERO = "libero"
    LIBERO_PLUS = "libero_plus"
    ROBOTWIN_CLEAN = "robotwin_clean"
    ROBOTWIN_RANDOM = "robotwin_random"
    METAWORLD = "metaworld"

    @property
    def robot(self) -> str:
        """The name of the track's robot profile, and of its module in `hosts`."""
        return self.value.partition("_")[0]

    @property
    def simulator(self) -> str:
        """The track's key under `simulators` in a benchmark's file."""
        return self.value if self.robot == "libero" else self.robot


_TRACKS = {1: (Track.LIBERO,), 2: (Track.LIBERO_PLUS,), 3: (Track.ROBOTWIN_CLEAN, Track.ROBOTWIN_RANDOM)}


class Installation(Model):
    """Where a simulator or a baseline is installed. Both paths may use environment variables."""

    python: str
    folder: str = ""
    """The checkout of its source, unless `python` has it installed. RoboTwin always needs one."""


class Benchmark(Design):
    """The keys that all benchmarks' files share."""

    simulators: dict[Literal["libero", "libero_plus", "robotwin", "metaworld"], Installation]
    only: tuple[str, ...] = ("*",)
    """Glob patterns for the names of the tasks that are used."""
    skip_trials: tuple[str, ...] = ()
    """Glob patterns for the tasks that get no trials. Unlike `only`, this does not affect training."""
    step_limit: PositiveInt | None = None
    """A shorter limit of steps than the benchmark's own."""
    image_size_px: Annotated[int, Field(ge=32, le=1024)] = 128
    """The side of the images. RoboTwin's cameras keep their own size.

    For LIBERO it must match the demonstrations: 128 in its own files, and 256 in LeRobot's.
    """
    executed_actions: PositiveInt | None = None
    """The actions of a chunk that are executed before the policy is asked again. None means all of them."""
    recorded_trials: Annotated[int, Field(ge=0)] = 4
    """How many of each policy's trials are kept as bags."""
    workers: Annotated[int, Field(ge=1, le=256)] = 8
    """How many simulators run at once."""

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
        """The benchmark's name in messages."""

    @property
    @abstractmethod
    def clean(self) -> Track:
        """The track that demonstrations, rollouts and validation trials come from."""

    @property
    def tracks(self) -> tuple[Track, ...]:
        """The tracks on which the policies are evaluated."""
        return (self.clean,)

    @abstractmethod
    def suites(self, pool: str) -> tuple[str, ...]:
        """Return the suites, or single tasks, that the policy of a pool learns."""

    def profile(self, task: str = "") -> Profile:
        return load_profile(self.clean.robot)

    def uses(self, task: str) -> bool:
        """Return whether a task matches a pattern of `only`."""
        return any(fnmatchcase(task, pattern) for pattern in self.only)

    def tries(self, task: str) -> bool:
        """Return whether a task matches no pattern of `skip_trials`."""
        return not any(fnmatchcase(task, pattern) for pattern in self.skip_trials)


class PaperTable(Benchmark):
    """One of the paper's Tables 1 to 3."""

    table: Annotated[int, Field(ge=1, le=3)]
    demonstrations: str
    """The path of the demonstrations, which may hold `{suite}` and `{task}`."""
    groups: Annotated[dict[Name, Annotated[tuple[Name, ...], Field(min_length=1)]], Field(min_length=1)]
    """By group name, what one policy is trained on: suites of LIBERO, or tasks of RoboTwin."""

    @property
    def title(self) -> str:
        return f"table {self.table}"

    @property
    def clean(self) -> Track:
        return Track.ROBOTWIN_CLEAN if self.table == 3 else Track.LIBERO

    @property
    def tracks(self) -> tuple[Track, ...]:
        """The tracks to evaluate on. Validation has only the clean one, so that nothing is tuned on the others."""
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
    """The training time in minutes, counted from the first update."""
    chunk_size: Annotated[int, Field(ge=1, le=1000)] = 20
    executed_actions: PositiveInt = 10
    arguments: tuple[str, ...] = ()
    """Further arguments for LeRobot's trainer, such as `--policy.optimizer_lr=1e-4`."""

    @model_validator(mode="after")
    def _chunk_fits(self) -> Act:
        if self.executed_actions > self.chunk_size:
            raise ValueError(f"executed_actions: at most chunk_size, which is {self.chunk_size}")
        return self


class OperatorTime(Word):
    """Two ways to count what a rollout costs its operator."""

    CORRECTING = "correcting"
    """The frames in the operator's control."""
    WATCHING = "watching"
    """The whole time from the rollout's start to its end, corrections included."""


class MetaWorld(Benchmark):
    """A benchmark on Meta-World, which trains one policy for each task on the scripted expert's demonstrations."""

    tasks: Annotated[tuple[Name, ...], Field(min_length=1)]
    demonstrations: Annotated[int, Field(ge=1, le=5000)]
    """The number of demonstrations of each task."""
    takeovers: bool = True
    """Whether the scripted operator watches the rollouts."""
    act: dict[Name, Act] = Field(default_factory=dict)
    """The ACT baselines, by the name that each has in the results."""
    more_demonstrations: tuple[OperatorTime, ...] = ()
    """The control policies, which spend the rounds' operator time, counted in these ways, on demonstrations instead."""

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
    """Read a benchmark's file, which is for Meta-World if it has the key `tasks`. `overrides` replace its keys."""
    keys: dict[str, Any] = dict.fromkeys(PaperTable.model_fields | MetaWorld.model_fields, (Any, None))
    given = load_settings(create_model("Keys", **keys), path, None, "benchmark").model_fields_set
    return load_design(MetaWorld, path, overrides) if "tasks" in given else load_design(PaperTable, path, overrides)


def expand(setting: str, text: str) -> Path:
    """Return `text` as a path with `$NAME` and `~` expanded. An unset variable is an error that names `setting`."""
    unset = [name for name in re.findall(r"\$\{?(\w+)", text) if not os.environ.get(name)]
    if unset:
        raise PaveError(f"{setting} is {text}, but the environment variable {unset[0]} is not set")
    return user_path(os.path.expandvars(text))
