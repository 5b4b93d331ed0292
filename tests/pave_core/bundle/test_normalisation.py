import numpy as np
import pytest

from pave_core.bundle.normalisation import Normaliser

RNG = np.random.default_rng(0)
ROWS = np.column_stack([np.linspace(0, 100, 1001), 1.569 + RNG.uniform(-5e-4, 5e-4, 1001), np.zeros(1001)])


def test_percentiles_map_to_the_unit_range_and_extremes_are_kept():
    normalised = Normaliser.fit(ROWS).normalise(ROWS)[:, 0]
    assert normalised[[10, 990]] == pytest.approx([-1, 1])
    assert normalised[-1] > 1


def test_a_joint_that_never_moved_is_bounded_and_flagged_as_a_state_but_exact_as_an_action():
    normaliser, rows = Normaliser.fit(ROWS), np.array([[50, 0, 0.7], [50, 1.5695, 0]])
    bounded, flagged = normaliser.bounded(rows)
    assert bounded[0, 1:].tolist() == [-5, 5]
    assert abs(bounded[1, 1]) < 0.1
    assert flagged.tolist() == [True, False]
    assert normaliser.restore(normaliser.normalise(rows)) == pytest.approx(rows)
