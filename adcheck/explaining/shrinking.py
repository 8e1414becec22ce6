"""Makes arrays smaller and their numbers rounder, for as long as a failure survives."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Values = dict[str, Any]


def _cuts(length: int) -> Iterator[Any]:
    half = (length + 1) // 2
    if length > 8:
        yield slice(4)
    yield from (slice(half), slice(length - half, None), slice(length - 1), slice(1, None))
    yield from (np.delete(np.arange(length), dropped) for dropped in range(1, length - 1) if length <= 8)


def _cut(value: Any, length: int, keep: Any, axis: int | None) -> Any:
    for each in range(np.ndim(value)) if isinstance(value, np.ndarray) else ():
        if value.shape[each] == length and axis in (None, each):
            value = value[(slice(None),) * each + (keep,)]
    return value


def _smaller(values: Values) -> Iterator[Values]:
    """Axes of one length usually have to agree, so they are first cut together."""
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    for length in sorted({n for array in arrays.values() for n in array.shape if n > 1}, reverse=True):
        for keep in _cuts(length):
            together = {name: _cut(value, length, keep, None) for name, value in values.items()}
            yield together
            # Indices into a shorter axis have to stay in range.
            kept = len(np.arange(length)[keep])
            indices = {
                name: together[name] % kept for name, array in arrays.items() if array.dtype.kind in "iu"
            }
            yield from [together | indices] if indices else ()
            for name, array in arrays.items():
                axes = [axis for axis, n in enumerate(array.shape) if n == length]
                alone = (values | {name: _cut(array, length, keep, axis)} for axis in axes)
                yield from alone if len(arrays) > 1 or len(axes) > 1 else ()


def _rounded(value: Any, digits: int) -> Any:
    if np.iscomplexobj(value):
        return (_rounded(value.real, digits) + 1j * _rounded(value.imag, digits)).astype(value.dtype)
    if not isinstance(value, np.ndarray):
        return float(f"{value:.{digits}g}")
    return np.char.mod(f"%.{digits}g", value).astype(float).astype(value.dtype)


def shrink(values: Values, still_fails: Callable[[Values], bool], has_time: Callable[[], bool]) -> Values:
    def first_failing(candidates: Iterator[Values]) -> Values | None:
        for candidate in candidates:
            if not has_time():
                break
            if still_fails(candidate):
                return candidate
        return None

    while smaller := first_failing(_smaller(values)):
        values = smaller
    for name, value in list(values.items()):
        if isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype.kind in "fc"):
            rounder = (values | {name: _rounded(value, digits)} for digits in (1, 2, 3, 5))
            values = first_failing(rounder) or values
    return values
