"""A check's inputs as a few numbers, whatever their names, their order and the way they were written."""

import functools
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from adcheck.baseline.readings import fixed_weights, rounded
from adcheck.differences.vectors import norm
from adcheck.fingerprint import DOUBLE_RTOL, Readings
from adcheck.precision import epsilon_of, is_bfloat16
from adcheck.problem import Argument
from adcheck_engine.extend import float_leaves

_ROUNDINGS = 64  # an input may itself be computed, and so be rounded otherwise on another machine
_RESIDUE = 1e-13  # or be nothing but a rounding error


def input_readings(inputs: Sequence[Argument]) -> Readings:
    """One reading, whose label says how many numbers there are of each type."""
    counts: Counter[str] = Counter()
    arrays = []
    for argument in inputs:
        for array in map(np.asarray, float_leaves(argument.value)):
            dtype = dtype_name(array.dtype)
            counts[f"{argument.structure} {dtype}" if argument.structure else dtype] += array.size
            arrays.append(array)
    return {", ".join(f"{counts[kind]} {kind}" for kind in sorted(counts)): reading_of(arrays)}


def dtype_name(dtype: np.dtype) -> str:
    return "bfloat16" if is_bfloat16(dtype) else _name_of(dtype)


@functools.cache
def _name_of(dtype: np.dtype) -> str:
    """NumPy works it out anew each time, slowly."""
    return dtype.name


def same_inputs(old: Readings, new: Readings) -> bool:
    return old.keys() == new.keys() and all(agree(old[label], new[label]) for label in old)


def are_repeated(old: Sequence[Argument], new: Sequence[Argument]) -> bool:
    def contents(inputs: Sequence[Argument]) -> list[bytes]:
        return [np.asarray(leaf).tobytes() for each in inputs for leaf in float_leaves(each.value)]

    return contents(old) == contents(new) or same_inputs(input_readings(old), input_readings(new))


def agree(one: tuple[float, float], other: tuple[float, float]) -> bool:
    return abs(one[0] - other[0]) <= max(one[1], other[1])


def reading_of(arrays: Iterable[np.ndarray]) -> tuple[float, float]:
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
