"""Eigenvalues, singular values and their vectors.

The vectors of a repeated value have no derivative. Their tangents leave out the terms that would divide by
zero, and are then marked undefined, so that they give NaN if they are used and nothing if they are not.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.aliases import Array
from ..core.nonlinear import Nonlinear
from ..core.values import has_derivative
from .elementwise import undefined_where
from .factorisations import completed, widened
from .norms import squared_magnitude
from .products import swapped
from .solving import adjoint, hermitian_from, inverse_or_zero, onto_triangle
from .table import array, implements
from .twins import differentiated_as, without_derivative


def _resolution(values: Array) -> Array:
    """How far apart rounding can put values that are equal."""
    largest = np.max(np.abs(values), -1, keepdims=True, initial=0)
    return 16 * np.finfo(values.dtype).eps * values.shape[-1] ** 0.5 * largest


def _ties(values: Array) -> Array:
    return np.abs(values[..., None, :] - values[..., None]) <= _resolution(values)[..., None]


def _repeated(values: Array) -> Array:
    return np.sum(_ties(values), -1) > 1


def _vanishing(values: Array) -> Array:
    return values <= _resolution(values)


def _inverse_unless(negligible: Array, x: Array) -> Array:
    return np.where(negligible, 0, 1 / np.where(negligible, 1, x))


def _inverse_gaps(values: Array) -> Array:
    return _inverse_unless(without_derivative(_ties, values), values[..., None, :] - values[..., None])


def _defined(values: Array, vectors: Array, name: str) -> Array:
    return undefined_where(without_derivative(_repeated, values)[..., None, :], vectors, name)


def _phase_drift(entries: Array, change: Array) -> Array:
    """How fast each vector's phase must be turned back, since LAPACK keeps these entries real."""
    return 1j * (change * _inverse_unless(np.abs(entries) < np.finfo(entries.dtype).eps ** 0.5, entries)).imag


def _push_eigh(tangents: Any, out: Any, a: Array, triangle: str) -> Any:
    values, vectors = out[0], _defined(out[0], out[1], "np.linalg.eigh")
    within = adjoint(vectors) @ hermitian_from(tangents[0], triangle == "U") @ vectors
    change = vectors @ (within * _inverse_gaps(values))
    if a.dtype.kind == "c":
        row = slice(-1, None) if triangle == "U" else slice(1)
        change = change - vectors * _phase_drift(vectors[..., row, :], change[..., row, :])
    return np.linalg.diagonal(within).real, change


_EIGH = Nonlinear(np.linalg.eigh, _push_eigh)


@differentiated_as(np.linalg.eigh)
def eigh(a: ArrayLike, UPLO: str = "L") -> Any:
    values, vectors = _EIGH(array(a), UPLO.upper())
    return values, _defined(values, vectors, "np.linalg.eigh")


def _eigenvectors(a: Array, triangle: str) -> Array:
    """Only their own derivative is undefined at a repeated value."""
    values, vectors = _EIGH(a, triangle)
    return _defined(values, vectors, "np.linalg.eigh") if has_derivative(vectors) else vectors


def _push_eigvalsh(tangents: Any, values: Array, a: Array, triangle: str) -> Array:
    vectors = _eigenvectors(a, triangle)
    return np.sum(vectors.conj() * (hermitian_from(tangents[0], triangle == "U") @ vectors), -2).real


def _pull_eigvalsh(g: Array, values: Array, a: Array, triangle: str) -> Array:
    vectors = _eigenvectors(a, triangle)
    return onto_triangle((vectors.conj() * g[..., None, :]) @ swapped(vectors), triangle == "U")


_EIGVALSH = Nonlinear(np.linalg.eigvalsh, _push_eigvalsh, _pull_eigvalsh)


@implements(np.linalg.eigvalsh)
def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Array:
    return _EIGVALSH(array(a), UPLO.upper())


def _largest_real_entries(vectors: Array) -> Array:
    rows = np.argmax(np.abs(vectors) * (vectors.imag == 0), -2, keepdims=True)
    return rows == np.arange(vectors.shape[-1])[:, None]


def _push_eig(tangents: Any, out: Any, a: Array) -> Any:
    values, vectors = out[0], _defined(out[0], out[1], "np.linalg.eig")
    within = inverse_or_zero(vectors) @ tangents[0] @ vectors
    change = vectors @ (within * _inverse_gaps(values))
    change = change - vectors * np.sum(vectors.conj() * change, -2, keepdims=True).real
    if vectors.dtype.kind == "c":
        real = without_derivative(_largest_real_entries, vectors)
        entries = (np.sum(x, -2, keepdims=True, where=real) for x in (vectors, change))
        change = change - vectors * _phase_drift(*entries)
    return np.linalg.diagonal(within), change


_EIG = Nonlinear(np.linalg.eig, _push_eig)


def _defective(vectors: Array) -> Array:
    """The eigenvalues of a Jordan block. Their slopes are infinite, and come out as huge numbers."""
    sensitivity = np.sum(squared_magnitude(inverse_or_zero(vectors)), -1)
    return ~((sensitivity > 0) & (sensitivity < np.finfo(vectors.dtype).eps ** -1.5))


@differentiated_as(np.linalg.eig)
def eig(a: ArrayLike) -> Any:
    values, vectors = _EIG(array(a))
    defective = without_derivative(_defective, vectors)
    vectors = undefined_where(
        np.all(defective, -1)[..., None, None], _defined(values, vectors, "np.linalg.eig"), "np.linalg.eig"
    )
    return undefined_where(defective, values, "np.linalg.eig"), vectors


def matching(wanted: Array, values: Array) -> Array:
    """The order that lines `values` up with `wanted`, from which they differ by rounding."""
    order = np.empty(wanted.shape, np.intp)
    for matrix in np.ndindex(wanted.shape[:-1]):
        distances = np.abs(wanted[matrix][:, None] - values[matrix])
        for position, row in enumerate(distances):
            order[matrix][position] = nearest = np.argmin(row)
            distances[:, nearest] = np.inf
    return order


@differentiated_as(np.linalg.eigvals)
def eigvals(a: ArrayLike) -> Array:
    # LAPACK may list the values in another order when it is asked for vectors too.
    values = eig(a)[0]
    order = without_derivative(matching, without_derivative(np.linalg.eigvals, a), values)
    return np.take_along_axis(values, order, -1)


def _defined_singular(values: Array, vectors: Array) -> Array:
    """The singular vectors of one side, as columns. That of a zero value may lie anywhere in a null space."""
    undefined = without_derivative(_repeated, values)
    if vectors.shape[-2] > values.shape[-1] or vectors.dtype.kind == "c":
        undefined = undefined | without_derivative(_vanishing, values)
    return undefined_where(undefined[..., None, :], vectors[..., : values.shape[-1]], "np.linalg.svd")


def _push_svd(tangents: Any, out: Any, a: Array, full_matrices: bool) -> Any:
    da, s, (rows, columns) = tangents[0], out[1], a.shape[-2:]
    u, v = _defined_singular(s, out[0]), _defined_singular(s, adjoint(out[2]))
    within = adjoint(u) @ da @ v
    zero = without_derivative(_vanishing, s)[..., None, :]
    together = (within + adjoint(within)) * _inverse_gaps(s) / 2
    apart = (within - adjoint(within)) * _inverse_unless(zero & zero.mT, s[..., None, :] + s[..., None]) / 2
    du, dv = u @ (together + apart), v @ (together - apart)
    if rows > columns:
        du = du + (da @ v - u @ within) * _inverse_unless(zero, s[..., None, :])
    elif rows < columns:
        dv = dv + (adjoint(da) @ u - v @ adjoint(within)) * _inverse_unless(zero, s[..., None, :])
    if a.dtype.kind == "c":
        drift = _phase_drift(*(x[..., :1, :] for x in ((v, dv) if rows >= columns else (u, du))))
        du, dv = du - u * drift, dv - v * drift
    return widened(du, out[0]), np.linalg.diagonal(within).real, adjoint(widened(dv, out[2].mT))


_SVD = Nonlinear(np.linalg.svd, _push_svd)


def _hermitian_svd(a: ArrayLike, compute_uv: bool) -> Any:
    values, vectors = eigh(a)
    order = np.flip(np.argsort(np.abs(values)), -1)
    values = np.take_along_axis(values, order, -1)
    if not compute_uv:
        return np.abs(values)
    vectors = np.take_along_axis(vectors, order[..., None, :], -1)
    return vectors, np.abs(values), adjoint(vectors * np.where(values < 0, -1, 1)[..., None, :])


@differentiated_as(np.linalg.svd)
def svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    if hermitian:
        return _hermitian_svd(a, compute_uv)
    if not compute_uv:
        return svdvals(a)
    u, s, vh = _SVD(array(a), full_matrices)
    left, right = (completed(_defined_singular(s, side), side, "np.linalg.svd") for side in (u, adjoint(vh)))
    return left, s, adjoint(right)


@differentiated_as(np.linalg.svdvals)
def svdvals(x: ArrayLike) -> Array:
    return _SVD(array(x), False)[1]
