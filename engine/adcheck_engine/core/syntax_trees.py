"""What is known of a code object: its syntax tree if it has no file, and its original if it is a copy."""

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

    def __contains__(self, code: CodeType) -> bool:
        return id(code) in self._entries

    def set(self, code: CodeType, value: object) -> None:
        key, entries = id(code), self._entries
        entries[key] = (weakref.ref(code, lambda _: entries.pop(key, None)), value)


TREES = ByCode()
_ORIGINALS = ByCode()
is_copy = _ORIGINALS.__contains__


def note_original(copy: CodeType, original: CodeType) -> None:
    _ORIGINALS.set(copy, weakref.ref(original))


def original_of(code: CodeType) -> CodeType:
    """The code as Python compiled it, where it is an instrumented copy."""
    original = _ORIGINALS.get(code)
    return (original and original()) or code


def code_of(function: Any) -> CodeType:
    """The function's code as Python compiled it, even while it runs an instrumented copy."""
    return original_of(function.__code__)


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
