"""The policy file, and what a new kind of policy implements. `docs/reference/policies.md` describes each key."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, ClassVar, Protocol

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat

from pave_core.arrays import Floats
from pave_core.episode import Platform
from pave_core.io.files import Model, Stored
from pave_core.profile import Profile, Task

Rows = Annotated[int, Field(gt=0, le=10_000)]
"""A number of actions in a chunk."""


class Claims(Model):
    """What a policy says of itself. PAVE checks what is stated against the profile, and takes the rest on trust."""

    model_config = ConfigDict(extra="ignore")

    policy_id: Annotated[str, Field(min_length=1, max_length=200)]
    """An id that must change whenever the policy's behaviour does. What follows a `#` counts, but is not shown."""
    rate_hz: PositiveFloat | None = None
    cameras: tuple[str, ...] = ()
    state_names: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()
    horizon: Rows | None = None
    """The number of actions in an answer. If it is not stated, a trial request finds it out."""
    executed: Rows | None = None
    """How many of an answer's actions are meant to run before the policy is asked again."""
    max_delay: NonNegativeInt = 0
    """The most committed actions that the policy can continue from. With 0, it is never told of any."""
    takes_seed: bool = False
    round: NonNegativeInt = 0
    platforms: tuple[Platform, ...] | None = None
    """The platforms that its training episodes ran on, or None if unknown. An untrained bundle states an empty list."""
    tasks: dict[str, Task] = Field(default_factory=dict)
    instructions: tuple[str, ...] = ()
    """Some of the instructions that the policy was trained on."""


@dataclass(frozen=True)
class Request:
    """What a policy is asked. Its numbers are in the policy's own order and units."""

    images: dict[str, bytes]
    """JPEG or PNG bytes, by the camera's name in the profile. `pave_core.sensing.images.decode_image` reads them."""
    state: Floats
    """The robot's state [state size]."""
    instruction: str
    committed: Floats
    """The actions that run during inference [n, action size]. n is 0 unless the claimed `max_delay` is n or more."""
    seed: int
    """A seed for the policy's noise, so that a trial on the twin can be repeated."""


class Backend(Protocol):
    """A running policy of another kind than a bundle. One thread at a time calls it."""

    @property
    def claims(self) -> Claims:
        """What the policy states about itself."""

    def infer(self, request: Request, timeout_s: float) -> object:
        """Return an array [horizon, action size] whose first row is for the moment observed, or raise `PaveError`."""

    def close(self) -> None:
        """Release the backend's resources, such as its connection or its model."""


class PolicyFile(Stored):
    """The keys that every kind has. A kind is a subclass that adds its own keys, and `start`."""

    NOT_OF_IDENTITY: ClassVar[frozenset[str]] = frozenset({"format_version", "round", "platforms", "patience_s"})
    """The keys that do not change what the policy does, and so are no part of its id."""

    kind: str = "openpi"
    name: Annotated[str, Field(max_length=60)] = ""
    round: NonNegativeInt | None = None
    platforms: tuple[Platform, ...] = ()
    rate_hz: PositiveFloat | None = None
    state_names: tuple[str, ...] = ()
    """The profile's state names, in the policy's order."""
    action_names: tuple[str, ...] = ()
    """The profile's action names, in the policy's order."""
    scale: dict[str, str] = Field(default_factory=dict)
    offset: dict[str, str] = Field(default_factory=dict)
    """The policy's number times its scale, plus its offset, is the profile's. See `pave_core.sensing.units`."""
    horizon: Rows | None = None
    max_delay: NonNegativeInt | None = None
    blend_ms: Annotated[float, Field(ge=0, le=60_000)] = 300
    patience_s: Annotated[float, Field(gt=0, le=500)] = 120

    def start(self, profile: Profile) -> Backend:
        """Start the policy or connect to it, or raise `PaveError`. A command may do this more than once."""
        raise NotImplementedError
