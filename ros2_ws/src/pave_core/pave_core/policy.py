"""Running a bundle: from an observation and an instruction to a chunk of actions."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, models

from pave_core.arrays import Floats
from pave_core.bundle.manifest import REFERENCE, TOKENIZER, Manifest, read_manifest
from pave_core.bundle.prompt import Prompt
from pave_core.bundle.reference import Agreement, Case, ReferenceMiss, read_reference
from pave_core.episode import Condition
from pave_core.errors import PaveError, choices_hint
from pave_core.observation import Observation
from pave_core.profile import Profile
from pave_core.runtimes import AUTO, load_runtime
from pave_core.runtimes.inputs import GraphInputs, graph_inputs


def checked_prompt(
    manifest: Manifest, tokenizer: Tokenizer, instruction: str, condition: Condition = Condition.POSITIVE
) -> Prompt:
    """Tokenise an instruction as `Policy.prompt` does, for a bundle that is not loaded."""
    prompt = manifest.interface.prompt.encode(tokenizer, instruction, manifest.interface.in_prompt(condition))
    # A vocabulary made from the training data brings no knowledge of language, so a new sentence is a guess.
    if isinstance(tokenizer.model, models.WordLevel):
        known = manifest.lineage.instructions
        if instruction.lower().split() not in [text.lower().split() for text in known]:
            raise PaveError(f"the policy was not trained on {instruction!r}; {choices_hint(instruction, known)}")
    return prompt


class Policy:
    """A loaded bundle that has reproduced its reference outputs, which also warms it up."""

    def __init__(
        self,
        path: Path,
        profile: Profile | None = None,
        runtime: str = AUTO,
        precision: str | None = None,
    ) -> None:
        """Load a bundle, or raise `ReferenceMiss`. Given a `profile`, refuse one trained for another kind of robot."""
        self.manifest = read_manifest(path)
        self.interface = self.manifest.interface
        self.id = self.manifest.policy_id
        if profile is not None:
            self.interface.check(profile, path)
        self._tokenizer = Tokenizer.from_file(str(path / TOKENIZER))
        self.reference = read_reference(path / REFERENCE, self.interface)
        self.runtime = load_runtime(runtime, path, self.manifest, precision)
        try:
            differences = np.array([self._actions(self.inputs_of(case)) - case.actions for case in self.reference])
            self.agreement = Agreement.of(differences, self.interface, self.runtime.precision)
            if not self.agreement.passed:
                miss = f"{self.runtime.description} misses the reference actions by {self.agreement}"
                raise ReferenceMiss(f"{path}: {miss}", self.agreement)
        except BaseException:
            self.close()
            raise

    @property
    def description(self) -> str:
        """A description of what runs where, for a log."""
        return self.runtime.description

    @property
    def verification(self) -> str:
        """One sentence on how the policy was checked, for a log."""
        return f"It is off its reference by {self.agreement}"

    def close(self) -> None:
        """Free the runtime's memory."""
        self.runtime.close()

    def prompt(self, instruction: str, condition: Condition = Condition.POSITIVE) -> Prompt:
        """Tokenise an instruction, or raise `PaveError` if this policy cannot take it."""
        return checked_prompt(self.manifest, self._tokenizer, instruction, condition)

    def act(
        self,
        observation: Observation,
        instruction: str,
        rng: np.random.Generator,
        condition: Condition = Condition.POSITIVE,
        committed: Floats | None = None,
    ) -> Floats:
        """Compute the next chunk of actions.

        Args:
            observation: What the robot sensed.
            instruction: The task, in words.
            rng: The source of the decoder's noise.
            condition: The condition to imitate. Any but the positive one is for evaluation only.
            committed: For real-time chunking, the actions that run while this chunk is computed, in the robot's
                units: [n, action size], or flattened row after row.

        Returns:
            The actions [horizon, action size], in the robot's units. They start with exactly `committed`.
        """
        interface = self.interface
        size = len(self.interface.action_names)
        committed = np.reshape([] if committed is None else committed, (-1, size))
        noise = rng.standard_normal((interface.horizon, size))
        prompt = self.prompt(instruction, condition)
        actions = self._actions(
            graph_inputs(interface, observation.images, observation.state, prompt, noise, committed, condition)
        )
        actions[: len(committed)] = committed
        return actions

    def inputs_of(self, case: Case) -> GraphInputs:
        """Return the runtime's inputs for one of the cases in `reference`."""
        prompt = self.prompt(case.instruction)
        return graph_inputs(self.interface, case.images, case.state, prompt, case.noise, case.committed)

    def _actions(self, inputs: GraphInputs) -> Floats:
        return self.interface.action_normaliser.restore(self.runtime.run(inputs)[0])
