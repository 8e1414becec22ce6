"""Whether anything else refers to an array or to its memory, by the counts of references."""

import sys
from typing import Any

import numpy as np


def _references(holder: Any, key: object) -> int:
    return sys.getrefcount(holder[key])


def _references_to_base(view: np.ndarray) -> int:
    return sys.getrefcount(view.base)


# What each count is for an array that has no other holder. They differ between versions of Python.
_SOLE_ITEM = _references([np.empty(1)], 0)
_SOLE_BASE = _references_to_base(np.empty(1)[:])


def has_memory_of_its_own(array: np.ndarray) -> bool:
    """Whether it may be written to, and is no view of an array that something else holds."""
    if not array.flags.writeable:
        return False
    if array.base is None:
        return True
    is_dense = array.flags.forc  # or several of its entries may be one number in memory
    is_owner = type(array.base) is np.ndarray and array.base.base is None
    return is_dense and is_owner and _references_to_base(array) <= _SOLE_BASE


def is_sole_holder(holder: Any, key: object) -> bool:
    """Whether `holder[key]` is an array that can be written to without anything else seeing the change."""
    if type(holder[key]) is not np.ndarray or _references(holder, key) > _SOLE_ITEM:
        return False
    return has_memory_of_its_own(holder[key])
