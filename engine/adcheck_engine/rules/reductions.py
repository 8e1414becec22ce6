"""Sums, means and extremes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.aliases import Array, Axis, Function
from ..core.records import CotangentStore, Node, Rule, Traced
from ..core.rule_kinds import Linear
from .table import array, implements
from .twins import twinned

if TYPE_CHECKING:  # start-up does not pay for it
    from numpy.typing import ArrayLike, DTypeLike

Axes = tuple[int, ...] | None


def axes_of(axis: Axis, ndim: int) -> Axes:
    if axis is None or (ndim == 0 and axis in (0, -1)):
        return None
    return (axis,) if type(axis) is int and 0 <= axis < ndim else normalize_axis_tuple(axis, ndim)


def count(shape: tuple[int, ...], axes: Axes) -> int:
    return math.prod(shape if axes is None else [shape[axis] for axis in axes])


def unreduced(y: Array, shape: tuple[int, ...], axes: Axes) -> Array:
    """A reduction's result, with its axes back at length 1 so that it broadcasts against the operand."""
    if axes is None or y.ndim == len(shape):
        return y
    return y.reshape([1 if axis in axes else length for axis, length in enumerate(shape)])


def _fill(value: Array, shape: tuple[int, ...]) -> Array:
    # `np.broadcast_to` takes longer than filling a small array does.
    if math.prod(shape) > 4096:
        return np.broadcast_to(value, shape)
    filled = np.empty(shape, value.dtype)
    filled[...] = value
    return filled


FILL = Linear(_fill, lambda g, y, value, shape: g)


_add_up: Function = np.add.reduce


def _sum(x: Array, axes: Axes, keepdims: bool) -> Array:
    return _add_up(x, axes, None, None, keepdims)


def _mean(x: Array, axes: Axes, keepdims: bool) -> Array:
    if x.dtype != np.float64 or not x.size:
        return np.mean(x, axes, keepdims=keepdims)
    return _add_up(x, axes, None, None, keepdims) / count(x.shape, axes)  # as NumPy does, in half the time


def _unsum(g: Array, y: Array, x: Array, axes: Axes, keepdims: bool) -> Array:
    g = g if axes is None else unreduced(g, x.shape, axes)
    return (FILL if isinstance(g, Traced) else _fill)(g, x.shape)


SUM = Linear(_sum, _unsum)
MEAN = Linear(_mean, lambda g, y, x, axes, keepdims: _unsum(g / count(x.shape, axes), y, x, axes, keepdims))


def in_dtype(a: Any, dtype: DTypeLike | None) -> Array:
    return array(a) if dtype is None else array(a).astype(dtype, copy=False)


def _with_options(function: Function, twin: Function, *args: object, **options: object) -> Array:
    """Options change the order in which NumPy adds, so NumPy computes the value."""
    return twinned(function, twin)(*args, **options)


def masked_sum(
    a: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike = 0,
    where: ArrayLike = True,
) -> Array:
    return total(np.where(where, in_dtype(a, dtype), 0), axis) + initial


def masked_mean(
    a: Array,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    where: ArrayLike = True,
) -> Array:
    return masked_sum(a, axis, dtype, where=where) / np.sum(np.broadcast_to(where, array(a).shape), axis)


@implements(np.sum)
def total(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    **options: object,
) -> Array:
    a = array(a)
    if options or dtype is not None:
        return _with_options(np.sum, masked_sum, a, axis, dtype, keepdims=keepdims, **options)
    return SUM(a, axes_of(axis, a.ndim), keepdims)


@implements(np.mean)
def mean(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    **options: object,
) -> Array:
    a = array(a)
    if options or dtype is not None:
        return _with_options(np.mean, masked_mean, a, axis, dtype, keepdims=keepdims, **options)
    return MEAN(a, axes_of(axis, a.ndim), keepdims)


def _reaches(x: Array, extreme: Array, axes: Axes) -> Array:
    """The entries that are the extreme. Where there is a NaN, that is the extreme."""
    return (x == unreduced(extreme, x.shape, axes)) | np.isnan(x)


class _Extreme(Rule):
    """`max` or `min`. Entries that tie share the derivative evenly."""

    selects = True

    def __init__(self, function: Any, reduce: Function) -> None:
        self.function, self.reduce = function, reduce

    @property
    def name(self) -> str:
        return f"np.{self.function.__name__}"

    def compute(self, x: Any, axes: Axes, keepdims: bool) -> Any:
        return self.reduce(x, axes, None, None, keepdims)

    def push(self, tangents: Sequence[Any], out: Any, args: Sequence[Any]) -> Any:
        x, axes, keepdims = args
        chosen = _reaches(x, out, axes)
        return SUM(np.where(chosen, tangents[0], 0), axes, keepdims) / np.sum(chosen, axes, keepdims=keepdims)

    def pull(self, g: Any, out: Any, args: Sequence[Any], wanted: Sequence[bool]) -> Sequence[Any]:
        x, axes, _ = args
        chosen = _reaches(x, out, axes)
        return [np.where(chosen, unreduced(g, x.shape, axes) / chosen.sum(axes, keepdims=True), 0)]

    def accumulate(self, cotangents: CotangentStore, index: int, node: Node) -> None:
        (x, axes, _), parent, out = node.args, node.parents[0], node.out
        if parent is None or axes is not None or not x.shape or out != out:
            return super().accumulate(cotangents, index, node)
        chosen = x == out
        cotangents.add_at(
            parent, x, chosen, cotangents.pop(index).reshape(()) / np.count_nonzero(chosen), True
        )


def _extreme(functions: tuple[Any, ...], pairwise: Any) -> None:
    rule = _Extreme(functions[0], pairwise.reduce)

    @implements(*functions)
    def extreme(
        a: ArrayLike,
        axis: Axis = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: ArrayLike = True,
    ) -> Array:
        a = array(a)
        if initial is None and where is not True:
            raise ValueError(f"{rule.name} needs `initial` to use a `where` mask")
        initial = None if initial is None else in_dtype(initial, a.dtype)[()]
        if initial is not None and not a.size:
            return total(a, axis, keepdims=keepdims, initial=initial)
        result = rule(a if where is True else np.where(where, a, initial), axes_of(axis, a.ndim), keepdims)
        return result if initial is None else pairwise(result, initial)


_extreme((np.max, np.amax), np.maximum)
_extreme((np.min, np.amin), np.minimum)
