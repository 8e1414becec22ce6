"""The less common functions of one number."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.aliases import Array, Function
from ..core.context import note_special_case
from ..core.records import raw
from ..core.rule_kinds import Elementwise
from ..core.values import concrete, has_derivative
from .in_place import write
from .table import array, implements
from .twins import differentiated_as, with_derivative_of, without_derivative


def series_near_zero(x: Array, coefficients: Sequence[float], elsewhere: Function) -> Array:
    """A power series (lowest power first) where `elsewhere(x)` would cancel, or divide zero by zero."""
    near = np.abs(x) < 0.25
    small = np.where(near, x, 0)
    total: Any = 0.0
    for coefficient in reversed(coefficients):
        total = total * small + coefficient
    return np.where(near, total, elsewhere(np.where(near, 1, x)))


_SINC_SLOPE = [k % 2 * (-(math.pi**2)) ** ((k + 1) // 2) * (k + 1) / math.factorial(k + 2) for k in range(18)]


def _sinc_slope(t: Array, y: Array, x: Array) -> Array:
    return t * series_near_zero(x, _SINC_SLOPE, lambda x: (np.cos(math.pi * x) - np.sinc(x)) / x)


_SINC = Elementwise(np.sinc, _sinc_slope)


@implements(np.sinc)
def sinc(x: ArrayLike) -> Array:
    return _SINC(array(x))


@differentiated_as(np.i0)
def i0(x: ArrayLike) -> Array:
    # The midpoint rule on this periodic integrand is exact to rounding until the result overflows.
    return np.mean(np.cosh(array(x)[..., None] * np.cos((np.arange(64) + 0.5) * math.pi / 128)), -1)


@differentiated_as(np.angle)
def angle(z: ArrayLike, deg: bool = False) -> Array | None:
    z = array(z)
    if z.dtype.kind != "c":
        return None
    radians = np.arctan2(z.imag, z.real)
    return np.degrees(radians) if deg else radians


@implements(np.real_if_close)
def real_if_close(a: ArrayLike, tol: float = 100) -> Array:
    a = array(a) if array(a).ndim else array(a)[...]
    if np.iscomplexobj(np.real_if_close(concrete(a), tol)):
        return a
    if a.dtype.kind == "c" and has_derivative(a):
        note_special_case("np.real_if_close")
    return a.real


def _finite(x: Array, nan: Any, posinf: Any, neginf: Any) -> Array:
    x = array(x)

    def replaced(part: Array) -> Array:
        infinite = np.where(part > 0, 0 if posinf is None else posinf, 0 if neginf is None else neginf)
        return np.where(np.isfinite(part), part, np.where(np.isnan(part), nan, infinite))

    return replaced(x.real) + 1j * replaced(x.imag) if x.dtype.kind == "c" else replaced(x)


@implements(np.nan_to_num)
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    exact = without_derivative(np.nan_to_num, x, True, nan, posinf, neginf)
    result = with_derivative_of(_finite(x, nan, posinf, neginf), exact)
    if copy or type(raw(x)) is not np.ndarray:
        return result
    write(x, ..., result)
    return x if x.ndim else result


@differentiated_as(np.modf)
def modf(x: ArrayLike) -> Any:
    return x, None


@differentiated_as(np.frexp)
def frexp(x: ArrayLike) -> Any:
    return np.ldexp(x, -without_derivative(_binary_exponent, x)), None


def _binary_exponent(x: Array) -> Array:
    return np.frexp(x)[1]


@differentiated_as(np.divmod)
def quotient_and_remainder(x1: ArrayLike, x2: ArrayLike) -> Any:
    return None, np.remainder(x1, x2)


def _continued(function: Function, ordinary: Function) -> None:
    """Registers a function of `np.emath`, which turns complex outside the real domain."""

    @differentiated_as(function)
    def twin(x: ArrayLike) -> Array:
        return ordinary(array(x) + 0j)


for _name in ("sqrt", "log", "log2", "log10"):
    _continued(getattr(np.emath, _name), getattr(np, _name))
