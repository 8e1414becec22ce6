"""Which of its arguments a call overwrites. Each call gets copies, so no number shows that."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from adcheck.backends.base import Function
from adcheck.backends.framework import Framework
from adcheck.checking.subject import FirstOrder
from adcheck.leaves import in_containers
from adcheck.precision import epsilon_of
from adcheck_engine.structures import Path, leaves

_ROUNDINGS = 8  # Whether normalising twice changes a last bit depends on the machine.
_FLOATS = (np.ndarray, np.inexact, float, complex)


class Overwrites:
    """Of one call. Inputs go by their `places` in the recorded order, so that renaming one is free."""

    def __init__(self, inputs: Sequence[Any], places: Sequence[int], seeds: Sequence[Any] = ()) -> None:
        self._inputs, self._places, self._seeds = inputs, places, seeds
        self.found: list[str] = []

    def run(self, code: Function, /, *args: Any, **kwargs: Any) -> Any:
        copies = [(each, self._copy(each)) for each in (*args, *kwargs.values())]
        result = code(*args, **kwargs)
        self.found += [self._label(each) for each, was in copies if self._is_overwritten(each, was)]
        return result

    def _copy(self, argument: Any) -> Any:
        if type(argument) is np.ndarray:
            return argument.copy()
        return {path: array.copy() for path, array in self._numbers(argument).items()}

    def _is_overwritten(self, argument: Any, was: Any) -> bool:
        if type(argument) is np.ndarray:
            return _has_changed(was, argument)
        return bool(was) and _differ(was, self._numbers(argument))

    def _numbers(self, argument: Any) -> dict[Path, Any]:
        is_input = any(argument is each for each in self._inputs)
        found = leaves(argument) if is_input else in_containers(argument)
        # An object that is an input may count its calls.
        kinds = _FLOATS if is_input else (*_FLOATS, int, np.generic)
        return {path: np.asarray(leaf) for path, leaf in found if isinstance(leaf, kinds)}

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
        arrays = ((path, leaf) for path, leaf in in_containers(argument) if hasattr(type(leaf), "dtype"))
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


def _differ(before: dict[Path, Any], after: dict[Path, Any]) -> bool:
    return any(path not in after or _has_changed(was, after[path]) for path, was in before.items())


def _has_changed(was: np.ndarray, now: np.ndarray) -> bool:
    if was.shape != now.shape or was.tobytes() == now.tobytes():
        return was.shape != now.shape
    if was.dtype.kind not in "fc":
        return True
    largest = np.abs(was).max(initial=0, where=np.isfinite(was))
    return not np.allclose(was, now, 0, _ROUNDINGS * epsilon_of(was.dtype) * largest, equal_nan=True)
