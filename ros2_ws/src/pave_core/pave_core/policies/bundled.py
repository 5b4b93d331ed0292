"""A bundle as a `PolicySource`."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

from tokenizers import Tokenizer

from pave_core.bundle.manifest import MANIFEST, TOKENIZER, read_manifest
from pave_core.errors import PaveError
from pave_core.io.files import key_of, sync
from pave_core.policies.protocol import LoadOptions, PolicyCard
from pave_core.policy import Policy, checked_prompt
from pave_core.profile import Profile


class BundleSource:
    """The folder that `pave export` wrote. `PolicySource` describes each method."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._manifest = read_manifest(folder, check_files=False)
        self.location = str(folder.absolute())
        self.robot = self._manifest.interface.robot
        self.contents_key = key_of(self._manifest)

    def check_files(self) -> None:
        read_manifest(self._folder)

    def describe(self, profile: Profile | None) -> PolicyCard:
        manifest = self._manifest
        if profile is not None:
            manifest.interface.check(profile, self._folder)
        return PolicyCard(
            policy_id=manifest.policy_id,
            interface=manifest.interface,
            round=manifest.lineage.round,
            training_seed=manifest.lineage.seed,
            platforms=manifest.lineage.platforms,
            probe_instruction=next(iter(manifest.lineage.instructions), ""),
            inputs_key=manifest.lineage.inputs_key,
        )

    def check_instructions(self, profile: Profile, instructions: Sequence[str]) -> None:
        tokenizer = Tokenizer.from_file(str(self._folder / TOKENIZER))
        try:
            for instruction in instructions:
                checked_prompt(self._manifest, tokenizer, instruction)
        except PaveError as error:
            raise PaveError(f"{self._folder}: {error}") from None

    def load(self, profile: Profile, options: LoadOptions) -> Policy:
        return Policy(self._folder, profile, options.runtime, options.precision)

    def copy_to(self, folder: Path, policy_id: str, robot: str) -> None:
        for name in (MANIFEST, *(Path(file).name for file in self._manifest.sha256)):
            sync(Path(shutil.copyfile(self._folder / name, folder / name)))
        sync(folder)
        if read_manifest(folder) != self._manifest:
            raise PaveError(f"{self._folder}: was exported again while it was being copied")
