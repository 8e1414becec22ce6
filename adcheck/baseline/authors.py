"""Which functions a hand-written derivative consists of, so that putting others in their place is seen."""

import functools
import inspect
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import PurePath
from types import CodeType, FrameType, FunctionType
from typing import Any

from adcheck.backends.base import Source
from adcheck.baseline.identity import identity_of, lost
from adcheck.fingerprint import Fingerprint, Identity

_TESTS = ("test_*.py", "*_test.py", "conftest.py")
_MOST = 32


class Authors:
    def __init__(self) -> None:
        self._ran: dict[CodeType, None] = {}
        self._outermost: dict[CodeType, None] = {}  # of those outside the scenario or the test

    def note(self, frame: FrameType, top: FrameType | None) -> None:
        """`frame` is the user's, and runs within the call that `top` made."""
        if not _has_a_name(code := frame.f_code):
            return
        self._ran[code] = None
        caller = frame.f_back
        while caller and caller is not top and caller.f_code not in self._outermost:
            caller = caller.f_back
        if caller is top and _is_shipped(code):
            self._outermost[code] = None

    def conclude(self, derivative: Any) -> tuple[list[Identity], list[Identity]]:
        """Those that the check is of, and the others that ran. A test's own wrapper is free to change."""
        own = [code for code in _code_of(derivative) if _has_a_name(code)]
        authors = list(filter(_is_shipped, own)) or list(self._outermost) or own
        others = (code for code in dict.fromkeys([*own, *self._ran]) if code not in authors)
        return _identities(authors), _identities(others)


def lost_authors(was: Fingerprint, now: Fingerprint) -> list[Identity]:
    """A test's function may move into a module, but a test's copy does not stand for a module's."""
    ran = [*now.authors, *now.helpers]
    return lost(was.authors, [*ran, *(Identity(each.name, -each.code) for each in ran if each.code > 0)])


def _identities(codes: Iterable[CodeType]) -> list[Identity]:
    """The digest of a test's own function is negative."""
    found = []
    for code in list(codes)[:_MOST]:
        source = Source(code.co_name, code.co_filename, code.co_firstlineno)
        name, digest = identity_of(code.co_qualname.replace(".<locals>", ""), [source])
        found.append(Identity(name, digest if _is_shipped(code) else -digest))
    return sorted(found)


def _code_of(function: Any) -> list[CodeType]:
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(getattr(function, "__func__", function)) if callable(function) else None
    return [function.__code__] if isinstance(function, FunctionType) else []


def _has_a_name(code: CodeType) -> bool:
    """A decorator's wrapper has none of its own, and what Python generates differs between its versions."""
    is_a_wrapper = code.co_freevars and code.co_flags & inspect.CO_VARARGS
    is_implicit = code.co_name.startswith(("<", "__")) and code.co_name != "__call__"
    return not (is_a_wrapper or is_implicit or code.co_filename == "<string>")


def _is_shipped(code: CodeType) -> bool:
    return _is_a_module(code.co_filename)


@functools.cache
def _is_a_module(file: str) -> bool:
    name = PurePath(file).name
    return name.endswith(".py") and not any(fnmatch(name, each) for each in _TESTS)
