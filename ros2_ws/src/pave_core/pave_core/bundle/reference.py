"""A bundle's reference cases: inputs, with images still as JPEG, and PyTorch's actions, which a runtime must match."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pave_core.arrays import Floats
from pave_core.bundle.manifest import MANIFEST, Interface, Precision
from pave_core.errors import PaveError
from pave_core.io.files import key_of

TOLERANCE = {Precision.FP32: 0.005, Precision.TF32: 0.05, Precision.BF16: 0.05, Precision.FP16: 0.05}
"""The most that a runtime may differ from PyTorch's float32, as a share of each action's half range."""


class Case(NamedTuple):
    """The inputs of one call of the policy, and PyTorch's result. The state and actions are in the robot's units."""

    images: Mapping[str, bytes]
    state: Floats
    instruction: str
    committed: Floats
    """The committed actions [n, action size]."""
    noise: Floats
    actions: Floats
    """The chunk that PyTorch computed [horizon, action size]."""


class Agreement(NamedTuple):
    """How far a runtime is from the reference, for each dimension of the action, in the robot's units."""

    names: tuple[str, ...]
    errors: Floats
    """The largest error over all cases and rows [action size]. It is infinite where a result was not finite."""
    limits: Floats

    @classmethod
    def of(cls, differences: Floats, interface: Interface, precision: Precision) -> Agreement:
        """Summarise a runtime's differences from the reference [cases, horizon, action size], in the robot's units."""
        errors = np.where(np.isfinite(differences), np.abs(differences), np.inf).max((0, 1))
        return cls(
            interface.action_names, errors, TOLERANCE[precision] * np.abs(interface.action_normaliser.half_range)
        )

    @property
    def passed(self) -> bool:
        return bool((self.errors <= self.limits).all())

    @property
    def share_of_limit(self) -> float:
        """The largest ratio of an error to its limit. Above 1, the runtime misses the reference."""
        return float((self.errors / self.limits).max())

    def __str__(self) -> str:
        worst = int((self.errors / self.limits).argmax())
        return f"{self.errors[worst]:.3g} in {self.names[worst]}, where the limit is {self.limits[worst]:.3g}"


class ReferenceMiss(PaveError):
    """A runtime does not compute what was trained."""

    def __init__(self, message: str, agreement: Agreement) -> None:
        super().__init__(message)
        self.agreement = agreement

    def __reduce__(self) -> tuple[type[ReferenceMiss], tuple[str, Agreement]]:
        return ReferenceMiss, (str(self), self.agreement)


def _shape_key(interface: Interface) -> str:
    """Hash the settings that the graph and training fix, and whose wrong values the cases' actions would not reveal."""
    fixed = {"rate_hz", "cameras", "state_names", "action_names", "horizon", "max_delay", "image_size_px"}
    return key_of(interface.model_dump(mode="json", include=fixed), interface.prompt)


def write_reference(path: Path, cases: Sequence[Case], interface: Interface) -> None:
    """Write the cases, and a hash of the interface that they belong to, as a NumPy `.npz` file."""
    arrays = {"interface": np.array(_shape_key(interface))}
    for i, case in enumerate(cases):
        arrays |= {f"image/{i}/{camera}": np.frombuffer(data, np.uint8) for camera, data in case.images.items()}
        arrays[f"committed/{i}"] = case.committed
    _, states, instructions, _, noise, actions = map(list, zip(*cases, strict=True))
    np.savez(path, allow_pickle=False, states=states, instructions=instructions, noise=noise, actions=actions, **arrays)


def read_reference(path: Path, interface: Interface) -> list[Case]:
    """Read the cases that `write_reference` wrote, or raise `PaveError` if the interface has changed since."""
    with np.load(path) as stored:
        if str(stored.get("interface")) != _shape_key(interface):
            raise PaveError(f"{path.with_name(MANIFEST)}: its interface has changed since the export; export it again")
        columns = zip(*(stored[name] for name in ("states", "instructions", "noise", "actions")), strict=True)
        return [
            Case(
                images={camera: stored[f"image/{i}/{camera}"].tobytes() for camera in interface.cameras},
                state=state,
                instruction=str(instruction),
                committed=stored[f"committed/{i}"],
                noise=noise,
                actions=actions,
            )
            for i, (state, instruction, noise, actions) in enumerate(columns)
        ]
