"""Running sums, running products and products. None of them divides, so zeros are no special case."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike

from ..core.aliases import Array, Axis, Function
from ..core.nonlinear import Nonlinear
from ..core.rule_kinds import Linear
from .reductions import Axes, axes_of, count, in_dtype
from .table import HANDLERS, implements
from .twins import differentiated_as, twinned


def _sums_from_the_end(g: Array, y: Array, x: Array, axis: int) -> Array:
    backwards = (*(slice(None),) * axis, slice(None, None, -1))
    return g[backwards].cumsum(axis)[backwards]


CUMSUM = Linear(np.cumsum, _sums_from_the_end)


def _delayed(x: Array) -> Array:
    """`x` moved one step along its last axis, behind a 1."""
    return np.concatenate([np.ones((*x.shape[:-1], 1), x.dtype), x], -1)[..., :-1]


def _recurrence(factors: Array, terms: Array) -> Array:
    """Solves `z[i] = factors[i] * z[i - 1] + terms[i]` along the last axis, doubling its reach each step."""
    reach, factors = 1, factors[..., 1:]
    while reach < terms.shape[-1]:
        terms = np.concatenate([terms[..., :reach], terms[..., reach:] + factors * terms[..., :-reach]], -1)
        reach, factors = 2 * reach, factors[..., reach:] * factors[..., :-reach]
    return terms


def _push_cumprod(tangents: Any, y: Array, x: Array, axis: int) -> Array:
    return _recurrence(x, _delayed(y) * tangents[0])


def _pull_cumprod(g: Array, y: Array, x: Array, axis: int) -> Array:
    return _delayed(y) * _recurrence(_delayed(x[..., ::-1]), g[..., ::-1])[..., ::-1]


_CUMPROD = Nonlinear(np.cumprod, _push_cumprod, _pull_cumprod)


def _cumprod(x: Array, axis: int) -> Array:
    return _CUMPROD(x, -1) if axis == x.ndim - 1 else _CUMPROD(x.swapaxes(axis, -1), -1).swapaxes(axis, -1)


def products_of_the_others(x: Array) -> Array:
    """For each entry, the product of all the others along the last axis."""
    return _delayed(_CUMPROD(x, -1)) * _delayed(_CUMPROD(x[..., ::-1], -1))[..., ::-1]


_PROD = Nonlinear(
    np.prod,
    lambda tangents, y, x, axis: np.sum(tangents[0] * products_of_the_others(x), -1),
    lambda g, y, x, axis: g[..., None] * products_of_the_others(x),
)


def merged_last(x: Array, axes: Axes) -> Array:
    """`x`, with the given axes merged into one last axis."""
    if axes is None:
        return x.reshape(-1)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    return x.transpose([*kept, *axes]).reshape([*(x.shape[axis] for axis in kept), count(x.shape, axes)])


@differentiated_as(np.prod)
def prod(
    a: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike = 1,
    where: ArrayLike = True,
) -> Array:
    a = in_dtype(a, dtype)
    factors = a if where is True else np.where(where, a, 1)
    return _PROD(merged_last(factors, axes_of(axis, a.ndim)), -1) * initial


def _running(rule: Function, function: Function, standard: Any, skipping: Any, identity: int) -> None:
    @implements(function)
    def running(a: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
        a = in_dtype(a, dtype)
        a = a.reshape(-1) if axis is None or not a.ndim else a
        return rule(a, normalize_axis_index(axis or 0, a.ndim))

    @implements(skipping)
    def skipping_nan(a: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
        a = in_dtype(a, dtype)
        return running(np.where(np.isnan(a), identity, a), axis)

    def with_initial(
        x: ArrayLike, *, axis: Any = None, dtype: DTypeLike | None = None, include_initial: bool = False
    ) -> Array:
        result = running(x, axis, dtype)
        return np.insert(result, 0, identity, axis) if include_initial else result

    HANDLERS[standard] = twinned(standard, with_initial)


_running(CUMSUM, np.cumsum, np.cumulative_sum, np.nancumsum, 0)
_running(_cumprod, np.cumprod, np.cumulative_prod, np.nancumprod, 1)
