"""Gives the user's functions their instrumented code while any thread traces. Nothing else is patched.

That code does what the original does, so a thread that runs it by chance sees no difference. There is no
lock, since an interrupt could leave one held.
"""

from collections.abc import Iterable
from types import CodeType, FunctionType

from ..core.context import context
from ..core.syntax_trees import is_copy
from .instrumentation import Hooks, instrumented
from .reachability import Reach, is_installed

_traces: set[object] = set()
_originals: dict[FunctionType, CodeType] = {}
_classes: set[type] = set()


def begin(trace: object, reach: Reach, hooks: Hooks) -> None:
    """Covers what the trace is known to reach. Always call `end`."""
    _traces.add(trace)
    _cover(reach.functions(), hooks)


def extend(callee: FunctionType | type, hooks: Hooks) -> None:
    """Covers a function or a class that only its call has brought to light."""
    if not (_traces and context.tapes) or callee in _classes:
        return None
    if isinstance(callee, type):
        _classes.add(callee)
    elif is_installed(callee):
        return _cover([callee], hooks)
    return _cover(Reach([callee]).functions(), hooks)


def _cover(functions: Iterable[FunctionType], hooks: Hooks) -> None:
    for function in functions:
        if not is_copy(code := function.__code__):
            _originals[function] = code
            function.__code__ = instrumented(code, hooks)


def end(trace: object) -> None:
    """It may be called again, and then finishes what an interrupt cut short."""
    _traces.discard(trace)
    if _traces or not (_originals or _classes):
        return
    _classes.clear()
    for function in list(_originals):
        restores = is_copy(function.__code__)  # or else the user has given it other code
        # This block calls nothing, so no other thread begins a trace in the midst of it.
        if not _traces and function in _originals:
            if restores:
                function.__code__ = _originals[function]
            del _originals[function]
