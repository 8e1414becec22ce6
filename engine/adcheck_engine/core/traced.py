"""The stand-in for an array or number that is being differentiated.

Its operators and methods are attached in `protocol.py`, since they need the rules.
"""

import operator
from typing import Any

import numpy as np

set_class = object.__dict__["__class__"].__set__


class Traced:
    """`value` is what plain NumPy would hold (or a `Traced` of an enclosing trace).

    A `Traced` changes class as its state changes, so that the common state pays for no checks.
    """

    __slots__ = ("__weakref__", "memory", "node", "tape", "value")
    value: Any
    node: Any
    tape: Any
    memory: Any  # its relation to other arrays that share its memory; see `memory.py`

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # `isinstance(x, np.ndarray)` must take the branch that it takes in a plain call.
        return type(raw(self))

    @property
    def shape(self) -> tuple[int, ...]:
        return getattr(peek(self), "shape", ())

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(peek(self))

    @property
    def ndim(self) -> int:
        return getattr(peek(self), "ndim", 0)

    @property
    def size(self) -> int:
        return getattr(peek(self), "size", 1)


class Direct(Traced):
    """The common state: a NumPy value on an open tape. Operators go straight to their rules."""

    __slots__ = ()


for _name in ("shape", "dtype", "ndim", "size"):
    setattr(Direct, _name, property(operator.attrgetter(f"value.{_name}")))

peek = Traced.__dict__["value"].__get__  # reads `value` without the side effects of any state


def make(cls: type[Traced], value: Any, node: Any, tape: Any) -> Any:
    traced = object.__new__(cls)
    traced.value, traced.node, traced.tape, traced.memory = value, node, tape, None
    return traced


def raw(value: Any) -> Any:
    """The plain value, to read its type or layout. To read its numbers, use `concrete`."""
    while isinstance(value, Traced):
        value = peek(value)
    return value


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


def top_tape(values: Any) -> Any:
    """The tape of the innermost trace that any of the values belongs to, or None."""
    top = None
    for value in values:
        if isinstance(value, Traced) and (top is None or value.tape.level > top.level):
            top = value.tape
    return top


def dtype_of(value: Any) -> np.dtype[Any]:
    return value.dtype if hasattr(value, "dtype") else np.dtype(type(value))


def is_differentiable(value: Any) -> bool:
    while isinstance(value, Traced):
        value = peek(value)
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype.kind in "fc"
    return isinstance(value, (float, complex))
