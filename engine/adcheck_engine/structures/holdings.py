"""The arrays that a function can reach other than through its arguments, as in a cache or a table."""

import functools
import gc
import itertools
from collections.abc import Mapping
from types import NoneType
from typing import ClassVar

from .walker import Namespace, Walker, member_names

# A function that can reach more objects than this is taken to hold an array.
_MOST_STEPS = 10_000


class _Holdings(Walker):
    atoms = frozenset({NoneType, bool, int, float, str, bytes})
    follows_rules = False
    # What such a wrapper has cached counts too.
    wrappers: ClassVar[Mapping[type, tuple[str, ...]]] = {
        kind: names for kind, names in Walker.wrappers.items() if kind is not type(functools.cache(len))
    }

    def visit_members(self, namespace: Namespace) -> None:
        self.pending += [namespace[name] for name in member_names(namespace)]

    def visit_instance(self, value: object) -> None:
        self.pending += gc.get_referents(value)


def may_hold_arrays(function: object) -> bool:
    """Of any framework. What a library keeps in its own globals, or in compiled code, is not seen."""
    reached = _Holdings([function]).walk()
    if any(hasattr(type(each), "__dlpack__") for each in itertools.islice(reached, _MOST_STEPS)):
        return True
    return any(True for _ in reached)
