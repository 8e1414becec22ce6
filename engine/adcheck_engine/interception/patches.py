"""Puts the stand-ins within reach of the function being traced.

While any thread traces, `numpy` and `math` have a class whose attributes look at who is asking. Their
contents never change, and other threads get the originals. Names that the user's own functions imported
(`from math import sin`), and `float`, are rebound where they look them up, for the length of the trace.
"""

import functools
import inspect
import math
import sys
import threading
from collections.abc import Callable, Iterable
from types import CellType, ModuleType
from typing import Any

import numpy as np

from ..core.aliases import Function
from ..core.context import context
from ..core.frames import instruction_of, is_reading_attribute
from ..structures import cell_contents
from . import method_stand_ins, reachability
from .audiences import AUDIENCES, Audience
from .stand_ins import is_stand_in, may_have_stand_in, stand_in_for

_lock = threading.Lock()
_traces = 0
_undo: list[Callable[[], None]] = []
_spared: set[str] = set()


def _attribute(namespace: dict[str, Any], name: str) -> property:
    def read(module: ModuleType) -> Any:
        if not context.tapes or name in _spared:
            return namespace[name]
        reader = sys._getframe(1)
        audience = AUDIENCES[reader.f_globals.get("__name__")]
        # A stand-in could crash compiled code, whose reads seem to come from its caller.
        if not (audience and is_reading_attribute(reader, name)):
            return namespace[name]
        if not reader.f_code.co_flags & inspect.CO_OPTIMIZED:
            # A module that is first imported during a trace outlives it.
            if audience is not Audience.USER or instruction_of(reader)[0] != "IMPORT_FROM":
                return namespace[name]
            _undo.append(functools.partial(_restore_imported_names, reader.f_globals))
        return stand_in_for(namespace[name], audience)

    return property(read, lambda module, value: namespace.__setitem__(name, value))


def _restore_imported_names(namespace: dict[str, Any]) -> None:
    namespace.update(
        {name: value.adcheck_original for name, value in namespace.items() if is_stand_in(value)}
    )


def _intercepting_class(module: ModuleType) -> type:
    namespace = vars(module)
    names = [name for name, value in namespace.items() if may_have_stand_in(value) and name[0] != "_"]
    return type("module", (ModuleType,), {name: _attribute(namespace, name) for name in names})


_classes = {module: _intercepting_class(module) for module in (np, np.linalg, math)}


def _intercept_also(module: ModuleType) -> None:
    if module not in _classes:
        _classes[module] = _intercepting_class(module)


def _rebind_global(namespace: dict[str, Any], name: str, original: Function) -> None:
    stand_in, was_global = stand_in_for(original, Audience.USER), name in namespace

    def undo() -> None:
        if namespace.get(name) is not stand_in:
            return
        if was_global:
            namespace[name] = original
        else:
            del namespace[name]

    if stand_in is not original and namespace.get(name) is not stand_in:
        _undo.append(undo)
        namespace[name] = stand_in


def _rebind_cell(cell: CellType, original: Function) -> None:
    stand_in = stand_in_for(original, Audience.USER)

    def undo() -> None:
        if cell_contents(cell) is stand_in:
            cell.cell_contents = original

    _undo.append(undo)
    cell.cell_contents = stand_in


def _is_spared(name: str, value: Any) -> bool:
    return name in _spared or value.__name__ in _spared


def begin(roots: Iterable[Any]) -> None:
    """`roots` are the function and its arguments, from which the user's code is found. Always call `end`."""
    global _traces
    with _lock:
        _traces += 1
        reach = reachability.Reach(roots)
        if "fft" in reach.mentioned:
            _intercept_also(np.fft)  # which NumPy imports on first use
        if special := sys.modules.get("scipy.special"):
            _intercept_also(special)
        for module, cls in _classes.items():
            module.__class__ = cls
        _spared.update(reach.compared)
        for namespace, name, value in reach.globals:
            if may_have_stand_in(value) and not _is_spared(name, value):
                _rebind_global(namespace, name, value)
        for cell, name, value in reach.cells:
            if may_have_stand_in(value) and not _is_spared(name, value):
                _rebind_cell(cell, value)
        method_stand_ins.install(reach.mentioned, _undo)


def end() -> None:
    global _traces
    with _lock:
        _traces -= 1
        if not _traces:
            for module in _classes:
                module.__class__ = ModuleType
            while _undo:
                _undo.pop()()
            _spared.clear()
