"""A policy bundle: the folder that holds all that deployment needs."""

from __future__ import annotations

import math
from pathlib import Path
from typing import ClassVar

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from pave_core.bundle.normalisation import Normaliser
from pave_core.bundle.prompt import PromptFormat
from pave_core.episode import Condition, Platform, Word
from pave_core.errors import PaveError
from pave_core.io.files import Model, Stored, file_digest, read_json
from pave_core.profile import Profile, Task

MANIFEST = "bundle.json"
TOKENIZER = "tokenizer.json"
REFERENCE = "reference.npz"
STAGES = ("vision", "language", "decoder")
WHOLE = "actor"
"""The name of the graph that holds all three stages."""
CONDITIONS = (Condition.POSITIVE, Condition.NEGATIVE, Condition.NULL)
"""The order of a conditioned decoder's codes, and of the weights in its graph's input `guidance`."""


class Precision(Word):
    """The number format in which a graph's large matmuls are computed."""

    FP32 = "fp32"
    TF32 = "tf32"
    """The float32 graph, with matmuls that a GPU rounds to 10 bits of mantissa. It has float32's range."""
    BF16 = "bf16"
    FP16 = "fp16"


GRAPH_PRECISIONS = (Precision.FP32, Precision.BF16, Precision.FP16)
"""The precisions that have a graph of their own. A bundle of version 2 has none in fp16."""
STAGE_OUTPUTS = {"vision": "features", "language": "memory", "decoder": "actions"}


def guidance_weights(guidance: float) -> tuple[float, ...]:
    """Return the weight of each of `CONDITIONS` in negative + guidance x (positive - negative)."""
    return guidance, 1 - guidance, 0.0


def graph_file(part: str, precision: Precision) -> str:
    """Return the file name of a stage's graph, or of the whole graph. TF32 uses the fp32 graph."""
    return f"{part}.{Precision.FP32 if precision == Precision.TF32 else precision}.onnx"


def weights_file(stage: str) -> str:
    """Return the name of the file from which a stage's graphs, in every precision, read their weights."""
    return f"{stage}.weights"


_FILES = {
    TOKENIZER,
    REFERENCE,
    *map(weights_file, STAGES),
    *(graph_file(part, precision) for part in (*STAGES, WHOLE) for precision in (Precision.FP32, Precision.BF16)),
}


class RobotInterface(Model):
    """What a policy of any kind takes from a robot and gives to it."""

    robot: str
    rate_hz: PositiveFloat
    cameras: tuple[str, ...]
    state_names: tuple[str, ...]
    action_names: tuple[str, ...]
    tasks: dict[str, Task]
    horizon: PositiveInt
    max_latency_ms: PositiveFloat
    """The longest wait for a chunk that the policy was trained for."""
    max_delay: NonNegativeInt = 0
    """The most committed actions that the policy was trained to continue from. With 0, the robot waits for chunks."""
    usual_committed: NonNegativeInt = 0
    """The default number of committed actions. 0 means as many as possible."""
    usual_executed: NonNegativeInt = 0
    """The default number of actions that are executed between two requests. 0 means as many as possible."""

    def check(self, profile: Profile, origin: Path) -> None:
        """Raise `PaveError` if the profile's rate, cameras, state or actions differ from the policy's.

        Cameras are matched by name. `origin` is the path that the error names.
        """
        for what, trained, given in (
            ("rate_hz", self.rate_hz, profile.rate_hz),
            ("cameras", sorted(self.cameras), sorted(profile.cameras)),
            ("state", self.state_names, profile.state_names),
            ("action", self.action_names, profile.action_names),
        ):
            if trained != given:
                raise PaveError(
                    f"{origin}: trained for the profile {self.robot} with {what} {trained}, "
                    f"but the profile {profile.name} has {given}"
                )

    def posture_mismatch(self, name: str, task: Task) -> str:
        """Return why a robot in this task's posture would not see what the actor was trained on, or an empty string."""
        if name not in self.tasks:
            # If it lists no task, the training episodes had free text for a task, and no posture to compare.
            return f"it was trained on the task {' and '.join(self.tasks)}, not {name}" if self.tasks else ""
        trained = self.tasks[name]
        for joint, angle_rad in trained.posture.items():
            if joint not in task.posture or not math.isclose(task.posture[joint], angle_rad, abs_tol=1e-3):
                return (
                    f"it was trained with {joint} at {angle_rad:g} rad, but the profile has {task.posture.get(joint)}"
                )
        if trained.posture and task.posture_tolerance_rad > trained.posture_tolerance_rad:
            return (
                f"it was trained within {trained.posture_tolerance_rad:g} rad of the posture; the profile allows more"
            )
        return ""


class Interface(RobotInterface):
    """An actor's inputs and outputs, and how they are encoded and normalised."""

    image_size_px: PositiveInt
    prompt: PromptFormat
    state_normaliser: Normaliser
    action_normaliser: Normaliser
    guidance: NonNegativeFloat | None = None
    """The guidance scale in deployment: 0 is the negative condition, 1 the positive, and more extrapolates.

    It is None unless the decoder takes the condition. If the decoder takes it, the prompt does not state it.
    """

    def in_prompt(self, condition: Condition) -> Condition:
        """Return the condition that the prompt states when the actor is asked for this one."""
        return condition if self.guidance is None else Condition.NULL

    def condition_weights(self, condition: Condition) -> tuple[float, ...] | None:
        """Return the weight of each of `CONDITIONS` in the decoder. Only the positive condition is guided."""
        if self.guidance is None:
            return None
        if condition == Condition.POSITIVE:
            return guidance_weights(self.guidance)
        return tuple(float(each == condition) for each in CONDITIONS)


class Lineage(Model):
    """Where an actor came from."""

    round: int
    preset: str
    platforms: tuple[Platform, ...]
    """The platforms that the actor's training episodes ran on."""
    instructions: tuple[str, ...]
    parent_actor: str
    """The digest of the actor that it started from; empty for a base actor."""
    inputs_key: str
    """The hash of the episodes, labels and settings that trained it."""
    seed: int = 0


class Manifest(Stored):
    """The contents of `bundle.json`."""

    NEWEST_VERSION: ClassVar[int] = 3
    format_version: int = 3
    """Version 3 added `interface.guidance`, with its input to the graph, and fp16. Version 2 needs no migration."""
    policy_id: str
    interface: Interface
    lineage: Lineage
    sha256: dict[str, str]
    """The SHA-256 of each of the bundle's other files, by file name."""


def read_manifest(bundle: Path, check_files: bool = True) -> Manifest:
    """Read a bundle's manifest. With `check_files`, also check that its files are unchanged since the export."""
    if not (bundle / MANIFEST).is_file():
        raise PaveError(f"{bundle}: not a policy bundle, for it has no {MANIFEST}; `pave export` makes one")
    manifest = read_json(Manifest, bundle / MANIFEST)
    if manifest.format_version == 1:
        raise PaveError(f"{bundle}: holds a graph from before the first release; `pave export` writes it anew")
    for name in sorted({*_FILES, *manifest.sha256}) if check_files else ():
        if not (bundle / name).is_file():
            raise PaveError(f"{bundle / name}: missing from the bundle; copy the whole folder again")
        if file_digest(bundle / name) != manifest.sha256.get(name):
            raise PaveError(f"{bundle / name}: changed or cut since the export; copy the bundle again")
    return manifest
