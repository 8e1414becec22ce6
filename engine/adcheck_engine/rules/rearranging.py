"""Flips, shifts, repeats, diagonals, triangles and splits of one array."""

import functools
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from ..core.aliases import Array, Axis, Function
from ..core.context import note_special_case
from ..core.rule_kinds import Linear
from ..core.values import has_derivative
from .gathering import fixed, moving
from .table import HANDLERS, array, implements, no_rule

_function: Any
for _function in (np.flip, np.fliplr, np.flipud, np.tril, np.triu):
    HANDLERS[_function] = moving(_function, symmetric=True)
for _function in (
    *(np.diag, np.diagflat, np.diagonal, np.linalg.diagonal, np.rot90, np.repeat, np.tile, np.resize),
    *(np.delete, np.fft.fftshift, np.fft.ifftshift),
):
    HANDLERS[_function] = moving(_function)


@functools.wraps(np.roll)
def _roll(x: Array, shift: Any, axis: Axis) -> Array:
    if type(shift) is not int or x.ndim != 1 or axis not in (None, 0, -1) or not x.size:
        return np.roll(x, shift, axis)
    cut = -shift % x.size  # NumPy's own function takes four times as long on a short vector
    return np.concatenate((x[cut:], x[:cut]))


_ROLL: Linear = Linear(_roll, lambda g, y, x, shift, axis: _ROLL(g, -shift, axis))
_windows = moving(sliding_window_view)


@implements(np.roll)
def roll(a: ArrayLike, shift: ArrayLike, axis: Axis = None) -> Array:
    return _ROLL(array(a), shift if type(shift) is int else np.array(fixed(shift), np.intp), fixed(axis))


@implements(sliding_window_view)
def windows(x: ArrayLike, window_shape: Any, axis: Axis = None, *, writeable: bool = False) -> Array:
    if writeable:
        no_rule("a writeable sliding_window_view", "Write to the array itself")
    return _windows(x, window_shape, axis)


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """An index that applies to one axis."""
    return (slice(None),) * axis + (index,) if axis >= 0 else (..., index) + (slice(None),) * (-1 - axis)


def _splitting(function: Function) -> Function:
    def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> Any:
        ary = array(ary)
        pieces = function(np.arange(ary.shape[axis]), fixed(indices_or_sections))
        return [ary[along(axis, slice(p[0], p[-1] + 1) if p.size else slice(0))] for p in pieces]

    return split


_split = HANDLERS[np.split] = _splitting(np.split)
HANDLERS[np.array_split] = _splitting(np.array_split)


def _split_of_rank(least: int, ary: ArrayLike, indices_or_sections: Any, axis: int) -> Any:
    if array(ary).ndim < least:
        raise ValueError(f"this split only works on arrays of {least} or more dimensions")
    return _split(ary, indices_or_sections, axis)


@implements(np.hsplit)
def hsplit(ary: ArrayLike, indices_or_sections: Any) -> Any:
    return _split_of_rank(1, ary, indices_or_sections, int(array(ary).ndim > 1))


@implements(np.vsplit)
def vsplit(ary: ArrayLike, indices_or_sections: Any) -> Any:
    return _split_of_rank(2, ary, indices_or_sections, 0)


@implements(np.dsplit)
def dsplit(ary: ArrayLike, indices_or_sections: Any) -> Any:
    return _split_of_rank(3, ary, indices_or_sections, 2)


@implements(np.unstack)
def unstack(x: ArrayLike, *, axis: int = 0) -> Any:
    return tuple(np.moveaxis(array(x), axis, 0))


@implements(np.trim_zeros)
def trim_zeros(filt: ArrayLike, trim: str = "fb") -> Array:
    filt = array(filt)
    if filt.ndim != 1:
        no_rule("np.trim_zeros of more than one dimension", "Slice the array")
    marks = fixed(filt != 0)
    start = len(marks) - len(np.trim_zeros(marks, "f")) if "f" in trim.lower() else 0
    length = len(np.trim_zeros(marks, trim))  # type: ignore[arg-type]
    if length < len(marks) and has_derivative(filt):
        note_special_case("np.trim_zeros")
    return filt[start : start + length]
