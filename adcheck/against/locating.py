"""The block of a tensor in which its errors lie."""

import math

import numpy as np

from adcheck.against.thresholds import FEW, GAP_ODDS, POOLED, WRONG_SLICE

Box = tuple[slice, ...]


def wrong_entries(error: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Both are squares. One sample of the noise can be small by chance, so its row and column count too."""
    return error > WRONG_SLICE**2 * _pooled(unit)


def _pooled(unit: np.ndarray) -> np.ndarray:
    if unit.ndim < 2:
        return np.maximum(unit, POOLED * unit.mean())
    columns = unit.mean(tuple(range(unit.ndim - 1)))
    return np.maximum(unit, np.minimum(unit.mean(-1, keepdims=True), columns))


def bounding_box(error: np.ndarray, unit: np.ndarray) -> Box:
    """Narrows one axis at a time, the clearest first, since a small block barely shows along the others."""
    box, unit, axes = [slice(0, size) for size in error.shape], _pooled(unit), set(range(error.ndim))

    def profile(axis: int) -> np.ndarray:
        others = tuple(set(range(error.ndim)) - {axis})
        return error[tuple(box)].sum(others) / unit[tuple(box)].sum(others)

    while axes:
        profiles = {axis: profile(axis) for axis in axes}
        axis = max(profiles, key=lambda each: profiles[each].max())
        axes.remove(axis)
        entries = error[tuple(box)].size // error.shape[axis]
        box[axis] = _span(profiles[axis] > WRONG_SLICE**2, entries)
    return tuple(box)


def box_around(is_marked: np.ndarray) -> Box:
    axes = range(is_marked.ndim)
    hits = (np.flatnonzero(is_marked.any(tuple(set(axes) - {axis}))) for axis in axes)
    return tuple(slice(int(each[0]), int(each[-1]) + 1) for each in hits)


def worst_row(error: np.ndarray, unit: np.ndarray) -> Box:
    """For a fault that is too small to show in any slice."""
    ratios = error.sum(-1) / unit.sum(-1)
    row = np.unravel_index(ratios.argmax(), ratios.shape)
    return (*(slice(int(k), int(k) + 1) for k in row), slice(0, error.shape[-1]))


def _span(is_wrong: np.ndarray, entries: int) -> slice:
    """`entries` are those of one slice."""
    hits, size = np.flatnonzero(is_wrong), len(is_wrong)
    if not len(hits):
        return slice(0, size)
    start, stop = int(hits[0]), int(hits[-1]) + 1
    # Within a wrong block, an entry whose true value is small looks right.
    miss = 1 - (len(hits) + 1) / (stop - start + 2)
    shortest = 0 if entries >= FEW else min(math.log(GAP_ODDS) / math.log(miss), stop - start)
    return slice(start if start >= shortest else 0, stop if size - stop >= shortest else size)


def written(name: str, box: Box, shape: tuple[int, ...]) -> str:
    """As Python indexes it, or the name alone for the whole tensor."""
    parts = [
        ":"
        if (each.start, each.stop) == (0, size)
        else str(each.start)
        if each.stop == each.start + 1
        else f"{each.start}:{each.stop}"
        for each, size in zip(box, shape, strict=True)
    ]
    whole = next((axis for axis, part in enumerate(parts) if part != ":"), None)
    if whole is None:
        return name
    return f"{name}[{', '.join(['...', *parts[whole:]] if whole and len(shape) > 2 else parts)}]"
