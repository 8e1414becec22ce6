"""The user's functions that a call may reach, found without running it."""

import dis
import enum
import functools
import sys
import types
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from . import registry
from .frames import is_infrastructure, is_reading_attribute, package_of
from .structures import cell_contents, children, is_structure
from .traced import Direct, Traced

# Functions are kept in short containers; a long one holds data.
_ITEMS_SEARCHED = 64
_DATA = frozenset(
    {float, int, bool, str, type(None), np.ndarray, np.float64, np.ufunc, type(np.sum), Direct, Traced}
)


def is_compiled_library(package: str) -> bool:
    """Whether an installed package has extension modules, which accept real arrays only."""
    return package in sys.modules and _has_extensions(package)


@functools.cache
def _has_extensions(package: str) -> bool:
    if "-packages" not in (getattr(sys.modules[package], "__file__", None) or ""):
        return False
    files = (
        vars(module).get("__file__") or ""
        for name, module in list(sys.modules.items())
        if module and name.startswith(f"{package}.")
    )
    return any(file.endswith((".so", ".pyd")) for file in files)


def is_users(package: str) -> bool:
    return not (is_infrastructure(package) or is_compiled_library(package))


class Audience(enum.IntEnum):
    """Which stand-ins a module's code gets."""

    NONE = 0
    LIBRARY = 1  # those that keep a derivative from being dropped
    USER = 2  # also those that make new arrays assignable


def audience(reader: types.FrameType, attribute: str) -> Audience:
    """Who gets an attribute that is being read. A stand-in could crash code that is compiled."""
    who = _module_audience(reader.f_globals.get("__name__"))
    return who if who and is_reading_attribute(reader, attribute) else Audience.NONE


@functools.lru_cache(maxsize=4096)
def _module_audience(module: Any) -> Audience:
    package = str(module).partition(".")[0]
    if is_compiled_library(package) or str(module).startswith("numpy.polynomial"):
        return Audience.LIBRARY
    return Audience.NONE if is_infrastructure(package) else Audience.USER


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield from nested_code(each)


class Names(NamedTuple):
    mentioned: frozenset[str]  # globals and attributes
    compared: frozenset[str]  # as in `type(x) is float`, where a stand-in would change the answer


@functools.lru_cache(maxsize=4096)
def names_in(code: types.CodeType) -> Names:
    """The names in a function and in those nested in it."""
    codes = list(nested_code(code))
    comparing = [each for each in codes if dis.opmap["IS_OP"] in each.co_code[::2]]
    pairs = (pair for each in comparing for pair in pairwise(dis.get_instructions(each)))
    return Names(
        frozenset(name for each in codes for name in each.co_names),
        frozenset(str(load.argval) for load, use in pairs if use.opname == "IS_OP"),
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
    if kind is np.vectorize:
        return (value.pyfunc,)
    if issubclass(kind, type):
        own = [cls for cls in value.__mro__ if is_users(cls.__module__.partition(".")[0])]
        return [member for cls in own for member in vars(cls).values()]
    if is_structure(value):
        return kind, *islice(children(value).values(), _ITEMS_SEARCHED)
    return (getattr(value, "__wrapped__", None),) if callable(value) or kind is classmethod else ()


def reachable_functions(roots: Iterable[Any]) -> list[tuple[types.FunctionType, Names]]:
    found: list[tuple[Any, Names]] = []
    seen: dict[int, Any] = {}
    modules: list[dict[str, Any]] = []
    mentioned: set[str] = set()
    pending = [*roots, *registry.rules_for_numpy()]
    while pending:
        while pending:
            value = pending.pop()
            kind = type(value)
            if kind in _DATA or id(value) in seen:
                continue
            seen[id(value)] = value
            if kind is types.FunctionType:
                pending += map(cell_contents, value.__closure__ or ())
                pending += registry.rules[value].values() if value in registry.rules else ()
                if is_users(package_of(value.__globals__)):
                    names = names_in(value.__code__)
                    found.append((value, names))
                    mentioned |= names.mentioned
                    pending += value.__defaults__ or ()
                    pending += map(value.__globals__.get, names.mentioned)
                    pending += map(sys.modules.get, names.mentioned)
            elif not issubclass(kind, types.ModuleType):
                pending += _referents(value)
            elif is_users(package_of(vars(value))):
                modules.append(vars(value))
        members = (namespace[name] for namespace in modules for name in mentioned & namespace.keys())
        pending += [each for each in members if type(each) not in _DATA and id(each) not in seen]
    return found
