"""`scipy.interpolate`: the value of a spline, by its points, its knots and its coefficients."""

import math
from typing import Any

import numpy as np
from scipy import interpolate

from ...core.aliases import Array, Function
from ...core.values import concrete
from ..table import array, implements
from .twins import exact_result, like

_PIECEWISE = (
    interpolate.PPoly,
    interpolate.CubicSpline,
    interpolate.CubicHermiteSpline,
    interpolate.PchipInterpolator,
    interpolate.Akima1DInterpolator,
)


def _piece(knots: Array, x: Array) -> Array:
    """The first and the last piece go on beyond the ends."""
    sign = 1 if concrete(knots[-1] >= knots[0]) else -1
    return np.clip(np.searchsorted(sign * knots, sign * x, "right") - 1, 0, len(knots) - 2)


def _evaluated(exact: Array, x: Any, axis: int, knots: Array, extrapolate: Any, of_flat: Function) -> Array:
    """`of_flat` takes a vector of points, and gives a row for each."""
    x = array(x)
    points = x.reshape(-1)
    if extrapolate == "periodic":
        points = knots[0] + (points - knots[0]) % (knots[-1] - knots[0])
    rest = exact.shape[:axis] + exact.shape[axis + x.ndim :]
    moved = np.moveaxis(of_flat(points).reshape(x.shape + rest), range(x.ndim), range(axis, axis + x.ndim))
    return like(moved, exact, "a spline of scipy.interpolate")


def _arrays(spline: Any, *names: str) -> list[Array]:
    """Newer versions of SciPy convert what a public attribute hands out, which would drop a derivative."""
    holder = getattr(spline, "_delegate_to", spline)
    return [getattr(holder, f"_{name}" if hasattr(holder, f"_{name}") else name) for name in names]


@implements(*((each, "__call__") for each in _PIECEWISE))
def piecewise(spline: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Array:
    (c, knots), axis = _arrays(spline, "c", "x"), spline.axis
    extrapolate = spline.extrapolate if extrapolate is None else extrapolate
    exact = exact_result(
        lambda c, knots, x: interpolate.PPoly.construct_fast(c, knots, extrapolate, axis)(x, nu), c, knots, x
    )

    def horner(x: Array) -> Array:
        piece, degree = _piece(knots, x), len(c) - 1
        offset, rows = (x - np.take(knots, piece))[:, None], np.take(c.reshape(*c.shape[:2], -1), piece, 1)
        total = 0 * rows[0]
        for k in range(degree + 1 - nu):
            total = total * offset + math.perm(degree - k, nu) * rows[k]
        return total

    return _evaluated(exact, x, axis, knots, extrapolate, horner)


@implements((interpolate.BSpline, "__call__"))
def basis(spline: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Array:
    (t, c), degree, axis = _arrays(spline, "t", "c"), spline.k, spline.axis
    extrapolate = spline.extrapolate if extrapolate is None else extrapolate
    exact = exact_result(
        lambda t, c, x: interpolate.BSpline.construct_fast(t, c, degree, extrapolate, axis)(x, nu), t, c, x
    )
    knots = t[degree : len(t) - degree]

    def de_boor(x: Array) -> Array:
        piece = _piece(knots, x)
        rows = [np.take(c.reshape(len(c), -1), piece + j, 0) for j in range(degree + 1)]
        for level in range(1, degree + 1):
            for j in range(degree, level - 1, -1):
                left, right = np.take(t, piece + j), np.take(t, piece + j + 1 + degree - level)
                slope = (rows[j] - rows[j - 1]) / (right - left)[:, None]
                rows[j] = (
                    (degree + 1 - level) * slope if level <= nu else rows[j - 1] + (x - left)[:, None] * slope
                )
        return rows[-1] * (nu <= degree)

    return _evaluated(exact, x, axis, knots, extrapolate, de_boor)
