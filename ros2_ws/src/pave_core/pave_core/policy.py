"""A bundle at work: from an observation and an instruction to a chunk of actions."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, models

from pave_core import bundle
from pave_core.arrays import Floats
from pave_core.episode import Condition
from pave_core.errors import InvalidFrameError, PaveError, choices_hint
from pave_core.images import preprocess_image
from pave_core.observation import Observation
from pave_core.profile import Profile
from pave_core.prompt import Prompt
from pave_core.runtimes import GraphInputs, load_runtime

REFERENCE_TOLERANCE = 0.005
"""The most that a runtime may differ from PyTorch, as a share of each action's half range."""


def graph_inputs(
    interface: bundle.Interface, images: Mapping[str, bytes], state: Floats, prompt: Prompt, noise: Floats
) -> GraphInputs:
    """Prepare one call from encoded images by camera, a state in the robot's units, and noise [horizon, actions]."""
    pixels = []
    for camera in interface.cameras:
        try:
            pixels.append(preprocess_image(images[camera], interface.image_size_px))
        except InvalidFrameError as error:
            raise InvalidFrameError(f"camera {camera}: {error}") from None
    return GraphInputs(
        images=np.stack(pixels)[None].astype(np.float32),
        state=interface.state_normaliser.bounded(state)[0][None].astype(np.float32),
        token_ids=prompt.token_ids[None],
        placeholder_index=prompt.placeholder_index[None],
        noise=noise[None].astype(np.float32),
    )


class Policy:
    """A loaded bundle that has reproduced its reference outputs, which also warms it up."""

    def __init__(self, path: Path, profile: Profile | None = None, runtime: str = "onnx") -> None:
        """Load a bundle. Given a `profile`, refuse a bundle that was trained for another kind of robot."""
        self.manifest = bundle.read_manifest(path)
        self.interface = self.manifest.interface
        self.id = self.manifest.policy_id
        if profile is not None:
            self.interface.check(profile, path)
        self._tokenizer = Tokenizer.from_file(str(path / bundle.TOKENIZER))
        self._runtime = load_runtime(runtime, path)
        self.reference_error = self._miss(path / bundle.REFERENCE)
        if not self.reference_error <= REFERENCE_TOLERANCE:
            raise PaveError(
                f"{path}: the {runtime} runtime misses the reference actions by {self.reference_error:.3g} "
                f"of their half range; the limit is {REFERENCE_TOLERANCE}"
            )

    def prompt(self, instruction: str, condition: Condition = Condition.POSITIVE) -> Prompt:
        """Tokenise an instruction, or raise `PaveError` if this policy cannot take it."""
        prompt = self.interface.prompt.encode(self._tokenizer, instruction, condition)
        # A vocabulary made from the training data brings no knowledge of language, so a new sentence is a guess.
        if isinstance(self._tokenizer.model, models.WordLevel):
            known = self.manifest.lineage.instructions
            if instruction.lower().split() not in [text.lower().split() for text in known]:
                raise PaveError(f"the policy was not trained on {instruction!r}; {choices_hint(instruction, known)}")
        return prompt

    def act(
        self,
        observation: Observation,
        instruction: str,
        rng: np.random.Generator,
        condition: Condition = Condition.POSITIVE,
    ) -> Floats:
        """The next actions [horizon, action size], in the robot's units. Other conditions are for evaluation only."""
        noise = rng.standard_normal((self.interface.horizon, len(self.interface.action_names)))
        return self._run(observation.images, observation.state, self.prompt(instruction, condition), noise)

    def _run(self, images: Mapping[str, bytes], state: Floats, prompt: Prompt, noise: Floats) -> Floats:
        normalised = self._runtime.run(graph_inputs(self.interface, images, state, prompt, noise))[0]
        return self.interface.action_normaliser.restore(normalised)

    def _miss(self, path: Path) -> float:
        misses = []
        with np.load(path) as reference:
            for i, instruction in enumerate(reference["instructions"]):
                images = {camera: reference[f"image/{i}/{camera}"].tobytes() for camera in self.interface.cameras}
                actions = self._run(
                    images, reference["states"][i], self.prompt(str(instruction)), reference["noise"][i]
                )
                misses.append(np.abs(actions - reference["actions"][i]) / self.interface.action_normaliser.half_range)
        return float(np.max(misses))
