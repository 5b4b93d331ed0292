"""What a task of the twin is, and where tasks are found. `docs/how-to/extend.md` says how to add one."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from pave_core.arrays import Floats
from pave_core.errors import PaveError, choices_hint
from pave_core.io.files import file_digest, key_of, user_path
from pave_core.profile import Profile

if TYPE_CHECKING:
    from pave_sim.twin import Twin

DEFAULT_TASK = "tabletop"
SETTLE_S = 1.0
_BUILT_IN = ("tabletop", "pouring")
_FOLDER_VARIABLE = "PAVE_TASKS"


class Layout(Protocol):
    """A task's initial scene: where everything starts, and the instruction."""

    @property
    def instruction(self) -> str: ...

    @property
    def group(self) -> str:
        """The layout's configuration group, which is one of the task's `groups`."""
        ...

    @property
    def arms(self) -> tuple[int, ...]:
        """The arms that work in this layout, and so may have a mishap: 0 is the left and 1 the right."""
        ...


class Scene(Protocol):
    """The true state of the table. It is for the judge and the scripted operator; no model sees it."""

    def succeeded(self) -> bool: ...

    def hopeless(self) -> str:
        """Return why the episode cannot go on, or an empty string."""
        ...

    def holding(self, arm: int) -> bool:
        """Return whether an arm holds the object that it is to carry."""
        ...

    def measures(self) -> dict[str, float]:
        """Return the measurements that a trial's CSV logs beside its outcome, by name."""
        ...


class Operator(Protocol):
    """A task's scripted operator. Its action depends only on the present, so that it can take over from any state."""

    def action(self, scene: Any, state: Floats) -> Floats:  # noqa: ANN401
        """Return the next tool-space action [14], from the task's scene and the measured tool-space state [14]."""
        ...

    def work_left_m(self, scene: Any, state: Floats) -> float:  # noqa: ANN401
        """Return roughly how far the tools still have to travel. The supervisor takes over if this stops falling."""
        ...


@runtime_checkable
class TwoArmOperator(Operator, Protocol):
    """An operator whose arms have a job each. One arm's progress then does not hide the other's setback."""

    def work_by_arm_m(self, scene: Any, state: Floats) -> tuple[float, float]:  # noqa: ANN401
        """Return the left and the right arm's parts of `work_left_m`."""
        ...


class Mistake(Protocol):
    """A way to spoil one chunk of a clean demonstration, which a good critic ranks below the clean chunk."""

    def __call__(self, layout: Any, actions: Floats, arm: int, horizon: int) -> tuple[int, Floats]:  # noqa: ANN401
        """Return the frame at which the spoilt chunk starts, and a copy of `actions` [frames, 14] with the mistake.

        `arm` is 0 for the left and 1 for the right, and `horizon` is the number of actions in a chunk.
        """
        ...


@dataclass(frozen=True)
class Controls:
    """The control experiments with which `pave eval --checks` tests a task's policy and critics."""

    opposite: Callable[[Any], Layout]
    """A function that returns a layout's scene under an instruction that needs another result."""
    rearranged: Callable[[Any], Layout]
    """A function that returns a layout with the same instruction, and its bodies elsewhere."""
    mistakes: Mapping[str, Mistake]
    """The mistakes to plant, by the name that the report gives them. It may be empty."""


def _no_arrangement(scene: Scene) -> dict[str, str]:
    return {}


@dataclass(frozen=True)
class Task:
    """A task of the twin. A task's file defines one under the name `TASK`."""

    name: str
    seconds: float
    """The time limit of an episode, if the robot's profile does not have the task."""
    groups: tuple[str, ...]
    """The configuration groups of an evaluation."""
    bodies_xml: str
    draw_layout: Callable[[int], Layout]
    place: Callable[[Twin, Any], None]
    """A function that puts the twin's bodies where a layout has them."""
    look: Callable[[Twin], Scene]
    operator: Callable[[Profile], Operator]
    height_m: float = 0.04
    """The height of the task's tallest body. Scattered arms start above it."""
    fragile: bool = False
    """Whether a push would ruin what an arm holds, so that demonstrations push only an open hand."""
    keep_clear_m: tuple[tuple[float, float], ...] = ()
    """The x and y of places where something is set down, and no body starts. The cluttered look leaves them free."""
    arrangement: Callable[[Any], dict[str, str]] = _no_arrangement
    """A function that says where a scene's bodies lie, by name. A trial's record keeps it for the last scene."""
    controls: Controls | None = None

    def required_controls(self) -> Controls:
        """Return the task's control experiments, or raise `PaveError` if it has none."""
        if self.controls is None:
            raise PaveError(f"the task {self.name} has no `controls`: no opposite instructions and no other images")
        return self.controls

    def in_profile(self, profile: Profile) -> Profile:
        """Return the profile with this task in it. A missing task takes the settings of the profile's first task.

        It keeps that task's posture and ready joints, and gets a step limit from `seconds`.
        """
        if self.name in profile.tasks:
            return profile
        first = profile.task(next(iter(profile.tasks), self.name))
        own = first.model_copy(update={"step_limit": round(self.seconds * profile.rate_hz)})
        return profile.model_copy(update={"tasks": profile.tasks | {self.name: own}})


class Judge:
    """Judges an episode a success once its scene has been right for `SETTLE_S` without a break."""

    def __init__(self, rate_hz: float) -> None:
        self._needed_ticks = round(SETTLE_S * rate_hz)
        self._right_ticks = 0

    def succeeded(self, scene: Scene) -> bool:
        """Return whether the episode has succeeded. Call it once a tick, at the judge's `rate_hz`."""
        self._right_ticks = self._right_ticks + 1 if scene.succeeded() else 0
        return self._right_ticks > self._needed_ticks


def load_task(name: str) -> Task:
    """Return the built-in task of this name, or load it from NAME.py in the folder that `PAVE_TASKS` names."""
    if name in _BUILT_IN:
        task: Task = importlib.import_module(f"pave_sim.tasks.{name}.scene").TASK
        return task
    path = _file_of(name)
    return _from_file(path, file_digest(path))


def profile_for(profile: Profile, name: str) -> Profile:
    """Return the profile with this task and no other, so that a request which names no task means this one."""
    settings = load_task(name).in_profile(profile).tasks[name]
    return profile.model_copy(update={"tasks": {name: settings}})


def task_key(name: str) -> dict[str, str]:
    """Return what a task adds to the hash of its results: a hash of its file and bodies, or nothing if built in."""
    if name in _BUILT_IN:
        return {}
    return {"task": key_of(file_digest(_file_of(name)), load_task(name).bodies_xml)}


def _file_of(name: str) -> Path:
    folder = os.environ.get(_FOLDER_VARIABLE)
    files = {path.stem: path for path in user_path(folder).glob("[!_.]*.py") if path.is_file()} if folder else {}
    if name not in files:
        hint = choices_hint(name, [*_BUILT_IN, *files])
        raise PaveError(f"the twin has no task {name!r}; {hint} ({_FOLDER_VARIABLE} names a folder of more)")
    return files[name].resolve()


@cache
def _from_file(path: Path, _digest: str) -> Task:
    """Load a task's file once, and again when its digest has changed."""
    spec = importlib.util.spec_from_file_location(f"pave_task_{path.stem}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:  # It is the user's code.
        raise PaveError(f"{path}: cannot be loaded: {error!r}") from error
    task = getattr(module, "TASK", None)
    if not isinstance(task, Task) or task.name != path.stem:
        raise PaveError(f"{path}: must define TASK = Task(name={path.stem!r}, ...)")
    return task
