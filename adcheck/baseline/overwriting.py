"""Which of its arguments a call overwrites. Each call gets copies, so no number shows that."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from adcheck.backends.base import Function
from adcheck.backends.framework import Framework
from adcheck.checking.subject import FirstOrder
from adcheck.precision import epsilon_of
from adcheck_engine.structures import Path, is_structure, leaves

_ROUNDINGS = 8  # Whether normalising twice changes a last bit depends on the machine.
_MOST_LEVELS = 8
_NUMBERS = (bool, int, float, complex, np.generic)


class Overwrites:
    """Of one call. Inputs go by their `places` in the recorded order, so that renaming one is free."""

    def __init__(self, inputs: Sequence[Any], places: Sequence[int], seeds: Sequence[Any] = ()) -> None:
        self._inputs, self._places, self._seeds = inputs, places, seeds
        self.found: list[str] = []

    def run(self, code: Function, /, *args: Any, **kwargs: Any) -> Any:
        arguments = [each for each in (*args, *kwargs.values()) if not isinstance(each, _NUMBERS)]
        labels = list(map(self._label, arguments))
        are_opened = [label.startswith("input") for label in labels]
        before = list(map(_copies, arguments, are_opened))
        result = code(*args, **kwargs)
        for label, argument, is_opened, was in zip(labels, arguments, are_opened, before, strict=True):
            if _differ(was, dict(_numbers(argument, is_opened))):
                self.found.append(label)
        return result

    def _label(self, argument: Any) -> str:
        for value, place in zip(self._inputs, self._places, strict=True):
            if value is argument:
                return f"input {place}"
        return "its seed" if any(argument is each for each in self._seeds) else "a constant"


def overwritten_by_function(first: FirstOrder, places: Sequence[int]) -> list[str]:
    backend, values = first.backend, first.values()
    if isinstance(backend, Framework):
        return _in_a_framework(backend, values, places)
    watch = Overwrites(values, places)
    backend.call_through(watch.run, values)
    return watch.found


def _in_a_framework(backend: Framework, values: Sequence[Any], places: Sequence[int]) -> list[str]:
    arguments = backend.native_arguments(values)

    def on_host(argument: Any) -> dict[Path, Any]:
        arrays = ((path, leaf) for path, leaf in _items(argument) if hasattr(type(leaf), "dtype"))
        return {path: np.array(backend.to_numpy(leaf)) for path, leaf in arrays}

    before = list(map(on_host, arguments[1:]))
    backend.call(arguments)
    found = []
    for part, argument, was in zip(backend.parts[1:], arguments[1:], before, strict=True):
        if _differ(was, on_host(argument)):
            own = (
                place for name, place in zip(backend.names, places, strict=True) if _is_in(name, part.name)
            )
            place = min(own, default=None)
            found.append("a constant" if place is None else f"input {place}")
    return found


def _is_in(leaf: str, argument: str) -> bool:
    return leaf == argument or leaf.startswith((f"{argument}.", f"{argument}["))


def _items(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The leaves of plain containers. An object's arrays may be its caches."""
    if isinstance(value, list | tuple | dict) and len(path) < _MOST_LEVELS:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _items(item, (*path, key))
    else:
        yield path, value


def _numbers(value: Any, is_opened: bool) -> list[tuple[Path, Any]]:
    found = leaves(value) if is_opened and is_structure(value) else _items(value)
    # An object that is an input may count its calls.
    kinds = (np.ndarray, np.inexact, float, complex) if is_opened else (np.ndarray, *_NUMBERS)
    return [(path, np.asarray(leaf)) for path, leaf in found if isinstance(leaf, kinds)]


def _copies(value: Any, is_opened: bool) -> dict[Path, Any]:
    return {path: array.copy() for path, array in _numbers(value, is_opened)}


def _differ(before: dict[Path, Any], after: dict[Path, Any]) -> bool:
    return any(path not in after or _has_changed(was, after[path]) for path, was in before.items())


def _has_changed(was: np.ndarray, now: np.ndarray) -> bool:
    if was.shape != now.shape or was.tobytes() == now.tobytes():
        return was.shape != now.shape
    if was.dtype.kind not in "fc":
        return True
    largest = np.abs(was).max(initial=0, where=np.isfinite(was))
    return not np.allclose(was, now, 0, _ROUNDINGS * epsilon_of(was.dtype) * largest, equal_nan=True)
