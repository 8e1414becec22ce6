"""Questions about a value that may be traced, and the ways to take its derivative off."""

from typing import Any

import numpy as np

from .records import Traced, peek


def concrete(value: Any) -> Any:
    """The plain value, to base a decision on. A compiled gradient guards that decision."""
    while isinstance(value, Traced):
        value = value.tape.reveal(value)
    return value


def detached(value: Any) -> Any:
    """The value without its derivative. Unlike `concrete`, it can still vary in a compiled gradient."""
    while isinstance(value, Traced) and not value.tape.compiles:
        value = value.value
    return value


def is_differentiable(value: Any) -> bool:
    while isinstance(value, Traced):
        value = peek(value)
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype.kind in "fc"
    return isinstance(value, (float, complex))


def has_derivative(value: Any) -> bool:
    while isinstance(value, Traced):
        if value.tape.differentiates:
            return True
        value = peek(value)
    return False
