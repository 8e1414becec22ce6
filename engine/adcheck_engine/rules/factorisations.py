"""The Cholesky and QR factorisations."""

from typing import Any

import numpy as np

from ..rule import Nonlinear
from .elementwise import undefined_where
from .solving import adjoint, hermitian_from, inverse_or_nan
from .table import array, implements, no_rule
from .twins import differentiated_as


def _lower_half(x: Any) -> Any:
    """The lower triangle that gives a Hermitian `x` when added to its adjoint."""
    return np.where(np.eye(x.shape[-1], dtype=bool), x / 2, np.tril(x, -1))


def _push_cholesky(tangents: Any, factor: Any, a: Any, upper: bool) -> Any:
    lower = adjoint(factor) if upper else factor
    inverse = inverse_or_nan(lower)
    change = np.tril(lower @ _lower_half(inverse @ hermitian_from(tangents[0], upper) @ adjoint(inverse)))
    return adjoint(change) if upper else change


def _cholesky(a: Any, upper: bool) -> Any:
    return np.linalg.cholesky(a, upper=upper)


_CHOLESKY = Nonlinear(_cholesky, _push_cholesky)


@implements(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    return _CHOLESKY(array(a), upper)


def completed(basis: Any, change: Any) -> Any:
    """The tangent of an orthonormal basis, from that of its first columns. The rest turn as little as they can."""
    known = change.shape[-1]
    if known == basis.shape[-1]:
        return change
    return np.concatenate([change, -(basis[..., :known] @ (adjoint(change) @ basis[..., known:]))], -1)


def arbitrary_columns(basis: Any, known: int) -> Any:
    """Marks the columns that complete a basis, unless there is just one real column and so no choice."""
    size = basis.shape[-1]
    return (np.arange(size) >= known) & (size > known + 1 or basis.dtype.kind == "c")


def _defined_qr(q: Any, r: Any) -> tuple[Any, Any]:
    """From the first column that depends on the earlier ones, the factors are not differentiable."""
    pivots = np.abs(np.linalg.diagonal(r))
    rank, columns = pivots.shape[-1], np.linalg.norm(r, axis=-2)
    lost = np.cumsum(pivots <= np.finfo(r.dtype).eps * q.shape[-2] * columns[..., :rank], -1) > 0
    lost = lost[..., np.minimum(np.arange(q.shape[-1]), rank - 1)]
    return undefined_where((lost | arbitrary_columns(q, rank))[..., None, :], q), undefined_where(
        lost[..., None], r
    )


def _push_qr(tangents: Any, factors: Any, a: Any, mode: str) -> Any:
    (da,), (basis, whole) = tangents, _defined_qr(*factors)
    rank = min(a.shape[-2:])
    q, r = basis[..., :rank], whole[..., :rank, :]
    square = r[..., :rank]
    moved = da[..., :rank] @ inverse_or_nan(np.where(np.eye(rank, dtype=bool) & (square == 0), 1, square))
    within = adjoint(q) @ moved
    # Q turns by the skew-Hermitian matrix that keeps R triangular, with a real diagonal.
    turn = _lower_half(within) - adjoint(_lower_half(within))
    dq = moved + q @ (turn - within)
    dr = np.triu(adjoint(q) @ da - turn @ r)
    padding = np.zeros((*a.shape[:-2], whole.shape[-2] - rank, a.shape[-1]), dr.dtype)
    return completed(basis, dq), np.concatenate([dr, padding], -2)


_QR = Nonlinear(np.linalg.qr, _push_qr)


@differentiated_as(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        no_rule(f"np.linalg.qr with mode={mode!r}", 'Use "reduced", "complete" or "r"')
    factors = _defined_qr(*_QR(array(a), "reduced" if mode == "r" else mode))
    return factors[1] if mode == "r" else factors
