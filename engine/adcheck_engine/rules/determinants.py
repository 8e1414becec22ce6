"""Determinants. The slope of one is its matrix of cofactors, which exists at any rank."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.aliases import Array, Function
from ..core.nonlinear import Nonlinear
from ..core.values import concrete
from .cumulative import products_of_the_others
from .elementwise import undefined_where
from .products import swapped
from .solving import adjoint, inverse_or_zero
from .table import array, implements
from .twins import with_derivative_of, without_derivative


def _turned_svd(a: Array) -> Any:
    """The SVD, and the determinant of its two rotations."""
    u, s, vh = np.linalg.svd(np.where(np.isfinite(a), a, 0))
    return u, s, vh, (np.linalg.det(u) * np.linalg.det(vh))[..., None, None]


def _cofactors(a: Array) -> Array:
    determinant = np.linalg.det(a)
    cofactors = determinant[..., None, None] * swapped(inverse_or_zero(a))
    singular = (determinant == 0) | (np.isfinite(determinant) & ~np.isfinite(cofactors).all((-2, -1)))
    if singular.any():
        u, s, vh, turn = _turned_svd(a[singular])
        cofactors[singular] = turn * ((u * products_of_the_others(s)[..., None, :]) @ vh).conj()
    return cofactors


def _is_well_conditioned(a: Array) -> bool:
    s = _turned_svd(a)[1]
    return bool(np.all(s[..., -1:] > np.finfo(s.dtype).eps ** 0.25 * s[..., :1]))


def _products_without_pairs(s: Array) -> Array:
    """Entry [i, j] is the product of all but s[i] and s[j], and the diagonal is zero."""
    diagonal = np.eye(s.shape[-1], dtype=bool)
    return np.where(diagonal, 0, products_of_the_others(np.where(diagonal, 1, s[..., None, :])))


def _push_cofactors(tangents: Any, cofactors: Array, a: Array) -> Array:
    (da,) = tangents
    if concrete(without_derivative(_is_well_conditioned, a)):
        inverse = swapped(inverse_or_zero(a))
        return np.sum(inverse * da, (-2, -1), keepdims=True) * cofactors - cofactors @ swapped(da) @ inverse
    # The two terms above would cancel. In the singular vectors' basis nothing needs dividing.
    u, s, vh, turn = without_derivative(_turned_svd, a)
    pairs = with_derivative_of(
        undefined_where(True, a, "np.linalg.det"), without_derivative(_products_without_pairs, s)
    )
    change = adjoint(u) @ da @ adjoint(vh)
    diagonal = pairs @ np.linalg.diagonal(change)[..., None]
    turned = np.where(np.eye(a.shape[-1], dtype=bool), diagonal, -pairs * swapped(change))
    return turn * (u.conj() @ turned @ vh.conj())


# Second derivatives are symmetric, so this rule is its own transpose.
_COFACTORS = Nonlinear(_cofactors, _push_cofactors, lambda g, y, a: _push_cofactors([g], y, a))


def _scalar_of_matrix(compute: Function, slope: Any) -> Nonlinear:
    return Nonlinear(
        compute,
        lambda tangents, y, a, *_: np.sum(slope(a) * tangents[0], (-2, -1)),
        lambda g, y, a, *_: g[..., None, None] * slope(a),
    )


def _log_determinant(a: Array, known: Array) -> Array:
    return known


_DET = _scalar_of_matrix(np.linalg.det, _COFACTORS)
_LOG_DET = _scalar_of_matrix(_log_determinant, lambda a: swapped(inverse_or_zero(a)))


@implements(np.linalg.det)
def det(a: ArrayLike) -> Array:
    return _DET(array(a))


@implements(np.linalg.slogdet)
def slogdet(a: ArrayLike) -> Any:
    sign, size = exact = without_derivative(np.linalg.slogdet, a := array(a))
    is_complex = a.dtype.kind == "c"
    logarithm = _LOG_DET(a, size + 1j * np.angle(sign) if is_complex else size)
    logarithm = undefined_where(size == -np.inf, logarithm, "np.linalg.slogdet")
    return with_derivative_of((np.exp(1j * logarithm.imag) if is_complex else None, logarithm.real), exact)
