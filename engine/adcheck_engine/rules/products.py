"""Matrix products."""

from typing import Any

import numpy as np

from ..rule import Linear
from .table import HANDLERS


def _swapped(matrices: Any) -> Any:
    return matrices.T if matrices.ndim == 2 else np.swapaxes(matrices, -1, -2)


def _matmul_left(g: Any, y: Any, a: Any, b: Any) -> Any:
    if b.ndim == 1:
        return g * b if a.ndim == 1 else g[..., None] * b
    return (b @ g[..., None])[..., 0] if a.ndim == 1 else g @ _swapped(b)


def _matmul_right(g: Any, y: Any, a: Any, b: Any) -> Any:
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if b.ndim == 1:
        return g @ a if a.ndim == 2 else (g[..., None, :] @ a)[..., 0, :]
    return _swapped(a) @ g


MATMUL = HANDLERS[np.matmul] = Linear(np.matmul, _matmul_left, _matmul_right)
