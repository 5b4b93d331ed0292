"""The inputs of a decision: the rounds, their blind evaluations, the platform, and the policy in use."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pave_control.state_folder import StateFolder, default_path
from pave_core.episode import Platform
from pave_core.errors import PaveError, choices_hint
from pave_core.seeds import Split
from pave_ops.evaluation.plan import PLAN
from pave_ops.promotion.history import Promotions
from pave_train.report.evaluations import Planned, planned_evaluation
from pave_train.report.rounds import RoundResults, read_or_note
from pave_train.workspace.folders import Workspace


class BlindEvaluations(NamedTuple):
    """All of a workspace's blind evaluations, in order of name."""

    readable: list[Planned]
    unreadable: list[Path]


@dataclass(frozen=True)
class Situation:
    """Everything that the decision to promote a round depends on."""

    workspace: Workspace
    split: Split
    platform: Platform
    rounds: Mapping[int, RoundResults]
    planned: Sequence[Planned]
    """The readable blind evaluations on `platform`, the newest first."""
    unreadable_evaluations: Sequence[Path]
    in_use: str
    """The id of the policy that the robot uses, or empty if that is not known."""


def read_planned(workspace: Workspace, rounds: Mapping[int, RoundResults], faults: list[str]) -> BlindEvaluations:
    """Read a workspace's blind evaluations. What is damaged is named in `faults`."""
    numbers = {each.actor.policy_id: number for number, each in rounds.items()}
    found = BlindEvaluations([], [])
    for plan in sorted(workspace.evaluations.glob(f"*/{PLAN}")):
        try:
            found.readable.append(planned_evaluation(plan.parent, numbers))
        except PaveError as error:
            faults.append(str(error))
            found.unreadable.append(plan.parent)
    return found


def situation_of(
    workspace: Workspace,
    split: Split,
    rounds: Mapping[int, RoundResults],
    evaluations: BlindEvaluations,
    against: int | None,
    faults: list[str],
) -> Situation:
    """Gather a workspace's situation. `against` is the round in use, if the user has named it."""
    if against is not None and against not in rounds:
        hint = choices_hint(str(against), map(str, rounds))
        raise PaveError(f"{workspace.path}: has no round {against} with an actor that can be read; {hint}")
    # A policy that has learnt from hardware is meant for hardware, where the twin's trials do not count.
    on_hardware = any(Platform.HARDWARE in each.actor.lineage.platforms for each in rounds.values())
    platform = Platform.HARDWARE if on_hardware else Platform.TWIN
    on_platform = [each for each in evaluations.readable if each.platform == platform]
    return Situation(
        workspace=workspace,
        split=split,
        platform=platform,
        rounds=rounds,
        planned=sorted(on_platform, key=lambda each: each.last_start_s, reverse=True),
        unreadable_evaluations=evaluations.unreadable,
        in_use=_promoted(platform, faults) if against is None else rounds[against].actor.policy_id,
    )


def _promoted(platform: Platform, faults: list[str]) -> str:
    """Return the id of the policy that this computer's launch file uses, or an empty string."""
    record = read_or_note(faults, Promotions(StateFolder(default_path(platform))).read)
    return record.present.policy_id if record and record.present else ""
