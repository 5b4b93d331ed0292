"""What `pave serve` can put behind its server: a bundle, or another tool's checkpoint."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from pave_control.execution.chunking import Chunking
from pave_core.arrays import Floats
from pave_core.bundle.manifest import MANIFEST
from pave_core.errors import PaveError
from pave_core.observation import Observation
from pave_core.policy import Policy

_SHOWN = {"robot", "rate_hz", "cameras", "state_names", "action_names", "horizon", "max_delay", "image_size_px"}


class Inputs(Protocol):
    """The names by which the parts of a request are found."""

    @property
    def cameras(self) -> tuple[str, ...]: ...

    @property
    def state_names(self) -> tuple[str, ...]: ...

    @property
    def action_names(self) -> tuple[str, ...]: ...


class ServedPolicy(Protocol):
    """The part of a `LoadedPolicy` that a server needs. A checkpoint need not know its robot or its rate."""

    @property
    def id(self) -> str: ...

    @property
    def description(self) -> str: ...

    @property
    def interface(self) -> Inputs: ...

    def prompt(self, instruction: str) -> object: ...

    def act(
        self, observation: Observation, instruction: str, rng: np.random.Generator, *, committed: Floats | None
    ) -> Floats: ...

    def close(self) -> None: ...


class Served(NamedTuple):
    """A loaded policy, and what its clients are told first."""

    policy: ServedPolicy
    metadata: Mapping[str, object]
    """The first message to each client. PAVE's client reads it as `pave_core.policies.policy_file.Claims`."""


class CheckpointOptions(NamedTuple):
    """The options of `pave serve` that apply only to a checkpoint."""

    python: str | None
    """The interpreter of the tool's environment."""
    dataset: Path | None
    """The dataset that trained the checkpoint, if it has moved."""


class Checkpoint(Protocol):
    """A loader of one tool's checkpoints. An entry point of the group `pave.checkpoints` names such a class."""

    def recognises(self, folder: Path) -> bool:
        """Return whether the folder holds one of this tool's checkpoints."""

    def load(self, folder: Path, options: CheckpointOptions) -> Served:
        """Load the checkpoint in a folder, or raise `PaveError`."""


def load_served(folder: Path, runtime: str, options: CheckpointOptions) -> Served:
    """Load what the folder holds. `runtime` is for a bundle, and `options` are for a checkpoint."""
    if (folder / MANIFEST).is_file():
        if any(options):
            raise PaveError(f"{folder}: is a bundle, and --python and --dataset are for a checkpoint")
        return _served_bundle(Policy(folder, None, runtime))
    for point in entry_points(group="pave.checkpoints"):
        tool: Checkpoint = point.load()()
        if tool.recognises(folder):
            return tool.load(folder, options)
    raise PaveError(
        f"{folder}: not a policy bundle, for it has no {MANIFEST}; `pave export` makes one. "
        "The workstation's `pave serve` also takes a LeRobot checkpoint, which has a config.json"
    )


def _served_bundle(policy: Policy) -> Served:
    metadata = {
        "policy_id": policy.id,
        "takes_seed": True,
        **policy.interface.model_dump(mode="json", include={*_SHOWN, "tasks"}),
        **policy.manifest.lineage.model_dump(mode="json", include={"round", "platforms"}),
        "instructions": policy.manifest.lineage.instructions[:100],
    }
    if policy.interface.usual_executed:
        metadata["executed"] = Chunking.choose(policy.interface).executed
    return Served(policy, metadata)
