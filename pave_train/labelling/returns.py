"""Rewards, returns (Equation 9), advantages (Equation 11) and the choice of positives."""

from __future__ import annotations

import math

import numpy as np

from pave_core.arrays import Bools, Floats
from pave_core.episode import EventKind, Kind, Outcome, Source
from pave_core.errors import PaveError
from pave_train.data.dataset import Episode
from pave_train.presets import Preset


def rewards(length: int, succeeded: bool, step_limit: int, charge_early_failure: bool) -> Floats:
    """Return each frame's reward [length], divided by C = 2 M, where M is the step limit.

    By the paper's rule a failure at step 10 scores far above one at the limit, so the chunks that cause a safety stop
    would be labelled positive. `charge_early_failure` adds the unused steps to the penalty.
    """
    raw = np.full(length, -1.0)
    raw[-1] = 0 if succeeded else -step_limit - (step_limit - length) * charge_early_failure
    return np.asarray(raw / (2 * step_limit))


def episode_rewards(episode: Episode, preset: Preset) -> Floats:
    """Return an episode's normalised rewards [L]. They are meaningful only if its outcome is known."""
    facts = episode.facts
    # A person may take longer than a policy is allowed.
    least_limit = 1 if facts.kind == Kind.DEMONSTRATION else len(episode)
    if facts.step_limit < least_limit:
        raise PaveError(f"{episode.path}: its task has no step limit of {len(episode)} or more; set one in the profile")
    return rewards(len(episode), facts.outcome == Outcome.SUCCESS, facts.step_limit, preset.critic.charge_early_failure)


def returns(reward: Floats) -> Floats:
    """Return the value targets y_t [length]: the sum of the rewards from each frame on, clipped to [-1, 0]."""
    return np.cumsum(reward[::-1])[::-1].clip(-1, 0)


def takeover_frames(episode: Episode) -> set[int]:
    """Return the first frame after each takeover from a policy, even one that left no frame of its own."""
    if episode.facts.kind == Kind.DEMONSTRATION:
        return set()
    helped = episode.source == Source.CORRECTION
    frames = {event.frame for event in episode.events if event.kind == EventKind.TAKEOVER}
    return frames | set(np.flatnonzero(np.diff(helped.astype(int), prepend=0) > 0).tolist())


def value_targets(episode: Episode, preset: Preset) -> tuple[Floats, Bools]:
    """Return each frame's value target [L], and a mask [L] of the targets that `critic.rescues` keeps.

    No scored chunk reaches past a takeover, so a treatment changes advantages only through the critic's values.
    """
    target = returns(episode_rewards(episode, preset))
    kept = np.ones(len(episode), bool)
    helped = episode.source == Source.CORRECTION
    if preset.critic.rescues != "observed":
        kept &= ~helped
        for frame in sorted(takeover_frames(episode) - {0}, reverse=True):
            failed = rewards(frame, False, episode.facts.step_limit, preset.critic.charge_early_failure)
            target[:frame] = returns(failed)
            kept[:frame] &= preset.critic.rescues == "failure"
    return target, kept


def advantages(reward: Floats, value: Floats, horizon: int) -> Floats:
    """Return each frame's `horizon`-step advantage [length]. A chunk that ends the episode does not bootstrap."""
    reached = np.minimum(np.arange(len(reward)) + horizon, len(reward))
    earned = np.concatenate([[0], np.cumsum(reward)])
    return np.asarray(earned[reached] - earned[:-1] + np.append(value, 0)[reached] - value)


def top_share(advantage: Floats, share: float) -> Bools:
    """Mark the best floor(share * n + 0.5) of n scores. Of equal scores, the earlier wins."""
    positive = np.zeros(len(advantage), bool)
    positive[np.argsort(-advantage, kind="stable")[: math.floor(share * len(advantage) + 0.5)]] = True
    return positive
