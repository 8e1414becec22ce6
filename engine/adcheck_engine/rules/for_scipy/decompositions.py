"""`scipy.linalg`: factorisations and spectra, with SciPy's choice of pivots, order and signs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from ...core.aliases import Array
from ...core.nonlinear import Nonlinear
from ..products import swapped
from ..solving import adjoint, hermitian_from, inverse_or_zero
from ..spectra import matching
from ..table import array, no_rule
from ..twins import without_derivative
from .dense_solvers import row_order, rows_of, triangle
from .twins import twin_of


@twin_of(linalg)
def cholesky(exact: Any, a: ArrayLike, lower: bool = False) -> Array:
    return np.linalg.cholesky(np.atleast_2d(array(a)), upper=not lower)


@twin_of(linalg)
def cho_factor(exact: Any, a: ArrayLike, lower: bool = False) -> Any:
    a, factor = np.atleast_2d(array(a)), cholesky(exact, a, lower)
    # In the other triangle, SciPy leaves either zeros or the entries of `a`.
    is_outside = ~np.tri(a.shape[-1], dtype=bool) if lower else np.tri(a.shape[-1], k=-1, dtype=bool)
    return np.where(is_outside & _keeps_the_other_triangle(), a, factor), None


def _keeps_the_other_triangle() -> bool:
    return bool(linalg.cho_factor(np.array([[2.0, 1.0], [1.0, 2.0]]))[0][1, 0])


def _packed_factors(a: Array, packed: Array) -> Array:
    return packed


def _push_lu(tangents: Any, packed: Array, a: Array, _: Array) -> Array:
    lower, upper = triangle(packed, True, unit_diagonal=True), triangle(packed, False)
    within = inverse_or_zero(lower) @ tangents[0] @ np.linalg.inv(upper)
    return lower @ np.tril(within, -1) + np.triu(within) @ upper


_LU = Nonlinear(_packed_factors, _push_lu)  # of a matrix whose rows are in the pivots' order


def _packed(a: ArrayLike) -> Array:
    a = array(a)
    if a.ndim != 2 or a.shape[0] != a.shape[1]:
        no_rule("the LU factorisation of anything but one square matrix", "Use scipy.linalg.qr")
    packed, pivots = without_derivative(linalg.lu_factor, a)
    return _LU(rows_of(a, without_derivative(row_order, pivots)), packed)


@twin_of(linalg)
def lu_factor(exact: Any, a: ArrayLike) -> Any:
    return _packed(a), None


@twin_of(linalg)
def lu(exact: Any, a: ArrayLike, permute_l: bool = False, p_indices: bool = False) -> Any:
    packed = _packed(a)
    lower, upper = triangle(packed, True, unit_diagonal=True), triangle(packed, False)
    if not permute_l:
        return None, lower, upper
    return without_derivative(linalg.lu, a)[0] @ lower, upper


@twin_of(linalg)
def qr(exact: Any, a: ArrayLike, mode: str = "full", pivoting: bool = False, lwork: Any = None) -> Any:
    if mode == "raw":
        no_rule("scipy.linalg.qr with mode='raw'", "Use mode='economic'")
    a = np.take(array(a), exact[-1], -1) if pivoting else array(a)
    q, r = np.linalg.qr(a, "reduced" if mode == "economic" else "complete")
    return *([r] if mode == "r" else [q, r]), *[None] * pivoting


def _signs(ours: Array, theirs: Array) -> Array:
    return np.where(np.sum(ours * theirs, -2, keepdims=True) < 0, -1, 1).astype(ours.dtype)


def _signs_of(ours: Array, theirs: Array, name: str) -> Array:
    """What turns each column into SciPy's. A complex one has a phase, which moves with the matrix."""
    if ours.dtype.kind == "c":
        no_rule(f"the complex vectors of scipy.linalg.{name}", f"Use np.linalg.{name}")
    return without_derivative(_signs, ours, theirs)


@twin_of(linalg)
def svd(exact: Any, a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return np.linalg.svdvals(array(a))
    u, s, vh = np.linalg.svd(array(a), full_matrices)
    v = swapped(vh)
    return u * _signs_of(u, exact[0], "svd"), s, swapped(v * _signs_of(v, swapped(exact[2]), "svd"))


@twin_of(linalg)
def svdvals(exact: Any, a: ArrayLike) -> Array:
    return np.linalg.svdvals(array(a))


@twin_of(linalg)
def eigh(
    exact: Any,
    a: ArrayLike,
    b: ArrayLike | None = None,
    lower: bool = True,
    eigvals_only: bool = False,
    subset_by_index: Any = None,
) -> Any:
    a = hermitian_from(array(a), not lower)
    chosen = slice(None) if subset_by_index is None else slice(subset_by_index[0], subset_by_index[1] + 1)
    if b is not None:
        whitening = np.linalg.inv(np.linalg.cholesky(hermitian_from(array(b), not lower)))
        a = whitening @ a @ adjoint(whitening)
    if eigvals_only:
        return np.linalg.eigvalsh(a)[..., chosen]
    values, vectors = np.linalg.eigh(a)
    vectors = (vectors if b is None else adjoint(whitening) @ vectors)[..., chosen]
    return values[..., chosen], vectors * _signs_of(vectors, exact[1], "eigh")


@twin_of(linalg)
def eigvalsh(
    exact: Any, a: ArrayLike, b: ArrayLike | None = None, lower: bool = True, subset_by_index: Any = None
) -> Array:
    return eigh(exact, a, b, lower, True, subset_by_index)


@twin_of(linalg)
def eigh_tridiagonal(exact: Any, d: ArrayLike, e: ArrayLike, eigvals_only: bool = False) -> Any:
    return eigh(exact, np.diag(array(d)) + np.diag(array(e), -1), eigvals_only=eigvals_only)


@twin_of(linalg)
def eigvalsh_tridiagonal(exact: Any, d: ArrayLike, e: ArrayLike) -> Array:
    return eigh_tridiagonal(exact, d, e, True)


@twin_of(linalg)
def eigvals(exact: Any, a: ArrayLike, b: ArrayLike | None = None) -> Array:
    values = np.linalg.eigvals(array(a) if b is None else np.linalg.solve(array(b), array(a)))
    return np.take_along_axis(values, without_derivative(matching, exact, values), -1)


@twin_of(linalg)
def eig(exact: Any, a: ArrayLike, right: bool = True) -> Any:
    """Both libraries call one routine of LAPACK, so the vectors agree in order and phase."""
    return tuple(np.linalg.eig(array(a))) if right else eigvals(exact, a)
