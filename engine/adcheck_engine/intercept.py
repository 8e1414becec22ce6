"""Puts the stand-ins within reach of the function being traced.

While any thread traces, `numpy` and `math` have a class whose attributes look at who is asking. Their
contents never change, and other threads get the originals. Names that the user's own modules imported
(`from math import sin`), and `float`, are rebound in those modules for the length of the trace.
"""

import builtins
import contextlib
import functools
import math
import sys
import threading
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from . import captures
from .context import context
from .frames import package_of
from .stand_ins import may_have_stand_in, stand_in_for

_lock = threading.Lock()
_traces = 0
_rebound: list[tuple[dict[str, Any], str, Any, Any]] = []
_BUILTIN = object()


@functools.lru_cache(maxsize=4096)
def _choose(code: CodeType, package: str, name: str, original: Any) -> Any:
    if captures.is_infrastructure(package) or name in captures.names_compared_by_identity(code):
        return original
    return stand_in_for(original, captures.is_compiled_library(package))


def _attribute(namespace: dict[str, Any], name: str) -> property:
    def read(module: ModuleType) -> Any:
        original = namespace[name]
        if not context.tapes:
            return original
        caller = sys._getframe(1)
        if caller.f_globals.get("__package__") in ("adcheck_engine", "adcheck_engine.rules"):
            return original
        return _choose(caller.f_code, package_of(caller.f_globals), name, original)

    return property(read, lambda module, value: namespace.__setitem__(name, value))


@functools.cache
def _intercepting_class(module: ModuleType) -> type:
    namespace = vars(module)
    names = [name for name, value in namespace.items() if may_have_stand_in(value) and name[0] != "_"]
    return type("module", (ModuleType,), {name: _attribute(namespace, name) for name in names})


def _modules() -> list[ModuleType]:
    return [np, np.linalg, np.fft, math]


def _rebind_imported_names(roots: Any) -> None:
    functions = list(captures.reachable_functions(roots))
    for function in functions:
        namespace = function.__globals__
        for name in captures.names_in(function.__code__):
            original = namespace.get(name, _BUILTIN)
            value = (
                getattr(builtins, name) if original is _BUILTIN and name in ("float", "complex") else original
            )
            if not may_have_stand_in(value) or (stand_in := stand_in_for(value)) is value:
                continue
            if not any(name in captures.names_compared_by_identity(each.__code__) for each in functions):
                _rebound.append((namespace, name, original, stand_in))
                namespace[name] = stand_in


def _restore() -> None:
    for module in _modules():
        module.__class__ = ModuleType
    for namespace, name, original, stand_in in _rebound:
        if namespace.get(name) is stand_in:
            if original is _BUILTIN:
                del namespace[name]
            else:
                namespace[name] = original
    _rebound.clear()


@contextlib.contextmanager
def intercepting(roots: Any) -> Iterator[None]:
    """`roots` are the function and its arguments, from which the user's modules are found."""
    global _traces
    try:
        with _lock:
            _traces += 1
            if _traces == 1:
                for module in _modules():
                    module.__class__ = _intercepting_class(module)
            _rebind_imported_names(roots)
        yield
    finally:
        with _lock:
            _traces -= 1
            if not _traces:
                _restore()
