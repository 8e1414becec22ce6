"""Stairs that cancelling terms leave, against stairs that are meant."""

import math

import numpy as np
import pytest
from scipy.special import erf, erfcinv, erfcx, expit

import adcheck


def entropy(x):
    return -np.log(1 - 1 / (1 + np.exp(-x)))


# A function, its slope, and the point at which the terms that cancel differ by this share.
CANCELLING = {
    "cross-entropy": (entropy, expit, lambda share: -np.log(share)),
    "kinetic energy": (
        lambda v: 9e16 * (1 / np.sqrt(1 - (v / 3e8) ** 2) - 1),
        lambda v: v * (1 - (v / 3e8) ** 2) ** -1.5,
        lambda share: 3e8 * share**0.5,
    ),
    "logarithm": (
        lambda x: 3e15 * np.log(1 + x / 3e15),
        lambda x: 1 / (1 + x / 3e15),
        lambda share: 3e15 * share,
    ),
    "squashing": (
        lambda x: np.log(1 - np.tanh(x) ** 2),
        lambda x: -2 * np.tanh(x),
        lambda share: -np.log(share) / 2,
    ),
    "tail": (lambda x: np.log(1 - erf(x)), lambda x: -2 / np.pi**0.5 / erfcx(x), erfcinv),
    "energies": (lambda x: (4e14 + x * x) - 4e14, lambda x: 2 * x, lambda share: (4e14 * share) ** 0.5),
}

EDGES, TABLE = np.sort(np.random.default_rng(0).normal(size=50)), np.random.default_rng(1).normal(size=51)
MEANT = {
    "floor": np.floor,
    "squares": lambda x: np.floor(x * x),
    "decimals": lambda x: np.round(np.exp(x), 1),
    "quantiser": lambda x: 0.0371234 * np.round(x / 0.0371234),
    "clipped": lambda x: 0.0371234 * np.clip(np.round(x / 0.0371234), -30_000, 30_000),
    "logarithmic": lambda x: 1.2345678 ** np.round(5 * np.log(np.abs(x))),
    "table": lambda x: TABLE.astype(x.dtype)[np.searchsorted(EDGES, x)],
    "threshold": lambda x: np.where(np.abs(x) > 5.4321, x, 0),
    "beside a parabola": lambda x: np.where(np.abs(x) > 6, x * x, 0.371234 * np.floor(3 * x)),
}


def in_one_precision(function, dtype):
    return lambda x: function(np.asarray(x, dtype))


def check(function, x, **claim):
    return adcheck.check(function, x, **claim).checks[0]


@pytest.mark.parametrize("coerces", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("roundings", [3.7, 12.4, 40.3])
@pytest.mark.parametrize("name", CANCELLING)
def test_a_tread_that_rounding_makes_settles_nothing(name, roundings, dtype, coerces):
    function, slope, place = CANCELLING[name]
    function = in_one_precision(function, dtype) if coerces else function
    x = np.array([place(roundings * float(np.finfo(dtype).eps))], dtype)
    assert check(function, x, derivative=np.zeros_like).status != "pass"
    assert check(function, x, derivative=slope).status != "fail"


@pytest.mark.parametrize("coerces", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", MEANT)
def test_stairs_that_are_meant_are_flat(name, dtype, coerces):
    function = in_one_precision(MEANT[name], dtype) if coerces else MEANT[name]
    x = np.array([1.234, -0.789, 2.1], dtype)
    flat = check(function, x, derivative=np.zeros_like)
    assert flat.status == "pass" and flat.calls < 500
    assert check(function, x, derivative=np.ones_like).status == "fail"


def test_only_the_precision_tells_a_large_offset_from_a_grid():
    x = np.array([0.3])
    assert check(lambda x: (x + 1e15) - 1e15, x, derivative=np.zeros_like).reason == "lost digits"
    assert check(lambda x: (x + 1e15) - 1e15, x, derivative=np.ones_like).reason == "lost digits"
    assert check(lambda x: np.round(8 * x) / 8, x, derivative=np.zeros_like).status == "pass"


def test_stairs_that_stay_in_another_precision_may_still_be_rounding():
    def function(x):
        return -math.log(1 - 1 / (1 + math.exp(-x[0]))) + x[1] ** 2

    assert check(function, np.array([34.0, 0.5]), gradient=lambda x: [0, 2 * x[1]]).reason == "lost digits"


@pytest.mark.parametrize("others", [np.floor, lambda x: np.maximum(x - 5, 0), np.zeros_like])
def test_one_saturated_entry_is_found_among_many_flat_ones(others):
    x = np.append(np.random.default_rng(0).uniform(-4, 4, 300), 34.0)
    result = check(lambda x: others(x[:-1]).sum() + entropy(x[-1]), x, gradient=np.zeros_like)
    assert result.reason == "lost digits" and "x[300]" in result.message


@pytest.mark.parametrize("logit", [33.2, 34.0, 35.0])
def test_a_tread_with_a_slope_of_its_own_settles_nothing(logit):
    def decayed(x):
        return entropy(np.asarray(x, float)) + 0.005 * np.asarray(x, float) ** 2

    assert check(decayed, np.array([logit]), derivative=lambda x: expit(x) + 0.01 * x).status != "fail"
    assert check(decayed, np.array([logit]), derivative=lambda x: 0.01 * x).status != "pass"


@pytest.mark.parametrize("coerces", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_one_saturated_sample_among_the_others_of_a_regression(seed, coerces):
    rng = np.random.default_rng(seed)
    data, w = rng.normal(size=(20, 4)), rng.normal(size=4)
    data[0] *= 34 / (data[0] @ w)

    def loss(w):
        return entropy(data @ w).sum()

    loss = in_one_precision(loss, float) if coerces else loss
    assert check(loss, w, gradient=lambda w: data.T @ expit(data @ w)).status != "fail"
    assert check(loss, w, gradient=lambda w: data[1:].T @ expit(data[1:] @ w)).status != "pass"


@pytest.mark.parametrize("name", MEANT)
def test_stairs_that_are_meant_add_nothing_to_another_slope(name):
    def function(x):
        return MEANT[name](x) + np.sin(x)

    x = np.array([1.234, -0.789, 2.1])
    assert check(function, x, derivative=np.cos).status == "pass"
    assert check(function, x, derivative=lambda x: np.cos(x) + 1).status == "fail"


def test_a_tiny_input_that_is_added_to_one_has_treads_of_one_rounding():
    def annuity(x):
        return (1 - (1 + x) ** -360) / x

    function, x = in_one_precision(annuity, np.float32), np.float32([4.4e-7])
    assert check(function, x, derivative=lambda x: 0 * x - 64_980).status != "fail"


def test_a_claim_of_zero_is_right_at_the_bottom_of_a_bowl_and_beyond_a_clip():
    def clipped(x):
        return -np.log(np.maximum(1 - 1 / (1 + np.exp(-x)), 1e-15))

    assert check(CANCELLING["kinetic energy"][0], np.zeros(1), derivative=np.zeros_like).status == "pass"
    assert check(clipped, np.array([50.0]), derivative=np.zeros_like).status == "pass"
    assert check(clipped, np.array([50.0]), derivative=expit).status == "fail"


def test_spikes_of_two_roundings_refute_nothing():
    angles = np.sort(np.random.default_rng(0).uniform(0, 6.28, 9))
    corners = np.float32(np.c_[np.cos(angles), np.sin(angles)] * 30 + [5e5, 5e6])

    def area(x):
        return (x[:, 0] * np.roll(x[:, 1], -1) - x[:, 1] * np.roll(x[:, 0], -1)).sum() / 2

    def gradient(x):
        return (np.roll(x, -1, 0) - np.roll(x, 1, 0))[:, ::-1] * np.float32([0.5, -0.5])

    assert check(area, corners, gradient=gradient).status != "fail"


def test_the_jumps_of_a_remainder_crowd_together_without_being_rounding():
    for seed in range(60):
        x = np.random.default_rng(seed).uniform(0.1, 1, 6)
        result = check(
            in_one_precision(lambda y: (7.7 % y).sum(), float),
            x,
            gradient=lambda y: -np.floor(7.7 / y),
            seed=seed,
        )
        assert result.status == "pass"


@pytest.mark.parametrize("factor", [-1, 0])
def test_a_bounded_function_is_convicted_without_a_search_for_stairs(factor):
    x = np.random.default_rng(0).normal(size=18)
    result = check(lambda x: np.sin(x).sum(), x, gradient=lambda x: factor * np.cos(x), budget={"calls": 40})
    assert result.status == "fail"
