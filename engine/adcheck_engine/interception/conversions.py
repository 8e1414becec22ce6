"""`np.array`, `float` and their like, for arguments that are traced."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays.methods import to_number
from ..core.aliases import Array, Function, Order
from ..core.constants import assignable
from ..core.records import Traced, raw
from ..core.values import holds_traced
from ..core.views import layout
from ..rules.elementwise import CAST
from ..rules.shapes import COPY
from ..rules.table import operand

if TYPE_CHECKING:  # start-up does not pay for it
    from numpy.typing import ArrayLike, DTypeLike


def _converted(value: ArrayLike, dtype: DTypeLike | None, copy: object, order: Order, ndmin: int) -> Any:
    result = operand(value)
    if dtype is not None and np.dtype(dtype) != result.dtype:
        result = np.astype(result, dtype)
        if not isinstance(result, Traced):
            return np.array(result, dtype, copy=None, order=order, ndmin=ndmin)
    misplaced = order in ("C", "F") and not layout(result).flags[order]
    copies = copy.name == "ALWAYS" if isinstance(copy, enum.Enum) else copy  # NumPy has an enum for these
    if (copies and result is value) or misplaced or type(raw(result)) is not np.ndarray:
        result = COPY(result, order or "K")
    return result.reshape((1,) * (ndmin - result.ndim) + result.shape) if result.ndim < ndmin else result


def _array(
    object: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: Order = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Array:
    return _converted(object, dtype, copy, order, ndmin)


def _asarray(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: Order = None,
    *,
    copy: bool | None = None,
    device: object = None,
) -> Array:
    return _converted(a, dtype, copy, order, 0)


def _full(shape: Any, fill_value: ArrayLike, dtype: DTypeLike | None = None, order: Any = "C") -> Array:
    return _converted(np.broadcast_to(operand(fill_value), shape), dtype, None, None, 0).copy(order)


def _checked_finite(a: ArrayLike, dtype: DTypeLike | None = None, order: Order = None) -> Array:
    result = _asarray(a, dtype, order)
    if not np.all(np.isfinite(result)):
        raise ValueError("array must not contain infs or NaNs")
    return result


CONVERTERS: dict[Any, Function] = {
    np.array: _array,
    np.asarray: _asarray,
    np.asanyarray: _asarray,
    np.ascontiguousarray: lambda a, dtype=None: _converted(a, dtype, None, "C", 1),
    np.asfortranarray: lambda a, dtype=None: _converted(a, dtype, None, "F", 1),
    np.asarray_chkfinite: _checked_finite,
    np.full: _full,
}


def fromiter(iterable: Any, dtype: DTypeLike, count: int = -1) -> Array:
    items = list(iterable if count < 0 else (item for _, item in zip(range(count), iterable, strict=False)))
    return (
        _converted(items, dtype, None, None, 0)
        if holds_traced(items)
        else assignable(np.fromiter(items, dtype, count))
    )


def to_float(value: Any) -> Any:
    plain = float(raw(value))  # raises where the plain call would
    if raw(value) is value:
        return plain
    return to_number(value if value.dtype == np.float64 else np.astype(np.real(value), float))


def to_complex(real: object = 0, imag: object = 0) -> Any:
    return to_number(np.astype(operand([real, imag]), complex) @ np.array([1, 1j]))


def to_scalar_type(original: type) -> Function:
    def convert(value: Any) -> Any:
        value = operand(value)
        return np.astype(value, original, copy=False) if value.ndim else CAST(value, np.dtype(original))[()]

    return convert
