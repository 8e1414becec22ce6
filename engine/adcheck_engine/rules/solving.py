"""Linear systems, inverses and least squares, on stacks of matrices."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.aliases import Array, Function
from ..core.nonlinear import Nonlinear
from ..core.values import concrete
from .products import swapped
from .table import array, implements
from .twins import differentiated_as, without_derivative


def adjoint(matrices: Array) -> Array:
    return swapped(matrices).conj() if matrices.dtype.kind == "c" else swapped(matrices)


def hermitian_from(matrices: Array, upper: bool = False) -> Array:
    """What LAPACK takes a matrix to be, when it reads one triangle and the real part of the diagonal."""
    strict = np.triu(matrices, 1) if upper else np.tril(matrices, -1)
    return np.where(np.eye(matrices.shape[-1], dtype=bool), matrices.real, strict + adjoint(strict))


@functools.lru_cache(maxsize=16)
def triangle_masks(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The entries below the diagonal, and those on it."""
    return np.tri(size, k=-1, dtype=bool), np.eye(size, dtype=bool)


def lower_half(x: Array) -> Array:
    """The lower triangle that gives a Hermitian `x` when added to its adjoint."""
    below, diagonal = triangle_masks(x.shape[-1])
    return np.where(below, x, np.where(diagonal, x / 2, 0))


def onto_triangle(g: Array, upper: bool) -> Array:
    """The transpose of `hermitian_from`."""
    half = lower_half(g + adjoint(g))
    return adjoint(half) if upper else half


def _push_solve(tangents: Any, x: Array, a: Array, b: Array) -> Array:
    da, db = tangents
    return _SOLVE(a, db if da is None else -(da @ x) if db is None else db - da @ x)


class _Solve(Nonlinear):
    """`b` is a stack of matrices, or one vector for one matrix. Both cotangents share one solve."""

    def pull(self, g: Any, out: Any, args: Any, wanted: Any) -> Any:
        of_b = self(swapped(args[0]), g)
        if not wanted[0]:
            return None, of_b
        return -of_b[:, None] * out if out.ndim == 1 else -(of_b @ swapped(out)), of_b if wanted[1] else None


_SOLVE = _Solve(np.linalg.solve, _push_solve)


@implements(np.linalg.solve)
def solve(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = array(a), array(b)
    return _SOLVE(a, b[:, None])[..., 0] if b.ndim == 1 and a.ndim > 2 else _SOLVE(a, b)


def _inverse_rule(compute: Function) -> Nonlinear:
    return Nonlinear(
        compute, lambda tangents, y, a: -(y @ tangents[0] @ y), lambda g, y, a: -(swapped(y) @ g @ swapped(y))
    )


def _inverse_or_zero(a: Array) -> Array:
    try:
        return np.linalg.inv(a)
    except np.linalg.LinAlgError:
        return np.zeros_like(a) if a.ndim == 2 else np.stack([_inverse_or_zero(each) for each in a])


_INV = _inverse_rule(np.linalg.inv)
# For derivatives: one singular matrix must not stop those of the others in its stack.
# The caller marks what depends on it as undefined.
inverse_or_zero = _inverse_rule(_inverse_or_zero)


@implements(np.linalg.inv)
def inv(a: ArrayLike) -> Array:
    return _INV(array(a))


@differentiated_as(np.linalg.tensorinv)
def tensorinv(a: ArrayLike, ind: int = 2) -> Array:
    a = array(a)
    return inv(a.reshape(math.prod(a.shape[ind:]), -1))


@differentiated_as(np.linalg.tensorsolve)
def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Any = None) -> Array:
    a, b = array(a), array(b)
    a = a if axes is None else np.moveaxis(a, axes, range(-len(axes), 0))
    return solve(a.reshape(b.size, b.size), b.reshape(-1))


def _push_pinv(tangents: Any, y: Array, a: Array, cutoff: Array) -> Array:
    da, yh = tangents[0], adjoint(y)
    left, right = y @ yh @ adjoint(da), adjoint(da) @ yh @ y
    return -(y @ da @ y) + (left - left @ a @ y) + (right - y @ a @ right)


_PINV = Nonlinear(np.linalg.pinv, _push_pinv)


def pseudo_inverse(a: Array, cutoff: ArrayLike) -> Array:
    """Singular values below `cutoff` times the largest are dropped."""
    if a.size and concrete(np.any(cutoff > 10 * _default_cutoff(a))):
        sizes = without_derivative(np.linalg.svdvals, a)
        kept = sizes > np.expand_dims(cutoff, -1) * sizes[..., :1]
        # The usual formula holds only while what is dropped stays zero.
        if not concrete(np.all(kept)):
            u, s, vh = np.linalg.svd(a, full_matrices=False)
            columns = kept[..., None, :]
            scaled = np.where(columns, adjoint(vh), 0) / np.where(kept, s, 1)[..., None, :]
            return scaled @ adjoint(np.where(columns, u, 0))
    return _PINV(a, without_derivative(np.asarray, cutoff))


def _default_cutoff(a: Any) -> Array:
    return np.finfo(np.result_type(a.dtype, np.float32)).eps * max(a.shape[-2:])


@differentiated_as(np.linalg.pinv)
def pinv(a: ArrayLike, rcond: Any = None, hermitian: bool = False, *, rtol: Any = 1e-15) -> Array:
    a = hermitian_from(array(a)) if hermitian else array(a)
    cutoff = rtol if rcond is None else rcond
    return pseudo_inverse(a, _default_cutoff(a) if cutoff is None else array(cutoff))


@differentiated_as(np.linalg.lstsq)
def lstsq(a: Any, b: ArrayLike, rcond: Any = None) -> Any:
    a, b = array(a), array(b)
    a = a.astype(np.result_type(a.dtype, b.dtype, np.float32), copy=False)
    # NumPy solves in double precision, whatever the dtype.
    epsilon = np.finfo(np.float64).eps
    cutoff = epsilon * max(a.shape) if rcond is None else epsilon if rcond < 0 else rcond
    solution = pseudo_inverse(a, cutoff) @ b
    misfit = b - a @ solution
    residuals = np.sum((misfit * misfit.conj()).real, 0)
    rank = without_derivative(np.linalg.matrix_rank, a, rtol=cutoff)
    reported = a.shape[0] > a.shape[1] and concrete(rank) == a.shape[1]
    return solution, residuals if reported else None, None, np.linalg.svdvals(a)
