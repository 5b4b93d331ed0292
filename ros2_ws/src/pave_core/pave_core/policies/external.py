"""A policy of any kind but a bundle. Its identity, units, checks and joins are made here, for all kinds alike."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pave_core.arrays import Floats
from pave_core.bundle.manifest import RobotInterface
from pave_core.episode import Condition, Platform
from pave_core.errors import PaveError
from pave_core.io.files import Stored, key_of, write_json
from pave_core.observation import Observation
from pave_core.policies.conversion import conversions
from pave_core.policies.joining import join_chunk, rotation_columns
from pave_core.policies.policy_file import Backend, Claims, PolicyFile, Request
from pave_core.policies.protocol import LoadOptions, PolicyCard
from pave_core.profile import Profile
from pave_core.sensing.images import encode_jpeg

PINNED = "policy.json"
_USUAL_DELAY_S = 0.3
"""The default duration of the committed actions. It covers a large model on a GPU across a local network."""
_TRIAL_IMAGE_PX = 224


class Pinned(Stored):
    """The contents of `policy.json`: a promoted policy's file, with the id that the policy had at its promotion."""

    policy_id: str
    robot: str
    settings: dict[str, Any]


class ExternalSource:
    """A policy file, or an address that stands for one. `PolicySource` describes each method."""

    def __init__(self, location: str, settings: PolicyFile, pinned: Pinned | None = None) -> None:
        self.location = location
        self.robot = pinned.robot if pinned else ""
        self.contents_key = key_of(settings)
        self._settings = settings
        self._pinned_id = pinned.policy_id if pinned else ""

    def check_files(self) -> None:
        """Do nothing, since the policy's one file was checked as it was read."""

    def describe(self, profile: Profile | None) -> PolicyCard:
        if profile is None:
            raise PaveError(f"{self.location}: does not say which robot it is for; give --robot")
        with closing(self._start(profile, None)) as policy:
            return policy.card

    def check_instructions(self, profile: Profile, instructions: Sequence[str]) -> None:
        with closing(self._start(profile, None)) as policy:
            for instruction in instructions:
                policy.try_out(instruction)

    def load(self, profile: Profile, options: LoadOptions) -> ExternalPolicy:
        policy = self._start(profile, options.timeout_s)
        with _closed_on_error(policy):
            policy.try_out(policy.card.probe_instruction)
        return policy

    def copy_to(self, folder: Path, policy_id: str, robot: str) -> None:
        settings = self._settings.model_dump(mode="json", exclude_defaults=True)
        write_json(folder / PINNED, Pinned(policy_id=policy_id, robot=robot or self.robot, settings=settings), True)

    def _start(self, profile: Profile, timeout_s: float | None) -> ExternalPolicy:
        with _named(self.location):
            backend = self._settings.start(profile)
            with _closed_on_error(backend):
                policy = ExternalPolicy(self.location, self._settings, backend, profile, timeout_s)
                if self._pinned_id not in ("", policy.id):
                    raise PaveError(f"the policy has changed: {self._pinned_id} was promoted, and this is {policy.id}")
        return policy


class ExternalPolicy:
    """A `LoadedPolicy` around a `Backend`, none of whose answers is trusted."""

    verification = "It answered a trial request with a chunk of the right shape"

    def __init__(
        self, location: str, settings: PolicyFile, backend: Backend, profile: Profile, timeout_s: float | None
    ) -> None:
        """Check the backend against the profile. Without `timeout_s`, a chunk may take the file's `patience_s`."""
        self.description = location
        self._settings = settings
        self._backend = backend
        self._profile = profile
        self._timeout_s = timeout_s or settings.patience_s
        claims = backend.claims
        for rate_hz in (claims.rate_hz, settings.rate_hz):
            if rate_hz is not None and not math.isclose(rate_hz, profile.rate_hz):
                raise PaveError(f"trained at {rate_hz:g} Hz, but the profile {profile.name} has {profile.rate_hz:g}")
        self._state, self._action = conversions(settings, claims, profile)
        self._rotations = rotation_columns(profile)
        self._blend_rows = round(settings.blend_ms / 1e3 * profile.rate_hz)

        instruction = next(iter([*claims.instructions, *profile.tasks]), "wait")
        answered = claims.horizon or settings.horizon or len(self._trial_chunk(instruction, 1))
        self.interface = self._interface(answered)
        name = re.sub(r"[^\w.-]+", "-", settings.name or claims.policy_id.partition("#")[0])[:60]
        self.id = f"{name}-{key_of(claims.policy_id, _behaviour(settings))[:8]}"
        self.card = PolicyCard(
            policy_id=self.id,
            interface=self.interface,
            round=claims.round if settings.round is None else settings.round,
            training_seed=0,
            platforms=_platforms(settings, claims),
            probe_instruction=instruction,
        )

    def prompt(self, instruction: str) -> None:
        """Accept any instruction, since only a request could show that the policy does not take it."""

    def try_out(self, instruction: str) -> None:
        """Check the policy's answer to a made-up observation. This also lets it compile before a robot is waiting."""
        with _named(self.description):
            self._trial_chunk(instruction, self.interface.horizon)

    def act(
        self,
        observation: Observation,
        instruction: str,
        rng: np.random.Generator,
        condition: Condition = Condition.POSITIVE,
        committed: Floats | None = None,
    ) -> Floats:
        """Ask the backend for a chunk, and return it checked, in the profile's units, and joined to `committed`."""
        running = np.reshape([] if committed is None else committed, (-1, self._profile.action_size))
        told = running if len(running) <= self._backend.claims.max_delay else running[:0]
        request = Request(
            images=observation.images,
            state=self._state.to_policy(observation.state),
            instruction=instruction,
            committed=self._action.to_policy(told),
            seed=int(rng.integers(1 << 31)),
        )
        horizon = self.interface.horizon
        with _named(self.description):
            if condition != Condition.POSITIVE:
                raise PaveError(f"only a bundle can act under the condition {condition}")
            chunk = self._chunk(request, horizon, self._timeout_s)[:horizon]
        # A policy that did continue from the committed actions leaves no gap, so its chunk is not changed.
        return join_chunk(chunk, running, self._blend_rows, self._rotations)

    def close(self) -> None:
        """Close the backend."""
        self._backend.close()

    def _interface(self, answered: int) -> RobotInterface:
        """Decide how much of an answer of `answered` actions is used, and how many may be committed."""
        settings = self._settings
        claims = self._backend.claims
        profile = self._profile
        horizon = settings.horizon or answered
        if horizon > answered:
            raise PaveError(f"horizon: is {horizon}, but the policy gives only {answered} actions")
        executed = claims.executed if claims.executed and not settings.horizon else horizon
        max_delay = settings.max_delay
        if max_delay is None:
            usual = claims.max_delay or math.ceil(_USUAL_DELAY_S * profile.rate_hz)
            max_delay = min(usual, horizon // 2, executed)
        if max_delay > horizon // 2:
            raise PaveError(f"max_delay: at most half of the horizon, which is {horizon}")
        horizon = min(horizon, max(executed, max_delay) + max_delay)
        return RobotInterface(
            robot=profile.name,
            rate_hz=profile.rate_hz,
            cameras=tuple(profile.cameras),
            state_names=profile.state_names,
            action_names=profile.action_names,
            tasks=claims.tasks,
            horizon=horizon,
            max_latency_ms=min(horizon * 1e3 / profile.rate_hz, profile.max_hold_ms),
            max_delay=max_delay,
        )

    def _trial_chunk(self, instruction: str, least_rows: int) -> Floats:
        """Request a chunk for grey images and a state in the middle of its range. The answer is never executed."""
        profile = self._profile
        grey = encode_jpeg(np.full((_TRIAL_IMAGE_PX, _TRIAL_IMAGE_PX, 3), 128, np.uint8))
        state = np.mean(profile.state_range, axis=1) if profile.state_range else np.zeros(profile.state_size)
        request = Request(
            images=dict.fromkeys(profile.cameras, grey),
            state=self._state.to_policy(state),
            instruction=instruction,
            committed=np.empty((0, profile.action_size)),
            seed=0,
        )
        return self._chunk(request, least_rows, self._settings.patience_s)

    def _chunk(self, request: Request, least_rows: int, timeout_s: float) -> Floats:
        """Return the policy's whole answer [rows, action size], checked, in the profile's order and units."""
        answer = self._backend.infer(request, timeout_s)
        try:
            actions = np.asarray(answer)
        except ValueError:
            raise PaveError("it gave actions whose rows differ in length") from None
        if actions.dtype.kind not in "iuf":
            raise PaveError("it gave actions that are not numbers")
        size = self._profile.action_size
        if actions.ndim != 2 or actions.shape[1] != size or len(actions) < least_rows:
            raise PaveError(f"it gave actions of the shape {actions.shape}, not {least_rows} or more rows of {size}")
        chunk = self._action.to_profile(actions.astype(np.float64))
        if not np.isfinite(chunk).all():
            raise PaveError("it gave an action that is not finite")
        return chunk


def _behaviour(settings: PolicyFile) -> dict[str, object]:
    """Return the settings that change the actions, for hashing.

    Mappings become lists: the hash sorts their keys, but their order matters, since the last scale that fits a name
    wins.
    """
    stated = settings.model_dump(mode="json", exclude=set(settings.NOT_OF_IDENTITY), exclude_defaults=True)
    return {key: list(value.items()) if isinstance(value, dict) else value for key, value in stated.items()}


def _platforms(settings: PolicyFile, claims: Claims) -> tuple[Platform, ...] | None:
    """Return the platforms that neither the policy nor its file rules out, or None if neither states any."""
    if claims.platforms is None:
        return settings.platforms or None
    return tuple(each for each in claims.platforms if each in settings.platforms or not settings.platforms)


@contextmanager
def _named(location: str) -> Iterator[None]:
    """Put the policy's file or address before the message of an error."""
    try:
        yield
    except PaveError as error:
        raise PaveError(f"{location}: {error}") from None


@contextmanager
def _closed_on_error(opened: Backend | ExternalPolicy) -> Iterator[None]:
    try:
        yield
    except BaseException:
        opened.close()
        raise
