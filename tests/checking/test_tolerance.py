"""The tolerance belongs to each entry."""

import numpy as np
import pytest
from families import chain, planted, poisson

import adcheck


@pytest.mark.parametrize(("error", "status"), [(3e-7, "pass"), (4e-6, "fail")])
def test_the_default_tolerance_is_about_one_in_a_million(error, status):
    f, gradient, x = poisson(np.random.default_rng(0))
    assert adcheck.check(f, x, gradient=planted(gradient, 1 + error, None)).status == status


@pytest.mark.parametrize(
    ("tolerance", "status"), [({"rtol": 0.05}, "pass"), ({"rtol": 0.01}, "fail"), ({"atol": 10}, "pass")]
)
def test_a_given_tolerance_holds_for_each_entry(tolerance, status):
    f, gradient, x = chain(np.random.default_rng(0), 200)
    assert adcheck.check(f, x, gradient=planted(gradient, 1.02, None), tolerance=tolerance).status == status


def test_a_nearly_right_derivative_gets_advice_on_tolerance():
    x = np.array([0.1, -0.4, 0.6])
    result = adcheck.check(np.exp, x, derivative=lambda x: (np.exp(x + 1e-5) - np.exp(x)) / 1e-5)
    assert result.status == "fail" and "tolerance" in result.checks[0].notes[0]
