"""What the files of a study and of a benchmark share, and the jobs that follow from them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import Field, NonNegativeInt, model_validator

from pave_core.errors import PaveError
from pave_core.io.files import Model, Stored, key_of, validate
from pave_core.io.settings import load_settings
from pave_core.profile import Profile
from pave_core.seeds import LAST_ROUND, Split
from pave_train.presets import Preset, load_first_edition, load_preset

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9+_-]{0,59}$")]


class Method(Model):
    """An alternative way to train on the last round's pool of episodes, to compare with PAVE."""

    changes: tuple[str, ...] = ()
    own_base: bool = False
    """Whether the method trains its own base under its changes, instead of sharing the pool's."""
    base_only: bool = False
    """Whether the method trains only its own base, which learns from demonstrations alone."""


class Design(Stored):
    """The design of a study or a benchmark: rounds for each training seed, and other methods on their last pool."""

    preset: str = "tiny"
    changes: tuple[str, ...] = ()
    """Changes to the preset, each as for `--set`."""
    first_edition: bool = False
    """Whether to use the first edition of the preset, with the twin's step limit that belongs to it."""
    seeds: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1, max_length=100)]
    rounds: Annotated[int, Field(ge=0, le=LAST_ROUND)]
    """The number of rounds after the base. With 0, only the base is trained."""
    rollouts: NonNegativeInt = 0
    """The number of rollouts in each round."""
    trials: Annotated[int, Field(ge=1, le=100_000)]
    """The number of trials of each policy on each task."""
    layouts: Split
    execution: Literal["real_time", "wait"]
    methods: dict[Name, Method] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _consistent(self) -> Design:
        if self.rounds and not self.rollouts:
            raise ValueError("rollouts: a round needs at least one")
        if not self.rounds and any(not (each.own_base or each.base_only) for each in self.methods.values()):
            raise ValueError("methods: without rounds, each needs base_only, or it would be the pool's own base")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds: one is named twice")
        if len({name.casefold() for name in (*self.methods, "pave")}) <= len(self.methods):
            raise ValueError("methods: each needs a name of its own, and PAVE is the pool's last actor")
        return self

    @property
    @abstractmethod
    def pools(self) -> tuple[str, ...]:
        """The tasks, or groups of tasks, that each have policies of their own."""

    @property
    def compared(self) -> tuple[str, ...]:
        """The pools on which `methods` run."""
        return self.pools

    @property
    def name(self) -> str:
        """A name that tells this design's findings from those of another file that shares the pools."""
        return ""

    @abstractmethod
    def profile(self, task: str) -> Profile: ...

    @abstractmethod
    def recorded(self) -> object:
        """Return the subclass's settings that decide which episodes the pools hold, to be hashed."""

    @abstractmethod
    def assessed(self, job: Job) -> object:
        """Return the subclass's settings that affect only a job's findings, to be hashed."""

    def settings(self, seed: int, method: str = "") -> Preset:
        """Return the preset for a training seed: that of the pool's actors, or of `method` if one is named."""
        own = self.methods[method].changes if method else ()
        load = load_first_edition if self.first_edition else load_preset
        return load(self.preset).changed([*self.changes, *own, f"seed={seed}"])

    def pool_key(self) -> str:
        """Return a hash of all that decides what is recorded. It omits the number of rounds, since more only add."""
        unread: dict[str, Any] = {"name": True, "compute": True, "cache": {"folder", "budget_gb"}}
        settings = self.settings(0).model_dump(mode="json", exclude=unread, exclude_defaults=True)
        return key_of(settings, self.recorded(), self.rollouts, self.execution)


class Job(NamedTuple):
    """A unit of work that one process can do by itself, once its `needs` are done."""

    task: str
    seed: int | None = None
    """The training seed, or None for the job that provides the demonstrations, which all seeds share."""
    method: str = ""
    """The method's name, or empty for the job that runs the rounds and so makes the pool."""

    @property
    def name(self) -> str:
        return (
            f"{self.task}/demonstrations"
            if self.seed is None
            else f"{self.task}/seed-{self.seed}/{self.method or 'PAVE'}"
        )

    @property
    def needs(self) -> list[Job]:
        return [] if self.seed is None else [Job(self.task, self.seed if self.method else None)]


def jobs_of(design: Design) -> list[Job]:
    """List a design's jobs, each after those that it needs."""
    jobs = [Job(task) for task in design.pools]
    for seed in design.seeds:
        jobs += [Job(task, seed) for task in design.pools]
        jobs += [Job(task, seed, method) for task in design.compared for method in design.methods]
    return jobs


D = TypeVar("D", bound=Design)


def load_design(kind: type[D], path: Path, overrides: Mapping[str, object] | None = None) -> D:
    """Load the file of a study or a benchmark, with `overrides` in place of its keys.

    Raises:
        PaveError: The design is invalid, would fail hours later, or would compare its methods unfairly.
    """
    design = load_settings(kind, path, Path(__file__).parent, kind.__name__.lower())
    if overrides:
        design = validate(kind, {**design.model_dump(), **overrides}, path)
    try:
        usual = design.settings(0)
        for task in design.pools:
            design.profile(task)
        for name in ("", *design.methods):
            own = design.settings(0, name)
            if any(_budget(own, stage) != _budget(usual, stage) for stage in ("base", "retrain")):
                raise PaveError(f"methods.{name}: changes the number or the size of the updates, which all must share")
            if own.start_from != "base" and design.methods:
                raise PaveError("start_from: methods have equal updates only if every actor starts from the base")
            if design.execution == "real_time" and not own.max_delay:
                raise PaveError("execution: real_time needs a max_delay above 0")
    except PaveError as error:
        raise PaveError(f"{path}: {error}") from None
    return design


def _budget(preset: Preset, stage: str) -> tuple[object, ...]:
    schedule = preset.base if stage == "base" else preset.retrain
    return schedule.steps or schedule.scaled_steps, schedule.batch_size, schedule.patience
