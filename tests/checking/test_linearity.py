"""A product must be linear in its tangent or cotangent."""

import numpy as np
import pytest

import adcheck

X = np.array([0.7, 0.0, -1.4])


@pytest.mark.parametrize(
    "vjp",
    [
        lambda x, dy: 2 * x,
        lambda x, dy: 2 * x * abs(dy),
        lambda x, dy: 2 * x * max(dy, 0),
        lambda x, dy: 2 * x * dy**2,
    ],
)
@pytest.mark.parametrize("seed", range(4))
def test_a_pullback_that_is_right_only_for_some_cotangents_fails(vjp, seed):
    assert adcheck.check(lambda x: x @ x, X, vjp=vjp, seed=seed).status == "fail"


@pytest.mark.parametrize("jvp", [lambda x, v: np.cos(x), lambda x, v: np.cos(x) * abs(v)])
@pytest.mark.parametrize("seed", range(4))
def test_a_jvp_that_is_right_only_for_some_tangents_fails(jvp, seed):
    assert adcheck.check(np.sin, 0.4, jvp=jvp, seed=seed).status == "fail"


def test_a_pullback_that_ignores_its_cotangent_is_named():
    assert "ignores its cotangent" in adcheck.check(np.exp, X, vjp=lambda x, dy: np.exp(x)).message
