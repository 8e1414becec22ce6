"""A clamp in the backward alone, where no row or column shows it."""

import functools

import kernels
import numpy as np
import pytest

from .support import checked

everywhere = pytest.mark.parametrize(
    ("name", "precision"), [("torch", "bfloat16"), ("jax", "bfloat16"), ("numpy", "float16")]
)


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@everywhere
@pytest.mark.parametrize("limit", [1, 100])
def test_a_clamp_on_the_cotangent(name, precision, limit):
    def kernel(x):
        return np.sin(x), lambda seed: (seed.clip(-limit, limit) * np.cos(x),)

    result = checked(name, precision, kernel, lambda ops, x: ops.xp.sin(x), [normal(12, 12)])
    assert (result.status, result.checks[0].reason) == (
        "fail",
        "broken condition" if name == "torch" else "not linear",
    )
    assert "times larger" in result.message


@pytest.mark.parametrize("name", ["torch", "numpy"])
def test_a_clamp_to_the_range_of_float16_is_not_reached(name):
    def kernel(x):
        return 300 * x, lambda seed: ((300 * seed).clip(-65504, 65504),)

    assert checked(name, "float16", kernel, lambda ops, x: 300 * x, [normal(12, 12)]).status == "pass"


@pytest.mark.parametrize("name", ["torch", "numpy"])
def test_an_overflow_with_a_larger_cotangent_is_no_fault(name):
    def kernel(x):
        with np.errstate(over="ignore"):
            return x, lambda seed: (kernels.low("float16", 4096 * seed) / 4096,)

    assert checked(name, "float16", kernel, lambda ops, x: x + 0, [normal(12, 12)]).status == "pass"


@pytest.mark.parametrize("name", ["torch", "jax"])
@pytest.mark.parametrize(("limit", "status"), [(np.inf, "pass"), (8, "inconclusive")])
def test_a_clamp_that_spoils_only_small_entries(name, limit, status):
    def kernel(x, gate):
        s = sigmoid(gate.clip(max=limit))
        return x * sigmoid(gate), lambda seed: (seed * sigmoid(gate), seed * x * s * (1 - s))

    def plain(ops, x, gate):
        return x / (1 + ops.xp.exp(-gate))

    x, gate = normal(2, 64, 64)
    result = checked(name, "bfloat16", kernel, plain, [x, 2 * gate + 5])
    assert result.status == status and ("steadily off" in result.message) == (status != "pass")


@everywhere
def test_a_small_term_may_round_where_the_sum_cancels(name, precision):
    low = functools.partial(kernels.low, precision)

    def kernel(x, y):
        return x + low(np.sin(y)), lambda seed: (seed, seed * np.cos(y))

    def plain(ops, x, y):
        return ops.like(ops.single(x) + ops.xp.sin(ops.single(y)), x)

    x, y = normal(2, 200, 200)
    assert checked(name, precision, kernel, plain, [x * np.where(x > 2, 3, 1), y]).status == "pass"
