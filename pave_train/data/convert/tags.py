"""What a PAVE bag says of itself, and a user must say of any other recording."""

from __future__ import annotations

import uuid
from collections.abc import Container
from typing import Literal

from pydantic import NonNegativeInt

from pave_core.episode import EpisodeFacts, Kind, Outcome, Platform
from pave_core.io.files import Model
from pave_core.profile import Name, Profile


def missing_options(given: Container[str], needed: tuple[str, ...] = ("task", "source", "outcome")) -> str:
    """Name the `needed` options that were not given, as in `--source and --outcome`; empty if all were."""
    return " and ".join(f"--{name}" for name in needed if name not in given)


class Tags(Model):
    """The options `--task`, `--source`, `--outcome`, `--instruction` and `--round`."""

    task: Name
    """A task of the profile, which gives the step limit and posture, or any other text."""
    source: Literal["demonstration", "policy"]
    outcome: Literal["success", "failure", "unknown"]
    instruction: str = ""
    """The words that the policy is given; `task` if empty."""
    round: NonNegativeInt = 0

    def facts(self, content_key: str, profile: Profile) -> EpisodeFacts:
        """Return the facts of an episode that has these tags.

        Its id comes from `content_key`, a hash of the content, so that a renamed, split or recompressed copy of the
        recording gets the same id.
        """
        return EpisodeFacts(
            id=str(uuid.uuid5(uuid.NAMESPACE_OID, content_key)),
            kind=Kind.DEMONSTRATION if self.source == "demonstration" else Kind.ROLLOUT,
            task=self.task,
            instruction=self.instruction or self.task,
            round=self.round,
            platform=Platform.HARDWARE,
            step_limit=profile.tasks[self.task].step_limit if self.task in profile.tasks else 0,
            ended=True,
            outcome=Outcome(self.outcome),
        )
