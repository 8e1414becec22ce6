"""`scipy.linalg`: linear systems, inverses and norms. Each twin reads the entries that SciPy reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from ...core.aliases import Array
from ...core.nonlinear import Nonlinear
from ...core.values import concrete
from ..gathering import GATHER
from ..products import swapped
from ..solving import adjoint, hermitian_from, pseudo_inverse
from ..table import array, no_rule
from ..twins import without_derivative
from .special_matrices import circulant, toeplitz
from .twins import twin_of


def _as_assumed(a: ArrayLike, structure: str | None, lower: bool) -> Array:
    a = np.atleast_2d(array(a))
    if structure in ("pos", "positive definite", "her", "hermitian"):
        return hermitian_from(a, not lower)
    if structure in ("sym", "symmetric"):
        half = np.tril(a) if lower else np.triu(a)
        return half + swapped(np.tril(a, -1) if lower else np.triu(a, 1))
    size = a.shape[-1]
    below, above = {
        "diagonal": (0, 0),
        "tridiagonal": (1, 1),
        "upper triangular": (0, size),
        "lower triangular": (size, 0),
    }.get(structure or "", (size, size))
    return a if below == above == size else np.triu(np.tril(a, above), -below)


def _transposed(a: Array, trans: int | str) -> Array:
    return a if trans in (0, "N") else swapped(a) if trans in (1, "T") else adjoint(a)


@twin_of(linalg)
def solve(
    exact: Any,
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    return np.linalg.solve(
        _transposed(_as_assumed(a, assume_a, lower), int(transposed)), np.atleast_1d(array(b))
    )


@twin_of(linalg)
def inv(exact: Any, a: ArrayLike, assume_a: str | None = None, lower: bool = False) -> Array:
    return np.linalg.inv(_as_assumed(a, assume_a, lower))


def triangle(a: ArrayLike, lower: bool, unit_diagonal: bool = False) -> Array:
    a = array(a)
    half = np.tril(a) if lower else np.triu(a)
    return np.where(np.eye(a.shape[-2], a.shape[-1], dtype=bool), 1, half) if unit_diagonal else half


@twin_of(linalg)
def solve_triangular(
    exact: Any, a: ArrayLike, b: ArrayLike, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False
) -> Array:
    return np.linalg.solve(_transposed(triangle(a, lower, unit_diagonal), trans), array(b))


@twin_of(linalg)
def cho_solve(exact: Any, c_and_lower: Any, b: ArrayLike) -> Array:
    factor, lower = c_and_lower[0], np.all(concrete(c_and_lower[1]))
    left = triangle(factor, True) if lower else adjoint(triangle(factor, False))
    vectors = array(b)[:, None] if array(b).ndim == 1 else array(b)
    return np.linalg.solve(adjoint(left), np.linalg.solve(left, vectors))


def row_order(pivots: np.ndarray) -> np.ndarray:
    """The permutation that LAPACK's successive swaps of rows amount to."""
    order = np.arange(len(pivots))
    for row, other in enumerate(pivots):
        order[[row, other]] = order[[other, row]]
    return order


def rows_of(matrix: Array, order: Array) -> Array:
    """`matrix[order]`, for an order that may vary in a compiled gradient."""
    return np.take(matrix, order, 0)


@twin_of(linalg)
def lu_solve(exact: Any, lu_and_piv: Any, b: ArrayLike, trans: int = 0) -> Array:
    packed, pivots = lu_and_piv
    if array(packed).ndim != 2:
        no_rule("scipy.linalg.lu_solve of a stack of matrices", "Use scipy.linalg.solve")
    product = triangle(packed, True, unit_diagonal=True) @ triangle(packed, False)
    order = np.argsort(without_derivative(row_order, pivots))
    return np.linalg.solve(_transposed(rows_of(product, order), trans), array(b))


def _band_rows(shape: tuple[int, ...], upper: int) -> tuple[np.ndarray, np.ndarray]:
    """For each place of banded storage, the matrix's row, and whether it has that row."""
    rows = np.arange(shape[0])[:, None] - upper + np.arange(shape[1])
    inside = (rows >= 0) & (rows < shape[1])
    return np.where(inside, rows, 0), inside


def _band_transposed(bands: Array, upper: int) -> Array:
    count, size = bands.shape
    columns, inside = _band_rows(bands.shape, count - 1 - upper)
    return np.where(inside, GATHER(bands, np.arange(count)[::-1, None] * size + columns), 0)


def _solve_bands(bands: Array, b: Array, upper: int) -> Array:
    return linalg.solve_banded((len(bands) - 1 - upper, upper), bands, b, check_finite=False)


def _push_banded(tangents: Any, x: Array, bands: Array, b: Array, upper: int) -> Array:
    change, db = tangents[:2]
    if change is None:
        return _BANDED(bands, db, upper)
    columns, _ = _band_rows(bands.shape, len(bands) - 1 - upper)
    moved = np.sum(_band_transposed(change, upper)[..., None] * x[columns], 0)
    return _BANDED(bands, -moved if db is None else db - moved, upper)


class _Banded(Nonlinear):
    """`b` is a matrix. It takes time in proportion to the length of the bands."""

    def pull(self, g: Any, out: Any, args: Sequence[Any], wanted: Sequence[bool]) -> Sequence[Any]:
        bands, _, upper = args
        of_b = self(_band_transposed(bands, upper), g, len(bands) - 1 - upper)
        rows, inside = _band_rows(bands.shape, upper)
        of_bands = np.where(inside, -np.sum(of_b[rows] * out, -1), 0) if wanted[0] else None
        return of_bands, of_b if wanted[1] else None


_BANDED = _Banded(_solve_bands, _push_banded)


def _banded(bands: Array, b: ArrayLike, upper: int) -> Array:
    if bands.ndim != 2 or array(b).ndim > 2:
        no_rule("a stack of banded systems", "Solve them one by one")
    return _BANDED(bands, array(b).reshape(bands.shape[1], -1), int(upper))


@twin_of(linalg)
def solve_banded(exact: Any, l_and_u: Any, ab: ArrayLike, b: ArrayLike) -> Array:
    return _banded(array(ab), b, l_and_u[1])


def _upper_bands(half: ArrayLike, lower: bool) -> Array:
    """Of a Hermitian matrix, or of a Cholesky factor, from the bands on either side."""
    return _band_transposed(array(half), 0).conj() if lower else array(half)


@twin_of(linalg)
def solveh_banded(exact: Any, ab: ArrayLike, b: ArrayLike, lower: bool = False) -> Array:
    half = _upper_bands(ab, lower)
    upper = len(half) - 1
    return _banded(
        np.concatenate([half[:-1], half[-1:].real, _band_transposed(half, upper)[1:].conj()]), b, upper
    )


@twin_of(linalg)
def solve_toeplitz(exact: Any, c_or_cr: Any, b: ArrayLike) -> Array:
    sides = c_or_cr if isinstance(c_or_cr, tuple) else (c_or_cr,)
    return np.linalg.solve(toeplitz(None, *sides), array(b))


@twin_of(linalg)
def solve_circulant(exact: Any, c: ArrayLike, b: ArrayLike) -> Array:
    return np.linalg.solve(circulant(None, c), array(b))


@twin_of(linalg)
def det(exact: Any, a: ArrayLike) -> Array:
    return np.linalg.det(array(a))


@twin_of(linalg)
def norm(exact: Any, a: ArrayLike, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    return np.linalg.norm(array(a), ord, axis)


def _largest_singular_value(a: Array) -> Array:
    return np.linalg.norm(a, 2, (-2, -1))


@twin_of(linalg)
def pinv(exact: Any, a: ArrayLike, atol: Any = None, rtol: Any = None, return_rank: bool = False) -> Any:
    a = array(a)
    if rtol is None:
        rtol = 0 if atol else max(a.shape[-2:]) * np.finfo(np.result_type(a.dtype, np.float32)).eps
    inverse = pseudo_inverse(
        a, rtol + atol / without_derivative(_largest_singular_value, a) if atol else rtol
    )
    return (inverse, None) if return_rank else inverse


@twin_of(linalg)
def pinvh(
    exact: Any,
    a: ArrayLike,
    atol: Any = None,
    rtol: Any = None,
    lower: bool = True,
    return_rank: bool = False,
) -> Any:
    return pinv(exact, hermitian_from(array(a), not lower), atol, rtol, return_rank)


@twin_of(linalg)
def lstsq(exact: Any, a: ArrayLike, b: ArrayLike, cond: Any = None) -> Any:
    a, b = array(a), array(b)
    solution = pseudo_inverse(a, np.finfo(exact[0].dtype).eps if cond is None else cond) @ b
    misfit = b - a @ solution
    residuals = np.sum((misfit * misfit.conj()).real, 0) if np.size(exact[1]) else None
    return solution, residuals, None, None if exact[3] is None else np.linalg.svdvals(a)
