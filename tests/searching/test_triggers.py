"""A trigger is true at sizes and values that the search did not start from."""

import numpy as np
import pytest

import adcheck


def test_the_axis_that_another_must_equal_is_named():
    def function(q, k, v):
        return np.tanh(q @ k.T / q.shape[1]) @ v

    def vjp(q, k, v, seed):
        p = np.tanh(q @ k.T / q.shape[1])
        inner = (seed @ v.T) * (1 - p**2) / v.shape[1]
        return inner @ k, inner.T @ q, p.T @ seed

    result = adcheck.check(function, *np.random.default_rng(0).normal(size=(3, 8, 8)), vjp=vjp, search=True)
    assert result.trigger == "fails when the size of axis 1 of v differs from the size of axis 1 of q"


@pytest.mark.parametrize(("given", "tile", "above"), [(32, 16, 16), (64, 32, 32), (48, 8, 24), (64, 16, 0)])
def test_the_tile_is_the_true_one(given, tile, above):
    def gradient(x):
        count = len(x)
        return np.cos(x) * (np.arange(count) < (count if count <= above else count // tile * tile))

    result = adcheck.check(
        lambda x: np.sin(x).sum(), np.linspace(0, 1, given), gradient=gradient, search=True
    )
    rule = f"more than {above} and " * bool(above) + f"not a multiple of {tile}"
    assert result.trigger == f"fails when the length of x is {rule}"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("layout", [(-1, 2), (2, -1)], ids=["neighbours", "apart"])
def test_a_tie_is_not_blamed_on_a_large_value(layout, seed):
    axis = layout.index(2)

    def vjp(x, seed):
        pairs = x.reshape(layout)
        return ((pairs == pairs.max(axis, keepdims=True)) * np.expand_dims(seed, axis)).ravel()

    x = np.random.default_rng(8 + seed).normal(size=8)
    result = adcheck.check(lambda x: x.reshape(layout).max(axis), x, vjp=vjp, search=True, seed=seed)
    assert "equal" in result.trigger or "tie" in result.trigger
