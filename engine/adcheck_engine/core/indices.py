"""What the engine needs to know about an index."""

from typing import Any

import numpy as np

from .context import context
from .records import Traced
from .values import concrete

_BASIC = (int, slice, type(None), type(Ellipsis), np.integer)
_BOUNDS = frozenset({int, type(None)})


def _item(item: object) -> tuple[Any, bool, bool]:
    if type(item) is slice:
        if type(item.start) in _BOUNDS and type(item.stop) in _BOUNDS and type(item.step) in _BOUNDS:
            return item, True, True
        return slice(concrete(item.start), concrete(item.stop), concrete(item.step)), True, True
    item = concrete(item)
    if isinstance(item, _BASIC):
        return item, not isinstance(item, bool), True
    if not isinstance(item, (np.ndarray, np.generic)) and hasattr(item, "__index__"):
        return item.__index__(), True, True
    array = np.array(item)
    if array.size == 0 and not isinstance(item, np.ndarray):
        array = array.astype(np.intp)
    return array, False, array.dtype.kind == "b" or array.size <= 1


def prepared(array: Traced, index: object) -> tuple[Any, bool, bool]:
    """A private copy of an index, whether it is basic, and whether it certainly repeats no entry."""
    if type(index) is int or index is ... or (type(index) is slice and is_simple(index)):
        basic = unique = True
    elif isinstance(index, tuple):
        items, basic, unique = [], True, True
        for item in index:
            if type(item) is not int:
                item, item_is_basic, item_is_unique = _item(item)
                basic, unique = basic and item_is_basic, unique and item_is_unique
            items.append(item)
        index = tuple(items)
    else:
        index, basic, unique = _item(index)
    if context.promise is not None:
        unique = context.promise.vouch(array.shape, index) or unique
    return index, basic, unique


def is_simple(index: Any) -> bool:
    """Whether it is basic and holds only Python's own values, so that it needs no preparing."""
    for item in index if type(index) is tuple else (index,):
        if type(item) is slice:
            if not (
                type(item.start) in _BOUNDS and type(item.stop) in _BOUNDS and type(item.step) in _BOUNDS
            ):
                return False
        elif type(item) not in _BOUNDS and item is not ...:
            return False
    return True
