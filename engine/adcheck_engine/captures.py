"""The user's functions that a call may reach, found without running it."""

import dis
import functools
import os
import sys
import types
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any

import numpy as np

from .frames import OWN_PACKAGES, package_of
from .structures import children, is_structure

# Functions are kept in short containers; a long one holds data.
_ITEMS_SEARCHED = 64
_DATA = frozenset({float, int, bool, str, type(None), np.ndarray, np.float64, np.ufunc})


def is_infrastructure(package: str) -> bool:
    """Python's, NumPy's or adcheck's own code, which must always see the real NumPy."""
    return (
        package in OWN_PACKAGES
        or package == "numpy"
        or (package in sys.stdlib_module_names and _is_standard(package))
    )


@functools.cache
def _is_standard(package: str) -> bool:
    # A user's script may share its name with a standard module.
    file = getattr(sys.modules.get(package), "__file__", None)
    return file is None or file.startswith(os.path.dirname(os.__file__))


@functools.cache
def is_compiled_library(package: str) -> bool:
    """Whether an installed package has extension modules, which accept real arrays only."""
    if "-packages" not in (getattr(sys.modules.get(package), "__file__", None) or ""):
        return False
    files = (
        vars(module).get("__file__") or ""
        for name, module in list(sys.modules.items())
        if module and name.startswith(f"{package}.")
    )
    return any(file.endswith((".so", ".pyd")) for file in files)


def is_users(package: str) -> bool:
    return not (is_infrastructure(package) or is_compiled_library(package))


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield from nested_code(each)


@functools.lru_cache(maxsize=4096)
def names_in(code: types.CodeType) -> frozenset[str]:
    """The globals and attributes that a function and those nested in it mention."""
    return frozenset(name for each in nested_code(code) for name in each.co_names)


@functools.lru_cache(maxsize=4096)
def names_compared_by_identity(code: types.CodeType) -> frozenset[str]:
    """The names in `type(x) is float` and the like, for which a stand-in would change the answer."""
    comparing = [each for each in nested_code(code) if dis.opmap["IS_OP"] in each.co_code[::2]]
    pairs = (pair for each in comparing for pair in pairwise(dis.get_instructions(each)))
    return frozenset(str(load.argval) for load, use in pairs if use.opname == "IS_OP")


def cell_values(function: types.FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not assigned yet
            continue


def _referents(value: Any, names: frozenset[str]) -> list[Any]:
    kind = type(value)
    if kind is types.MethodType:
        return [value.__func__, value.__self__]
    if kind is functools.partial:
        return [value.func, *value.args, *value.keywords.values()]
    if kind is property:
        return [value.fget]
    if kind is types.ModuleType:
        namespace = vars(value)
        return (
            [namespace[name] for name in names if name in namespace]
            if is_users(package_of(namespace))
            else []
        )
    if issubclass(kind, type):
        own = [cls for cls in value.__mro__ if is_users(cls.__module__.partition(".")[0])]
        return [member for cls in own for member in vars(cls).values()]
    if kind in (list, tuple, dict):
        return list(islice(value.values() if kind is dict else value, _ITEMS_SEARCHED))
    if is_structure(value):
        return [kind, *islice(children(value).values(), _ITEMS_SEARCHED)]
    return [getattr(value, "__wrapped__", None)] if callable(value) else []


def reachable_functions(roots: Any) -> Iterator[types.FunctionType]:
    seen: set[int] = set()
    pending: list[tuple[Any, frozenset[str]]] = [(root, frozenset()) for root in roots]
    while pending:
        value, names = pending.pop()
        if type(value) in _DATA or id(value) in seen:
            continue
        if type(value) is not types.ModuleType:
            seen.add(id(value))
        elif (key := hash((id(value), names))) in seen:
            continue
        else:
            seen.add(key)
        if type(value) is types.FunctionType:
            found = [*cell_values(value), *(value.__defaults__ or ())]
            if is_users(package_of(value.__globals__)):
                yield value
                names, namespace = names_in(value.__code__), value.__globals__
                found += [namespace[name] for name in names if name in namespace]
                found += [sys.modules[name] for name in names if name in sys.modules]
        else:
            found = _referents(value, names)
        pending += [(each, names) for each in found]
