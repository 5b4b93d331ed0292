"""Which bundle a robot's launch file uses, and those that it used before.

Each is a copy in the robot's state folder, so that training or exporting again cannot change what is deployed. For a
policy that runs elsewhere, its policy file is copied with its id, so that a server which has changed since is refused.
"""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import AwareDatetime, Field

from pave_control.state_folder import StateFolder
from pave_core.errors import PaveError
from pave_core.evidence.trials import TrialRow
from pave_core.io.files import Model, Stored, atomic, key_of, locked, read_json, user_name, write_json
from pave_core.policies.finding import find_policy
from pave_core.policies.protocol import PolicySource

KEPT = 5
"""The number of bundles that are kept: the present one, and those that a rollback can reach."""


class Promoted(Model):
    """One bundle that was promoted."""

    policy_id: str
    folder: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
    """The name of the folder that holds the bundle's copy, beside `promoted.json`."""
    source: str
    trials: tuple[TrialRow, ...]
    """The trials on which the bundle was promoted. The next candidate may be compared against them."""


class Candidate(NamedTuple):
    """A policy that is to be promoted."""

    source: PolicySource
    policy_id: str
    robot: str
    """The profile that the policy was checked against; empty if it names its own."""


class Decision(Model):
    """One promotion or rollback."""

    time: AwareDatetime
    user: str
    policy_id: str
    """The policy in use after the decision; empty for none."""
    note: str


class Record(Stored):
    """The contents of `promoted.json`. The launch file uses the last of `bundles`."""

    bundles: tuple[Promoted, ...] = ()
    decisions: tuple[Decision, ...] = ()

    @property
    def present(self) -> Promoted | None:
        """The bundle in use, or None if there is none."""
        return self.bundles[-1] if self.bundles else None


class Promotions:
    """One robot's promoted bundles, and the record of its promotions and rollbacks."""

    def __init__(self, state: StateFolder) -> None:
        self._state = state
        self.folder = state.policies
        self._file = self.folder / "promoted.json"

    def in_use(self) -> Path | None:
        """Return the folder of the bundle that a launch uses, or None if none is promoted."""
        present = self.read().present
        return self.folder / present.folder if present else None

    def read(self) -> Record:
        """Read the record, which is empty before the first promotion."""
        return read_json(Record, self._file) if self._file.exists() else Record()

    @contextmanager
    def deciding(self) -> Iterator[Record]:
        """Lock the record and yield it, so that the bundle that was shown to the user is the one that is replaced."""
        self._state.prepare()
        self.folder.mkdir(exist_ok=True)
        with locked(self.folder, "another promotion is under way"):
            yield self.read()

    def promote(self, candidate: Candidate, trials: Sequence[TrialRow], note: str) -> None:
        """Copy a policy, check the copy, and only then put it in use."""
        record = self.read()
        self._write(record, (*record.bundles, self._copy(candidate, trials))[-KEPT:], note)

    def renew(self, candidate: Candidate) -> bool:
        """Replace the copy of the present policy if it is damaged or differs. Return whether it was replaced."""
        record = self.read()
        *earlier, present = record.bundles
        with suppress(PaveError):
            copy = find_policy(self.folder / present.folder)
            copy.check_files()
            if copy.contents_key == candidate.source.contents_key and candidate.robot in ("", copy.robot):
                return False
        self._write(record, (*earlier, self._copy(candidate, present.trials)), "its copy was renewed")
        return True

    def _copy(self, candidate: Candidate, trials: Sequence[TrialRow]) -> Promoted:
        source, policy_id, robot = candidate
        name = key_of(source.contents_key, policy_id, robot)
        with atomic(self.folder / name) as partial:
            partial.mkdir()
            source.copy_to(partial, policy_id, robot)
        return Promoted(policy_id=policy_id, folder=name, source=source.location, trials=tuple(trials))

    def roll_back(self) -> None:
        """Put the bundle before the present one in use again, or none if there is none."""
        record = self.read()
        present = record.present
        if present is None:
            raise PaveError(f"{self._state.path}: no bundle has been promoted, so there is nothing to roll back")
        for earlier in record.bundles[-2:-1]:
            find_policy(self.folder / earlier.folder).check_files()
        self._write(record, record.bundles[:-1], f"rolled back from {present.policy_id}")

    def _write(self, record: Record, bundles: tuple[Promoted, ...], note: str) -> None:
        user = user_name() or "unknown"
        policy_id = bundles[-1].policy_id if bundles else ""
        decision = Decision(time=datetime.now(timezone.utc), user=user, policy_id=policy_id, note=note)
        write_json(self._file, Record(bundles=bundles, decisions=(*record.decisions, decision)), durable=True)
        for name in {entry.folder for entry in record.bundles} - {entry.folder for entry in bundles}:
            shutil.rmtree(self.folder / name, ignore_errors=True)
