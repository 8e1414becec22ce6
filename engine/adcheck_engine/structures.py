"""One view of lists, tuples, dicts, named tuples, dataclasses and plain objects: keyed children."""

import copy
import enum
import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .frames import OWN_PACKAGES
from .tangents import Tangent

Path = tuple[Any, ...]

_HEAP_TYPE = 1 << 9
_OPAQUE_PACKAGES = (sys.stdlib_module_names - {"builtins"}) | OWN_PACKAGES | {"pandas"}


class Field(str):
    """A key that is an attribute's name, as opposed to a dict key."""

    __slots__ = ()


def _classify(cls: type) -> str | None:
    if issubclass(cls, tuple):
        return "named tuple" if hasattr(cls, "_fields") else "sequence"
    if issubclass(cls, list):
        return "sequence"
    if issubclass(cls, dict):
        return "dict"
    if cls is Tangent:
        return "tangent"
    if cls is types.SimpleNamespace or hasattr(cls, "__dataclass_fields__"):
        return "object"
    if not cls.__flags__ & _HEAP_TYPE or issubclass(cls, type | enum.Enum | np.ndarray | float | int | str):
        return None
    package = cls.__module__.partition(".")[0]
    return None if package in _OPAQUE_PACKAGES or package == "numpy" else "object"


_kind: Callable[[type], str | None] = functools.lru_cache(maxsize=1024)(_classify)


def is_structure(value: Any) -> bool:
    return _kind(type(value)) is not None


def has_fields(value: Any) -> bool:
    """Whether the value's tangent is a `Tangent`, and not a container of the value's own type."""
    return _kind(type(value)) in ("object", "named tuple", "tangent")


def children(value: Any) -> dict[Any, Any]:
    kind = _kind(type(value))
    if kind == "sequence":
        return dict(enumerate(value))
    if kind == "dict":
        return dict(value)
    if kind == "named tuple":
        return dict(zip(map(Field, value._fields), value, strict=True))
    if kind == "tangent":
        return {Field(name): child for name, child in vars(value).items()}
    state: Any = object.__getstate__(value)
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    return {Field(name): child for name, child in {**(attributes or {}), **(slots or {})}.items()}


def rebuild(value: Any, new_children: dict[Any, Any]) -> Any:
    """A copy with other children. No `__init__` runs, so derived fields are not recomputed."""
    kind = _kind(type(value))
    if isinstance(value, tuple):
        return tuple.__new__(type(value), new_children.values())
    result = copy.copy(value)
    for key, child in new_children.items():
        if kind in ("object", "tangent"):
            object.__setattr__(result, str(key), child)
        else:
            result[key] = child
    return result


def leaves(value: Any, path: Path = (), enclosing: tuple[int, ...] = ()) -> Iterator[tuple[Path, Any]]:
    """Every part that is not a structure. A reference back to an enclosing structure is a leaf."""
    if _kind(type(value)) is None or id(value) in enclosing:
        yield path, value
        return
    enclosing = (*enclosing, id(value))
    for key, child in children(value).items():
        yield from leaves(child, (*path, key), enclosing)


def map_leaves(
    function: Callable[[Any], Any], value: Any, *, copy_all: bool = False, enclosing: tuple[int, ...] = ()
) -> Any:
    """Applies `function` in the order of `leaves`, and copies only the structures that change."""
    if _kind(type(value)) is None or id(value) in enclosing:
        return function(value)
    enclosing = (*enclosing, id(value))
    old = children(value)
    new = {key: map_leaves(function, old[key], copy_all=copy_all, enclosing=enclosing) for key in old}
    return rebuild(value, new) if copy_all or any(new[key] is not old[key] for key in old) else value


def path_text(path: Path) -> str:
    """`.layers[0].weight`. Dict keys that are names are written like fields."""
    return "".join(f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r}]" for key in path)
