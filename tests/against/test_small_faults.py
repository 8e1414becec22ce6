"""Faults that are near the size of rounding, and what a pass says of those that it cannot tell from it."""

import re

import kernels
import numpy as np
import pytest

from .support import checked

HALVES = [("torch", "bfloat16"), ("numpy", "float16")]


@pytest.mark.parametrize(
    ("name", "precision", "rows"), [("torch", "bfloat16", 1024), ("numpy", "float16", 16384)]
)
@pytest.mark.parametrize(("dropped", "status"), [(0, "pass"), (1, "fail")])
def test_the_gradient_of_one_number_may_not_drop_a_row(name, precision, rows, dropped, status):
    def kernel(x, alpha):
        return alpha * x, lambda seed: (seed * alpha, (seed * x)[dropped:].sum()[None])

    def plain(ops, x, alpha):
        return ops.like(ops.single(alpha) * ops.single(x), x)

    inputs = np.random.default_rng(0).normal(size=(rows, 2)), [0.3]
    inputs[0][0] = 0.7  # an error of about 1 / sqrt(rows), which some seeds make far smaller
    assert {checked(name, precision, kernel, plain, inputs, seed).status for seed in range(6)} == {status}


@pytest.mark.parametrize(("name", "precision"), HALVES)
@pytest.mark.parametrize("epsilons", [4, 6, 8])
@pytest.mark.parametrize("forgets", [False, True])
def test_a_forgotten_factor_that_the_looks_take_through_one(name, precision, epsilons, forgets):
    def kernel(x, beta):
        s = 1 / (1 + np.exp(-beta * x))
        slope = s * (1 + (1 if forgets else beta) * x * (1 - s))
        return x * s, lambda seed: (seed * slope, (seed * x * x * s * (1 - s)).sum()[None])

    def plain(ops, x, beta):
        wide = ops.single(x)
        return ops.like(wide / (1 + ops.xp.exp(-ops.single(beta) * wide)), x)

    inputs = np.random.default_rng(0).normal(size=(100, 81)), [1 + epsilons * kernels.EPSILONS[precision]]
    check = checked(name, precision, kernel, plain, inputs).checks[0]
    assert check.reason == "differs from plain" if forgets else check.status == "pass"


def centred(variance, shape):
    def kernel(x):
        mean = x.mean(-1, keepdims=True)
        inverse = 1 / np.sqrt(variance(x, mean))
        unit = (x - mean) * inverse

        def pullback(g):
            return ((g - g.mean(-1, keepdims=True) - unit * (g * unit).mean(-1, keepdims=True)) * inverse,)

        return unit, pullback

    def plain(ops, x):
        shifted = x - x.mean(-1)[:, None]
        return shifted / ops.xp.sqrt((shifted * shifted).mean(-1))[:, None]

    return checked("numpy", "float32", kernel, plain, [20 + np.random.default_rng(0).normal(size=shape)])


def in_one_pass(x, mean):
    return (x * x).mean(-1, keepdims=True) - mean * mean


def one_by_one(x, mean):
    return np.cumsum((x - mean) ** 2, -1)[:, -1:] / x.shape[-1]


def test_a_short_sum_has_no_excuse_in_its_order():
    assert centred(one_by_one, (12, 130)).status == centred(one_by_one, (2, 30000)).status == "pass"
    assert centred(in_one_pass, (12, 130)).checks[0].reason == "less precise than plain"


def stated(note):
    return [float(each) / 100 for each in re.findall(r"([\d.]+)%", note)]


@pytest.mark.parametrize(("name", "precision"), HALVES)
@pytest.mark.parametrize("offset", [4, 10])
def test_a_pass_states_its_error_and_no_bound_below_it(name, precision, offset):
    def kernel(x):
        lse = np.log(np.exp(x).sum(-1, keepdims=True))
        return lse, lambda seed: (seed * np.exp(x - kernels.low(precision, lse)),)

    def plain(ops, x):
        return ops.like(ops.xp.log(ops.xp.exp(ops.single(x)).sum(-1))[:, None], x)

    x = kernels.low(precision, offset + np.random.default_rng(0).normal(size=(40, 48)))
    lse = kernel(x)[0]
    error = np.sqrt(np.mean((kernels.low(precision, lse) - lse) ** 2))
    check = checked(name, precision, kernel, plain, [x]).checks[0]
    assert check.status == "pass" and check.multiple <= 2
    bound, measured = stated(next(note for note in check.notes if "could hide" in note))[:2]
    assert bound > error and measured == pytest.approx(error, rel=0.5) and check.resolution > error


def test_a_pass_names_a_column_that_is_far_beyond_the_last_rounding():
    def kernel(x):
        inverse = 1 / np.sqrt((x * x).mean(-1, keepdims=True))
        unit = x * inverse
        return unit, lambda g: ((g - unit * (g * unit).sum(-1, keepdims=True) / 254) * inverse,)

    def plain(ops, x):
        wide = ops.single(x)
        return ops.like(wide / ops.xp.sqrt((wide * wide).mean(-1))[:, None], x)

    x = np.random.default_rng(0).normal(size=(24, 255)) + 70 * (np.arange(255) == 3)
    check = checked("torch", "bfloat16", kernel, plain, [x[:12]]).checks[0]
    assert check.status == "pass" and "gradient of x[:, 3], which is off by up to" in check.notes[0]
    # More rows have enough entries to show that the error stays.
    assert checked("torch", "bfloat16", kernel, plain, [x]).status == "inconclusive"


def test_the_multiple_of_a_pass_is_below_that_of_any_failure():
    assert centred(one_by_one, (2, 30000)).checks[0].multiple <= 2
    assert centred(in_one_pass, (12, 130)).checks[0].multiple > 2


def test_no_resolution_is_stated_where_a_derivative_is_mostly_rounding():
    def kernel(x, y):
        return 1e-7 * x + y, lambda seed: (1e-7 * seed, seed)

    def plain(ops, x, y):
        return ops.like(1e-7 * ops.single(x) + y, x)

    check = checked(
        "numpy", "float16", kernel, plain, np.random.default_rng(0).normal(size=(2, 8, 8))
    ).checks[0]
    assert (check.status, check.resolution) == ("pass", None)
    assert check.notes[0].startswith("in float16, any error could hide in the vjp of x")
