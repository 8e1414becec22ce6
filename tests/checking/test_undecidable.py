"""What differences cannot settle is inconclusive."""

import itertools

import numpy as np
import pytest

import adcheck

X = np.array([0.7, 0.0, -1.4])


def noisy(size, offset=0.0):
    rng = np.random.default_rng(3)
    return lambda x: offset + x @ x + size * rng.normal()


def sometimes_off():
    rng = np.random.default_rng(5)
    return lambda x: x @ x * (rng.random() > 0.2)


def double(x):
    return 2 * x


UNDECIDABLE = {
    "random": (noisy(0.5), double, "random"),
    "random beside an offset": (noisy(0.5, 1e9), double, "random"),
    "random now and then": (sometimes_off(), double, "random"),
    "jump": (lambda x: x @ x + np.sign(x[1]), double, "jumps at x[1]"),
    "small jump": (lambda x: x @ x + 0.01 * (x[0] >= 0.7), double, "jumps at x[0]"),
    "jump beside an offset": (lambda x: 1e8 + x @ x + (x[1] > 0), double, "jumps at x[1]"),
    "one special value": (lambda x: x @ x + (x[1] == 0), double, "jumps at x[1]"),
    "drowned": (lambda x: 1e35 + x @ x, double, "moves too little"),
    "drowned and bounded": (lambda x: 1e25 + np.sum(np.sin(x)), np.cos, "moves too little"),
    "nan": (lambda x: np.log(x[2]), lambda x: x * np.nan, "value is nan"),
    "infinite": (lambda x: np.log(x[1]), lambda x: 0 * x, "value is -inf"),
    "infinite slope": (lambda x: np.sqrt(x[1]), lambda x: np.array([0, np.inf, 0]), "not finite at x[1]"),
    "isolated point": (lambda x: np.sqrt(-(x[1] ** 2) - abs(x[1])), lambda x: 0 * x, "no step in x[1]"),
}


@pytest.mark.parametrize(("f", "gradient", "reason"), UNDECIDABLE.values(), ids=UNDECIDABLE)
def test_what_cannot_be_decided_is_inconclusive_and_says_why(f, gradient, reason):
    result = adcheck.check(f, X, gradient=gradient)
    assert result.status == "inconclusive"
    assert reason in result.message


def test_the_claim_of_a_random_function_is_not_blamed_for_varying_too():
    rng = np.random.default_rng(0)

    def dropout(x):
        return x * (rng.random(len(x)) < 0.5)

    result = adcheck.check(dropout, np.linspace(1, 2, 20), vjp=lambda x, dy: dropout(dy))
    assert (result.status, result.checks[0].reason) == ("inconclusive", "random")


def test_nan_that_an_infinite_slope_spreads_is_no_fault_of_its_own():
    result = adcheck.check(np.sqrt, np.abs(X), jvp=lambda x, v: np.diag(0.5 / np.sqrt(x)) @ v)
    assert (result.status, result.checks[0].reason) == ("inconclusive", "unbounded")


def test_a_ripple_below_the_noise_is_named_as_too_quick_to_refute():
    result = adcheck.check(
        lambda x: 1e4 + x + 1e-9 * np.sin(1e8 * x), 0.3, gradient=lambda x: 1 + 0.1 * np.cos(1e8 * x)
    )
    assert (result.status, result.checks[0].reason) == ("inconclusive", "unsteady")


@pytest.mark.parametrize("period", [4, 5, 6])
def test_a_function_that_is_off_in_one_call_of_several_does_not_pass(period):
    count = itertools.count(1)
    result = adcheck.check(
        lambda x: x @ x + 0.3 * (next(count) % period == 0), np.linspace(1, 2, 3), gradient=double
    )
    assert (result.status, result.checks[0].reason) == ("inconclusive", "random")


def test_an_unsettled_gap_in_a_tiny_entry_is_no_pass():
    def gradient(x):
        return np.array([2 * x[0], 3 - 3 * np.cos(x[1] * 1e15) ** 2])

    point = np.array([1.3, 1e-17])
    assert adcheck.check(lambda x: x[0] ** 2 + 3 * x[1], point, gradient=gradient).status == "inconclusive"
