"""The Cholesky and QR factorisations."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.aliases import Array
from ..core.nonlinear import Nonlinear
from ..core.values import detached
from .elementwise import undefined_where
from .products import swapped
from .solving import adjoint, hermitian_from, inverse_or_zero, lower_half, onto_triangle, triangle_masks
from .table import array, implements, no_rule
from .twins import differentiated_as, without_derivative


def _push_cholesky(tangents: Any, factor: Array, a: Array, upper: bool) -> Array:
    lower = adjoint(factor) if upper else factor
    inverse = inverse_or_zero(lower)
    change = np.tril(lower @ lower_half(inverse @ hermitian_from(tangents[0], upper) @ adjoint(inverse)))
    return adjoint(change) if upper else change


def _pull_cholesky(g: Array, factor: Array, a: Array, upper: bool) -> Array:
    lower, g = (adjoint(factor), adjoint(g)) if upper else (factor, g)
    inverse = inverse_or_zero(lower)
    below, diagonal = triangle_masks(a.shape[-1])
    whole = swapped(inverse) @ lower_half(swapped(lower) @ np.where(below | diagonal, g, 0)) @ inverse.conj()
    return onto_triangle(whole, upper)


def _cholesky(a: Array, upper: bool) -> Array:
    return np.linalg.cholesky(a, upper=upper)


_CHOLESKY = Nonlinear(_cholesky, _push_cholesky, _pull_cholesky)


@implements(np.linalg.cholesky)
def cholesky(a: ArrayLike, *, upper: bool = False) -> Array:
    return _CHOLESKY(array(a), upper)


def _complement(basis: Array, rest: Array) -> Array:
    return rest


# The columns that complete an orthonormal basis turn as little as they can.
_COMPLEMENT = Nonlinear(_complement, lambda tangents, y, basis, rest: -(basis @ (adjoint(tangents[0]) @ y)))


def completed(basis: Array, whole: Array, name: str) -> Array:
    """`whole`, whose first columns are `basis`. The rest are arbitrary, except a single real one."""
    rest = detached(whole)[..., basis.shape[-1] :]
    if not rest.shape[-1]:
        return basis
    arbitrary = rest.shape[-1] > 1 or rest.dtype.kind == "c"
    return np.concatenate([basis, undefined_where(arbitrary, _COMPLEMENT(basis, rest), name)], -1)


def widened(change: Array, like: Array) -> Array:
    """Adds columns of zeros, for the part of a basis that `completed` differentiates."""
    zeros = np.zeros((*like.shape[:-1], like.shape[-1] - change.shape[-1]), change.dtype)
    return np.concatenate([change, zeros], -1) if zeros.shape[-1] else change


def _dependent_columns(q: Array, r: Array) -> Array:
    pivots = np.abs(np.linalg.diagonal(r))
    lengths = np.linalg.norm(r, axis=-2)[..., : pivots.shape[-1]]
    return np.cumsum(pivots <= np.finfo(r.dtype).eps * q.shape[-2] * lengths, -1) > 0


def _reduced(q: Array, r: Array) -> tuple[Any, Any]:
    """From the first column that depends on the earlier ones, the factors are not differentiable."""
    lost, rank = without_derivative(_dependent_columns, q, r), min(r.shape[-2:])
    q = undefined_where(lost[..., None, :], q[..., :rank], "np.linalg.qr")
    return q, undefined_where(lost[..., None], r[..., :rank, :], "np.linalg.qr")


def _push_qr(tangents: Any, factors: Any, a: Array, mode: str) -> Any:
    da, (q, r), rank = tangents[0], _reduced(*factors), min(a.shape[-2:])
    square = r[..., :rank]
    moved = da[..., :rank] @ inverse_or_zero(np.where(np.eye(rank, dtype=bool) & (square == 0), 1, square))
    within = adjoint(q) @ moved
    # Q turns by the skew-Hermitian matrix that keeps R triangular, with a real diagonal.
    turn = lower_half(within) - adjoint(lower_half(within))
    dq, dr = moved + q @ (turn - within), np.triu(adjoint(q) @ da - turn @ r)
    return widened(dq, factors[0]), widened(dr.mT, factors[1].mT).mT


_QR = Nonlinear(np.linalg.qr, _push_qr)


@differentiated_as(np.linalg.qr)
def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        no_rule(f"np.linalg.qr with mode={mode!r}", 'Use "reduced", "complete" or "r"')
    whole = _QR(array(a), "reduced" if mode == "r" else mode)
    q, r = _reduced(*whole)
    return r if mode == "r" else (completed(q, whole[0], "np.linalg.qr"), widened(r.mT, whole[1].mT).mT)
