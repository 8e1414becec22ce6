"""The form in which a hand-written derivative comes: its containers, dtypes and shapes."""

from collections import Counter
from typing import Any

import numpy as np

from adcheck.baseline.arguments import dtype_name
from adcheck.leaves import is_operator
from adcheck_engine import Tangent
from adcheck_engine.structures import children, is_structure

_CONTAINERS = (tuple, list, dict, Tangent)
_MOST_LEVELS = 8


def form_of(given: Any, level: int = 0) -> str:
    """With no name or order in it, since fields and parameters may be renamed and reordered."""
    if type(given) is np.ndarray or isinstance(given, np.generic | int | float | complex):
        return _array(np.asarray(given))
    if is_operator(given):
        return f"operator {_array(given)}"
    if hasattr(type(given), "shape") and hasattr(given, "dtype"):
        return f"{_kind_of_array(given)} {_array(given)}"
    if not is_structure(given) or level > _MOST_LEVELS:
        return type(given).__name__
    kind = next((each.__name__ for each in _CONTAINERS if isinstance(given, each)), "object")
    counts = Counter(form_of(child, level + 1) for child in children(given).values() if _counts(child, kind))
    parts = (form if count == 1 else f"{count} of {form}" for form, count in sorted(counts.items()))
    return f"{kind}({', '.join(parts)})"


def _kind_of_array(given: Any) -> str:
    """JAX's class has a private name, which a release may change."""
    return "jax" if type(given).__module__.startswith("jax") else type(given).__name__


def _counts(child: Any, kind: str) -> bool:
    """An instance that stands for a tangent has its class's other fields too."""
    return kind != "object" or isinstance(child, np.ndarray | np.inexact | float) or is_structure(child)


def _array(given: Any) -> str:
    dtype = getattr(given, "dtype", None)
    name = dtype_name(dtype) if isinstance(dtype, np.dtype) else str(dtype)
    return f"{name}{[int(length) for length in given.shape] or ''}"
