"""Questions about a value that may be traced, and the ways to take its derivative off."""

from collections.abc import Callable, Iterable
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


def holds_traced(value: Any) -> bool:
    """Whether a value is traced, or is a nested list of values of which one is."""
    if isinstance(value, Traced):
        return True
    if isinstance(value, (list, tuple)):
        return any(type(item) is not float and holds_traced(item) for item in value)
    return isinstance(value, np.ndarray) and value.dtype == object and any(map(holds_traced, value.flat))


def traced_among(values: Iterable[object]) -> list[Traced]:
    """The traced values in the arguments of a call, in the order in which `substituted` meets them."""
    found = []
    for value in values:
        if isinstance(value, Traced):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += traced_among(value)
    return found


def substituted(replace: Callable[[Traced], object], value: Any) -> Any:
    """Replaces each traced value in the arguments of a call."""
    if isinstance(value, Traced):
        return replace(value)
    if type(value) in (list, tuple):
        return type(value)(substituted(replace, item) for item in value)
    return {key: substituted(replace, item) for key, item in value.items()} if type(value) is dict else value
