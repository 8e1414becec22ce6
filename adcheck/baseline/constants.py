"""All that a check's arguments hold besides its inputs. Any of it may choose the path that is checked."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from enum import Enum
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

import numpy as np

from adcheck.backends.base import Backend, parameters_of
from adcheck.backends.detection import with_real_parameters
from adcheck.backends.framework import Framework
from adcheck.baseline.arguments import REDRAWN, agree, reading_of
from adcheck.baseline.readings import LISTED
from adcheck.contents import Label
from adcheck.fingerprint import Fingerprint, Readings
from adcheck.problem import Argument, Problem
from adcheck_engine.extend import is_differentiable
from adcheck_engine.structures import children, has_fields, is_structure

_MOST_DIGITS = 3  # in a field's text. With more it may be a time or an id.
_DEEPEST = 6

_Parts = Iterator[tuple[str, np.ndarray]]  # by label, as in `config.solver['order']`


class Constants:
    def __init__(self, problem: Problem, backend: Backend) -> None:
        self._problem, self._backend = problem, backend
        self._inputs = set(map(id, backend.originals if isinstance(backend, Framework) else ()))
        self._given = {each.name: self._of(each) for each in problem.arguments}

    def steady(self) -> Readings:
        """Less the fields that the calls since then have changed, such as a counter."""
        found: Readings = {}
        for argument in self._problem.arguments:
            given = self._given[argument.name]
            later = self._of(argument) if any("." in label for label in given) else given
            found |= {label: pair for label, pair in given.items() if pair == later.get(label)}
        return found

    def overrides(self) -> list[str]:
        """The arguments that stand in place of another default, or may do so since they go to `**kwargs`."""
        given = [each for each in self._problem.arguments if self._given[each.name]]
        parameters = parameters_of(with_real_parameters(self._problem.function)) if given else {}
        found = []
        for each in given:
            if each.name not in parameters:
                found += [each.name] * each.by_name
            elif (default := parameters[each.name].default) is not inspect.Parameter.empty:
                usual = self._of(Argument(name=each.name, value=default, differentiated=False))
                found += [each.name] * (usual != self._given[each.name])
        return found

    def _of(self, argument: Argument) -> Readings:
        if argument.differentiated and self._is_input(argument.value):
            return {}
        arrays: dict[str, list[np.ndarray]] = {}
        reader = _Reader(self._backend, self._is_input if argument.differentiated else None)
        for label, array in reader.parts(argument.name, argument.value, _DEEPEST):
            arrays.setdefault(label, []).append(array)
        return {label: reading_of(each) for label, each in arrays.items()}

    def _is_input(self, leaf: Any) -> bool:
        """A framework takes some floats for constants, such as a tensor that requires no gradient."""
        return id(leaf) in self._inputs if isinstance(self._backend, Framework) else is_differentiable(leaf)


class _Reader:
    def __init__(self, backend: Backend, is_input: Callable[[Any], bool] | None) -> None:
        """`is_input` is given for an argument that is differentiated, whose classes only hold the inputs."""
        self._backend, self._is_input = backend, is_input

    def parts(self, label: str, value: Any, depth: int) -> _Parts:
        if not depth or (self._is_input and self._is_input(value)):
            return
        if not self._is_input and type(value) in (list, tuple, dict):
            if not value:
                value = "nothing"
            elif type(value) is not dict and all(type(item) in (int, float) for item in value):
                value = np.array(value)
        if name := self._choice(value):
            yield label, np.array(Label.of(name))
        if isinstance(value, functools.partial):
            yield from self.parts(label, [value.func, *value.args, value.keywords], depth - 1)
        elif isinstance(value, Set):
            for item in value:
                yield from ((label, array) for _, array in self.parts(label, item, depth - 1))
        elif has_fields(value):
            for key, field in _settings(value).items():
                yield from self.parts(f"{label}.{key}", field, depth - 1)
        elif is_structure(value):
            items = children(value)
            for key, item in items.items():
                found = self.parts(f"{label}[{key!r}]", item, depth - 1)
                is_named = len(items) <= LISTED and _is_a_word(key)
                yield from found if is_named else ((label, array) for _, array in found)
        elif not name and (array := self._numbers(value)) is not None:
            yield label, array

    def _choice(self, value: Any) -> str:
        """The name of what stands for one of several ways. A path may be a temporary one, so it is none."""
        if isinstance(value, Enum):
            return str(value.name)
        if isinstance(value, str):
            return "" if os.sep in value else value or " "
        if isinstance(value, np.dtype | slice) or type(value).__name__ == "dtype":
            return str(value).removeprefix("torch.")
        if callable(value) and isinstance(getattr(value, "__name__", None), str):
            return _function_name(value)
        is_object = callable(value) or (has_fields(value) and not isinstance(value, tuple))
        return type(value).__name__ if is_object and not self._is_input else ""

    def _numbers(self, value: Any) -> np.ndarray | None:
        if value is None:
            return np.array(np.nan)
        if isinstance(self._backend, Framework) and hasattr(value, "dtype"):
            with suppress(Exception):  # NumPy has no form for a sparse tensor or a random key
                value = self._backend.to_numpy(value)
        is_numeric = isinstance(value, int | float | complex | np.ndarray | np.generic)
        return array if is_numeric and (array := np.asarray(value)).dtype.kind in "biufc" else None


def _is_a_word(key: Any) -> bool:
    return type(key) is int or (type(key) is str and key.isidentifier())


def _function_name(function: Any) -> str:
    """With its class or its file, which tell `fused.softmax` from `plain.softmax`."""
    if isinstance(owner := getattr(function, "__self__", None), type):
        return f"{owner.__name__}.{function.__name__}"
    code = getattr(inspect.unwrap(function), "__code__", None)
    is_in_a_file = code is not None and code.co_filename.endswith(".py")
    return (
        f"{PurePath(code.co_filename).stem}.{function.__name__}"
        if code and is_in_a_file
        else function.__name__
    )


def _settings(value: Any) -> dict[str, Any]:
    """The fields of an object, less those that may be its state or differ from run to run."""
    fields = {key: each for key, each in children(value).items() if not key.startswith("_")}
    if dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            is_made = field.default_factory is not dataclasses.MISSING
            if not field.compare or (is_made and isinstance(fields.get(field.name), int | float | str)):
                fields.pop(field.name, None)
    elif not isinstance(value, tuple | SimpleNamespace):
        fields = {key: each for key, each in fields.items() if _is_a_switch(each)}
    return {
        key: each
        for key, each in fields.items()
        if not (type(each) is str and sum(map(str.isdigit, each)) > _MOST_DIGITS)
    }


def _is_a_switch(field: Any) -> bool:
    is_named = isinstance(field, Enum | np.dtype) or type(field).__name__ == "dtype" or callable(field)
    return is_named or isinstance(field, int | str | np.bool_) or dataclasses.is_dataclass(field)


def constant_changes(was: Fingerprint, now: Fingerprint, at: str) -> Iterator[str]:
    """One that was renamed has not changed. A new one may only spell out what the code had."""
    old, new = was.constants, now.constants
    added, changed = [label for label in new if label not in old], {}
    for label, reading in old.items():
        same = [each for each in ([label] if label in new else added) if agree(reading, new[each])]
        if not same:
            is_renamed = label not in new and label.isidentifier() and added
            changed[_root(label)] = f"the constant `{label}`{at} is not the recorded one" + REDRAWN * bool(
                is_renamed
            )
        elif label not in new:
            added.remove(same[0])
    yield from changed.values()
    for label in added if was.edition and not changed else ():
        # A new field is one that the class did not have, but a new key may be one that the code looks for.
        holder = label.rpartition("[")[0] if label.endswith("]") else None
        if holder and any(each == holder or each.startswith(f"{holder}[") for each in old):
            yield f"the constant `{holder}`{at} has the new item `{label}`"
        elif _root(label) in now.overrides and _root(label) not in map(_root, old):
            yield f"the new constant `{_root(label)}`{at} overrides a default, so another path may be checked"


def _root(label: str) -> str:
    return label.partition(".")[0].partition("[")[0]
