"""One walk over what a value was made from, which gives each part a label and numbers that stand for it.

What an object's code sets for itself, such as a counter, a cache or a class's attribute, is left out.
"""

import argparse
import dataclasses
import functools
import inspect
import os
import sys
from collections import UserList, deque
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import suppress
from enum import Enum
from pathlib import PurePath
from types import MethodType, SimpleNamespace
from typing import Any

import numpy as np

from adcheck.backends.base import Backend, parameters_of
from adcheck.backends.framework import Framework
from adcheck.baseline.identity import digest_of
from adcheck.baseline.integers import lasting_part
from adcheck.baseline.readings import LISTED
from adcheck.baseline.sparse import folded, is_sparse
from adcheck.contents import Label
from adcheck_engine.structures import children, has_fields

NAME, CODE = ".__name__", ".__code__"  # end the labels that a class or function is known by
ENTRIES = ".__entries__"  # ends that of a sparse array's
TEXT = ".__text__"  # ends that of a text with a slash, which older editions left out
MERGED = ".*"  # ends that of objects in a container that is read as one
# Stands for a part that is not compared, so that a change to or from one that is, such as `None`, shows.
PRESENT = np.array(Label.of("<present>"))

_MOST_DIGITS = 3  # in a field's text. With more it may be a time or an id.
_LARGEST = 10**9  # and so may a larger integer
_MOST_OPTIONS = 64  # a longer container holds data
_DEEPEST = 6
_STATE = (int, float, str, list, dict, set, deque)  # what a factory makes for a time, an id, a log or a cache

Parts = Iterator[tuple[str, np.ndarray]]  # by label, as in `config.solver['order']`


class Walk:
    """What was declared as data is read in full. Other objects may hold times and caches beside their
    options, so of those only the switches are read."""

    def __init__(self, backend: Backend, is_input: Callable[[Any], bool] | None = None) -> None:
        """`is_input` is given for an argument that is differentiated, whose classes only hold the inputs."""
        self._backend, self._is_input = backend, is_input
        self._opened: dict[int, Any] = {}
        self._reads_data = True

    def of_constant(self, label: str, value: Any) -> Parts:
        return self._parts(label, value, _DEEPEST, is_data=True)

    def of_function(self, label: str, function: Any) -> Parts:
        """Its name is free, and its data shows in its numbers, which leaves its switches."""
        self._reads_data = False
        while isinstance(function, functools.partial):
            for key, item in (*enumerate(function.args), *function.keywords.items()):
                place = f"{label}[{key}]" if isinstance(key, int) else f"{label}.{key}"
                yield from self._parts(place, item, _DEEPEST, is_data=False)
            function = function.func
        yield from self._fields(label, function, _DEEPEST)

    def _parts(self, label: str, value: Any, depth: int, *, is_data: bool) -> Parts:
        if not depth or (self._is_input and self._is_input(value)):
            return
        if isinstance(value, str) and not _choice(value):
            yield label + TEXT, np.array(Label.of(lasting_part(value)))
        if choice := _choice(value):
            yield label, np.array(Label.of(choice)) if is_data or not _may_vary(value) else PRESENT
        elif isinstance(value, Mapping | Set | list | deque | UserList) or _is_a_plain_tuple(value):
            yield from self._items(label, value, depth, is_data=is_data)
        elif callable(value) or _has_state(value):
            if name := self._name(value):
                yield label + NAME, np.array(Label.of(name))
                if code := digest_of([_code_of(value)]):
                    yield label + CODE, np.array(code)
            if isinstance(value, functools.partial):
                yield from self._items(
                    label, [value.func, *value.args, value.keywords], depth, is_data=is_data
                )
            if is_data and is_sparse(value):
                yield label + ENTRIES, folded(value)
            yield from self._fields(label, value, depth)
        elif not is_data and not (
            isinstance(value, int | np.integer | np.bool_ | None) and not _may_vary(value)
        ):
            yield label, PRESENT
        elif (array := self._numbers(value)) is not None:
            yield label, array

    def _items(self, label: str, value: Any, depth: int, *, is_data: bool) -> Parts:
        if not is_data:
            yield label, PRESENT
            if len(value) > _MOST_OPTIONS:
                return
        elif not self._is_input and not value:
            yield label, np.array(Label.of("nothing"))
        elif (
            not self._is_input
            and type(value) in (list, tuple)
            and all(type(each) in (int, float) for each in value)
        ):
            if (array := self._numbers(np.array(value))) is not None:
                yield label, array
            return
        items = dict(value) if isinstance(value, Mapping) else dict(enumerate(value))
        if isinstance(value, Mapping) and not is_data:  # options have names, and a cache has other keys
            items = {key: each for key, each in items.items() if _is_a_name(key) and not _may_vary(key)}
        are_listed = len(items) <= (LISTED if is_data else _MOST_OPTIONS) and not isinstance(value, Set)
        merged: list[tuple[bool, np.ndarray]] = []
        for key, item in items.items():
            found = self._parts(place := f"{label}[{key!r}]", item, depth - 1, is_data=is_data)
            if are_listed and (type(key) is int or _is_a_name(key)):
                yield from found
            else:
                for at, array in found:
                    if apart := next(filter(at.endswith, (ENTRIES, TEXT)), None):
                        yield label + apart, array
                    elif not at.endswith(CODE):
                        merged.append(("." in at[len(place) :], array))
        suffix = MERGED if any(is_a_field for is_a_field, _ in merged) else ""
        yield from ((label + suffix, array) for _, array in merged)

    def _fields(self, label: str, value: Any, depth: int) -> Parts:
        if isinstance(value, MethodType):
            value = value.__self__
        if not _has_state(value) or id(value) in self._opened:
            return
        declared = _declared(value) if self._reads_data else {}
        if not declared:  # objects may refer to each other in many ways
            self._opened[id(value)] = value
        for key, field in sorted(_given_fields(value).items()):
            is_data = key in declared and not (isinstance(field, str) and _may_vary(field))
            if not _is_made_anew(value, key, field):
                yield from self._parts(f"{label}.{key}", field, depth - 1, is_data=is_data)

    def _name(self, value: Any) -> str:
        if callable(value) and isinstance(getattr(value, "__name__", None), str):
            return _function_name(value)
        return "" if self._is_input or isinstance(value, tuple) else type(value).__name__

    def _numbers(self, value: Any) -> np.ndarray | None:
        if value is None:
            return np.array(np.nan)
        if isinstance(self._backend, Framework) and hasattr(value, "dtype"):
            with suppress(Exception):  # NumPy has no form for a sparse tensor or a random key
                value = self._backend.to_numpy(value)
        is_numeric = isinstance(value, int | float | complex | np.ndarray | np.generic)
        return array if is_numeric and (array := np.asarray(value)).dtype.kind in "biufc" else None


def _choice(value: Any) -> str:
    """The text of what stands for one of several ways. One with a slash is read apart."""
    if isinstance(value, Enum):
        return str(value.name)
    if isinstance(value, str):
        return "" if os.sep in value else value or " "
    if isinstance(value, np.dtype | slice | range) or type(value).__name__ == "dtype":
        return str(value).removeprefix("torch.")
    return ""


def _may_vary(value: Any) -> bool:
    if isinstance(value, Enum):
        return False
    if isinstance(value, str):
        return sum(map(str.isdigit, value)) > _MOST_DIGITS
    return isinstance(value, int | np.integer) and abs(int(value)) > _LARGEST


def _is_a_name(key: Any) -> bool:
    return type(key) is str and key.isidentifier()


def _is_a_plain_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and not has_fields(value)


def _is_a_module(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch.nn"), "Module", ()))


def _has_state(value: Any) -> bool:
    return has_fields(value) or isinstance(value, argparse.Namespace) or _is_a_module(value)


def _given_fields(value: Any) -> dict[str, Any]:
    """Those that its constructor takes, which it may keep as `_name`. Reading a property would run code."""
    held = children(value) if has_fields(value) else vars(value)
    if isinstance(value, SimpleNamespace | argparse.Namespace):
        return {str(key): each for key, each in held.items() if not str(key).startswith("_")}
    if _is_a_module(value):
        held = held | dict(value.named_children())
    names = _constructor_parameters(type(value))  # type: ignore[arg-type]
    return {name: held[key] for name in names for key in (f"_{name}", name) if key in held}


@functools.lru_cache(maxsize=256)
def _constructor_parameters(cls: type) -> set[str]:
    """With those of its bases, to which it may pass its `**kwargs`."""
    names = {name for each in cls.__mro__[:-1] for name in parameters_of(each)}
    return {name for name in names if not name.startswith("_")}


def _code_of(value: Any) -> Any:
    if isinstance(owner := getattr(value, "__self__", None), type):
        return owner
    return value if isinstance(getattr(value, "__name__", None), str) else type(value)


def _declared(value: Any) -> Mapping[str, Any]:
    """The fields that a record was made to hold."""
    if isinstance(value, SimpleNamespace | argparse.Namespace):
        return vars(value)
    is_record = has_fields(value) and (isinstance(value, tuple) or dataclasses.is_dataclass(value))
    return children(value) if is_record else {}


def _is_made_anew(value: Any, key: str, field: Any) -> bool:
    """Whether a dataclass says that this field is no part of its identity, or makes it for each instance."""
    spec = getattr(type(value), "__dataclass_fields__", {}).get(key)
    if spec is None:
        return False
    is_made = spec.default_factory is not dataclasses.MISSING and isinstance(field, _STATE)
    return is_made or not spec.compare


def _function_name(function: Any) -> str:
    """With its class or its file, which tell `fused.softmax` from `plain.softmax`."""
    if isinstance(owner := getattr(function, "__self__", None), type):
        return f"{owner.__name__}.{function.__name__}"
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is not None and code.co_filename.endswith(".py"):
        return f"{PurePath(code.co_filename).stem}.{function.__name__}"
    return str(function.__name__)
