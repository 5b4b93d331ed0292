"""A kind of policy of one's own: a model in the policy node's process, here one that repeats a recorded motion.

With this folder on PYTHONPATH, and a policy file that says

    kind: policy_kind:NearestFile
    recording: /data/motion.npz    # with `state` [frames, state size] and `action` [frames, action size]

it runs wherever a bundle does. PAVE adds the other keys of a policy file, checks every chunk and joins them.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.io.files import file_digest
from pave_core.policies.policy_file import Claims, PolicyFile, Request
from pave_core.profile import Profile

HORIZON = 10


class NearestFile(PolicyFile):
    """The keys that this kind adds to a policy file."""

    recording: Path

    def start(self, profile: Profile) -> Nearest:
        """Load the model."""
        return Nearest(self.recording)


class Nearest:
    """It has the `Backend` protocol, and goes on from the recorded frame whose state is nearest."""

    def __init__(self, recording: Path) -> None:
        try:
            with np.load(recording) as arrays:
                self._states: Floats = arrays["state"]
                self._actions: Floats = arrays["action"]
        except (OSError, ValueError, KeyError) as error:
            raise PaveError(f"{recording}: not a recording with a state and an action ({error})") from None
        self.claims = Claims(policy_id=f"nearest#{file_digest(recording)}", horizon=HORIZON)

    def infer(self, request: Request, timeout_s: float) -> Floats:
        """Return the next actions [HORIZON, action size]. At the recording's end, its last is repeated."""
        spread = self._states.std(axis=0) + 1e-3
        nearest = int(np.linalg.norm((self._states - request.state) / spread, axis=1).argmin())
        return self._actions[np.minimum(nearest + np.arange(HORIZON), len(self._actions) - 1)]

    def close(self) -> None:
        """It holds nothing that must be given back."""
