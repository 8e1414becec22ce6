"""What a function can change besides variables: random generators, iterators, files and a library's objects.

A call that the engine adds must leave no mark on these. Only the generators can be put back.
"""

import contextlib
import gc
import io
import itertools
import operator
import random
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from types import FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..core.aliases import Function
from ..core.packages import home_package, is_own
from ..core.records import Traced

_DEPTH = 4  # of a library's object; its counts and queues lie near the surface
_ITEMS = 32  # of a longer container, only the length counts
_VALUES = (int, float, complex, str, bytes, np.generic, type(None))
_LEAD_EVERYWHERE = (type, ModuleType, FunctionType, MethodType)


def _generator_access(value: Any) -> tuple[Function, Function] | None:
    """How to read and to set the state of a random generator."""
    if isinstance(value, random.Random):
        return None if isinstance(value, random.SystemRandom) else (value.getstate, value.setstate)
    if not type(value).__module__.startswith("numpy.random"):
        return None
    if isinstance(value, np.random.RandomState):
        return lambda: value.get_state(legacy=False), value.set_state
    bits = getattr(value, "bit_generator", value)
    return lambda: bits.state, lambda state: setattr(bits, "state", state)


def _position(value: Any) -> object:
    """How far a file or an iterator has come, where that is not among the objects that it holds."""
    if isinstance(value, io.IOBase):
        with contextlib.suppress(OSError, ValueError):  # it is closed, or a pipe
            return value.tell()
        return None
    if isinstance(value, GeneratorType):
        return value.gi_frame and value.gi_frame.f_lasti
    if isinstance(value, itertools.count | bytearray):
        return repr(value)
    if isinstance(value, itertools.cycle):
        return object()  # it shows nothing, so it may always have moved
    return operator.length_hint(value) if isinstance(value, Iterator) else None


class HiddenState:
    """That of the objects which `Variables` does not open, as it is now."""

    def __init__(self, objects: Iterable[object]) -> None:
        self._generators: list[tuple[Function, Any]] = [(random.setstate, random.getstate())]
        if shared := sys.modules.get("numpy.random"):
            self._generators.append((shared.set_state, shared.get_state(legacy=False)))
        self._marks = [(each, self._mark(each, _DEPTH, True)) for each in objects]

    def _mark(self, value: Any, depth: int, is_first: bool) -> object:
        """It compares equal for as long as the value does not change."""
        if isinstance(value, Traced):
            return id(value)
        if isinstance(value, _VALUES):
            return repr(value) if value != value else value
        kind = type(value)
        if access := _generator_access(value):
            if is_first:
                self._generators.append((access[1], access[0]()))
            return kind
        if kind is np.ndarray:
            return hash(value.tobytes())
        package = home_package(kind)  # a logger leads to every other, and the added calls do not log
        if package == "sqlite3":  # a query leaves no mark that matters
            with contextlib.suppress(Exception):  # it is closed, or no connection
                return getattr(value, "connection", value).total_changes
        if not depth or isinstance(value, _LEAD_EVERYWHERE) or is_own(package) or package == "logging":
            return kind
        if isinstance(value, list | tuple | dict | set | deque) and len(value) > _ITEMS:
            return len(value)
        parts = () if isinstance(value, io.IOBase) else _parts(value)
        return _position(value), [self._mark(part, depth - 1, is_first) for part in parts]

    def put_back(self) -> str:
        """Resets the random generators, and names the kind of any other object that has changed."""
        for set_state, state in self._generators:
            set_state(state)
        changed = (each for each, mark in self._marks if self._mark(each, _DEPTH, False) != mark)
        return next((type(each).__name__ for each in changed), "")


def _parts(value: Any) -> Iterable[object]:
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, GeneratorType):
        return value.gi_frame.f_locals.values() if value.gi_frame else ()
    if not type(value).__dictoffset__:
        return gc.get_referents(value)
    # A flag is a note to itself, such as that a sparse matrix has been found to be sorted.
    return [each for each in vars(value).values() if type(each) is not bool]
