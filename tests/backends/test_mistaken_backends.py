"""A backend's own mistakes are named, and never pass."""

import numpy as np
import pytest

import adcheck
from adcheck.backends import registry
from adcheck.backends.base import Backend, Derivative
from adcheck.backends.registration import Registration

X = np.array([0.5, -1.0, 2.0])


@pytest.fixture
def checked(monkeypatch):
    def check(claim, names=("jvp",), **keywords):
        class Own(Backend):
            derivatives = names

            def linearize(self, derivative, values, output):
                return claim(*values)

        class OwnRegistration(Registration):
            name = "own"

            def backend_class(self):
                return Own

        monkeypatch.setitem(registry._loaded, "own", OwnRegistration())
        return adcheck.check(lambda x: np.sin(x).sum(), X, backends=["reverse", "own"], **keywords)

    return check


def both_products(factor):
    return lambda x: Derivative(lambda seeds: [seeds[0] * np.cos(x)], lambda v: [factor * v[0] @ np.cos(x)])


def test_both_products_are_checked(checked):
    assert [checked(both_products(factor)).status for factor in (1, 3)] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("claim", "keywords", "cause"),
    [
        (both_products(1), {"names": ()}, "`derivatives`"),
        (both_products(1), {"names": "jvp"}, "`derivatives`"),
        (both_products(1), {"order": 2}, "no second derivatives"),
        (lambda x: Derivative(), {}, "neither `pull` nor `push`"),
        (lambda x: Derivative(lambda seeds: seeds[0] * np.cos(x)), {}, "must return a list"),
    ],
)
def test_the_mistake_is_named(checked, claim, keywords, cause):
    result = checked(claim, **keywords)
    assert result.status == "error" and cause in result.message
