"""Matrix products."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..core.aliases import Array
from ..core.rule_kinds import Linear
from .table import HANDLERS, array, implements

if TYPE_CHECKING:  # start-up does not pay for it
    from numpy.typing import ArrayLike


def swapped(matrices: Array) -> Array:
    return matrices.T if matrices.ndim == 2 else np.swapaxes(matrices, -1, -2)


def _matmul_left(g: Array, y: Array, a: Array, b: Array) -> Array:
    if type(g) is type(b) is np.ndarray and g.ndim <= 2 == b.ndim:
        return g.dot(b.T)  # on small matrices, `@` takes twice as long
    if b.ndim == 1:
        return g * b if a.ndim == 1 else g[..., None] * b
    return (b @ g[..., None])[..., 0] if a.ndim == 1 else g @ swapped(b)


def _matmul_right(g: Array, y: Array, a: Array, b: Array) -> Array:
    if type(g) is type(a) is np.ndarray and b.ndim <= 2 == a.ndim:
        return a.T.dot(g)
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if b.ndim == 1:
        return g @ a if a.ndim == 2 else (g[..., None, :] @ a)[..., 0, :]
    return swapped(a) @ g


HANDLERS[np.matmul] = Linear(np.matmul, _matmul_left, _matmul_right)


def _dot_left(g: Array, y: Array, a: Array, b: Array) -> Array:
    if not (a.ndim and b.ndim):
        return g * b
    if b.ndim <= 2:
        return _matmul_left(g, y, a, b)
    return np.tensordot(g, swapped(b), b.ndim - 1)


def _dot_right(g: Array, y: Array, a: Array, b: Array) -> Array:
    if not (a.ndim and b.ndim):
        return g * a
    if b.ndim <= 2:
        return _matmul_right(g, y, a, b)
    rows = range(a.ndim - 1)
    return swapped(np.tensordot(g, a, (rows, rows)))


_DOT = Linear(np.dot, _dot_left, _dot_right)


@implements(np.dot)
def dot(a: ArrayLike, b: ArrayLike) -> Array:
    return _DOT(array(a), array(b))
