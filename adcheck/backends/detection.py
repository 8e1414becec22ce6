"""Recognising a framework's values and errors, by asking each registration."""

import contextlib
import inspect
import traceback
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from adcheck.backends.base import Function
from adcheck.backends.registration import Registration
from adcheck.backends.registry import imported_frameworks, load_installed
from adcheck.leaves import unusual_parts

_ARRAY_PROTOCOLS = ("__array__", "__array_namespace__", "__dlpack__")


class Foreign(NamedTuple):
    """One of a framework's arrays or models."""

    framework: Registration
    value: Any

    @property
    def is_array(self) -> bool:
        return self.framework.is_array(self.value)

    @property
    def may_hold_floats(self) -> bool:
        return not self.is_array or any(kind in str(self.value.dtype) for kind in ("float", "complex"))


def foreign_values(values: Iterable[Any]) -> list[Foreign]:
    # A function is no array or model, and most checks have nothing else that is unusual.
    candidates = [
        part for value in values for _, part in unusual_parts(value) if type(part) is not FunctionType
    ]
    if not candidates:
        return []
    found = _claimed(candidates)
    if not found and any(map(_is_an_unknown_array, candidates)):
        load_installed()  # another package's backend may know it
        return _claimed(candidates)
    return found


def _claimed(candidates: list[Any]) -> list[Foreign]:
    frameworks = imported_frameworks()
    return [
        Foreign(each, own) for value in candidates for each in frameworks for own in each.own_values(value)
    ]


def _is_an_unknown_array(value: Any) -> bool:
    is_numpys = isinstance(value, np.ndarray | np.generic)
    return not is_numpys and any(hasattr(type(value), method) for method in _ARRAY_PROTOCOLS)


def framework_of(values: Iterable[Any]) -> str | None:
    return next((each.framework.name for each in foreign_values(values)), None)


def with_real_parameters(function: Function) -> Function:
    """A function with the parameter names that the user knows."""
    for framework in () if type(function) is FunctionType else imported_frameworks():
        if real := framework.with_real_parameters(function):
            return real
    return function


def framework_name_of(function: Function) -> str | None:
    return next(filter(None, (each.name_of(function) for each in imported_frameworks())), None)


def _package_of(thing: Any) -> str:
    name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None)
    return str(name).partition(".")[0]


def framework_behind(error: BaseException, function: Function) -> str | None:
    """The framework that was given a value of adcheck's own engine, if that is what went wrong."""
    frameworks = imported_frameworks()
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    suspects = [str(frame.f_globals.get("__name__")).partition(".")[0] for frame in frames]
    suspects.append(_package_of(function))
    if any(framework.may_have_raised(error) for framework in frameworks):
        with contextlib.suppress(TypeError):
            names = inspect.getclosurevars(function)
            suspects += map(_package_of, [*names.globals.values(), *names.nonlocals.values()])
        suspects += [_package_of(each) for each in frames[-1].f_globals.values() if type(each) is ModuleType]
    return next((each.name for package in suspects for each in frameworks if package in each.packages), None)


def advice(framework: str) -> str:
    return f"the function uses {framework}, so set `backends: {framework}`"
