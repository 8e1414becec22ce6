"""A ufunc, or any function, applied along axes."""

import itertools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike

from ..core.aliases import Array, Axis, Function
from ..core.context import context
from .cumulative import merged_last
from .gathering import fixed
from .reductions import axes_of, in_dtype
from .table import array, implements
from .twins import differentiated_as

_REDUCTIONS: dict[Any, Function] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.fmax: np.nanmax,
    np.fmin: np.nanmin,
}
_RUNNING: dict[Any, Function] = {np.add: np.cumsum, np.multiply: np.cumprod}
_ASSOCIATIVE = {*_REDUCTIONS, np.logaddexp, np.logaddexp2, np.hypot}


def _accumulated(ufunc: np.ufunc, x: Array) -> Array:
    """Along the first axis."""
    if len(x) < 2:
        return x
    if ufunc in _RUNNING:
        return _RUNNING[ufunc](x, 0)
    if ufunc not in _ASSOCIATIVE:
        return np.stack(list(itertools.accumulate(x, ufunc)))
    reach = 1
    while reach < len(x):
        x, reach = np.concatenate([x[:reach], ufunc(x[:-reach], x[reach:])]), 2 * reach
    return x


@differentiated_as((np.ufunc, "accumulate"))
def accumulate(ufunc: Any, a: Any, axis: int = 0, dtype: Any = None) -> Any:
    return np.moveaxis(_accumulated(ufunc, np.moveaxis(in_dtype(a, dtype), axis, 0)), 0, axis)


@differentiated_as((np.ufunc, "reduce"))
def reduce(
    ufunc: np.ufunc,
    a: Any,
    axis: Axis = 0,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    a = in_dtype(a, dtype)
    axes = axes_of(axis, a.ndim)
    if ufunc in _REDUCTIONS:
        return _REDUCTIONS[ufunc](a, axes, where=where, **({} if initial is None else {"initial": initial}))
    entries, marks = (np.moveaxis(merged_last(x, axes), -1, 0) for x in (a, np.broadcast_to(where, a.shape)))
    total = ufunc.identity if initial is None else initial
    if where is not True:
        for entry, mark in zip(entries, marks, strict=True):
            total = np.where(mark, ufunc(total, entry), total)
        return total
    if total is not None:
        entries = np.concatenate([np.broadcast_to(array(total), (1, *entries.shape[1:])), entries])
    return _accumulated(ufunc, entries)[-1]


@differentiated_as((np.ufunc, "reduceat"))
def reduceat(ufunc: np.ufunc, a: Any, indices: Any, axis: int = 0, dtype: DTypeLike | None = None) -> Any:
    a = np.moveaxis(in_dtype(a, dtype), axis, 0)
    spans = itertools.pairwise([*fixed(indices), len(a)])
    parts = [reduce(ufunc, a[start:stop]) if stop > start + 1 else a[start] for start, stop in spans]
    return np.stack(parts, axis) if parts else None


@implements((np.ufunc, "outer"))
def outer(ufunc: np.ufunc, a: Any, b: Any, *, dtype: DTypeLike | None = None) -> Array:
    a, b = in_dtype(a, dtype), in_dtype(b, dtype)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b)


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Function, axis: int, arr: ArrayLike, *args: object, **kwargs: object) -> Array:
    arr = array(arr)
    axis, lines = normalize_axis_index(axis, arr.ndim), np.moveaxis(arr, axis, -1)
    results = [
        array(context.call(func1d, lines[index], *args, **kwargs)).copy()
        for index in np.ndindex(lines.shape[:-1])
    ]
    if not results:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    first = results[0]
    stacked = np.stack([np.broadcast_to(each, first.shape) for each in results]).astype(first.dtype)
    stacked = stacked.reshape(lines.shape[:-1] + first.shape)
    return np.moveaxis(stacked, range(arr.ndim - 1, stacked.ndim), range(axis, axis + first.ndim))


@implements(np.apply_over_axes)
def apply_over_axes(func: Function, a: ArrayLike, axes: Any) -> Array:
    a = array(a)
    for axis in normalize_axis_tuple(axes, a.ndim, allow_duplicate=True):
        result = context.call(func, a, axis)
        if result.ndim not in (a.ndim, a.ndim - 1):
            raise ValueError("function is not returning an array of the correct shape")
        a = result if result.ndim == a.ndim else np.expand_dims(result, axis)
    return a
