"""Whether untransformed code could get at a differentiated value. If it cannot, it may simply run."""

import gc
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..core.frames import name_of
from ..core.packages import is_users, is_users_class, package_of
from ..core.records import Direct, Traced
from ..interception.reachability import names_in
from .run import SCALARS, Run

_HOLDS_NOTHING = SCALARS | {str, bytes, range, type(None), np.ufunc, type(np.sum), types.CodeType}
_OPAQUE = frozenset({Traced, Direct, types.FrameType, types.TracebackType})


def behind(proxy: Any) -> Any:
    """The object of a weak proxy, or the proxy itself once that is gone."""
    try:
        return proxy.__repr__.__self__
    except ReferenceError:
        return proxy


def _referents(value: Any) -> Iterable[Any]:
    kind = type(value)
    if issubclass(kind, np.ndarray):
        return [*value.flat] if value.dtype == object else getattr(value, "__dict__", {}).values()
    if kind is types.FunctionType:
        namespace = value.__globals__
        named = names_in(value.__code__).mentioned if is_users(package_of(namespace)) else ()
        return (
            value.__closure__,
            value.__defaults__,
            value.__kwdefaults__,
            vars(value),
            *map(namespace.get, named),
        )
    if issubclass(kind, types.ModuleType):
        own = vars(value).items() if is_users(package_of(vars(value))) else ()
        return [member for name, member in own if not name.startswith("__")]
    if issubclass(kind, type):
        return [member for cls in filter(is_users_class, value.__mro__) for member in vars(cls).values()]
    if issubclass(kind, weakref.ref):
        return (weakref.ref.__call__(value),)
    if kind in weakref.ProxyTypes:
        return (behind(value),)
    if kind is np.flatiter:
        return (value.base,)
    if kind is np.nditer or kind is np.broadcast:
        return value.operands if kind is np.nditer else value.iters
    return () if kind in _OPAQUE or isinstance(value, Run) else gc.get_referents(value)


def _reachable(roots: Iterable[Any]) -> Iterator[Any]:
    pending, seen = list(roots), set()
    for value in pending:
        yield value
        if type(value) not in _HOLDS_NOTHING and id(value) not in seen:
            seen.add(id(value))
            pending += _referents(value)


def exposes(run: Run, *roots: Any) -> bool:
    return any(map(run.is_differentiated, _reachable(roots)))


def untouched(run: Run, value: Any, place: str) -> Any:
    if exposes(run, value):
        run.refuse(f"a differentiated value into {place}")
    return value


def hashed(run: Run, key: Any) -> Any:
    """Equal numbers make one key, whose derivatives may differ. Most objects hash by identity instead."""
    if isinstance(key, tuple | list):
        for item in key:
            hashed(run, item)
    elif type(key) is not str and type(key).__hash__ is not object.__hash__:
        untouched(run, key, "a set or the key of a dict")
    return key


def foreign(run: Run, function: Callable[..., Any], args: Any, kwargs: dict[str, Any], why: str = "") -> Any:
    """Calls code that can be neither transformed nor differentiated by a rule."""
    if exposes(run, function, *args, *kwargs.values()):
        why = why or "is compiled code without a rule"
        run.refuse(f"a differentiated value into {name_of(function)}, which {why}")
    return function(*args, **kwargs)


def observed(run: Run, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Calls the likes of `print` or `int`, whose result has no derivative."""
    objects = [
        each for each in (*args, *kwargs.values()) if not isinstance(each, str | np.ndarray | np.generic)
    ]
    if _HOLDS_NOTHING.issuperset(map(type, objects)) or not exposes(run, *objects):
        return function(*args, **kwargs)
    # A `__repr__` may fill a cache, whose numbers would then pass for constants.
    before = {id(each): each for each in _reachable(objects)}
    result = function(*args, **kwargs)
    if any(
        isinstance(each, float | np.inexact | np.ndarray) and id(each) not in before
        for each in _reachable(objects)
    ):
        run.refuse(f"the numbers that {name_of(function)} made an object compute and keep")
    return result
