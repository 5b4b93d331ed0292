"""The baseline that does not move: which command holds each action of a robot still."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pave_core.arrays import Bools, Floats
from pave_core.profile import Profile
from pave_train.data.dataset import Episode
from pave_train.evaluation.offline.grippers import gripper_columns

_RESPONSE_FRAMES = 2
"""A state shows a command's effect within about this many frames."""


def relative_actions(profile: Profile, demonstrations: Sequence[Episode]) -> Bools:
    """Return a mask [action size] of the actions that are changes or speeds, so that zero holds them still.

    All others are held by repeating the last command. A profile does not say which kind an action is. So one counts as
    relative if it is named like `dx` beside a state `x`, or if the state's change explains it better than the state.
    """
    relative = _follows_the_change(demonstrations)
    for column, name in enumerate(profile.action_names):
        if name not in profile.state_names and name.removeprefix("d") in profile.state_names:
            relative[column] = True
    relative[gripper_columns(profile)] = False
    return relative


def _follows_the_change(demonstrations: Sequence[Episode]) -> Bools:
    states = []
    changes = []
    actions = []
    for episode in demonstrations:
        t = np.arange(len(episode) - _RESPONSE_FRAMES)
        t = t[episode.valid[t] & (episode.segment[t] == episode.segment[t + _RESPONSE_FRAMES])]
        states.append(episode.state[t])
        changes.append(episode.state[t + _RESPONSE_FRAMES] - episode.state[t])
        actions.append(episode.action[t])
    action = np.concatenate(actions)
    if not len(action):
        return np.zeros(action.shape[1], bool)
    moves = np.ptp(action, axis=0) > 0
    by_change = _unexplained(action, np.concatenate(changes))
    by_state = _unexplained(action, np.concatenate(states))
    return np.asarray(moves & (by_change < by_state))


def _unexplained(targets: Floats, inputs: Floats) -> Floats:
    """Return the mean squared residual of each column of `targets` [n, k] after an affine fit to `inputs` [n, m]."""
    design = np.column_stack([inputs, np.ones(len(inputs))])
    weights = np.linalg.lstsq(design, targets, rcond=None)[0]
    return np.asarray(np.square(targets - design @ weights).mean(axis=0))
