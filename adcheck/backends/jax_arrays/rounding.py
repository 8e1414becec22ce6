"""Rounds what `jax.vjp` saves, as a fused backward in half precision would have it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from adcheck.backends.arrays import Rounding
from adcheck.backends.base import Leaves

_NEARBY = 3  # a result is saved within this many places of its slope


def _of_tanh(y: Any) -> Any:
    return 1 - y


def _of_sigmoid(y: Any) -> Any:
    return y * (1 - y)


def with_rounded_results(pullback: Any, primals: Leaves, outputs: Leaves, rounding: Rounding) -> Any:
    """JAX saves a slope of `tanh` or `sigmoid` whole. A kernel works it out from the rounded result."""
    saved, structure = jax.tree.flatten(pullback)
    places = [k for k, each in enumerate(saved) if _is_rounded(each, primals)]
    results = [saved[k] for k in places]
    for n, (k, each) in enumerate(zip(places, results, strict=True)):
        nearby = [*results[max(n - _NEARBY, 0) : n + _NEARBY + 1], *outputs]
        sources: list[tuple[Callable[[Any], Any], Any]] = [(_of_tanh, y) for y in results[n - 1 : n]]
        sources += [(_of_sigmoid, y) for y in nearby if y is not each]
        source = next(((slope, y) for slope, y in sources if _is_slope(slope, y, each)), None)
        saved[k] = source[0](rounding(source[1])).reshape(each.shape) if source else rounding(each)
    return jax.tree.unflatten(structure, saved)


def _is_slope(slope: Callable[[Any], Any], y: jax.Array, saved: jax.Array) -> bool:
    if (y.size, y.dtype) != (saved.size, saved.dtype):
        return False
    return bool((slope(y).reshape(saved.shape) == saved).all() & saved.any())


def _is_rounded(saved: Any, primals: Leaves) -> bool:
    """The inputs are exact, and kernels keep a reduction's result in single precision."""
    if not (isinstance(saved, jax.Array) and jnp.issubdtype(saved.dtype, jnp.inexact)):
        return False
    is_input = any(each.shape == saved.shape and jnp.array_equal(each, saved) for each in primals)
    return saved.shape[-1:] not in ((), (1,)) and not is_input
