import numpy as np
import pytest
from probes import probe_of

from adcheck.differences.numeric_gradient import NumericGradient

X = np.array([0.0, 0.4, 30.0])


def test_it_is_the_gradient_of_the_weighted_sum_near_the_point():
    weights = np.array([1.5, -2.0, 0.5])
    gradient = NumericGradient(probe_of(np.sin, X), weights)
    assert gradient(X + 1e-3) == pytest.approx(weights * np.cos(X + 1e-3), rel=1e-8)


def test_it_steps_inwards_at_a_bound_and_is_nan_beyond_it():
    gradient = NumericGradient(probe_of(np.sin, X, low=0, high=30), np.ones(3))
    assert gradient(X) == pytest.approx(np.cos(X), rel=1e-6)
    assert np.isnan(gradient(X + 1)).all()
