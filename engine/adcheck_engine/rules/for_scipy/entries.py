"""The algebra of sparse matrices whose entries are traced.

SciPy drops an entry that comes out as zero, though its derivative need not be. These keep every entry.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...core.aliases import Array
from ...core.indexing import ADD_AT
from ..gathering import GATHER, SCATTER


class Entries(NamedTuple):
    shape: tuple[int, ...]
    places: np.ndarray  # in the flattened matrix; increasing
    values: Array

    @property
    def coordinates(self) -> tuple[np.ndarray, ...]:
        return np.unravel_index(self.places, self.shape)

    def at(self, places: Any) -> Array:
        """The values at any places, with zeros where there is no entry."""
        slots = np.searchsorted(self.places, places)
        found = np.append(self.places, -1)[slots] == places
        return GATHER(np.append(self.values, np.zeros(1, self.values.dtype)), np.where(found, slots, -1))

    def dense(self) -> Array:
        return SCATTER(self.values, self.places, self.shape)

    def only(self, kept: np.ndarray) -> "Entries":
        return Entries(self.shape, self.places[kept], self.values[kept])

    def transposed(self) -> "Entries":
        return summed(self.shape[::-1], self.coordinates[::-1], self.values)


def summed(shape: tuple[int, ...], coordinates: Any, values: Array) -> Entries:
    """From entries in any order, of which several may be in one place."""
    places, slots = np.unique(np.ravel_multi_index(coordinates, shape), return_inverse=True)
    return Entries(shape, places, SCATTER(values, slots, places.shape))


def of_dense(array: Array) -> Entries:
    return Entries(array.shape, np.arange(math.prod(array.shape)), array.reshape(-1))


def joined(left: Entries, right: Entries) -> Entries:
    """Their sum."""
    coordinates = np.unravel_index(np.concatenate([left.places, right.places]), left.shape)
    return summed(left.shape, coordinates, np.concatenate([left.values, right.values]))


def overwritten(old: Entries, places: np.ndarray, values: Array) -> Entries:
    """Where a place is repeated, the last value counts."""
    places, lasts = np.unique(places[::-1], return_index=True)
    new = Entries(old.shape, places, values[::-1][lasts])
    return joined(old.only(~np.isin(old.places, places)), new)


def times_dense(matrix: Entries, dense: Array) -> Array:
    rows, columns = matrix.coordinates
    terms = matrix.values.reshape(-1, *(1,) * (dense.ndim - 1)) * dense[columns]
    return ADD_AT(np.zeros((matrix.shape[0], *dense.shape[1:]), terms.dtype), rows, terms, False, False)


def times_sparse(left: Entries, right: Entries) -> Entries:
    (rows, inner), (right_rows, columns) = left.coordinates, right.coordinates
    starts, stops = (np.searchsorted(right_rows, inner, side) for side in ("left", "right"))
    counts = stops - starts
    firsts = np.repeat(np.arange(len(rows)), counts)
    seconds = np.arange(counts.sum()) + np.repeat(stops - np.cumsum(counts), counts)
    terms = left.values[firsts] * right.values[seconds]
    return summed((left.shape[0], right.shape[1]), (rows[firsts], columns[seconds]), terms)


def kronecker(left: Entries, right: Entries) -> Entries:
    pairs = zip(left.coordinates, right.coordinates, right.shape, strict=True)
    coordinates = tuple((outer[:, None] * length + inner).ravel() for outer, inner, length in pairs)
    shape = tuple(a * b for a, b in zip(left.shape, right.shape, strict=True))
    return summed(shape, coordinates, np.outer(left.values, right.values).reshape(-1))
