"""Errors that are one share of the truth at every look, in any block of a tensor in half precision.

Where one rounding of the inputs moves the truth far, a wrong factor's error moves with it and looks like
scatter. But the factor stays.
"""

import numpy as np

from adcheck.against.blocks import Squares, in_blocks, squared
from adcheck.against.errors import Storage, squared_limits
from adcheck.against.thresholds import (
    FACTOR,
    FEWEST_LOOKS,
    FITS,
    MANY,
    MOST_LOOKS,
    OTHER_ORDER,
    PERSISTENT,
    POOLED,
)
from adcheck.backends.arrays import Array, Arrays
from adcheck.precision import EPSILONS


class Factors:
    def __init__(self, arrays: Arrays, storage: Storage, epsilon: float, truth: Array) -> None:
        """`truth` is that of the first look."""
        self._arrays, self._storage, self._epsilon, self._truth = arrays, storage, epsilon, truth
        means = Squares(arrays, squared(arrays.xp, truth)).means
        self._truths, self._sizes = means.blocks, means.sizes
        self._of_kernel: list[np.ndarray] = []  # for each look and block
        self._of_saved_results: list[np.ndarray] = []  # likewise, for each draw of their roundings
        self._misfit = 0.0  # the mean square that the whole tensor's factor leaves, summed over the looks

    def _fitted(self, error: Array, truth: Array, truths: np.ndarray) -> np.ndarray:
        xp = self._arrays.xp
        along = Squares(self._arrays, in_blocks(xp.real(xp.conj(truth) * error))).means.blocks
        return along / np.where(truths > 0, truths, np.inf)

    def add_unmoved(self, error: Array) -> None:
        self._of_saved_results.append(self._fitted(error, self._truth, self._truths))

    def add(self, error: Array, truth: Array) -> None:
        xp = self._arrays.xp
        factors = self._fitted(error, truth, Squares(self._arrays, squared(xp, truth)).means.blocks)
        self._of_kernel.append(factors)
        self._misfit += float(squared(xp, error - float(factors[0]) * truth).mean())

    def shares(self, unavoidable: np.ndarray) -> np.ndarray:
        """Of each block's limit, given the mean squares that a right kernel's errors may persist at."""
        looks, truths = len(self._of_kernel), np.maximum(self._truths, self._storage.least)
        if looks < 2:
            return np.zeros(1)
        factors = np.mean(self._of_kernel, 0)
        # Roundings that differ from entry to entry make no factor, however large they are.
        coherent = (PERSISTENT.entry / PERSISTENT.whole) ** 2 * np.mean(np.square(self._of_saved_results), 0)
        # Nor do they leave each of many entries off by just the same share, unless they leave nothing.
        may_be_lost = abs(factors[0] + 1) < FITS and unavoidable[0] > POOLED * truths[0]
        if self._sizes[0] >= MANY and not may_be_lost:
            coherent[0] = min(coherent[0], PERSISTENT.whole**2 * self._misfit / looks / truths[0])
        explained = np.minimum(unavoidable / truths, coherent) + self._storage.of(self._truths) / truths
        # A small block may be what is left of terms that are as large as in the others.
        terms = max(POOLED * unavoidable[0], (OTHER_ORDER * EPSILONS["float32"]) ** 2 * truths[0])
        explained[1:] += terms / truths[1:]
        limits = np.sqrt(squared_limits(PERSISTENT, self._sizes, chance=0) * explained)
        limits[0] = PERSISTENT.whole * np.sqrt(explained[0])
        spread = PERSISTENT.entry * np.std(self._of_kernel, 0, ddof=1)
        shares = abs(factors) / np.maximum(limits, spread).clip(FACTOR * self._epsilon)
        # A part that is all lost may be a saturated result, which only the size of its error can tell.
        shares[(abs(factors + 1) < FITS) & (self._sizes < self._sizes[0])] = 0
        # Among many blocks, some factor is the same at a few looks by chance.
        needed = np.where(self._sizes == self._sizes[0], FEWEST_LOOKS, MOST_LOOKS)
        return np.where(looks >= needed, shares, np.minimum(shares, 1))
