"""Whether untransformed code could get at a differentiated value. If it cannot, it may simply run."""

import gc
import types
import weakref
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from ..core.aliases import Function
from ..core.context import note_foreign_call, note_reading
from ..core.frames import name_of
from ..core.records import Direct, Traced
from ..structures.walker import Namespace, Walker, member_names
from .run import SCALARS, Run

_HOLDS_NOTHING = SCALARS | {str, bytes, range, type(None), np.ufunc, type(np.sum), types.CodeType}
_OPAQUE = frozenset({Traced, Direct, types.FrameType, types.TracebackType})


def behind(proxy: Any) -> Function:
    """The object of a weak proxy, or the proxy itself once that is gone."""
    try:
        return proxy.__repr__.__self__
    except ReferenceError:
        return proxy


class _Exposure(Walker):
    """All that plain code could get at. To miss a value is to drop its derivative, so it skips nothing."""

    atoms = _HOLDS_NOTHING
    follows_rules = False  # plain code runs a primitive's body
    wrappers: ClassVar = {}  # the collector knows more of them, such as what a cache holds

    def visit_library_function(self, function: types.FunctionType) -> None:
        self.visit_defaults(function)
        self.visit_members(vars(function))

    def visit_members(self, namespace: Namespace) -> None:
        self.pending += map(namespace.get, member_names(namespace))

    def visit_instance(self, value: object) -> None:
        self.pending += _held_by(value)


def _held_by(value: Any) -> Iterable[object]:
    kind = type(value)
    if issubclass(kind, np.ndarray):
        return [*value.flat] if value.dtype == object else getattr(value, "__dict__", {}).values()
    if issubclass(kind, weakref.ref):
        return (weakref.ref.__call__(value),)
    if kind in weakref.ProxyTypes:
        return (behind(value),)
    if kind is np.flatiter:
        return (value.base,)
    if kind is np.nditer or kind is np.broadcast:
        return value.operands if kind is np.nditer else value.iters
    return () if kind in _OPAQUE or Run in kind.__mro__ else gc.get_referents(value)


def exposes(run: Run, *roots: object) -> bool:
    # Most often a root is itself differentiated, which needs no walk.
    return any(map(run.is_differentiated, roots)) or any(map(run.is_differentiated, _Exposure(roots).walk()))


def untouched(run: Run, value: object, place: str) -> Any:
    if exposes(run, value):
        run.refuse(f"a differentiated value into {place}")
    return value


def hashed(run: Run, key: object) -> Any:
    """Equal numbers make one key, whose derivatives may differ. Most objects hash by identity instead."""
    if isinstance(key, tuple | list):
        for item in key:
            hashed(run, item)
    elif type(key) is not str and type(key).__hash__ is not object.__hash__:
        untouched(run, key, "a set or the key of a dict")
    return key


def foreign(run: Run, function: Function, args: Any, kwargs: dict[str, Any], why: str = "") -> Any:
    """Calls code that can be neither transformed nor differentiated by a rule."""
    if exposes(run, function, *args, *kwargs.values()):
        why = why or "is compiled code without a rule"
        run.refuse(f"a differentiated value into {name_of(function)}, which {why}")
    note_foreign_call(function, (*args, *kwargs.values()))
    return function(*args, **kwargs)


def observed(run: Run, function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    """Calls the likes of `print` or `int`, whose result has no derivative."""
    run.note_decision(function, *args)
    objects = [
        each for each in (*args, *kwargs.values()) if not isinstance(each, str | np.ndarray | np.generic)
    ]
    is_reading = (run.memories is not None or not run.clues.reading) and exposes(run, *args, *kwargs.values())
    if _HOLDS_NOTHING.issuperset(map(type, objects)) or not exposes(run, *objects):
        result = function(*args, **kwargs)
        return note_reading(result) if is_reading else result
    # A `__repr__` may fill a cache, whose numbers would then pass for constants.
    before = {id(each): each for each in _Exposure(objects).walk()}
    result = function(*args, **kwargs)
    if any(
        isinstance(each, float | np.inexact | np.ndarray) and id(each) not in before
        for each in _Exposure(objects).walk()
    ):
        run.refuse(f"the numbers that {name_of(function)} made an object compute and keep")
    return note_reading(result)
