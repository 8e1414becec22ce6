"""The syntax trees of code that has no Python file of its own, kept for `source` mode."""

import weakref
from collections.abc import Iterator
from types import CodeType
from typing import Any


class ByCode:
    """A weak table by identity, since code objects from different files can be equal."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[CodeType], Any]] = {}

    def get(self, code: CodeType) -> Any:
        entry = self._entries.get(id(code))
        return entry and entry[1]

    def set(self, code: CodeType, value: object) -> None:
        key, entries = id(code), self._entries
        entries[key] = (weakref.ref(code, lambda _: entries.pop(key, None)), value)


TREES = ByCode()


def remembered(code: CodeType, tree: Any) -> CodeType:
    """Notes that `code`, with every function in it, was compiled from `tree`."""
    for each in nested_code(code):
        TREES.set(each, tree)
    return code


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from nested_code(each)
