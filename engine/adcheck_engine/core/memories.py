"""What a function has kept from earlier calls, and the refusal when it recognises its point among that.

A function that finds its argument unchanged returns what it computed last time. The value is right, but
that result has no derivative in this trace. A comparison with the old point is seen as it happens. A key
cannot be followed through text and integers, nor a warm start through an iteration, so this only finds what
may be one, for `recall.py` to try.
"""

import contextlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from .aliases import Function
from .errors import EscapeError
from .frames import user_line
from .records import raw
from .ties import EQUALITIES
from .tolerances import CLOSENESS, ORDERINGS
from .values import is_a_flag

_TOLERANCE = 1e-3  # what is smaller may be a residual, or the change in a solution that has converged
_LATEST = 64  # items of a container; a cache that hits has usually just been filled
_DEPTH = 3
_TABLES = (dict, list, set, deque)
_LONG = 10_000  # from here on, an integer may be the hash of a text


def inside(value: Any, depth: int = _DEPTH) -> Iterator[Any]:
    """A value, and the latest items of the containers in it."""
    yield value
    if depth and isinstance(value, list | tuple | deque | dict):
        latest = islice(reversed(value.items() if isinstance(value, dict) else value), _LATEST)
        for item in latest:
            yield from inside(item, depth - 1)


def _fields(value: Any, depth: int = _DEPTH) -> Iterator[Any]:
    """A variable's value and, if that is a dict that stands for an object, the values of its fields."""
    if (value := raw(value)) is not None and not callable(value):
        yield value
    if depth and isinstance(value, dict):
        for key, item in islice(value.items(), _LATEST):
            if not _is_entry(key):
                yield from _fields(item, depth - 1)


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


def _is_near(old: Any, new: Any) -> bool:
    if not (_may_be_a_point(old) and _may_be_a_point(new)):
        return False
    with contextlib.suppress(TypeError, ValueError):  # they are not arrays of one kind
        old, new = np.array(_plain(old)), np.array(_plain(new))
        return old.shape == new.shape and bool(np.all(np.abs(new - old) <= _TOLERANCE * np.abs(old).max()))
    return False


def _may_have_converged(function: Function, args: Sequence[Any], moving: Sequence[bool]) -> bool:
    """Whether a decision finds a differentiated value to be tiny, as the end of an iteration does."""
    if function not in ORDERINGS:
        return function in CLOSENESS
    # It may be on either side, and the test may be one that fails, as in `while error > tolerance`.
    left, right = map(raw, args[:2])
    if not all(isinstance(each, int | float | np.number | np.ndarray) for each in (left, right)):
        return False
    left, right = np.real(left), np.real(right)
    pairs = [(left, right)] * moving[0] + [(right, left)] * moving[1]
    return any(np.all((small >= 0) & (small <= large) & (small < _TOLERANCE)) for small, large in pairs)


def _has_digits(value: object) -> bool:
    return isinstance(value, bytes) or (isinstance(value, str) and any(map(str.isdigit, value)))


def _is_entry(key: object) -> bool:
    """Whether a dict's key may have been computed, unlike the name of a field."""
    return not isinstance(key, str) or _has_digits(key)


class Recollection(NamedTuple):
    """A variable's value from an earlier call."""

    name: str
    value: Any
    keys: list[object]  # what it had then, if it is a container
    is_keyed: bool  # whether it may be a key, or hold some


class Memories:
    def __init__(self, kept: Iterable[tuple[str, object]]) -> None:
        kept = [(name, value) for name, value in kept if name != "__doc__"]
        self._kept = [
            (name, item) for name, value in kept for item in map(raw, inside(value)) if _may_be_a_point(item)
        ]
        self._variables = [
            (name, item, list(item) if isinstance(item, _TABLES) else None)
            for name, value in kept
            for item in _fields(value)
        ]
        self._vanished = ""  # the variable whose difference from a differentiated value came out as zero
        self._made_text = self._made_numbers = False  # from a differentiated value
        self._has_converged = False

    def __bool__(self) -> bool:
        """A count is all that many functions keep, and it remembers no result."""
        return any(type(value) not in (int, bool) and keys != [] for _, value, keys in self._variables)

    def note_reading(self, result: Any) -> None:
        if isinstance(result := raw(result), str):
            self._made_text = True
        elif not is_a_flag(result):
            self._made_numbers = True

    def _is_key(self, item: object) -> bool:
        if isinstance(item := raw(item), list | tuple):
            return any(map(self._is_key, item[:_LATEST]))
        if isinstance(item, int | np.integer):
            return not isinstance(item, bool) and (self._made_numbers or abs(int(item)) >= _LONG)
        return _has_digits(item) or (
            self._made_numbers and isinstance(item, float | np.floating | np.ndarray)
        )

    def stale(self, kept: Iterable[tuple[str, object]]) -> list[Recollection]:
        """After a call that may have made a key: what it has left in place, and so may have looked up."""
        if not (self._made_text or self._made_numbers or self._has_converged):
            return []
        now, stale = [(name, item) for name, value in kept for item in _fields(value)], []
        present = {id(item) for _, item in now}
        for name, value, keys in self._variables:
            if self._has_converged:
                # An iteration that starts from its last solution ends at once, and keeps much the same again.
                starts = [item for other, item in now if other == name and _is_near(value, item)]
                stale += [Recollection(name, each, [], True) for each in starts]
            has_grown = keys is not None and len(keys) != len(value)
            if id(value) not in present or (has_grown and not isinstance(value, dict)):
                continue
            if keys is not None and isinstance(value, dict):
                # One that grows may be a log by the number of the call, or a cache that hits only in part.
                keys = list(filter(_is_entry, keys))
                is_keyed = self._is_key(keys[-_LATEST:]) if has_grown else bool(keys)
            else:
                is_keyed = self._is_key(value if keys is None else keys)
            is_keyed &= self._made_text or self._made_numbers
            stale.append(Recollection(name, value, keys or [], is_keyed))
        return stale

    def _holder(self, value: object) -> str:
        """The variable that the value is, or was read from."""
        value = raw(value)
        is_listed = isinstance(value, list) and _may_be_a_point(_plain(value))
        for name, item in self._kept:
            if item is value or (is_listed and _are_equal(item, value)):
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
        if self._kept and not self._has_converged and len(args) > 1:
            self._has_converged = _may_have_converged(function, args, moving)
        if function in EQUALITIES and len(args) > 1 and moving[0] != moving[1] and _are_equal(*args[:2]):
            name = self._holder(args[moving[0]])
        if self._vanished and not np.any(_plain(args[moving.index(True)])):
            name = name or self._vanished
        if not name:
            return None
        return refusal(f"finds, at {user_line()}, that a differentiated value equals", name)


def refusal(deed: str, name: str) -> EscapeError:
    return EscapeError(
        f"the function {deed} what it kept in {name} from an earlier call, and whatever it kept then has no "
        "derivative now. Call it without its cache or its warm start; if the value is meant to be constant, "
        "wrap it in adcheck.stop_gradient."
    )
