"""Which of its arguments a call overwrites. Each call gets copies, so no number shows that."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from adcheck.backends.base import Function
from adcheck.backends.framework import Framework
from adcheck.baseline.sparse import folded, is_sparse
from adcheck.checking.subject import FirstOrder
from adcheck.leaves import in_containers
from adcheck.precision import epsilon_of
from adcheck_engine.structures import Path, leaves

SPARSE = "a sparse constant"
_ROUNDINGS = 8  # Whether normalising twice changes a last bit depends on the machine.
_FLOATS = (np.ndarray, np.inexact, float, complex)


class Overwrites:
    """Of one call. Inputs go by their `places` in the recorded order, so that renaming one is free."""

    def __init__(self, inputs: Sequence[Any], places: Sequence[int], seeds: Sequence[Any] = ()) -> None:
        self._inputs, self._places, self._seeds = inputs, places, seeds
        self.found: list[str] = []

    def run(self, code: Function, /, *args: Any, **kwargs: Any) -> Any:
        copies = [(each, self._copy(each)) for each in (*args, *kwargs.values())]
        constants = (each for each, _ in copies if type(each) is not np.ndarray)
        matrices = _sparse_in(each for each in constants if self._label(each) == "a constant")
        result = code(*args, **kwargs)
        self.found += _overwritten(matrices)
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


def overwritten_by_function(first: FirstOrder, places: Sequence[int]) -> tuple[list[str], Any]:
    """With what that call returned, as it is."""
    backend, values = first.backend, first.values()
    if isinstance(backend, Framework):
        return _in_a_framework(backend, values, places)
    watch = Overwrites(values, places)
    returned = backend.call_through(watch.run, values)
    return watch.found, returned


def _sparse_in(arguments: Iterable[Any]) -> list[tuple[Any, np.ndarray]]:
    return [(part, folded(part)) for each in arguments for _, part in in_containers(each) if is_sparse(part)]


def _overwritten(matrices: Iterable[tuple[Any, np.ndarray]]) -> list[str]:
    return [SPARSE for matrix, was in matrices if _has_changed(was, folded(matrix))]


def _in_a_framework(
    backend: Framework, values: Sequence[Any], places: Sequence[int]
) -> tuple[list[str], Any]:
    arguments = backend.native_arguments(values)

    def on_host(argument: Any) -> dict[Path, Any]:
        arrays = ((path, leaf) for path, leaf in in_containers(argument) if hasattr(type(leaf), "dtype"))
        return {path: np.array(backend.to_numpy(leaf)) for path, leaf in arrays}

    try:
        before = list(map(on_host, arguments[1:]))
    except Exception:  # NumPy has no form for some of a framework's arrays
        return [], backend.call(arguments)
    matrices = _sparse_in(arguments[1:])
    returned = backend.call(arguments)
    found = _overwritten(matrices)
    for part, argument, was in zip(backend.parts[1:], arguments[1:], before, strict=True):
        if _differ(was, on_host(argument)):
            own = (
                place for name, place in zip(backend.names, places, strict=True) if _is_in(name, part.name)
            )
            place = min(own, default=None)
            found.append("a constant" if place is None else f"input {place}")
    return found, returned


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
