"""With only a pullback, outputs are compared in weighted sums."""

import numpy as np
import pytest
from probes import Doubles

import adcheck
from adcheck.checking.claim import weightings


def members(noise, apart=False):
    found = weightings(np.array(noise), Doubles(len(noise)), np.random.default_rng(0), apart)
    return sorted(np.flatnonzero(weights).tolist() for weights in found)


def test_each_output_weighs_about_the_same_in_units_of_its_noise():
    noise = np.geomspace(1e-40, 1e10, 9)
    (weights,) = weightings(noise, Doubles(9), np.random.default_rng(0))
    assert np.abs(weights * noise).max() < 2 * np.abs(weights * noise).min()


def test_outputs_too_far_apart_for_one_cotangent_get_several():
    assert members([1e-200, 1, 1e-201, 1e-3]) == [[0, 2], [1, 3]]


def test_an_output_that_was_not_measured_is_in_no_sum():
    assert members([1, np.inf, 1]) == [[0, 2]]


def test_kinked_outputs_share_no_sum_with_smooth_ones():
    assert members([1.0, 1, 1], apart=np.array([False, True, False])) == [[0, 2], [1]]


@pytest.mark.parametrize("seed", range(3))
def test_a_quiet_output_is_not_buried_by_loud_ones(seed):
    units, slip = np.append(np.full(19, 1e15), 1), np.append(np.ones(19), 1.01)
    result = adcheck.check(
        lambda x: units * np.exp(x), 0.3, vjp=lambda x, dy: dy @ (slip * units) * np.exp(x), seed=seed
    )
    assert [each.output_index for each in result.mismatches] == [(19,)]
