import numpy as np
import pytest

from adcheck.differences.vectors import norm, random_weights, typical, weighted_sum


@pytest.mark.parametrize(("values", "median"), [([], 0), ([7], 7), ([9, 1, 4], 4), ([9, 1, 4, 6], 4)])
def test_typical_is_the_lower_median(values, median):
    assert typical(np.array(values, float)) == median


def test_typical_samples_the_whole_of_a_long_vector_and_leaves_it_unsorted():
    values = np.linspace(1, 0, 100_000)
    assert typical(values) == pytest.approx(0.5, abs=0.01) and values[0] == 1


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_the_norm_neither_overflows_nor_underflows(scale):
    assert norm(scale * np.array([3, -4])) / scale == pytest.approx(5)


def test_the_norm_of_nothing_of_zeros_and_of_infinity():
    assert [norm(np.array(values)) for values in ([], [0.0], [1, -np.inf])] == [0, 0, np.inf]


def test_random_weights_have_both_signs_and_stay_away_from_one():
    weights = random_weights(np.random.default_rng(0), 2000)
    assert 1.1 <= np.abs(weights).min() < np.abs(weights).max() <= 2
    assert np.mean(weights > 0) == pytest.approx(0.5, abs=0.05)


def test_a_nan_spoils_a_weighted_sum_only_if_it_has_weight():
    values = np.array([3, np.nan])
    assert weighted_sum(np.array([2.0, 0]), values) == 6
    assert np.isnan(weighted_sum(np.array([2.0, 1]), values))
