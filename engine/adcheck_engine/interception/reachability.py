"""The user's functions that a call may reach, found without running it."""

import dis
import enum
import functools
import sys
import types
from collections.abc import Iterable
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from ..core import registry
from ..core.packages import (
    is_compiled_library,
    is_infrastructure,
    is_users,
    is_users_class,
    package_of,
)
from ..core.records import Direct, Traced
from ..core.syntax_trees import nested_code
from ..structures import cell_contents, children, is_structure

# Functions are kept in short containers; a long one holds data.
_ITEMS_SEARCHED = 64
_BUILTINS = {"float": float, "complex": complex, "type": type}
_DATA = frozenset(
    {float, int, bool, str, type(None), np.ndarray, np.float64, np.ufunc, type(np.sum), Direct, Traced}
)


class Audience(enum.IntEnum):
    """Which stand-ins a module's code gets."""

    NONE = 0
    LIBRARY = 1  # those that keep a derivative from being dropped
    USER = 2  # also those that make new arrays assignable


class _Audiences(dict[Any, Audience]):
    def __missing__(self, module: Any) -> Audience:
        package = str(module).partition(".")[0]
        if is_compiled_library(package) or str(module).startswith("numpy.polynomial"):
            self[module] = Audience.LIBRARY
        else:
            self[module] = Audience.NONE if is_infrastructure(package) else Audience.USER
        return self[module]


AUDIENCES = _Audiences()  # by a module's name


class Names(NamedTuple):
    mentioned: frozenset[str]  # globals and attributes
    compared: frozenset[str]  # as in `type(x) is float`, where a stand-in would change the answer
    imports: bool


def _using(operation: str, codes: list[types.CodeType]) -> list[types.CodeType]:
    return [each for each in codes if dis.opmap[operation] in each.co_code[::2]]


@functools.lru_cache(maxsize=4096)
def names_in(code: types.CodeType) -> Names:
    """The names in a function and in those nested in it."""
    codes = list(nested_code(code))
    pairs = (pair for each in _using("IS_OP", codes) for pair in pairwise(dis.get_instructions(each)))
    return Names(
        frozenset(name for each in codes for name in each.co_names),
        frozenset(str(load.argval) for load, use in pairs if use.opname == "IS_OP"),
        bool(_using("IMPORT_NAME", codes)),
    )


def _referents(value: Any) -> Iterable[Any]:
    kind = type(value)
    if kind in (list, tuple, dict):
        return islice(value.values() if kind is dict else value, _ITEMS_SEARCHED)
    if kind is types.MethodType:
        return value.__func__, value.__self__
    if kind is functools.partial:
        return value.func, *value.args, *value.keywords.values()
    if kind is property:
        return value.fget, value.fset
    if kind is functools.cached_property:
        return (value.func,)
    if issubclass(kind, type):
        own = filter(is_users_class, value.__mro__)
        return [member for cls in own for member in vars(cls).values()]
    if is_structure(value):
        return kind, *islice(children(value).values(), _ITEMS_SEARCHED)
    return (getattr(value, "__wrapped__", None),) if callable(value) or kind is classmethod else ()


class Reach:
    """The user's code that a call of `roots` may reach, and the variables of it that hold functions."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.mentioned: set[str] = set()
        self.compared: set[str] = set()
        self.globals: list[tuple[dict[str, Any], str, Any]] = []
        self.cells: list[tuple[types.CellType, str, Any]] = []
        self.arrays: list[np.ndarray] = []
        self._seen: dict[int, Any] = {id(np): np}
        self._modules: list[dict[str, Any]] = []
        self._search([*roots, *registry.rules_for_numpy()] if registry.overridden_numpy else list(roots))
        while self._modules and (members := self._unseen_members()):
            self._search(members)

    def _unseen_members(self) -> list[Any]:
        members = (each[name] for each in self._modules for name in self.mentioned & each.keys())
        found = list(members)
        self.arrays += [member for member in found if type(member) is np.ndarray]
        return [member for member in found if type(member) not in _DATA and id(member) not in self._seen]

    def _search(self, pending: list[Any]) -> None:
        seen = self._seen
        for value in pending:
            kind = type(value)
            if kind is np.ndarray:
                self.arrays.append(value)
            if kind in _DATA or id(value) in seen:
                continue
            seen[id(value)] = value
            if kind is types.FunctionType:
                self._visit_function(value, pending)
            elif kind is np.vectorize:
                self.mentioned.add("vectorize")
                pending.append(value.pyfunc)
            elif not issubclass(kind, types.ModuleType):
                pending += _referents(value)
            elif is_users(package_of(vars(value))):
                self._modules.append(vars(value))

    def _visit_function(self, function: types.FunctionType, pending: list[Any]) -> None:
        code, namespace = function.__code__, function.__globals__
        if function in registry.rules:
            pending += registry.rules[function].values()
        if AUDIENCES[namespace.get("__name__")] is not Audience.USER:
            pending += map(cell_contents, function.__closure__ or ())
            return
        mentioned, compared, imports = names_in(code)
        self.mentioned |= mentioned
        self.compared |= compared
        for position, cell in enumerate(function.__closure__ or ()):
            pending.append(value := cell_contents(cell))
            if callable(value):
                self.cells.append((cell, code.co_freevars[position], value))
        for name in mentioned:
            if name in namespace or name in _BUILTINS:
                pending.append(value := namespace.get(name, _BUILTINS.get(name)))
                if callable(value):
                    self.globals.append((namespace, name, value))
        pending += function.__defaults__ or ()
        pending += map(sys.modules.get, mentioned) if imports else ()
