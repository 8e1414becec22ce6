"""Makes the arrays that a function creates fit to be written to with differentiated values.

An array is new if nothing else refers to it or to its memory. Then a traced constant can take its place
without any alias missing a later write.
"""

import copy
import sys
from typing import Any

import numpy as np

from ..core.constants import assignable
from ..core.context import context
from ..core.ownership import has_memory_of_its_own, is_sole_holder
from ..core.records import Direct
from ..core.values import same_kind
from ..structures import float_leaves

_SEQUENCES = (list, tuple)
_MOST_RESULTS = 8  # a longer tuple or list holds data, not the several results of a function


def _references(value: object) -> int:
    return sys.getrefcount(value)


_SOLE = _references(np.empty(1))  # the count for an argument that nothing else holds


def deep_copy(x: Any, memo: dict[int, Any] | None = None) -> Any:
    """`copy.deepcopy`, whose arrays are new however deep they lie."""
    memo = {} if memo is None else memo
    for leaf in float_leaves(x):
        if type(leaf) is np.ndarray and id(leaf) not in memo:
            memo[id(leaf)] = assignable(leaf.copy("K"))
            memo.setdefault(id(memo), []).append(leaf)  # where `copy` keeps the originals alive
    return copy.deepcopy(x, memo)


def assignable_if_new(value: Any) -> Any:
    kind = type(value)
    if kind is Direct:
        return value
    if kind is np.ndarray:
        if sys.getrefcount(value) <= _SOLE and has_memory_of_its_own(value):
            return assignable(value)
    elif issubclass(kind, _SEQUENCES) and len(value) <= _MOST_RESULTS and sys.getrefcount(value) <= _SOLE:
        is_plain = kind in _SEQUENCES or (hasattr(kind, "_fields") and not kind.__dictoffset__)
        if is_plain and context.tapes and np.ndarray in map(type, value):
            new = [is_sole_holder(value, k) for k in range(len(value))]
            return same_kind(value, [assignable(value[k]) if new[k] else value[k] for k in range(len(value))])
    return value
