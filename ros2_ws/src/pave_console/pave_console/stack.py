"""What the console needs of a robot. The ROS nodes and the twin without ROS each offer it, on their own thread."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from pave_core.arrays import Floats
from pave_core.episode import Platform, Source
from pave_core.errors import PaveError
from pave_core.messages.values import Activity, Episode, Event
from pave_core.profile import Profile

DEVICE = "console"
Answer = Mapping[str, Any]
"""The fields of a service's response."""

_TIMEOUTS_S = {"stop": 1, "arm": 50, "start_episode": 50, "load_bundle": 610}
_USUAL_TIMEOUT_S = 10


class Health(NamedTuple):
    """The health of one stream or node. `fault` is empty while it is well."""

    name: str
    fault: str = ""
    age_ms: float | None = None


@dataclass(frozen=True)
class Snapshot:
    """The stack at one moment."""

    activity: Activity | None = None
    """What the robot is doing; None while the controller is not heard."""
    stop_cause: str = ""
    warning: str = ""
    """What would block a start."""
    supervision: str = ""
    """The token of the page's supervision, as the controller has heard it."""
    in_control: Source = Source.NONE
    moving: bool = False
    """Whether the last step was more than a hold."""
    command: Floats = field(default_factory=lambda: np.empty(0))
    """The state joints as last commanded; empty while disarmed."""
    episode_id: str = ""
    frames: int = 0
    policy_id: str = ""
    policy_round: int = 0
    """The round that trained the policy."""
    inference_ms: tuple[float, ...] = ()
    """The inference times of the last chunks, oldest first."""
    inference_limit_ms: float = 0
    free_mb: float | None = None
    streams: tuple[Health, ...] = ()
    nodes: tuple[Health, ...] = ()
    images: Mapping[str, bytes] = field(default_factory=dict)
    """The newest JPEG or PNG image of each camera that is working, by the camera's name."""
    has_gamepad: bool = False
    """Whether the operator's node reads a gamepad."""
    taken_s: float = field(default_factory=time.monotonic)


class Stack(Protocol):
    """A robot with its controller, recorder and policy."""

    profile: Profile
    platform: Platform
    mode: str
    """The controller's mode: `command`, `dry_run` or `watch`."""
    snapshot: Snapshot

    def news(self) -> list[Event | Episode]:
        """Return the events and episode facts that the controller has announced since the last call."""
        ...

    def call(self, service: str, fields: Mapping[str, object]) -> Future[Answer]:
        """Call a service under `pave/`, and return its answer as a future. A refusal is a `PaveError`."""
        ...

    def steer(self, held: str, rates: Floats | None, idle_arm: str, age_ns: int) -> None:
        """Report as `DEVICE` which button is held, with a target [14] of the form `rate` if there is one.

        `age_ns` is how long ago the page sent this input.
        """
        ...

    def set_gamepad_episode(self, fields: Mapping[str, object]) -> None:
        """Set the episode that the Start button begins, on the gamepad that the operator's node reads."""
        ...


async def ask(stack: Stack, service: str, **fields: object) -> Answer:
    """Call a service and return its answer. Raises `PaveError` on a refusal or a timeout."""
    timeout_s = _TIMEOUTS_S.get(service, _USUAL_TIMEOUT_S)
    try:
        return await asyncio.wait_for(asyncio.wrap_future(stack.call(service, fields)), timeout_s)
    except asyncio.TimeoutError:
        raise PaveError(f"no answer to {service.replace('_', ' ')} within {timeout_s} s") from None
