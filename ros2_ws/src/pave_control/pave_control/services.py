"""The operator's services, with their checks. The nodes and the twin without ROS both answer through these."""

from __future__ import annotations

import inspect
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

from pave_control.controller import Controller, new_token
from pave_control.episode_state import new_episode
from pave_control.execution.chunking import Chunking
from pave_control.safety.command_layout import gripper_force_n
from pave_control.safety.latch import Latch
from pave_control.teleop.presses import RepeatFilter
from pave_control.vendor_teleop import Watcher
from pave_core.episode import Kind, Outcome, Platform, word
from pave_core.errors import PaveError
from pave_core.messages.values import Origin, refuse
from pave_core.profile import Profile

NAMES = (
    "stop",
    "arm",
    "reset",
    "home",
    "start_episode",
    "end_episode",
    "discard",
    "restore",
    "take_over",
    "release",
    "resume",
    "load_bundle",
)
"""The services' names. `Services` has a method `_NAME` for each, which takes the request's fields in `pave_msgs`."""
STARTS_MOTION = ("arm", "home", "start_episode", "resume", "take_over")
"""The services that can start motion, and so refuse a request that is repeated quickly."""
_CAUSES = {"": None, "policy": True, "other": False}
_ARM = "arm"
_LOAD = "load a bundle"


class Surroundings(Protocol):
    """The driver, recorder, policy and console around a controller. A method refuses by raising `PaveError`."""

    @property
    def supervision(self) -> str:
        """The token of the page that supervises the robot; empty if none does."""

    def sense(self) -> None:
        """Give the controller the robot's newest state."""

    def flush(self) -> None:
        """Publish the messages that the controller has made."""

    def objection(self, *needed: Origin) -> str:
        """Return why the safety log, the robot or one of the `needed` parts cannot be relied on, or an empty string."""

    def arming_objection(self) -> str:
        """Return why the robot may not be armed, or an empty string if it may."""

    def has_recorder(self) -> bool:
        """Say whether a recorder is there to mark a closed bag."""

    def pin(self, keep: bool = False) -> None:
        """Record the running parts as those that the robot relies on. With `keep`, add them to the earlier ones."""

    async def arm_driver(self, token: str, force_n: float, operator: str) -> None:
        """Have the driver obey the steps that carry a new token."""

    async def limit_grip(self, token: str, force_n: float, operator: str) -> None:
        """Change the gripper force of the armed driver."""

    async def disarm_driver(self) -> None:
        """Make the driver stop obeying steps. This is never refused."""

    async def ready_policy(self, task: str, instruction: str) -> tuple[str, Chunking]:
        """Check that the policy can run an episode, and return its id and how its chunks are executed."""

    async def load_policy(self, path: str, blind: bool) -> str:
        """Swap the policy, and return the new one's id."""


class Services:
    """Checks each request against the surroundings, and then calls the controller.

    Some requests wait for another process. Ticks and stops go on meanwhile, so those check again before they act.
    """

    def __init__(self, profile: Profile, platform: Platform, controller: Controller, around: Surroundings) -> None:
        self._profile = profile
        self._platform = platform
        self._controller = controller
        self._around = around
        self._watching = isinstance(controller, Watcher)
        self._repeats = RepeatFilter(time.monotonic_ns)
        self._force_n = gripper_force_n(profile)
        self._busy = ""
        self._resets = 0

    @property
    def loading(self) -> bool:
        """Whether the policy is loading a bundle, which can silence it."""
        return self._busy == _LOAD

    def latch(self) -> Latch:
        """Return the controller's latch, which counts as armed already while the driver is being armed."""
        latch = self._controller.latch
        return latch.model_copy(update={"armed": True}) if self._busy == _ARM else latch

    async def answer(self, name: str, request: Mapping[str, object]) -> dict[str, Any]:
        """Serve one of `NAMES`, and return the fields of its response. Raises `PaveError` to refuse."""
        try:
            if name in STARTS_MOTION:
                self._repeats.check(name)
                self._around.sense()
            fields = getattr(self, f"_{name}")(**request)
            if inspect.isawaitable(fields):
                fields = await fields
            return {"message": "", **(fields or {})}
        finally:
            self._around.flush()

    def _stop(self, cause: str = "") -> dict[str, str]:
        self._controller.stop(cause or "the operator asked for a stop")
        return {"message": "logged; but PAVE is not commanding the robot, and cannot hold it" if self._watching else ""}

    async def _arm(self, operator_name: str = "") -> None:
        controller = self._controller
        around = self._around
        with self._alone(_ARM):
            controller.check_arm()
            refuse("arm", around.arming_objection())
            token = new_token()
            operator = operator_name or controller.operator
            resets = self._resets
            supervision = around.supervision
            try:
                await around.arm_driver(token, self._force_n, operator)
                around.sense()
                if resets != self._resets:
                    refuse("arm", "it was reset meanwhile")
                if supervision not in ("", around.supervision):
                    refuse("arm", "the console was lost meanwhile")
                controller.operator = operator
                controller.arm(token)
            except PaveError:
                await around.disarm_driver()
                raise
            around.pin()

    async def _reset(self, caused_by: str = "", reject_corrections: bool = False) -> None:
        if caused_by not in _CAUSES:
            refuse("reset", f"caused_by is {caused_by!r}, and must be policy or other")
        self._controller.reset(_CAUSES[caused_by], not reject_corrections)
        self._resets += 1
        self._around.flush()
        await self._around.disarm_driver()

    def _home(self, task: str = "") -> None:
        self._controller.home(self._task(task))

    async def _start_episode(
        self, kind: str = "", task: str = "", instruction: str = "", round: int = 0, group: str = ""
    ) -> dict[str, str]:
        controller = self._controller
        around = self._around
        episode_kind = word(Kind, "kind of episode", kind)
        task = self._task(task)
        policy_id = ""
        chunking = Chunking()
        with self._alone("start"):
            force_n = gripper_force_n(self._profile, task)
            token = controller.token
            controller.check_idle("start")
            refuse("start", around.objection(Origin.RECORDER))
            if episode_kind != Kind.DEMONSTRATION and not self._watching:
                policy_id, chunking = await around.ready_policy(task, instruction)
            # With a token that the driver no longer has, the next call would arm it.
            controller.check_idle("start")
            if controller.token != token:
                refuse("start", "it was reset meanwhile")
            if token and force_n != self._force_n:
                await around.limit_grip(token, force_n, controller.operator)
                self._force_n = force_n
            around.sense()
            facts = new_episode(self._profile, episode_kind, task, instruction, self._platform, policy_id, round, group)
            needed = [Origin.RECORDER, Origin.POLICY] if policy_id else [Origin.RECORDER]
            refuse("start", around.objection(*needed))
            controller.start_episode(facts, chunking)
            around.pin(keep=bool(token))
        return {"episode_id": facts.id}

    def _end_episode(self, outcome: str = "", reason: str = "", reject_corrections: bool = False) -> None:
        self._controller.end_episode(word(Outcome, "outcome", outcome), reason, not reject_corrections)

    def _discard(self, reason: str = "", episode_id: str = "") -> dict[str, str]:
        if self._controller.episode is None and not self._around.has_recorder():
            refuse("discard", "the recorder is not running")
        return {"episode_id": self._controller.discard(reason, episode_id).id}

    def _restore(self, episode_id: str = "", outcome: str = "") -> dict[str, str]:
        if not self._around.has_recorder():
            refuse("restore", "the recorder is not running")
        given = word(Outcome, "outcome", outcome) if outcome else None
        return {"episode_id": self._controller.restore_episode(episode_id, given).id}

    def _take_over(self, absolute: bool = False) -> None:
        self._controller.take_over(absolute)

    def _release(self) -> None:
        self._controller.release()

    def _resume(self) -> None:
        self._controller.resume()

    async def _load_bundle(self, path: str = "", blind: bool = False) -> dict[str, str]:
        with self._alone(_LOAD):
            if self._controller.episode:
                refuse(_LOAD, "an episode is open")
            return {"policy_id": await self._around.load_policy(path, blind)}

    @contextmanager
    def _alone(self, verb: str) -> Iterator[None]:
        if self._busy:
            refuse(verb, f"an earlier request to {self._busy} is not done")
        self._busy = verb
        try:
            yield
        except PaveError as error:
            raise PaveError(f"cannot {verb}: {str(error).removeprefix(f'cannot {verb}: ')}") from None
        finally:
            self._busy = ""

    def _task(self, name: str) -> str:
        tasks = self._profile.tasks
        return next(iter(tasks)) if not name and len(tasks) == 1 else name
