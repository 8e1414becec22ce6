"""A check's arguments as a few numbers, whatever their names, their order and the way they were written."""

import os
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from adcheck.backends.base import Backend
from adcheck.backends.framework import Framework
from adcheck.baseline.readings import fixed_weights, rounded
from adcheck.differences.vectors import norm
from adcheck.fingerprint import DOUBLE_RTOL, Readings
from adcheck.precision import epsilon_of, is_bfloat16
from adcheck.problem import Argument, Problem
from adcheck_engine.extend import float_leaves

_ROUNDINGS = 64  # an input may itself be computed, and so be rounded otherwise on another machine
_RESIDUE = 1e-13  # or be nothing but a rounding error


def input_readings(inputs: Sequence[Argument]) -> Readings:
    """One reading, whose label says how many numbers there are of each type."""
    counts: Counter[str] = Counter()
    arrays = []
    for argument in inputs:
        for array in map(np.asarray, float_leaves(argument.value)):
            dtype = "bfloat16" if is_bfloat16(array.dtype) else array.dtype.name
            counts[f"{argument.structure} {dtype}" if argument.structure else dtype] += array.size
            arrays.append(array)
    return {", ".join(f"{counts[kind]} {kind}" for kind in sorted(counts)): _reading(arrays)}


def constant_readings(problem: Problem, backend: Backend) -> Readings:
    """One for each constant that holds plain data."""
    constants = (each for each in problem.arguments if not each.differentiated)
    found = {each.name: list(_plain_data(each.value, backend)) for each in constants}
    return {name: _reading(arrays) for name, arrays in found.items() if arrays}


def same_inputs(old: Readings, new: Readings) -> bool:
    return old.keys() == new.keys() and all(_agree(old[label], new[label]) for label in old)


def are_repeated(old: Sequence[Argument], new: Sequence[Argument]) -> bool:
    def contents(inputs: Sequence[Argument]) -> list[bytes]:
        return [np.asarray(leaf).tobytes() for each in inputs for leaf in float_leaves(each.value)]

    return contents(old) == contents(new) or same_inputs(input_readings(old), input_readings(new))


def changed_constants(old: Readings, new: Readings) -> list[str]:
    """One that was renamed has not changed. A new one may only spell out what the code had."""
    renamed = [reading for name, reading in new.items() if name not in old]
    return [
        name
        for name, reading in old.items()
        if not any(_agree(reading, other) for other in ([new[name]] if name in new else renamed))
    ]


def _agree(one: tuple[float, float], other: tuple[float, float]) -> bool:
    return abs(one[0] - other[0]) <= max(one[1], other[1])


def _plain_data(value: Any, backend: Backend) -> Iterator[np.ndarray]:
    """Objects may hold counters and caches, and a path may be a temporary one, so neither is read."""
    if type(value) in (list, tuple) and all(type(item) in (int, float) for item in value):
        value = np.array(value)
    if type(value) in (list, tuple, dict):
        for item in value.values() if type(value) is dict else value:
            yield from _plain_data(item, backend)
    elif isinstance(value, str):
        yield from [] if os.sep in value else [np.array(zlib.crc32(value.encode(errors="replace")))]
    elif value is None:
        yield np.array(np.nan)
    else:
        if isinstance(backend, Framework) and hasattr(value, "dtype"):
            with suppress(Exception):  # NumPy has no form for a sparse tensor or a random key
                value = backend.to_numpy(value)
        if isinstance(value, int | float | complex | np.ndarray | np.generic):
            yield from [array] if (array := np.asarray(value)).dtype.kind in "biufc" else []


def _reading(arrays: Iterable[np.ndarray]) -> tuple[float, float]:
    total, slack = 0.0, _RESIDUE
    for array in arrays:
        flat = array.ravel()
        flat = np.concatenate([flat.real, flat.imag]) if array.dtype.kind == "c" else flat
        flat = flat.astype(np.float64, copy=False)
        if not (size := norm(flat)) < 1e290:
            flat = np.nan_to_num(flat, nan=np.e, posinf=np.pi, neginf=-np.pi).clip(-1e290, 1e290)
            size = norm(flat)
        by_shape = 1 + zlib.crc32(str(array.shape).encode()) / 2**32
        total += by_shape * float(flat @ fixed_weights(len(flat)))
        if array.dtype.kind in "fc":
            slack += size * max(DOUBLE_RTOL, min(_ROUNDINGS * epsilon_of(array.dtype), 0.01))
        else:
            slack += size * _RESIDUE
    return rounded(total, slack)
