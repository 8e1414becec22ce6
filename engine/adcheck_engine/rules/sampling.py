"""Grids, and the calculus of values sampled on them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core.aliases import Array, Axis
from .gathering import GATHER
from .rearranging import along
from .reductions import axes_of, in_dtype
from .table import array, no_rule
from .twins import differentiated_as, without_derivative


@differentiated_as(np.linspace)
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Any:
    start, stop = np.broadcast_arrays(array(start), array(stop))
    steps = num - 1 if endpoint else num
    fractions = (np.arange(num) / max(steps, 1)).reshape(-1, *(1,) * start.ndim)
    points = np.moveaxis(start * (1 - fractions) + stop * fractions, 0, axis)
    return (points, (stop - start) / steps if steps > 0 else None) if retstep else points


@differentiated_as(np.logspace)
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Array:
    start, stop, base = np.broadcast_arrays(array(start), array(stop), array(base))
    return np.moveaxis(base ** linspace(start, stop, num, endpoint), 0, axis)


@differentiated_as(np.geomspace)
def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Array:
    start, ratio = array(start), array(stop) / array(start)
    ratio = ratio + 0j if dtype is not None and np.dtype(dtype).kind == "c" else ratio
    return np.moveaxis(start * np.exp(linspace(0, np.log(ratio), num, endpoint)), 0, axis)


@differentiated_as(np.diff)
def diff(
    a: ArrayLike,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    a = array(a)
    if n and (prepend is not None or append is not None):
        edge = list(a.shape)
        edge[axis] = 1
        parts = [array(part) for part in (prepend, a, append) if part is not None]
        a = np.concatenate([part if part.ndim else np.broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        a = a[along(axis, slice(1, None))] - a[along(axis, slice(-1))]
    return a


@differentiated_as(np.ediff1d)
def ediff1d(ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None) -> Array:
    parts = to_begin, diff(array(ary).reshape(-1)), to_end
    return np.concatenate([array(part) for part in parts if part is not None], axis=None)


def _gradient_along_last_axis(f: Array, spacing: Array, edge_order: int) -> Array:
    gaps = diff(spacing) if spacing.ndim else np.broadcast_to(spacing, f.shape[-1] - 1)
    slopes = diff(f) / gaps
    # Half the second derivative of the parabola through each three neighbours.
    bends = diff(slopes) / (gaps[1:] + gaps[:-1])
    first, last = slopes[..., :1], slopes[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * gaps[0], last + bends[..., -1:] * gaps[-1]
    if spacing.ndim:
        inside = slopes[..., :-1] + bends * gaps[:-1]
    else:
        inside = (f[..., 2:] - f[..., :-2]) / (2 * spacing)
    return np.concatenate([first, inside, last], -1)


@differentiated_as(np.gradient)
def gradient(f: ArrayLike, *varargs: object, axis: Axis = None, edge_order: int = 1) -> Any:
    f = array(f)
    axes = axes_of(axis, f.ndim) or range(f.ndim)
    spacings = varargs if len(varargs) == len(axes) else (varargs or (1,)) * len(axes)
    slopes = [
        _gradient_along_last_axis(f.swapaxes(k, -1), array(spacing) * 1.0, edge_order).swapaxes(k, -1)
        for k, spacing in zip(axes, spacings, strict=True)
    ]
    return slopes[0] if len(slopes) == 1 else slopes


@differentiated_as(np.trapezoid)
def trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1) -> Array:
    y = array(y)
    if x is None:
        gaps = array(dx)
    elif array(x).ndim == 1:
        gaps = diff(x).reshape(-1, *(1,) * (y.ndim - 1 - axis % y.ndim))
    else:
        gaps = diff(x, axis=axis)
    return np.sum(gaps * (y[along(axis, slice(1, None))] + y[along(axis, slice(-1))]), axis) / 2


@differentiated_as(np.interp)
def interp(
    x: Any,
    xp: Any,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    period: Any = None,
) -> Array:
    x, xp, fp = in_dtype(x, np.float64), in_dtype(xp, np.float64), array(fp)
    if period is not None:
        period, left, right = abs(period), None, None
        x, xp = x % period, xp % period
        order = np.argsort(xp)
        xp, fp = GATHER(xp, order), GATHER(fp, order)
        xp, fp = np.hstack([xp[-1] - period, xp, xp[0] + period]), np.hstack([fp[-1], fp, fp[0]])
    elif np.any(xp[1:] < xp[:-1]):
        no_rule("np.interp with sample points that are not in increasing order", "Sort them first")
    after = np.minimum(np.maximum(np.searchsorted(xp, x, "right"), 1), len(xp) - 1)
    before = np.maximum(after - 1, 0)
    start, width = GATHER(xp, before), GATHER(xp, after) - GATHER(xp, before)
    fraction = np.where(width == 0, 1, (x - start) / np.where(width == 0, 1, width))
    inside = GATHER(fp, before) * (1 - fraction) + GATHER(fp, after) * fraction
    inside = np.where(x < xp[0], fp[0] if left is None else left, inside)
    return np.where(x > xp[-1], fp[-1] if right is None else right, inside)


@differentiated_as(np.unwrap)
def unwrap(p: ArrayLike, discont: Any = None, axis: int = -1, *, period: ArrayLike = 2 * np.pi) -> Array:
    p = array(p)
    unwrapped = without_derivative(np.unwrap, p, discont, axis, period=period)
    return p + period * np.rint((unwrapped - p) / period)
