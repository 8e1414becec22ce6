"""What a function has kept from earlier calls, and the refusal when it recognises its point among that.

A function that finds its argument unchanged returns what it computed last time. The value is right, but
that result has no derivative in this trace. The recognition itself is the only sign of it.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from .aliases import Function
from .errors import EscapeError
from .frames import user_line
from .records import raw

_EQUALITIES = frozenset({np.equal, np.not_equal, np.array_equal, np.array_equiv, np.allclose, np.isclose})
_MAKE_A_KEY = frozenset({np.round, np.around, round, str, repr, np.array2string})
_LATEST = 64  # items of a container; a cache that hits has usually just been filled
_DEPTH = 3


def _inside(value: Any, depth: int = _DEPTH) -> Iterator[Any]:
    yield (value := raw(value))
    if depth and isinstance(value, list | tuple | deque | dict):
        latest = islice(reversed(value.items() if isinstance(value, dict) else value), _LATEST)
        for item in latest:
            yield from _inside(item, depth - 1)


def _plain(value: Any) -> Any:
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else raw(value)


def _are_equal(left: object, right: object) -> bool:
    try:
        return np.array_equal(_plain(left), _plain(right))
    except (TypeError, ValueError):  # they are not arrays of one kind
        return False


def _may_be_a_point(item: object) -> bool:
    if isinstance(item, list | tuple):
        return bool(item) and isinstance(item[0], float | np.inexact)
    return isinstance(item, float | np.inexact) or (isinstance(item, np.ndarray) and item.dtype.kind in "fc")


class Memories:
    def __init__(self, kept: Iterable[tuple[str, object]]) -> None:
        found = [(name, item) for name, value in kept for item in _inside(value)]
        self._kept = [(name, item) for name, item in found if _may_be_a_point(item)]
        self._keys = [
            (name, key)
            for name, item in found
            if isinstance(item, dict)
            for key in islice(reversed(item), _LATEST)
            if isinstance(key, float | tuple) or (isinstance(key, str) and not key.isidentifier())
        ]
        self._vanished = ""  # the variable whose difference from a differentiated value came out as zero

    def __bool__(self) -> bool:
        return bool(self._kept or self._keys)

    def _holder(self, value: object) -> str:
        """The variable that the value is, or was read from."""
        value = raw(value)
        for name, item in self._kept:
            if item is value:
                return name
            if isinstance(item, np.ndarray):
                if isinstance(value, np.ndarray) and np.may_share_memory(item, value):
                    return name
                if isinstance(value, np.inexact) and value and (item == value).any():
                    return name
        return ""

    def note_difference(self, moving: object, constant: object) -> None:
        if _are_equal(moving, constant):
            self._vanished = self._holder(constant) or self._vanished

    def objection(
        self, function: Function, args: Sequence[Any], moving: Sequence[bool]
    ) -> EscapeError | None:
        """The refusal, if this decision on the `moving` arguments recognises an earlier point."""
        name = ""
        if function in _MAKE_A_KEY:
            key = function(*map(raw, args))
            name = next((name for name, known in self._keys if _are_equal(known, key)), "")
        elif function in _EQUALITIES and len(args) > 1 and moving[0] != moving[1] and _are_equal(*args[:2]):
            name = self._holder(args[moving[0]])
        if self._vanished and not np.any(_plain(args[moving.index(True)])):
            name = name or self._vanished
        if not name:
            return None
        return EscapeError(
            f"the function finds, at {user_line()}, that a differentiated value equals what it kept in "
            f"{name} from an earlier call, and whatever else it kept then has no derivative now. Call it "
            "without its cache; if the value is meant to be constant, wrap it in adcheck.stop_gradient."
        )
