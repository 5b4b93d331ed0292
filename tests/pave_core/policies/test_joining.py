"""The laws of joining a chunk to committed actions that its policy knew nothing of."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pave_core.policies.joining import join_chunk, rotation_columns
from pave_core.profile import load_profile


@pytest.mark.parametrize("seed", range(20))
def test_a_gap_is_spread_over_the_blend_and_nothing_goes_beyond_what_was_asked(seed):
    rng = np.random.default_rng(seed)
    delay = rng.integers(1, 6)
    blend = rng.integers(1, 6)
    chunk = rng.normal(0, 0.1, (12, 4)).cumsum(axis=0)
    committed = chunk[:delay] + rng.normal(0, 1, 4)
    joined = join_chunk(chunk, committed, blend)

    assert np.array_equal(joined[:delay], committed)
    assert np.array_equal(joined[delay + blend :], chunk[delay + blend :])
    gap = np.abs(committed[-1] - chunk[delay - 1])
    own_steps = np.abs(np.diff(chunk[delay - 1 :], axis=0))
    assert (np.abs(np.diff(joined[delay - 1 :], axis=0)) <= own_steps + gap / (blend + 1) + 1e-12).all()
    asked = np.vstack([committed[-1], chunk[delay:]])
    assert (joined[delay:] <= asked.max(axis=0)).all()
    assert (joined[delay:] >= asked.min(axis=0)).all()


def test_a_chunk_that_goes_on_from_the_committed_actions_is_left_as_it_is():
    chunk = np.random.default_rng(0).uniform(-1, 1, (10, 14))
    rotations = rotation_columns(load_profile("s1"))
    assert rotations == [slice(3, 6), slice(10, 13)]
    assert join_chunk(chunk, chunk[:4], 3, rotations) == pytest.approx(chunk, abs=1e-12)
    assert np.array_equal(join_chunk(chunk, chunk[:0], 3, rotations), chunk)


def test_a_tool_that_points_down_turns_the_short_way_when_its_rotation_vector_changes_sign():
    committed = np.tile([np.pi - 0.05, 0, 0], (2, 1))
    chunk = np.tile([-(np.pi - 0.05), 0, 0], (8, 1))
    turns = Rotation.from_rotvec(join_chunk(chunk, committed, 4, [slice(0, 3)]))
    assert (turns[2:7] * turns[1:6].inv()).magnitude() == pytest.approx(0.1 / 5)
