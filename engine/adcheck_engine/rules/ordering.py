"""Sorting, and the statistics of order."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.aliases import Array, Axis, Function
from ..core.values import concrete, has_derivative
from .cumulative import merged_last
from .elementwise import undefined_where
from .gathering import GATHER, fixed, positions_in
from .reductions import axes_of
from .table import HANDLERS, array, no_rule
from .twins import differentiated_as, with_derivative_of, without_derivative


def _sorting_positions(a: Array, axis: int | None) -> Array:
    return np.take_along_axis(positions_in(a.shape), np.argsort(a, axis, kind="stable"), axis)


@differentiated_as(np.sort)
def sort(
    a: ArrayLike, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Array:
    a = array(a)
    return GATHER(a, without_derivative(_sorting_positions, a, axis))


@differentiated_as(np.sort_complex)
def sort_complex(a: ArrayLike) -> Array:
    return sort(a)


def _partitioning_positions(a: Array, kth: Any, axis: int | None) -> Array:
    # `argpartition` may arrange the entries differently from `partition`.
    ranks = np.argsort(np.argsort(np.partition(a, kth, axis), axis, kind="stable"), axis)
    return np.take_along_axis(_sorting_positions(a, axis), ranks, axis)


@differentiated_as(np.partition)
def partition(a: ArrayLike, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Array:
    a = array(a)
    return GATHER(a, without_derivative(_partitioning_positions, a, kth, axis))


def _ranks(counts: Array, q: Array, method: Any) -> Array:
    """Where each quantile falls among the sorted entries, as NumPy shows when given the ranks themselves."""
    ranks = np.zeros((q.size, *np.shape(counts)))
    for count in np.unique(counts[counts > 0]):
        ranks[:, counts == count] = np.quantile(np.arange(float(count)), q, method=method)[:, None]
    return ranks


def _quantile(a: Any, q: ArrayLike, axis: Axis, method: Any, skips_nan: bool) -> Any:
    a, q = array(a), array(q).reshape(-1)
    if not a.size:
        return None
    rows = merged_last(a, axes_of(axis, a.ndim))
    rows = sort(rows.reshape(-1, rows.shape[-1]))
    counts = np.sum(~np.isnan(rows), -1)
    if not has_derivative(q):
        ranks = without_derivative(_ranks, counts, q, method)
        below, above = np.floor(ranks), np.ceil(ranks)
    elif method == "linear":
        last = np.maximum(counts - 1, 0)
        ranks = q[:, None] * last
        above = np.minimum(np.floor(ranks) + 1, last)
        below = np.maximum(above - 1, 0)
    else:
        no_rule(f"the position of a quantile with method={method!r}", 'Use method="linear"')
    starts = np.arange(len(rows)) * rows.shape[-1]
    low, high = (GATHER(rows, starts + side.astype(np.intp)) for side in (below, above))
    result = low * (below + 1 - ranks) + high * (ranks - below)
    return undefined_where(counts < (1 if skips_nan else rows.shape[-1]), result, "quantile")


def _quantiles(median: Any, quantile: Any, percentile: Any, skips_nan: bool) -> None:
    @differentiated_as(median)
    def middle(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Array:
        return _quantile(a, 0.5, axis, "linear", skips_nan)

    def out_of(whole: int) -> Function:
        def twin(
            a: Array, q: Any, axis: Axis = None, *, method: str = "linear", keepdims: bool = False
        ) -> Array:
            return _quantile(a, array(q) / whole, axis, method, skips_nan)

        return twin

    differentiated_as(quantile)(out_of(1))
    differentiated_as(percentile)(out_of(100))


_quantiles(np.median, np.quantile, np.percentile, skips_nan=False)
_quantiles(np.nanmedian, np.nanquantile, np.nanpercentile, skips_nan=True)


@differentiated_as(np.unique)
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    ar = array(ar)
    values = np.take(ar, np.unique(concrete(ar), True, axis=axis, equal_nan=equal_nan)[1], axis)
    extras = return_index + return_inverse + return_counts
    return (values, *[None] * extras) if extras else values


def _choosing_by_value(function: Function) -> Function:
    """The handler of a set operation. Each value it returns is traced to its first occurrence."""

    def handler(*arrays: object) -> Any:
        pool, result = np.concatenate([array(each) for each in arrays], axis=None), function(*fixed(arrays))
        values = result[0] if isinstance(result, tuple) else result
        order = np.argsort(concrete(pool), kind="stable")
        twin = GATHER(pool, order[np.searchsorted(concrete(pool)[order], values)])
        return with_derivative_of(twin if values is result else [twin] + [None] * (len(result) - 1), result)

    return handler


for _function in (
    *(np.unique_values, np.unique_counts, np.unique_inverse, np.unique_all),
    *(np.union1d, np.intersect1d, np.setdiff1d, np.setxor1d),
):
    HANDLERS[_function] = _choosing_by_value(_function)
