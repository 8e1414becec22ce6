"""The values that an annotation lists, where it may name what only a type checker imports."""

import builtins
import functools
import inspect
import sys
import typing
from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ForwardRef, Literal

_DEEPEST = 12  # an alias may refer to itself


class _Missing(type):
    """Takes part in an annotation as any type would."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return cls

    def __getitem__(cls, parts: Any) -> Any:
        return cls


class Unknown(metaclass=_Missing):
    """Stands for a name that cannot be resolved."""


class _Names(ChainMap[str, Any]):
    def __missing__(self, name: str) -> Any:
        return Unknown


def _globals_of(owner: Any) -> dict[str, Any]:
    while isinstance(owner := inspect.unwrap(owner), functools.partial):
        owner = owner.func
    home = sys.modules.get(getattr(owner, "__module__", ""), builtins)
    return getattr(owner, "__globals__", vars(home))


def choices_of(annotation: Any, owner: Any) -> list[Any]:
    """`owner` is the function or the class that has it. `Unknown` stands for what cannot be read."""
    names = _Names(_globals_of(owner), vars(builtins), vars(typing), {"typing": typing})
    return list(_choices(annotation, names, _DEEPEST))


def _choices(annotation: Any, names: Mapping[str, Any], depth: int) -> Iterator[Any]:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        yield from parts
        return
    if annotation is bool or annotation is Unknown:
        yield from (False, True) if annotation is bool else (Unknown,)
        return
    try:
        if isinstance(annotation, ForwardRef):
            parts = (annotation.__forward_arg__,)
        elif isinstance(annotation, str):
            parts = (eval(annotation, {}, names),)
        elif hasattr(annotation, "__value__"):  # a `type` statement's
            parts = (annotation.__value__,)
    except Exception:
        parts = (Unknown,)
    if origin is Annotated:
        parts = parts[:1]
    if depth and not (isinstance(origin, type) and hasattr(origin, "__iter__") and origin is not Annotated):
        for part in parts:
            yield from _choices(part, names, depth - 1)
