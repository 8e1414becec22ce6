"""Questions about a value that may be traced, and the ways to take its derivative off."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .records import Traced, peek

HOLD_NOTHING = frozenset({float, int, bool, str, type(None), np.float64})  # to skip quickly in a search


def concrete(value: object) -> Any:
    """The plain value, to base a decision on. A compiled gradient guards that decision."""
    while isinstance(value, Traced):
        value = value.tape.reveal(value)
    return value


def detached(value: object) -> Any:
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


def has_derivative(value: object) -> bool:
    while isinstance(value, Traced):
        if value.tape.differentiates:
            return True
        value = peek(value)
    return False


def is_a_flag(value: object) -> bool:
    """Whether it is a truth value, or an array of them."""
    return isinstance(value, bool) or getattr(value, "dtype", None) == np.bool


def _is_nest(value: object) -> bool:
    """Whether NumPy looks inside the value for numbers."""
    return isinstance(value, (list, tuple, deque)) or (
        isinstance(value, np.ndarray) and value.dtype.kind == "O"
    )


def _traced_in(values: Iterable[Any]) -> Iterator[Traced]:
    for value in values:
        if type(value) in HOLD_NOTHING:
            continue
        if isinstance(value, Traced):
            yield value
        elif _is_nest(value):
            yield from _traced_in(getattr(value, "flat", value))


def are_options(values: Iterable[object]) -> bool:
    """Whether all are plain numbers, flags or names, which nothing can change."""
    return HOLD_NOTHING.issuperset(map(type, values))


def traced_among(values: Iterable[object]) -> list[Traced]:
    """The traced values among these, and in their lists, tuples and object arrays, in order."""
    return list(_traced_in(values))


def holds_traced(value: object) -> bool:
    """Whether `traced_among` would find anything in the value. It stops at the first."""
    return isinstance(value, Traced) or (_is_nest(value) and next(_traced_in([value]), None) is not None)


def substituted(replace: Callable[[Traced], object], value: Any) -> Any:
    """Replaces, in the arguments of a call, each value that `traced_among` finds, and in the same order."""
    if isinstance(value, Traced):
        return replace(value)
    kind = type(value)
    if kind in HOLD_NOTHING:
        return value
    if kind is dict:
        return {key: substituted(replace, item) for key, item in value.items()}
    if kind is list or kind is tuple:
        return kind([substituted(replace, item) for item in value])
    if not holds_traced(value):
        return value
    if isinstance(value, np.ndarray):
        items = (substituted(replace, item) for item in value.flat)
        return np.fromiter(items, object, value.size).reshape(value.shape)
    listed = substituted(replace, list(value))
    return deque(listed, value.maxlen) if isinstance(value, deque) else same_kind(value, listed)


def same_kind(sequence: Sequence[object], items: Iterable[object]) -> Any:
    """A list, a tuple or a named tuple, as `sequence` is."""
    return tuple.__new__(type(sequence), items) if isinstance(sequence, tuple) else list(items)
