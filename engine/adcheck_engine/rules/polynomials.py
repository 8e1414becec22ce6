"""Polynomials, as arrays of coefficients with the highest power first."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.aliases import Array
from ..core.context import note_special_case
from ..core.nonlinear import Nonlinear
from ..core.values import has_derivative
from .elementwise import undefined_where
from .gathering import fixed
from .table import array, implements, no_rule
from .twins import differentiated_as, without_derivative


def _coefficients(p: Any) -> Array:
    if isinstance(p, np.poly1d):
        no_rule("np.poly1d", "Pass its coefficients")
    return np.atleast_1d(array(p))


@differentiated_as(np.polyval)
def polyval(p: ArrayLike, x: Any) -> Array:
    x = _coefficients(x) if isinstance(x, np.poly1d) else array(x)
    total = np.zeros(x.shape)
    for coefficient in array(p):
        total = total * x + coefficient
    return total


def _aligned(a1: ArrayLike, a2: ArrayLike) -> list[Any]:
    both = _coefficients(a1), _coefficients(a2)
    return [np.concatenate([np.zeros(max(map(len, both)) - len(p)), p]) for p in both]


@differentiated_as(np.polyadd)
def polyadd(a1: ArrayLike, a2: ArrayLike) -> Array:
    return np.add(*_aligned(a1, a2))


@differentiated_as(np.polysub)
def polysub(a1: ArrayLike, a2: ArrayLike) -> Array:
    return np.subtract(*_aligned(a1, a2))


@differentiated_as(np.polymul)
def polymul(a1: ArrayLike, a2: ArrayLike) -> Array:
    # NumPy drops leading zeros.
    length = len(np.polymul(*fixed((a1, a2))))
    factors = _coefficients(a1), _coefficients(a2)
    if any(has_derivative(each) and not fixed(each[:1] != 0).all() for each in factors):
        note_special_case("np.polymul")
    return np.convolve(*factors)[-length:]


@differentiated_as(np.polyder)
def polyder(p: ArrayLike, m: int = 1) -> Array:
    p = _coefficients(p)
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@differentiated_as(np.polyint)
def polyint(p: ArrayLike, m: int = 1, k: ArrayLike | None = None) -> Array:
    p, constants = _coefficients(p), _coefficients(0 if k is None else k)
    for step in range(m):
        p = np.append(p / np.arange(len(p), 0, -1), constants[step % len(constants)])
    return p


@differentiated_as(np.vander)
def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Array:
    x = array(x)
    powers = np.arange(len(x) if N is None else N)
    return x[:, None] ** (powers if increasing else powers[::-1])


@differentiated_as(np.polyfit)
def polyfit(x: ArrayLike, y: ArrayLike, deg: int, rcond: Any = None, *, w: ArrayLike | None = None) -> Array:
    design, y = vander(array(x) + 0.0, deg + 1), array(y)
    if w is not None:
        design, y = design * array(w)[:, None], (y.T * array(w)).T
    scale = np.linalg.norm(design, axis=0)
    cutoff = len(y) * np.finfo(np.result_type(array(x).dtype, 0.0)).eps if rcond is None else rcond
    return (np.linalg.lstsq(design / scale, y, cutoff)[0].T / scale).T


@differentiated_as(np.poly)
def poly(seq_of_zeros: ArrayLike) -> Array:
    zeros = _coefficients(seq_of_zeros)
    coefficients = np.ones(1)
    for zero in np.linalg.eigvals(zeros) if zeros.ndim == 2 else zeros:
        coefficients = np.append(coefficients, 0) - zero * np.append(0, coefficients)
    return coefficients


_ROOTS = Nonlinear(np.roots, lambda tangents, y, p: -polyval(tangents[0], y) / polyval(polyder(p), y))


def _is_multiple(p: Array, roots: Array) -> Array:
    """Rounding splits a multiple root, so its infinite slope would come out as a huge number."""
    slope, scale = np.polyval(np.polyder(p), roots), np.polyval(np.polyder(np.abs(p)), np.abs(roots))
    return np.abs(slope) <= 16 * np.finfo(roots.dtype).eps ** 0.5 * scale


@implements(np.roots)
def roots(p: ArrayLike) -> Array:
    p = _coefficients(p)
    found = _ROOTS(p)
    return undefined_where(without_derivative(_is_multiple, p, found), found, "np.roots")
