"""Bounds, and inputs or outputs that are not finite."""

import numpy as np
import pytest
from families import planted

import adcheck

X = np.array([0.7, 0.0, -1.4])


@pytest.mark.parametrize("x", [[0.0, 0.5, 1.0], [1e-12, 0.5, 1 - 1e-12], [0.2, 0.4, 0.6]])
@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1.001, "fail"), (0, "fail")])
def test_bounds_are_never_crossed(x, factor, status):
    seen = []

    def exp(x):
        seen.append(x.copy())
        return np.exp(x)

    result = adcheck.check(lambda x: exp(x).sum(), x, gradient=planted(exp, factor, 0), bounds=(0, 1))
    assert result.status == status
    assert np.min(seen) >= 0 and np.max(seen) <= 1


def test_an_input_outside_its_bounds_is_an_error():
    result = adcheck.check(np.sum, X, gradient=np.ones_like, bounds=(0, None))
    assert result.status == "error"
    assert "x[2] is -1.4, outside its bounds" in result.message.replace("a[", "x[")


def test_outputs_that_stay_infinite_are_left_out_and_nan_ones_are_not():
    def masked(fill):
        return lambda x: np.where([True, False, True], np.exp(x), fill)

    (check, _) = adcheck.check(masked(-np.inf), X).checks
    assert check.status == "pass" and "infinite" in check.notes[0]
    assert adcheck.check(masked(np.nan), X).status == "inconclusive"


def test_inputs_that_are_not_finite_are_left_out():
    result = adcheck.check(lambda x: np.sum(np.exp(x)), np.array([0.5, -np.inf]))
    assert result.status == "pass" and "not finite" in result.checks[0].notes[0]
