"""What a function has kept from earlier calls, and the refusal when it recognises its point among that.

A function that finds its argument unchanged returns what it computed last time. The value is right, but
that result has no derivative in this trace. One sign of it is the comparison itself. The other shows after
the call: a variable has taken in nothing new, and it holds the result, or a key that spells the argument.
"""

import math
import operator
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from .aliases import Function
from .errors import EscapeError
from .frames import definition, user_line
from .records import Traced, raw, settled

_EQUALITIES = frozenset(
    {np.equal, np.not_equal, np.array_equal, np.array_equiv, np.allclose, np.isclose, math.isclose}
)
_MAKE_A_KEY = frozenset({np.round, np.around, round, str, repr, np.array2string})
_LATEST = 64  # items of a container; a cache that hits has usually just been filled
_DEPTH = 3
_NUMBER = re.compile(r"(?<![\w.])-?\d+\.?\d*(?:e[-+]?\d+)?")
_KEY_ROUNDING = 1e-5  # relative; six digits are the fewest that a format gives unasked


def _inside(value: Any, depth: int = _DEPTH) -> Iterator[Any]:
    yield (value := raw(value))
    if depth and isinstance(value, list | tuple | deque | dict):
        latest = islice(reversed(value.items() if isinstance(value, dict) else value), _LATEST)
        for item in latest:
            yield from _inside(item, depth - 1)


def _released(value: Any, depth: int) -> Any:
    if isinstance(value, Traced):
        # It may still have a derivative in an enclosing trace, which `settled` keeps.
        return settled(value) if isinstance(raw(value), float) and value.tape.is_closed else value
    if not depth or type(value) not in (tuple, list, deque, dict):
        return value
    if type(value) is tuple:
        items = tuple(_released(item, depth - 1) for item in value)
        return value if all(map(operator.is_, items, value)) else items
    unchanged = 0
    for key in reversed(value if type(value) is dict else range(len(value))):
        if (item := _released(value[key], depth - 1)) is not value[key]:
            value[key], unchanged = item, 0
        elif (unchanged := unchanged + 1) == _LATEST:  # the rest is from earlier calls
            break
    return value


def release_numbers(kept: Iterable[tuple[str, object]]) -> None:
    """Puts real floats, which compiled code such as `json` needs, in the logs that a finished trace wrote."""
    for _, value in kept:
        _released(value, _DEPTH)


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


def _numbers_in(key: object) -> list[float]:
    if isinstance(key, tuple):
        return [number for item in key for number in _numbers_in(item)]
    if isinstance(key := raw(key), str):
        return list(map(float, _NUMBER.findall(key)))
    return [float(key)] if isinstance(key, float | int | np.integer | np.floating) else []


def _spells(key: object, point: np.ndarray) -> bool:
    """Whether the key has the point's entries, which may be scaled by a power of ten to make them whole."""
    numbers, size = np.array(_numbers_in(key)), np.abs(point).max(initial=0)
    if numbers.shape != point.shape or not (numbers.any() and 0 < size < np.inf):
        return False
    scale = 10 ** np.round(np.log10(np.abs(numbers).max() / size))
    # A table of constants may well have a key such as (3, 4), 500 or "stage 2".
    is_short = np.all(numbers == np.round(numbers)) and np.abs(numbers).max() < 1 / _KEY_ROUNDING
    if is_short and not (scale == 1 and isinstance(key, str) and re.search(r"\d\.", key)):
        return False
    return scale >= 1 and np.allclose(numbers / scale, point, 0, _KEY_ROUNDING * size)


def _is_computed(result: Any) -> bool:
    """Unlike a penalty such as 1e10, or zero, which a function may both return and keep."""
    is_literal = type(result) is float and result.is_integer()
    return not is_literal and bool(np.any(result) and np.all(np.isfinite(result)))


class Memories:
    def __init__(self, kept: Iterable[tuple[str, object]]) -> None:
        kept = [(name, value) for name, value in kept if name != "__doc__"]
        self._found = found = [(name, item) for name, value in kept for item in _inside(value)]
        self._kept = [(name, item) for name, item in found if _may_be_a_point(item)]
        self._keys = [
            (name, key)
            for name, item in found
            if isinstance(item, dict)
            for key in islice(reversed(item), _LATEST)
            if isinstance(key, float | tuple) or (isinstance(key, str) and not key.isidentifier())
        ]
        # A last point, kept as text.
        self._keys += [(name, value) for name, value in kept if type(value) is str and _NUMBER.search(value)]
        self._vanished = ""  # the variable whose difference from a differentiated value came out as zero

    def __bool__(self) -> bool:
        return bool(self._kept or self._keys)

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
        if function in _MAKE_A_KEY:
            key = function(*map(raw, args))
            name = next((name for name, known in self._keys if _are_equal(known, key)), "")
        elif function in _EQUALITIES and len(args) > 1 and moving[0] != moving[1] and _are_equal(*args[:2]):
            name = self._holder(args[moving[0]])
        if self._vanished and not np.any(_plain(args[moving.index(True)])):
            name = name or self._vanished
        if not name:
            return None
        return _refusal(f"finds, at {user_line()}, that a differentiated value equals", name)

    def refuse_if_recalled(
        self,
        function: Function,
        args: Sequence[Any],
        constants: Sequence[Any],
        kept: Iterable[tuple[str, object]],
    ) -> None:
        """After the call. `constants` are its results, if none of them depends on the arguments."""
        signs = []
        if self._keys:
            points = [np.ravel(raw(each)).real for each in args]
            points += [np.concatenate(points)] if len(points) > 1 else []
            signs += [name for name, key in self._keys if any(_spells(key, point) for point in points)]
        for result in filter(_is_computed, map(raw, constants)):
            # An objective that is to be minimised often has the other sign.
            signs += [
                name for name, item in self._kept if _are_equal(item, result) or _are_equal(item, -result)
            ]
        if signs:
            known = {id(item) for _, item in self._found}
            renewed = {
                name
                for name, item in Memories(kept)._found
                if id(item) not in known and (_may_be_a_point(item) or type(item) is str)
            }
            if name := next((name for name in signs if name not in renewed), ""):
                raise _refusal(f"at {definition(function)} goes by", name)


def _refusal(deed: str, name: str) -> EscapeError:
    return EscapeError(
        f"the function {deed} what it kept in {name} from an earlier call, and whatever it kept then has no "
        "derivative now. Call it without its cache; if the value is meant to be constant, wrap it in "
        "adcheck.stop_gradient."
    )
