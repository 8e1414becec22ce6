"""Sorts a call's arguments into the numbers that may vary between replays, and the rest, which must not."""

from collections.abc import Callable, Container
from typing import Any

import numpy as np

from ..core.records import settled
from ..core.values import is_differentiable
from ..structures import children, is_structure, map_leaves
from .state import contents

_MOST_ITEMS = 256  # a longer list is quicker to guard than to pass in item by item
_BY_VALUE = (int, str, bytes, type(None), range, np.integer, np.bool, np.dtype)


def _is_variable(value: object) -> bool:
    kind = type(value)
    return (kind in (np.ndarray, float, complex) or issubclass(kind, np.generic)) and is_differentiable(value)


def is_data(value: Any, depth: int = 8) -> bool:
    """Whether a copy can stand for the value. An object's identity, or changes to it, may matter."""
    if type(value) in (list, dict) or isinstance(value, tuple):
        return (
            depth > 0
            and len(value) <= _MOST_ITEMS
            and all(is_data(child, depth - 1) for child in children(value).values())
        )
    if type(value) is np.ndarray:
        return not value.dtype.hasobject
    return isinstance(value, _BY_VALUE) or _is_variable(value)


class Arguments:
    """A recording serves calls with an equal `key` and the same state behind `roots` and `classes`."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], differentiated: Container[int]) -> None:
        self.values = [*args, *kwargs.values()]
        self.variables: list[Any] = []
        self.roots: list[Any] = []
        self.classes: list[type] = []
        self._call = args, kwargs, differentiated
        self.opened = [position in differentiated or is_data(arg) for position, arg in enumerate(self.values)]
        self.key: list[Any] = [*kwargs]
        for arg, opened in zip(self.values, self.opened, strict=True):
            self.key.append(self._describe(arg, ()) if opened else self._identify(arg))

    def changed(self) -> bool:
        return Arguments(*self._call).key != self.key

    def _identify(self, value: object) -> int:
        self.roots.append(value)
        return id(value)

    def _describe(self, value: object, enclosing: tuple[int, ...]) -> Any:
        value = settled(value)
        kind = type(value)
        if kind is np.ndarray and not value.dtype.hasobject:
            if value.dtype.kind not in "fc":
                return contents(value)
            self.variables.append(value)
            return value.shape, value.strides, value.dtype
        if _is_variable(value):
            self.variables.append(value)
            return kind
        if id(value) in enclosing:
            return "cycle", enclosing.index(id(value))
        if is_structure(value):
            if kind not in (list, tuple, dict):
                self.classes.append(kind)
            members, enclosing = children(value), (*enclosing, id(value))
            return kind, [(key, self._describe(member, enclosing)) for key, member in members.items()]
        return (kind, value) if isinstance(value, _BY_VALUE) else self._identify(value)

    def with_variables(self, replace: Callable[[Any], Any]) -> list[Any]:
        """The arguments, with each variable replaced in order, and everything that holds one copied."""

        def replaced(leaf: object) -> Any:
            return replace(settled(leaf)) if _is_variable(settled(leaf)) else leaf

        pairs = zip(self.values, self.opened, strict=True)
        return [map_leaves(replaced, arg) if opened else arg for arg, opened in pairs]
