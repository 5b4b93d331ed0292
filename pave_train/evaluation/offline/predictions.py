"""Asking a policy for chunks at held-out frames: as they were recorded, and with one input changed at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pave_core.arrays import Floats
from pave_core.episode import Condition
from pave_core.io.progress import track
from pave_core.policy import Policy
from pave_train.evaluation.offline.frames import Demonstrations, Frame

_PROBE_EVERY = 4
"""The spread and the condition are measured on one frame in this many."""
_NOISES = 4


@dataclass(frozen=True)
class Predictions:
    """A policy's chunks [n, horizon, action size] at the held-out frames, in the robot's units.

    All chunks of one frame are sampled from the same noise, except those in `redrawn`.
    """

    own: Floats
    other_images: Floats | None
    other_instruction: Floats | None
    redrawn: Floats
    """Chunks from several noises [probed frames, noises, horizon, action size]. The first noise is that of `own`."""
    negative: Floats | None
    """Chunks under the negative condition [probed frames, horizon, action size]. None if no labels trained it."""


def predict(policy: Policy, demonstrations: Demonstrations, frames: Sequence[Frame], labelled: bool) -> Predictions:
    """Run the policy, at most four times a frame on average. The same frames always get the same noise.

    `labelled` says whether it has been trained on negative chunks, without which that condition means nothing.
    """
    cameras = policy.interface.cameras
    own = []
    other_images = []
    other_instruction = []
    redrawn = []
    negative = []
    title = f"Round {policy.manifest.lineage.round}: held-out frames"
    for index, frame in enumerate(track(frames, title, len(frames))):
        observation = frame.observation(cameras)
        instruction = frame.episode.facts.instruction
        own.append(policy.act(observation, instruction, _noise(index)))

        choices = np.random.default_rng([1, index])
        elsewhere = demonstrations.elsewhere(frame, choices)
        if elsewhere:
            other_images.append(policy.act(frame.observation(cameras, elsewhere), instruction, _noise(index)))
        known = policy.manifest.lineage.instructions
        others = [text for text in known if text.lower().split() != instruction.lower().split()]
        if others:
            other_instruction.append(policy.act(observation, others[choices.integers(len(others))], _noise(index)))

        if index % _PROBE_EVERY == 0:
            again = [policy.act(observation, instruction, _noise(index, draw)) for draw in range(1, _NOISES)]
            redrawn.append([own[-1], *again])
            if labelled:
                negative.append(policy.act(observation, instruction, _noise(index), Condition.NEGATIVE))
    return Predictions(
        own=np.array(own),
        other_images=np.array(other_images) if len(other_images) == len(own) else None,
        other_instruction=np.array(other_instruction) if len(other_instruction) == len(own) else None,
        redrawn=np.array(redrawn),
        negative=np.array(negative) if labelled else None,
    )


def _noise(index: int, draw: int = 0) -> np.random.Generator:
    return np.random.default_rng([0, index, draw])
