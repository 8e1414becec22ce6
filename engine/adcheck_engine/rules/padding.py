"""`np.pad`, one axis at a time."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.aliases import Array, Function
from .gathering import fixed, gathered
from .table import array as as_array
from .table import no_rule
from .twins import differentiated_as

_STATISTICS: dict[str, Function] = {
    "mean": np.mean,
    "median": np.median,
    "maximum": np.max,
    "minimum": np.min,
}


def _pairs(option: Any, ndim: int) -> Array:
    """An option's value before and after each axis."""
    return np.broadcast_to(as_array(option), (ndim, 2))


def _oddly_reflected(x: Array, widths: Array, mode: str) -> Array:
    """A reflection about each end value. It repeats every two lengths, shifted by twice the rise."""
    size, repeats_edge = len(x), mode == "symmetric"
    period = max(2 * (size - 1 + repeats_edge), 1)
    turns, phase = np.divmod(np.arange(-widths[0], size + widths[1]), period)
    mirrored = phase >= size
    source = x[np.where(mirrored, period - phase - repeats_edge, phase)]
    column = (-1, *(1,) * (x.ndim - 1))
    turns, mirrored = turns.reshape(column), mirrored.reshape(column)
    # Where a weight is zero the end value is not used, and must not be multiplied.
    last, first = 2 * (turns + mirrored), -2 * turns
    ends = np.where(last != 0, last * x[-1], 0) + np.where(first != 0, first * x[0], 0)
    return np.where(mirrored, -source, source) + ends


def _borders(x: Array, widths: Array, mode: str, option: Any) -> list[Any]:
    if mode == "linear_ramp":
        before = np.linspace(option[0], x[0], widths[0], endpoint=False)
        return [before, np.linspace(option[1], x[-1], widths[1], endpoint=False)[::-1]]
    if mode != "constant":
        lengths = np.minimum(np.rint(fixed(option)), len(x)).astype(np.intp)
        option = [_STATISTICS[mode](part, 0) for part in (x[: lengths[0]], x[len(x) - lengths[1] :])]
    return [
        np.broadcast_to(value, (width, *x.shape[1:])) for value, width in zip(option, widths, strict=True)
    ]


@differentiated_as(np.pad)
def pad(
    array: ArrayLike,
    pad_width: Any,
    mode: Any = "constant",
    *,
    constant_values: ArrayLike = 0,
    end_values: Any = 0,
    stat_length: Any = None,
    reflect_type: str = "even",
) -> Array:
    x, pad_width = as_array(array), fixed(pad_width)
    if callable(mode):
        no_rule("np.pad with a function as its mode", "Use one of the named modes")
    if mode in ("edge", "wrap") or (mode in ("reflect", "symmetric") and reflect_type != "odd"):
        return gathered(lambda places: np.pad(places[0], pad_width, mode), [x])
    if isinstance(pad_width, dict):
        pad_width = [
            np.broadcast_to(pad_width.get(k) or pad_width.get(k - x.ndim, 0), 2) for k in range(x.ndim)
        ]
    mode = "constant" if mode == "empty" else mode
    lengths = np.inf if stat_length is None else stat_length
    options = _pairs({"constant": constant_values, "linear_ramp": end_values}.get(mode, lengths), x.ndim)
    for axis, widths in enumerate(_pairs(pad_width, x.ndim)):
        x = np.moveaxis(x, axis, 0)
        if mode in ("reflect", "symmetric"):
            x = _oddly_reflected(x, widths, mode)
        elif widths.any():
            before, after = _borders(x, widths, mode, options[axis])
            x = np.concatenate([before, x, after])
        x = np.moveaxis(x, 0, axis)
    return x
