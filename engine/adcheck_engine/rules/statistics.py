"""Moments, averages and the reductions that skip NaN."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core.aliases import Array, Axis, Function
from ..core.rule_kinds import Linear
from .cumulative import prod
from .gathering import SCATTER, fixed
from .norms import LENGTH, squared_magnitude
from .reductions import Axes, axes_of, count, in_dtype, masked_mean, masked_sum
from .table import HANDLERS, array, implements, operand
from .twins import differentiated_as, twinned, without_derivative


def _centred(x: Array, axes: Axes) -> Array:
    return x - x.sum(axes, keepdims=True) / count(x.shape, axes)


_CENTRED: Linear = Linear(_centred, lambda g, y, x, axes: _CENTRED(g, axes))


def _spread(root: bool) -> Function:
    def spread(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: Any = 0,
        keepdims: bool = False,
        where: Any = True,
        mean: Any = None,
        correction: Any = None,
    ) -> Any:
        a = in_dtype(a, dtype)
        axes = axes_of(axis, a.ndim)
        if where is True:
            size = count(a.shape, axes)
        else:
            size, a = np.sum(np.broadcast_to(where, a.shape), axes, keepdims=True), np.where(where, a, 0)
        if mean is None and where is True:
            centred = _CENTRED(a, axes)
        else:
            centred = a - (np.sum(a, axes, keepdims=True) / size if mean is None else operand(mean))
        centred = centred if where is True else np.where(where, centred, 0)
        freedom = size - (ddof if correction is None else correction)
        freedom = max(freedom, 0) if type(freedom) is int else np.maximum(freedom, 0)
        freedom = freedom if where is True else np.squeeze(freedom, axes)
        if root:
            return LENGTH(centred, axes) / np.sqrt(freedom)
        return np.sum(squared_magnitude(centred), axes) / freedom

    return spread


_var = differentiated_as(np.var)(_spread(root=False))
_std = differentiated_as(np.std)(_spread(root=True))


def _extreme(reduce: Function, worst: float) -> Function:
    def extreme(
        a: ArrayLike,
        axis: Axis = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: ArrayLike = True,
    ) -> Array:
        return reduce(np.where(where, a, worst), axis, initial=initial)

    return extreme


def _skipping_nan(function: Function, masked: Function) -> None:
    """`masked` is the ordinary reduction, which takes `where`."""

    @functools.wraps(masked)
    def twin(a: Array, *args: object, where: ArrayLike = True, **kwargs: object) -> Array:
        a = array(a)
        return masked(a, *args, where=~np.isnan(a) & where, **kwargs)

    HANDLERS[function] = twinned(function, twin)


_skipping_nan(np.nansum, masked_sum)
_skipping_nan(np.nanprod, prod)
_skipping_nan(np.nanmean, masked_mean)
_skipping_nan(np.nanvar, _var)
_skipping_nan(np.nanstd, _std)
_skipping_nan(np.nanmax, _extreme(HANDLERS[np.max], -np.inf))
_skipping_nan(np.nanmin, _extreme(HANDLERS[np.min], np.inf))


@implements(np.ptp)
def ptp(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Array:
    a = array(a)
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@differentiated_as(np.average)
def average(
    a: ArrayLike,
    axis: Axis = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    a = array(a)
    if weights is None:
        return (np.mean(a, axis), None) if returned else np.mean(a, axis)
    weights, axes = array(weights), axes_of(axis, a.ndim)
    if axes is not None and weights.shape != a.shape:
        padded = weights.reshape(weights.shape + (1,) * (a.ndim - len(axes)))
        weights = np.broadcast_to(np.moveaxis(padded, range(len(axes)), axes), a.shape)
    total = np.sum(weights, axes)
    result = np.sum(a * weights, axes) / total
    return (result, total) if returned else result


@differentiated_as(np.cov)
def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    m = array(m)
    rows = np.atleast_2d(m if rowvar else m.T)
    if y is not None:
        y = np.atleast_2d(array(y))
        rows = np.concatenate([rows, y if rowvar or len(y) == 1 else y.T])
    ddof = int(not bias) if ddof is None else ddof
    reliability = 1 if aweights is None else array(aweights)
    weights = np.ones(rows.shape[1]) * reliability * (1 if fweights is None else np.rint(array(fweights)))
    total = np.sum(weights)
    centred = rows - (rows @ weights / total)[:, None]
    freedom = np.maximum(total - ddof * np.sum(weights * reliability) / total, 0)
    return centred @ (centred * weights).T.conj() / freedom


@differentiated_as(np.corrcoef)
def corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> Array:
    covariance = cov(x, y, rowvar)
    deviations = np.sqrt(np.diagonal(covariance).real)
    return covariance / deviations[:, None] / deviations


@differentiated_as(np.bincount)
def bincount(x: ArrayLike, weights: ArrayLike | None = None, minlength: int = 0) -> Any:
    x = np.asarray(fixed(x), np.intp)
    return None if weights is None else SCATTER(array(weights), x, np.bincount(x, None, minlength).shape)


@differentiated_as(np.histogram_bin_edges)
def histogram_bin_edges(a: ArrayLike, bins: Any = 10, range: Any = None, weights: Any = None) -> Array:
    if not isinstance(bins, str) and array(bins).ndim:
        return array(bins)
    a = array(a)
    low, high = ((np.min(a), np.max(a)) if a.size else (0.0, 1.0)) if range is None else range
    number = len(np.histogram_bin_edges(*fixed((a, bins, range)))) if isinstance(bins, str) else bins + 1
    widening = 0.5 * (low == high)
    return np.linspace(array(low - widening), high + widening, number)


@differentiated_as(np.histogram)
def histogram(
    a: ArrayLike, bins: Any = 10, range: Any = None, density: Any = None, weights: ArrayLike | None = None
) -> Any:
    edges = histogram_bin_edges(a, bins, range)
    a, limits = np.ravel(array(a)), without_derivative(np.histogram_bin_edges, a, bins, range)
    size = len(limits) - 1
    # Bins 0 and `size + 1` collect what falls outside. The last edge belongs to the bin before it.
    places = np.searchsorted(limits, a, "right") - (a == limits[-1])
    amounts = np.ones(a.size) if weights is None else np.ravel(array(weights))
    totals = SCATTER(amounts, places, (size + 2,))[1:-1]
    return totals / np.diff(edges) / np.sum(totals) if density else totals, edges
