"""Ufuncs and their like. `t` is the tangent or cotangent, and `y` the result."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import count_nonzero

from ..core.aliases import Array, Function
from ..core.context import context, note_reading, note_sign
from ..core.dependence import holds_nan
from ..core.fitting import fit
from ..core.nonlinear import Nonlinear
from ..core.records import Traced, dtype_of, raw
from ..core.rule_kinds import Elementwise
from ..core.values import detached, has_derivative
from .table import HANDLERS, array, implements, no_rule, operand

if TYPE_CHECKING:  # start-up does not pay for it
    from numpy.typing import ArrayLike, DTypeLike

LN2, LN10 = math.log(2), math.log(10)


def ufunc(function: Any, *partials: Function | None, **options: bool) -> Elementwise:
    rule = HANDLERS[function] = Elementwise(function, *partials, **options)
    return rule


def unchanged(t: Array, y: Array, *args: object) -> Array:
    return t


def negated(t: Array, y: Array, *args: object) -> Array:
    return -t


def is_complex(x: ArrayLike) -> bool:
    return dtype_of(x).kind == "c"


@functools.cache
def _singular_step(name: str) -> Elementwise:
    def compute(x: Any, singular: Any) -> Any:
        return x

    compute.__qualname__ = name
    return Elementwise(compute, lambda t, y, x, singular: t * np.where(singular, np.nan, 1), None)


def _can_skip(marks: Any) -> bool:
    """Whether none is set. A compiled gradient, and an observer, need the same steps at every point."""
    return (
        type(marks) in (bool, np.bool, np.ndarray) and context.observer is None and not count_nonzero(marks)
    )


def undefined_where(singular: ArrayLike, x: Array, name: str) -> Array:
    """`x`, with a derivative of NaN at the marked entries, which is harmless until one of them is used.

    `name` is what a report calls the step.
    """
    if _can_skip(singular) or not has_derivative(x):
        return x
    if context.tapes and np.any(raw(singular)):
        context.tapes[-1].singular_steps += 1
    return _singular_step(name)(x, singular)


def over_length(x: Array, length: Array) -> Array:
    """The slope of a length. At zero that is the subgradient 0, and there is no second derivative."""
    vanishes = length == 0
    if _can_skip(vanishes):
        return x / length
    return undefined_where(vanishes, x / np.where(vanishes, 1, length), "length")


def _promoted(x: ArrayLike, y: Any) -> Any:
    """An operand in the result's dtype, so that a narrower one does not round the derivative."""
    return x if dtype_of(x) == y.dtype else array(x).astype(y.dtype)


def _power_base(t: Array, y: Array, base: Array, exponent: Any) -> Array:
    if type(exponent) in (int, float):
        if exponent == 2:
            return t * base * 2
        return t * (exponent * _promoted(base, y) ** (exponent - 1)) if exponent else t * 0
    base, exponent = _promoted(base, y), _promoted(exponent, y)
    # x**0 is constant even at x = 0, where the general formula gives 0 * inf.
    return t * exponent * base ** np.where((exponent == 0) & (base == 0), 1, exponent - 1)


def _power_exponent(t: Array, y: Array, base: ArrayLike, exponent: Array) -> Array:
    # 0**p is constant for p > 0, where the general formula gives 0 * -inf.
    return t * y * np.log(np.where((base == 0) & (np.real(exponent) > 0), 1, _promoted(base, y)))


def _absolute(t: Array, y: Array, x: Array) -> Array:
    return t * (over_length(np.conjugate(x), y) if is_complex(x) else np.sign(x))


def _sech_squared(x: Array, tanh: Array) -> Array:
    """`1 - tanh**2` is quicker on a long array, but has no correct digit left by x = 19."""
    if tanh.size < 256:
        return np.square(np.reciprocal(np.cosh(x)))
    slope = tanh * tanh
    np.subtract(1, slope, out=slope)
    floor = 1e-4 if slope.itemsize >= 8 else 1e-2
    if np.fmin.reduce(slope, None) < floor:
        rounded = slope < floor
        slope[rounded] = np.cosh(x[rounded]) ** -2
    return slope


_SECH_SQUARED = Elementwise(_sech_squared, lambda t, y, x, tanh: t * y * tanh * -2, None)


def _tanh(t: Array, y: Array, x: Any) -> Any:
    if y.dtype.kind == "c":
        return t * (1 - y * y)
    return t * (_SECH_SQUARED(x, y) if isinstance(x, Traced) else _sech_squared(x, y))


def _share(x: Array, other: ArrayLike, y: Array) -> Array:
    """1 where `x` was chosen and 0 where it was not. A tie is split evenly."""
    chosen, ties = x == y, x == other
    if type(y) is np.ndarray and not (count_nonzero(ties) or holds_nan(y)):
        return chosen
    chosen = chosen | ((x != x) & (y != y))
    return np.where(ties, dtype_of(y).type(0.5), chosen)


def _chosen_first(t: Array, y: Array, first: Array, second: ArrayLike) -> Array:
    return t * _share(first, second, y)


def _chosen_second(t: Array, y: Array, first: Array, second: Array) -> Array:
    return t * _share(second, first, y)


def _weight(x: Array, other: ArrayLike, exponential: Function) -> Array:
    """The share of `x` in a log-sum. The difference is exact where `x - y` would have been rounded."""
    gap = np.where((x == other) & np.isinf(x), 0, other - x)
    small = exponential(np.where(gap > 0, -gap, gap))
    return np.where(gap > 0, small, 1) / (1 + small)


def _log_sum(function: Any, exponential: Function) -> None:
    ufunc(
        function,
        lambda t, y, a, b: t * _weight(a, b, exponential),
        lambda t, y, a, b: t * _weight(b, a, exponential),
    )


def _same(t: Array, y: Array, a: ArrayLike, b: ArrayLike) -> Array:
    return t


# These sum over the broadcast axes first, which saves passes over a large cotangent.
def _pull_subtrahend(g: Array, y: Array, a: ArrayLike, b: Array) -> Array:
    return -g if g.size == b.size else -fit(g, b)


def _pull_divisor(g: Array, y: Array, a: ArrayLike, b: Array) -> Array:
    return -(g * y) / b if g.size == b.size or g.dtype != b.dtype else -fit(g * y, b) / b


ufunc(np.add, _same, _same, reads_constants=False)
ufunc(np.subtract, _same, negated, reads_constants=False).pulls = (_same, _pull_subtrahend)
ufunc(np.multiply, lambda t, y, a, b: t * b, lambda t, y, a, b: t * a)
_DIVIDE = ufunc(np.divide, lambda t, y, a, b: t / b, lambda t, y, a, b: -t * y / b)
_DIVIDE.keeps_zero = True
_DIVIDE.pulls = (_DIVIDE.partials[0], _pull_divisor)
ufunc(np.power, _power_base, _power_exponent)
ufunc(np.float_power, _power_base, _power_exponent)
ufunc(np.remainder, unchanged, lambda t, y, a, b: -t * np.floor_divide(a, b))
ufunc(np.fmod, unchanged, lambda t, y, a, b: -t * np.rint((a - y) / b))
ufunc(np.negative, negated)
ufunc(np.positive, unchanged)
ufunc(np.reciprocal, lambda t, y, x: -t * y * y)
ufunc(np.square, lambda t, y, x: t * x * 2)
ufunc(np.sqrt, lambda t, y, x: t / (2 * y))
ufunc(np.cbrt, lambda t, y, x: t / (3 * y * y))
ufunc(np.absolute, _absolute)
ufunc(np.fabs, _absolute)
ufunc(np.conjugate, lambda t, y, x: np.conjugate(t))

ufunc(np.exp, lambda t, y, x: t * y)
ufunc(np.exp2, lambda t, y, x: t * y * LN2)
ufunc(np.expm1, lambda t, y, x: t * np.exp(x))
ufunc(np.log, lambda t, y, x: t / x)
ufunc(np.log2, lambda t, y, x: t / (x * LN2))
ufunc(np.log10, lambda t, y, x: t / (x * LN10))
ufunc(np.log1p, lambda t, y, x: t / (1 + x))
_log_sum(np.logaddexp, np.exp)
_log_sum(np.logaddexp2, np.exp2)
ufunc(np.ldexp, lambda t, y, x, exponent: np.ldexp(t, exponent), None)

ufunc(np.sin, lambda t, y, x: t * np.cos(x))
ufunc(np.cos, lambda t, y, x: -t * np.sin(x))
ufunc(np.tan, lambda t, y, x: t * (1 + y * y))
ufunc(np.arcsin, lambda t, y, x: t / np.sqrt((1 - x) * (1 + x)))
ufunc(np.arccos, lambda t, y, x: -t / np.sqrt((1 - x) * (1 + x)))
ufunc(np.arctan, lambda t, y, x: t / (1 + x * x))
ufunc(np.sinh, lambda t, y, x: t * np.cosh(x))
ufunc(np.cosh, lambda t, y, x: t * np.sinh(x))
ufunc(np.tanh, _tanh)
ufunc(np.arcsinh, lambda t, y, x: t / np.cosh(y))
ufunc(np.arccosh, lambda t, y, x: t / (np.sqrt(x - 1) * np.sqrt(x + 1)))
ufunc(np.arctanh, lambda t, y, x: t / ((1 - x) * (1 + x)))
ufunc(np.hypot, lambda t, y, a, b: t * over_length(a, y), lambda t, y, a, b: t * over_length(b, y))
ufunc(
    np.arctan2,
    lambda t, y, a, b: t * (b / np.hypot(a, b) / np.hypot(a, b)),
    lambda t, y, a, b: -t * (a / np.hypot(a, b) / np.hypot(a, b)),
)
_function: Any
for _function in (np.deg2rad, np.radians):
    ufunc(_function, lambda t, y, x: t * (math.pi / 180))
for _function in (np.rad2deg, np.degrees):
    ufunc(_function, lambda t, y, x: t * (180 / math.pi))

for _function in (np.maximum, np.minimum, np.fmax, np.fmin):
    ufunc(_function, _chosen_first, _chosen_second, selects=True)
ufunc(np.heaviside, None, lambda t, y, x, at_zero: t * (x == 0), selects=True)
ufunc(np.nextafter, unchanged, None)

WHERE = Elementwise(
    np.where,
    None,
    lambda t, y, condition, a, b: np.where(condition, t, 0.0),  # NumPy is slower with an integer
    lambda t, y, condition, a, b: np.where(condition, 0.0, t),
    selects=True,
)


def _cast(x: Any, dtype: Any) -> Array:
    return (x if isinstance(x, np.ndarray | np.generic) else np.asarray(x)[()]).astype(dtype)


CAST = Elementwise(_cast, unchanged, None)
TO_FLOAT = Elementwise(float, unchanged)
TO_COMPLEX = Elementwise(complex, unchanged)


@implements(np.where)
def where(condition: ArrayLike, *choices: object) -> Any:
    if type(condition) is not np.ndarray or condition.dtype.kind != "b":
        condition = detached(operand(condition))
    return WHERE(condition, *map(operand, choices)) if choices else np.nonzero(condition)


_SIGN = Nonlinear(
    np.sign, lambda tangents, y, x: (tangents[0] - y * np.real(tangents[0] / y)) / np.absolute(x)
)


@implements(np.sign)
def sign(x: ArrayLike) -> Array:
    if is_complex(x):
        return _SIGN(x)
    note_sign(x)
    return _SIGN(detached(x))


COPYSIGN = Elementwise(np.copysign, lambda t, y, x, sign: t * np.sign(x) * np.sign(y), None)


@implements(np.copysign)
def copysign(x: ArrayLike, sign: ArrayLike) -> Array:
    note_sign(sign)
    return COPYSIGN(x, sign)


@implements(np.clip)
def clip(
    a: ArrayLike,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    *,
    min: ArrayLike | None = None,
    max: Any = None,
) -> Array:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("clip takes `a_min` and `a_max`, or `min` and `max`, but not both")
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    raised = np.positive(array(a)) if low is None else np.maximum(array(a), operand(low))
    return raised if high is None else np.minimum(raised, operand(high))


@implements(np.astype)
def astype(x: Any, dtype: DTypeLike, copy: bool = True) -> Array:
    dtype = np.dtype(dtype)
    if dtype.kind == "O":
        cells = np.empty(x.shape, object)
        for index in np.ndindex(x.shape):
            cells[index] = x.item(index)
        return cells if isinstance(x, np.ndarray) else cells[()]
    if dtype.kind == "V" and has_derivative(x):
        no_rule("a cast to a structured dtype", "Keep each field in an array of its own")
    if dtype.kind not in "fc":
        whole = CAST(detached(x), dtype)
        return note_reading(whole) if has_derivative(x) else whole
    return x if dtype == x.dtype and not copy and hasattr(raw(x), "dtype") else CAST(x, dtype)
