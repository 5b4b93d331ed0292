"""What the operator has set up. It is kept beside the bags, and its round follows from the policy."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from pave_console.messages import Settings
from pave_console.stack import Snapshot, Stack
from pave_core.episode import EpisodeFacts, Kind, Platform
from pave_core.errors import PaveError, reason
from pave_core.io.files import Stored, read_json, write_json
from pave_core.seeds import LAST_ROUND

CHOICES = ".console.json"
"""The name of the file of choices. It is hidden, so that nothing takes it for a bag or copies it as one."""
TARGETS = {Kind.DEMONSTRATION: 120, Kind.ROLLOUT: 50}
"""The default number of episodes to collect for each task, as in the paper."""


class Choices(Stored):
    """The contents of `.console.json`."""

    platform: Platform
    settings: Settings
    policy_id: str = ""
    """The policy that was loaded when the round was chosen."""

    def now(self, snapshot: Snapshot) -> Settings:
        """Return the settings that apply now. If the policy has changed, rollouts get the round that is due for it."""
        if self.settings.kind == "rollout" and snapshot.policy_id not in ("", self.policy_id):
            return self.settings.model_copy(update={"round": due_round(Kind.ROLLOUT, snapshot)})
        return self.settings


def due_round(kind: Kind, snapshot: Snapshot) -> int:
    """Return the round that new episodes belong to: 0 for demonstrations, N + 1 for rollouts of round N's policy."""
    return min(snapshot.policy_round + 1, LAST_ROUND) if kind == Kind.ROLLOUT else 0


def round_mismatch(settings: Settings, snapshot: Snapshot) -> str:
    """Return a warning if the chosen round is not the usual one for these episodes, or else an empty string."""
    due = due_round(Kind(settings.kind), snapshot)
    if settings.round == due:
        return ""
    if settings.kind == "demonstration":
        return f"Demonstrations are for round 0. These are for round {settings.round}, so no base actor learns them."
    if not snapshot.policy_id:
        return ""
    return f"The policy is round {snapshot.policy_round}'s, so its rollouts are for round {due}, not {settings.round}."


def usual_choices(stack: Stack, earlier: Iterable[EpisodeFacts]) -> Choices:
    """Return the choices that apply until the operator makes some.

    They are those of the first episode in `earlier` that fits this robot, or else the defaults.
    """
    tasks = stack.profile.tasks
    for facts in earlier:
        if facts.kind in TARGETS and facts.task in tasks and facts.platform == stack.platform:
            fields = facts.model_dump(mode="json", include={"kind", "task", "round"})
            fields["target"] = TARGETS[facts.kind]
            if stack.platform != Platform.TWIN:  # On the twin, the sentence was that of one layout.
                fields["instruction"] = facts.instruction
            return Choices(platform=stack.platform, settings=Settings().model_copy(update=fields))
    kind = Kind.ROLLOUT if stack.snapshot.policy_id else Kind.DEMONSTRATION
    fields = {"kind": kind.value, "task": next(iter(tasks), ""), "target": TARGETS[kind]}
    return Choices(platform=stack.platform, settings=Settings().model_copy(update=fields))


def read_choices(bags: Path, stack: Stack) -> Choices | None:
    """Read what was last chosen for a folder of bags, unless that was for another platform or an unknown task."""
    if not (bags / CHOICES).is_file():
        return None
    choices = read_json(Choices, bags / CHOICES)
    fits = choices.platform == stack.platform and choices.settings.task in stack.profile.tasks
    return choices if fits else None


def write_choices(bags: Path, choices: Choices) -> None:
    """Store the choices in a folder of bags, or raise `PaveError`."""
    # Only the recorder makes the folder, since it alone can tell when the folder's disk has been unplugged.
    if not bags.is_dir():
        raise PaveError(f"{bags}: there is no such folder on the console's computer")
    try:
        write_json(bags / CHOICES, choices)
    except OSError as error:
        raise PaveError(f"{bags / CHOICES}: cannot be written: {reason(error)}") from None
