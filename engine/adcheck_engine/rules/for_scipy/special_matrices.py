"""`scipy.linalg`: the matrices that are laid out from vectors or blocks."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from ...core.aliases import Array, Function
from ..gathering import gathered
from ..table import array
from .twins import twin_of


def _arranged(function: Function, *sources: ArrayLike) -> Array:
    """For a function that places the entries of its arguments, and fills the rest with zeros."""
    sources = tuple(map(array, sources))
    zero = np.zeros(1, np.result_type(*(each.dtype for each in sources)))  # type: ignore[union-attr]
    return gathered(lambda places: np.asarray(function(*places[1:]), np.intp), [zero, *sources])


@twin_of(linalg)
def toeplitz(exact: Any, c: ArrayLike, r: ArrayLike | None = None) -> Array:
    return _arranged(linalg.toeplitz, c, array(c).conj() if r is None else r)


@twin_of(linalg)
def circulant(exact: Any, c: ArrayLike) -> Array:
    return _arranged(linalg.circulant, c)


@twin_of(linalg)
def hankel(exact: Any, c: ArrayLike, r: ArrayLike | None = None) -> Array:
    return _arranged(linalg.hankel, c, *([] if r is None else [r]))


@twin_of(linalg)
def block_diag(exact: Any, *arrs: ArrayLike) -> Array:
    return _arranged(linalg.block_diag, *arrs)


@twin_of(linalg)
def leslie(exact: Any, f: ArrayLike, s: ArrayLike) -> Array:
    return _arranged(linalg.leslie, f, s)


@twin_of(linalg)
def convolution_matrix(exact: Any, a: ArrayLike, n: int, mode: str = "full") -> Array:
    return _arranged(lambda places: linalg.convolution_matrix(places, n, mode), a)


@twin_of(linalg)
def companion(exact: Any, a: ArrayLike) -> Array:
    a = array(a)
    return _arranged(linalg.leslie, -a[1:] / a[0], np.ones(len(a) - 2)) if len(a) > 2 else -a[1:] / a[0]


@twin_of(linalg)
def fiedler(exact: Any, a: ArrayLike) -> Array:
    return np.abs(array(a)[..., None] - array(a)[..., None, :])


@twin_of(linalg)
def khatri_rao(exact: Any, a: ArrayLike, b: ArrayLike) -> Array:
    return array(a)[..., None, :] * array(b)[..., None, :, :]


@twin_of(linalg)
def matmul_toeplitz(exact: Any, c_or_cr: Any, x: ArrayLike) -> Array:
    return toeplitz(None, *(c_or_cr if isinstance(c_or_cr, tuple) else (c_or_cr,))) @ array(x)
