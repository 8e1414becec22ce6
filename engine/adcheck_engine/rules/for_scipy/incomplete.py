"""The incomplete gamma and beta functions, as twins that can be differentiated in their shapes too.

Each is a density times a continued fraction (DLMF 8.9.1, 8.9.2 and 8.17.22), on the side of the mean where
that converges quickly. The other side is the complement.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ...core.aliases import Array
from ...core.values import concrete
from ..table import array, no_rule
from ..twins import without_derivative

Terms = Callable[[int], tuple[Any, Any]]  # the numerator and the denominator at each depth, from 1

_MOST_TERMS = 4096  # enough for shapes of a million
# A whole shape ends the fraction early, but not its derivative. So the depth is found a little way off.
_OFF_THE_INTEGERS = 0.37


def _fraction(terms: Terms, depth: int) -> Array:
    tail: Any = 0.0
    for k in range(depth, 0, -1):
        numerator, denominator = terms(k)
        tail = numerator / (denominator + tail)
    return tail


def _depth(terms_of: Callable[..., Terms], x: Array, *shapes: Array) -> np.intp:
    terms = terms_of(x, *(each + _OFF_THE_INTEGERS for each in shapes))
    for depth in itertools.takewhile(_MOST_TERMS.__ge__, (2**k for k in itertools.count(3))):
        if not np.any(np.abs(_fraction(terms, depth // 2) / _fraction(terms, depth) - 1) > 1e-13):
            return np.intp(depth)
    return np.intp(0)


def _converged(terms_of: Callable[..., Terms], x: Array, *shapes: Array) -> Array:
    depth = int(concrete(without_derivative(lambda *values: _depth(terms_of, *values), x, *shapes)))
    if not depth:
        no_rule("an incomplete gamma or beta function of so large a shape")
    return _fraction(terms_of(x, *shapes), depth)


def _lower_gamma_terms(x: Array, a: Array) -> Terms:
    return lambda k: (1 if k == 1 else -(a + k // 2 - 1) * x if k % 2 == 0 else k // 2 * x, a + k - 1)


def _upper_gamma_terms(x: Array, a: Array) -> Terms:
    return lambda k: (1 if k == 1 else (k - 1) * (a - k + 1), x - a + 2 * k - 1)


def _beta_terms(x: Array, a: Array, b: Array) -> Terms:
    def terms(k: int) -> tuple[Any, Any]:
        m = (k - 1) // 2
        if k % 2 == 0:
            return -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)), 1
        return m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m)) if m else 1, 1

    return terms


def _doubles(*values: ArrayLike) -> Any:
    return np.broadcast_arrays(*(array(each).astype(np.float64) for each in values))


def gamma_tail(a: Any, x: Any, upper: bool) -> Array:
    """`gammaincc` if `upper`, and otherwise `gammainc`."""
    a, x = _doubles(a, x)
    inside = (x > 0) & np.isfinite(x)
    is_left, ends = x < a + 1, (x > 0) != upper
    x = np.where(inside, x, 1)
    density = np.exp(a * np.log(x) - x - special.gammaln(a))
    below = _converged(_lower_gamma_terms, np.where(is_left & inside, x, a / 2), a)
    above = _converged(_upper_gamma_terms, np.where(is_left | ~inside, 2 * a + 9, x), a)
    near = density * np.where(is_left, below, above)
    return np.where(inside, np.where(is_left == upper, 1 - near, near), ends)


def beta_tail(a: Any, b: Any, x: Any, upper: bool) -> Array:
    """`betaincc` if `upper`, and otherwise `betainc`."""
    a, b, x = _doubles(a, b, x)
    inside, ends = (x > 0) & (x < 1), (x > 0) != upper
    x = np.where(inside, x, 0.5)
    is_left = x < (a + 1) / (a + b + 2)
    density = np.exp(a * np.log(x) + b * np.log1p(-x) - special.betaln(a, b))
    first, second = np.where(is_left, a, b), np.where(is_left, b, a)
    near = density / first * _converged(_beta_terms, np.where(is_left, x, 1 - x), first, second)
    return np.where(inside, np.where(is_left == upper, 1 - near, near), ends)
