"""Wrong claims about awkward functions fail."""

import numpy as np
import pytest

import adcheck

X = np.array([0.7, 0.0, -1.4])


def noisy(size, offset=0.0):
    rng = np.random.default_rng(3)
    return lambda x: offset + x @ x + size * rng.normal()


def tied(x):
    return (x == x.max()) * 1.0


WRONG = {
    "never moves": (lambda x: 2.0, lambda x: np.full(3, 1e-8), X),
    "beyond a kink's slopes": (lambda x: np.abs(x).sum(), lambda x: np.sign(x) + 1.2 * (x == 0), X),
    "right at a kink only": (lambda x: np.abs(x[1]), lambda x: 0 * x, X),
    "nan at a kink": (lambda x: np.abs(x).sum(), lambda x: x / np.abs(x), X),
    "tie counted twice": (np.max, tied, np.array([2.0, 2.0, 1.0])),
    "tie not counted": (np.max, lambda x: tied(x) * (tied(x).sum() == 1), np.array([2.0, 2.0, 1.0])),
    "wide tie counted many times": (np.max, tied, np.ones(60)),
    "one kink of many": (
        lambda x: np.abs(x).sum(),
        lambda x: np.sign(x) + 1.2 * (np.arange(99) == 7),
        np.zeros(99),
    ),
    "off at a minimum": (lambda x: 1 + x @ x, lambda x: 2 * x + 1e-7, np.zeros(3)),
    "straight through": (lambda x: np.sum(np.round(x)), np.ones_like, X),
    "straight through a fine grid": (lambda x: np.sum(np.round(x * 64) / 64), np.ones_like, X + 0.1),
    "straight through into a curve": (lambda x: np.sum(np.sin(np.round(x * 200) / 200)), np.cos, X + 0.101),
    "dropped in a cancellation": (lambda x: np.sum(np.exp(x) - 1), np.zeros_like, 1e-19 * X[:1]),
    "dropped far down a parabola": (lambda x: 1 + (1e25 * x[0] + 1) ** 2, np.zeros_like, np.zeros(1)),
    "dropped from a random function": (noisy(1e-9), np.zeros_like, X[:1]),
    "dropped at a noisy edge": (
        lambda x: float(np.float32(np.exp(x[0]))) + 0 * np.sqrt(x[0] - 0.6999999),
        np.zeros_like,
        X[:1],
    ),
    "wrong at one special value": (lambda x: np.sum(np.exp(x)), lambda x: np.exp(x) * (x != 0), X),
    "hidden by a huge slope": (lambda x: 1e6 * x[0] + x[2], lambda x: np.array([1e6, 0, 1.01]), X),
}


@pytest.mark.parametrize(("f", "gradient", "x"), WRONG.values(), ids=WRONG)
def test_what_is_wrong_fails(f, gradient, x):
    assert adcheck.check(f, x, gradient=gradient).status == "fail"


@pytest.mark.parametrize("side", [1, -1])
def test_a_claim_is_checked_on_each_side_of_a_kink(side):
    result = adcheck.check(np.abs, 0.0, gradient=lambda x: np.sign(x) * (side * x > 0))
    assert result.status == "fail" and "beside the kink" in result.mismatches[0].note


def test_a_wrong_entry_beside_a_masked_output():
    x, factors = np.linspace(0.2, 1, 20), np.r_[1.05, np.ones(19)]
    result = adcheck.check(
        lambda x: np.ma.array(np.sin(x), mask=np.arange(20) == 1), x, jvp=lambda x, v: factors * np.cos(x) * v
    )
    assert (result.status, result.mismatches[0].index) == ("fail", (0,))
