"""Gives a tangent or a cotangent the shape and dtype of the value that it belongs to."""

from typing import Any

import numpy as np

from .aliases import Array


def fit(cotangent: Any, primal: Any) -> Any:
    """Sums over the axes that `primal` was broadcast along, and restores its dtype."""
    shape = primal.shape
    if cotangent.shape != shape:
        extra = cotangent.ndim - len(shape)
        if not shape:
            cotangent = cotangent.sum()
        elif extra > 0 and cotangent.shape[extra:] == shape:
            cotangent = cotangent.sum(tuple(range(extra)))
        else:
            # An assigned value may have more axes, of length 1, than the place it is written to.
            padded = ((1,) * extra + shape)[max(-extra, 0) :]
            axes = tuple(axis for axis, length in enumerate(padded) if length != cotangent.shape[axis])
            cotangent = cotangent.sum(axes).reshape(shape)
    return with_dtype(cotangent, primal.dtype)


def spread(tangent: Any, primal: Any) -> Any:
    """Gives a tangent the shape and dtype of `primal`."""
    tangent = with_dtype(tangent, primal.dtype)
    return tangent if tangent.shape == primal.shape else np.broadcast_to(tangent, primal.shape)


def with_dtype(value: Any, dtype: np.dtype) -> Array:
    if value.dtype.kind == "c" and dtype.kind != "c":
        value = value.real
    return value if value.dtype == dtype else value.astype(dtype)
