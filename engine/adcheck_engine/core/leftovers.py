"""The traced numbers that a finished trace has left in the user's logs."""

import operator
from collections import deque
from collections.abc import Iterable
from typing import Any

from .records import Traced, raw, settled

_DEPTH = 3
_LATEST = 64  # so many items in a row without a traced number end the search of a container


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
