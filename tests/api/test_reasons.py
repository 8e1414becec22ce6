"""A check says why it has its status, as data."""

import numpy as np
import pytest

import adcheck

X = np.array([1.0, 2.0])


def promises_too_much(x):
    with adcheck.inbounds():
        return x[5]


@pytest.mark.parametrize(
    ("function", "keywords", "reason"),
    [
        (np.sin, {}, ""),
        (lambda x: 1 / 0, {}, "raised"),
        (lambda x: None, {}, "invalid problem"),
        (np.sum, {"gradient": lambda x: np.ones(3)}, "invalid tangent"),
        (promises_too_much, {}, "broken promise"),
        (np.sum, {"expect": {"value": 4.0}}, "unexpected value"),
        (np.sum, {"expect": {"gradient": X}}, "unexpected gradient"),
        (np.sum, {"expect": {"rules": "mine"}}, "rule did not run"),
        (np.sum, {"expect": {"raises": KeyError}}, "did not raise"),
        (lambda x: {}[0], {"expect": {"raises": KeyError}}, "raised as expected"),
    ],
)
def test_the_reason(function, keywords, reason):
    assert adcheck.check(function, X, **keywords).checks[0].reason == reason
