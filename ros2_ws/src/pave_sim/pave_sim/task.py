"""What a task of the twin is, and where tasks are found. `docs/how-to/extend.md` says how to add one."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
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

TABLETOP = "tabletop"
SETTLE_S = 1.0
_BUILT_IN = (TABLETOP, "pouring")
_FOLDER_VARIABLE = "PAVE_TASKS"


class Layout(Protocol):
    """Where everything starts, and what is asked."""

    @property
    def instruction(self) -> str: ...

    @property
    def group(self) -> str:
        """One of the task's `groups`."""
        ...

    @property
    def arms(self) -> tuple[int, ...]:
        """Those that work, and so may have a mishap: 0 is the left."""
        ...


class Scene(Protocol):
    """The true state of the table. It is for the judge and the scripted operator; no model sees it."""

    def succeeded(self) -> bool: ...

    def hopeless(self) -> str:
        """Why the episode cannot go on, or nothing."""
        ...

    def holding(self, arm: int) -> bool:
        """Whether an arm has what it is to carry."""
        ...

    def measures(self) -> dict[str, float]:
        """What a trial's sheet logs beside its outcome."""
        ...


class Operator(Protocol):
    """Its action depends only on the present, so that it can take over from any state."""

    def action(self, scene: Any, state: Floats) -> Floats:  # noqa: ANN401
        """The next tool-space action [14], from the task's scene and the measured tool-space state [14]."""
        ...

    def work_left_m(self, scene: Any, state: Floats) -> float:  # noqa: ANN401
        """Roughly how far the tools still have to travel. A policy under which it stops falling is taken over."""
        ...


@runtime_checkable
class TwoArmOperator(Operator, Protocol):
    """An operator whose arms have a job each. One arm's progress then does not hide the other's setback."""

    def work_by_arm_m(self, scene: Any, state: Floats) -> tuple[float, float]:  # noqa: ANN401
        """The left and the right arm's parts of `work_left_m`."""
        ...


@dataclass(frozen=True)
class Task:
    """A task's file defines one as `TASK`."""

    name: str
    seconds: float
    """Its time limit, where the robot's profile gives it none."""
    groups: tuple[str, ...]
    """The configuration groups of an evaluation."""
    bodies_xml: str
    draw_layout: Callable[[int], Layout]
    place: Callable[[Twin, Any], None]
    """Puts the bodies where a layout has them."""
    look: Callable[[Twin], Scene]
    operator: Callable[[Profile], Operator]
    height_m: float = 0.04
    """Of its tallest body. Scattered arms start above that."""
    fragile: bool = False
    """Whether a push would ruin what an arm holds, so that demonstrations push only an open hand."""
    keep_clear_m: tuple[tuple[float, float], ...] = ()
    """The x and y of places where something is set down, and no body starts. The cluttered look leaves them free."""

    def in_profile(self, profile: Profile) -> Profile:
        """The profile with this task. One that it lacks gets the posture and the ready joints of its first."""
        if self.name in profile.tasks:
            return profile
        first = profile.task(next(iter(profile.tasks), self.name))
        own = first.model_copy(update={"step_limit": round(self.seconds * profile.rate_hz)})
        return profile.model_copy(update={"tasks": profile.tasks | {self.name: own}})


class Judge:
    """An episode is a success once the scene has been right for `SETTLE_S` on end."""

    def __init__(self, rate_hz: float) -> None:
        self._needed_ticks = round(SETTLE_S * rate_hz)
        self._right_ticks = 0

    def succeeded(self, scene: Scene) -> bool:
        """Call it at the rate that was given."""
        self._right_ticks = self._right_ticks + 1 if scene.succeeded() else 0
        return self._right_ticks > self._needed_ticks


def load_task(name: str) -> Task:
    """A built-in task, or NAME.py in the folder that `PAVE_TASKS` names."""
    if name in _BUILT_IN:
        task: Task = importlib.import_module(f"pave_sim.tasks.{name}.scene").TASK
        return task
    path = _file_of(name)
    return _from_file(path, file_digest(path))


def profile_for(profile: Profile, name: str) -> Profile:
    """The profile with this task and no other, so that a request which names no task means this one."""
    settings = load_task(name).in_profile(profile).tasks[name]
    return profile.model_copy(update={"tasks": {name: settings}})


def task_key(name: str) -> dict[str, str]:
    """What a task adds to a hash of its results: its file's contents and its bodies. A built-in one adds nothing."""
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
