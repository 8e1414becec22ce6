"""Mean squares over the blocks of a tensor: the whole, each row, and each slice along each axis.

The passes over the entries run on the tensor's device. Only a number for each row and column comes back.
"""

import math
from types import ModuleType
from typing import NamedTuple

import numpy as np

from adcheck.against.thresholds import MANY, POOLED
from adcheck.backends.arrays import Array, Arrays


def in_rows(array: Array) -> Array:
    """Without its axes of length 1, and with at least two."""
    sizes = tuple(size for size in array.shape if size > 1)
    return array.reshape((1,) * (2 - len(sizes)) + sizes)


def in_blocks(array: Array) -> Array:
    """A tiny tensor is one row, so that each of its entries is a column, and a block of its own."""
    return array.reshape(1, -1) if math.prod(array.shape) < MANY else in_rows(array)


def squared(xp: ModuleType, array: Array) -> Array:
    array = xp.abs(array) if "complex" in str(array.dtype) else array
    return in_blocks(array * array)


def squared_gap(arrays: Arrays, array: Array, truth: Array) -> Array:
    """In one new array, since the first look at a large tensor is mostly the cost of memory."""
    if array.dtype == truth.dtype or arrays.is_complex(array) or arrays.is_complex(truth):
        return squared(arrays.xp, array - truth)
    gap = arrays.cast(array, "float64")
    gap -= truth
    gap *= gap
    return in_blocks(gap)


def pooled_rows(arrays: Arrays, squares: Array, counted: Array) -> Array:
    """Zero outside the rows that are `counted`. One of those whose few draws were all small is raised."""
    if not counted.any():
        return 0 * squares
    xp, means = arrays.xp, squares.mean(axis=-1)
    least = POOLED * float(np.median(arrays.on_host(means[counted])))
    factors = xp.clip(least / xp.where(counted, means, 1), 1, None)
    return squares * xp.where(counted, factors, 0)[..., None]


class Means(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray

    @property
    def whole(self) -> float:
        return float(self.rows.mean())

    @property
    def blocks(self) -> np.ndarray:
        """The whole comes first."""
        axes = set(range(self.rows.ndim))
        slices = [self.rows.mean(tuple(axes - {axis})) for axis in axes if len(axes) > 1]
        return np.concatenate([[self.whole], self.rows.ravel(), self.columns, *slices])

    @property
    def sizes(self) -> np.ndarray:
        """How many entries each of `blocks` has."""
        shape = (*self.rows.shape, len(self.columns))
        numbers = np.array([1, self.rows.size, shape[-1], *(shape[:-1] if len(shape) > 2 else ())])
        return np.repeat(math.prod(shape) // numbers, numbers)

    def pooled(self, squares: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For the entries of some rows, since one sample says little of an entry alone."""
        return np.maximum(squares, np.maximum(self.rows.ravel()[rows, None], self.columns))


def _means(xp: ModuleType, squares: Array) -> tuple[Array, Array]:
    return squares.mean(axis=-1), squares.reshape(-1, squares.shape[-1]).mean(axis=0)


def _largest(xp: ModuleType, squares: Array) -> Array:
    return xp.amax(squares, axis=-1)


class Squares:
    """One for each entry of a tensor."""

    def __init__(self, arrays: Arrays, entries: Array) -> None:
        self.arrays, self.entries = arrays, entries
        means = arrays.fused(_means)(arrays.xp, entries)
        self.means = Means(*(arrays.on_host(each).astype(np.float64) for each in means))

    def rows_beyond(self, limits: np.ndarray) -> np.ndarray:
        """Those with an entry above their limit. Only they need be looked at entry by entry."""
        largest = self.arrays.on_host(self.arrays.fused(_largest)(self.arrays.xp, self.entries))
        return np.flatnonzero(largest > limits)

    def in_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.arrays.on_host(self.entries.reshape(-1, self.entries.shape[-1])[rows])

    def pooled(self, rows: np.ndarray) -> np.ndarray:
        return self.means.pooled(self.in_rows(rows), rows)
