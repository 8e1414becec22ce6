"""A kernel that keeps something from its first call is right at the given point alone."""

import numpy as np
import pytest
from kernel_cases import normalised

from .support import checked

everywhere = pytest.mark.parametrize(
    ("name", "precision"), [("torch", "bfloat16"), ("jax", "bfloat16"), ("numpy", "float16")]
)


def cached():
    cache = {}
    return lambda w: cache.setdefault("w", w.copy())


def layer(forward=np.asarray, backward=np.asarray):
    def kernel(x, w):
        return x @ forward(w), lambda seed: (seed @ backward(w).T, x.T @ seed)

    return kernel


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


@everywhere
@pytest.mark.parametrize(("where", "subject"), [("forward", "the value"), ("backward", "of x")])
def test_a_cached_weight(name, precision, where, subject):
    result = checked(name, precision, layer(**{where: cached()}), lambda ops, x, w: x @ w, normal(2, 12, 12))
    assert (result.status, result.checks[0].reason) == ("fail", "broken condition")
    assert f"{subject} stays as it was" in result.message


@everywhere
def test_a_cached_weight_whose_scale_does_not_matter(name, precision):
    kept = cached()

    def kernel(x, w):
        norm = np.linalg.norm(w)
        unit = kept(w / norm)

        def pullback(seed):
            along = x.T @ seed
            return seed @ unit.T, (along - unit * (along * unit).sum()) / norm

        return x @ unit, pullback

    def plain(ops, x, w):
        return x @ (w / (w * w).sum() ** 0.5)

    assert checked(name, precision, kernel, plain, normal(2, 12, 12)).status == "fail"


@everywhere
@pytest.mark.parametrize("is_cached", [False, True])
def test_a_cached_weight_beside_a_fresh_activation(name, precision, is_cached):
    kept = cached() if is_cached else np.asarray

    def kernel(x, w):
        def pullback(seed):
            inner = seed * np.cos(x @ w)
            return inner @ kept(w).T, x.T @ inner

        return np.sin(x @ w), pullback

    result = checked(name, precision, kernel, lambda ops, x, w: ops.xp.sin(x @ w), normal(2, 12, 12) / 2)
    assert result.status == ("inconclusive" if is_cached else "pass")
    assert ("kept something from its first call" in result.message) == is_cached


@everywhere
def test_a_backward_may_rely_on_a_sum_of_one(name, precision):
    weights = np.ones(8, np.float32)  # an array within its reach, as a cache would be

    def kernel(x, q):
        p = normalised(x)
        return -(weights * q * np.log(p)).sum(), lambda seed: (seed * (p - q), -seed * np.log(p))

    def plain(ops, x, q):
        return -(ops.single(q) * ops.xp.log(ops.softmax(ops.single(x)))).sum()

    targets = np.random.default_rng(0).permuted(np.tile([9, 7, 5, 4, 3, 2, 1, 1], (6, 1)), axis=1) / 32
    assert checked(name, precision, kernel, plain, [normal(6, 8), targets]).status == "pass"


def test_a_later_call_makes_no_tie():
    def kernel(x):
        return x.max(-1), lambda seed: (seed[:, None] * np.eye(4)[x.argmax(-1)],)

    for top in range(184, 200):  # each with the next number of bfloat16 below it
        x = np.array([[top, top - 1, 50, 20]]) / 128
        assert checked("torch", "bfloat16", kernel, lambda ops, x: x.amax(-1), [x]).status == "pass"
