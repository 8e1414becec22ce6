"""One view of lists, tuples, dicts, named tuples, dataclasses and plain objects: keyed children."""

import copy
import enum
import functools
import operator
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.packages import HEAP_TYPE, home_package, is_own
from ..core.tangents import Tangent
from ..core.values import is_differentiable, same_kind

Path = tuple[Any, ...]

_NUMBERS = frozenset({np.ndarray, np.float64, float})
_OPAQUE_PACKAGES = (sys.stdlib_module_names - {"builtins"}) | {"numpy", "pandas"}
# Their arrays and modules are opened by the backend for that framework.
_FRAMEWORKS = frozenset({"torch", "jax", "jaxlib", "autograd"})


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
    if any(str(base.__module__).partition(".")[0] in _FRAMEWORKS for base in cls.__mro__):
        return None
    if cls is types.SimpleNamespace or hasattr(cls, "__dataclass_fields__"):
        return "object"
    if not cls.__flags__ & HEAP_TYPE or issubclass(cls, type | enum.Enum | np.ndarray | float | int | str):
        return None
    package = home_package(cls)
    return None if package in _OPAQUE_PACKAGES or is_own(package) else "object"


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


def _rebuilt(value: Any, new_children: dict[Any, Any], shell: Any) -> Any:
    """A copy with other children. No `__init__` runs, so derived fields are not recomputed."""
    if isinstance(value, tuple):
        return same_kind(value, new_children.values())
    result = copy.copy(value) if shell is None else shell
    if getattr(value, "__dict__", None) is value:  # a dict whose keys are its attributes
        result.__dict__ = result
    for key, child in new_children.items():
        if isinstance(value, list | dict):
            result[key] = child
        else:
            object.__setattr__(result, str(key), child)
    return result


def leaves(value: Any) -> list[tuple[Path, Any]]:
    """Every part that is not a structure. A reference back to an enclosing structure is a leaf."""
    if _kind(type(value)) is None:
        return [((), value)]
    found: list[tuple[Path, Any]] = []
    _collect(value, (), (), found, [])
    return found


def float_leaves(value: Any) -> list[Any]:
    return [leaf for _, leaf in leaves(value) if is_differentiable(leaf)]


def _collect(
    value: Any, path: Path, enclosing: tuple[int, ...], found: list[Any], structures: list[Any]
) -> None:
    structures.append(value)
    enclosing = (*enclosing, id(value))
    for key, child in children(value).items():
        if _kind(type(child)) is None or id(child) in enclosing:
            found.append(((*path, key), child))
        else:
            _collect(child, (*path, key), enclosing, found, structures)


def copied(leaf: Any) -> Any:
    """An array's copy keeps its memory order, on which the rounding of sums depends."""
    return leaf.copy("K") if isinstance(leaf, np.ndarray) else leaf


def map_leaves(function: Callable[[Any], Any], value: Any, *, copy_all: bool = False) -> Any:
    """Applies `function` in the order of `leaves`, and copies only the structures that change."""
    if _kind(type(value)) is None:
        return function(value)
    if type(value) is tuple and _NUMBERS.issuperset(map(type, value)):
        return tuple(map(function, value))
    mapping = _Mapping(function, value, copy_all)
    result = mapping.visit(value)
    return result if mapping.changed else value


class _Mapping:
    """References into the structure (a parent, a bound method, a closure) are pointed at the copy.

    They would otherwise lead to the original numbers, whose derivative would silently be zero.
    """

    def __init__(self, function: Callable[[Any], Any], root: Any, copy_all: bool) -> None:
        self.function, self.root = function, root
        self.copy_all = self.changed = copy_all
        self.enclosing: set[int] = set()
        self.shells: dict[int, Any] = {}  # copies that are referred to before they are filled
        self.finished: dict[int, Any] = {}

    def visit(self, value: Any) -> Any:
        if _kind(type(value)) is None or id(value) in self.enclosing:
            mapped = self.function(value)
            if mapped is value:
                return self._redirected(value)
            self.changed = True
            return mapped
        self.enclosing.add(id(value))
        self.finished.pop(id(value), None)
        old = children(value)
        new = {key: self.visit(child) for key, child in old.items()}
        self.enclosing.remove(id(value))
        shell = self.shells.pop(id(value), None)
        copies = self.copy_all or shell is not None or any(map(operator.is_not, new.values(), old.values()))
        result = self.finished[id(value)] = _rebuilt(value, new, shell) if copies else value
        return result

    @functools.cached_property
    def _members(self) -> set[int]:
        structures: list[Any] = []
        _collect(self.root, (), (), [], structures)
        return {id(each) for each in structures if not isinstance(each, tuple)}

    def _copy_of(self, value: Any) -> Any:
        if _kind(type(value)) is None or id(value) not in self._members:
            return value
        if id(value) in self.finished:
            return self.finished[id(value)]
        return self.shells.setdefault(id(value), copy.copy(value))

    def _redirected(self, leaf: Any) -> Any:
        kind = type(leaf)
        if kind is types.MethodType:
            owner = self._copy_of(leaf.__self__)
            return leaf if owner is leaf.__self__ else types.MethodType(leaf.__func__, owner)
        if kind is functools.partial:
            old = (leaf.func, *leaf.args)
            func, *args = new = list(map(self._redirected, old))
            return (
                functools.partial(func, *args, **leaf.keywords)
                if any(map(operator.is_not, new, old))
                else leaf
            )
        if kind is types.FunctionType and leaf.__closure__:
            cells = tuple(map(self._redirected_cell, leaf.__closure__))
            if any(map(operator.is_not, cells, leaf.__closure__)):
                twin = types.FunctionType(leaf.__code__, leaf.__globals__, None, leaf.__defaults__, cells)
                twin.__kwdefaults__ = leaf.__kwdefaults__
                return twin
        return self._copy_of(leaf)

    def _redirected_cell(self, cell: types.CellType) -> types.CellType:
        old = cell_contents(cell)
        return cell if (new := self._copy_of(old)) is old else types.CellType(new)


def cell_contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


def path_text(path: Path) -> str:
    """`.layers[0].weight`. Dict keys that are names are written like fields."""
    return "".join(f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r}]" for key in path)


def path_name(path: Path, root: str = "") -> str:
    """`params.layers[0].weight`, or without a `root`, `layers[0].weight`."""
    return (root + path_text(path)).lstrip(".")
