"""Between the arrays of any framework and NumPy's, without importing a framework."""

from typing import Any

import numpy as np


def is_tensor(value: Any) -> bool:
    return hasattr(type(value), "grad_fn")


def is_array(value: Any) -> bool:
    return hasattr(type(value), "dtype") and hasattr(type(value), "shape") and not isinstance(value, type)


def to_numpy(value: Any) -> np.ndarray | None:
    """A copy of a number or an array. None for anything else, and for an array that is only being traced."""
    if not (is_array(value) or isinstance(value, int | float | complex)):
        return None
    try:
        if is_tensor(value):
            value = value.detach().cpu().resolve_conj().resolve_neg()
            value = (value.float() if "bfloat16" in str(value.dtype) else value).numpy()
        array = np.array(value)
    except (TypeError, RuntimeError):  # it is sparse or traced, or NumPy lacks its dtype
        return None
    array = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
    return array if array.dtype.kind in "biufc" else None


def like(numbers: np.ndarray, original: Any) -> Any:
    """The numbers in the type, the precision and the place of `original`."""
    if is_tensor(original):
        return original.new_tensor(np.array(numbers, order="C"))
    if isinstance(original, np.ndarray):
        return np.array(numbers, original.dtype)
    if is_array(original) and hasattr(original, "to_numpy"):  # a series keeps its labels, if they still fit
        if original.shape != numbers.shape:
            return np.array(numbers)
        twin = original.copy()
        twin[:] = numbers.astype(np.asarray(original).dtype)
        return twin
    if is_array(original) and not isinstance(original, np.generic):
        return original.__array_namespace__().asarray(numbers, dtype=original.dtype)
    return type(original)(numbers[()])
