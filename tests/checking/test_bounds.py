"""What a reading that agrees with the claim is allowed to show."""

import numpy as np
import pytest
from comparers import comparer_of, read

from adcheck.checking.bounds import bounds_from

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_a_gap_that_was_seen_is_part_of_the_bound():
    comparer = comparer_of(np.sum, [1, 1], lambda x: [1, 1 + 1e-7])
    assert bounds_from(comparer, [read(comparer, [1, 1])]).blur == pytest.approx([1e-7] * 2, rel=0.01)


def test_errors_that_cancel_along_one_direction_count_along_the_other():
    comparer = comparer_of(np.sum, [1, 1], lambda x: [1 + 1e-7, 1 - 1e-7])
    cancelled, added = read(comparer, [1, 1]), read(comparer, [1, -1])
    assert bounds_from(comparer, [cancelled]).blur.max() < 1e-9
    both = bounds_from(comparer, [cancelled, added])
    assert both.blur.min() > 1e-7 and both.faint_blur.min() > 1e-7


def test_at_a_minimum_the_entries_share_the_curvature_that_errors_count_against():
    def blur(direction):
        comparer = comparer_of(lambda x: 1e6 + x @ x, np.zeros(100), lambda x: 2 * x)
        comparer.moves[:] = 1e-6
        bounds = bounds_from(comparer, [read(comparer, direction)])
        assert bounds.is_stationary
        return bounds.blur.max()

    assert blur(np.ones(100)) == pytest.approx(blur([1]), rel=0.5)


def test_curvature_sharpens_no_bound_where_there_is_a_slope():
    comparer = comparer_of(lambda x: 1e6 + x @ x, [1, 1e-12], lambda x: 2 * x)
    assert bounds_from(comparer, [read(comparer, [1, 1])]).blur[1] > 1


def test_a_claim_of_zero_counts_against_the_other_slopes_where_those_are_small():
    comparer = comparer_of(lambda x: 1 + 1e-13 * x[0], [1, 1], lambda x: [1e-13, 0])
    comparer.moves[:] = 1e-13
    assert bounds_from(comparer, [read(comparer, [1, 1])]).blur[1] > 0.01


def test_a_claim_of_zero_that_was_seen_to_be_off_gets_no_bound():
    comparer = comparer_of(lambda x: x[0] + 1e-8 * x[1], [1, 1], lambda x: [1, 0])
    assert bounds_from(comparer, [read(comparer, [1], entries=[1])]).blur[0] > 1


def test_a_column_of_many_small_entries_is_not_bounded_as_if_it_were_one_large_one():
    def blur(products):
        matrix = np.random.default_rng(0).choice([-1.0, 1.0], (900, 10))
        comparer = comparer_of(lambda x: 1e6 + matrix @ x, np.ones(10), lambda x: matrix, products)
        return np.median(bounds_from(comparer, [read(comparer, np.ones(10))]).blur)

    assert blur(["pull"]) > blur(["push"])
