"""Errors that are one share of the truth at every look, in any block of a tensor in half precision.

Where one rounding of the inputs moves the truth far, a wrong factor's error moves with it and looks like
scatter. But the factor stays.
"""

import math

import numpy as np

from adcheck.against.blocks import Squares, in_blocks, squared
from adcheck.against.errors import Storage, squared_limits
from adcheck.against.points import shrinkage
from adcheck.against.thresholds import (
    DRIFT,
    FACTOR,
    FEW,
    FEWEST_LOOKS,
    FITS,
    MANY,
    MOST_LOOKS,
    MOST_TINY_LOOKS,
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
        self._of_rows = np.zeros_like(self._truths)
        self._cancelled = np.zeros_like(self._truths)
        self._misfit = 0.0  # the mean square that the whole tensor's factor leaves, summed over the looks

    def _fitted(self, error: Array, truth: Array, truths: np.ndarray) -> np.ndarray:
        xp = self._arrays.xp
        along = Squares(self._arrays, in_blocks(xp.real(xp.conj(truth) * error))).means.blocks
        return along / np.where(truths > 0, truths, np.inf)

    def add_unmoved(self, error: Array) -> None:
        self._of_saved_results.append(self._fitted(error, self._truth, self._truths))

    def allow_for_rows(self, squares: Array) -> None:
        """Errors that come from one number in each row, and so may look like a factor there."""
        means = Squares(self._arrays, squares).means
        self._of_rows[1 : 1 + means.rows.size] = means.rows.ravel()

    def allow_for_cancellation(self, squares: Array) -> None:
        """Digits are lost in one direction, so that may look like a factor in any block."""
        self._cancelled = Squares(self._arrays, squares).means.blocks

    def add(self, error: Array, truth: Array) -> None:
        xp = self._arrays.xp
        means = Squares(self._arrays, squared(xp, truth)).means
        factors = self._fitted(error, truth, means.blocks)
        self._of_kernel.append(factors)
        if self._sizes[0] >= MANY:
            self._misfit += float(squared(xp, error - float(factors[0]) * truth).mean())
        else:
            # Each entry counts alike, since one large one would fit any factor.
            gaps = (factors[2:] - factors[0])[means.columns > 0]
            self._misfit += self._truths[0] * float(np.mean(gaps**2)) if len(gaps) >= FEW else math.inf

    def shares(self, unavoidable: np.ndarray, single: float) -> tuple[float, float, float]:
        """Of the worst block's limit, and of the whole tensor's if the kernel rounds no saved result.

        The third is what the first would be after `MOST_TINY_LOOKS`.
        Given the mean squares that a right kernel's errors may persist at, in those two cases.
        """
        looks = len(self._of_kernel)
        if looks < 2:
            return 0.0, 0.0, 0.0
        factors, spread = self._steady()
        limits = np.array([self._limits(factors[0], each) for each in (unavoidable, np.array([single]))])
        limits = np.maximum(limits[[0, 1, 0]], np.outer([1, 1, math.sqrt(looks / MOST_TINY_LOOKS)], spread))
        shares = abs(factors) / limits.clip(FACTOR * self._epsilon)
        # A part that is all lost may be a saturated result, which only the size of its error can tell.
        shares[:, (abs(factors + 1) < FITS) & (self._sizes < self._sizes[0])] = 0
        # Among many blocks, some factor is the same at a few looks by chance.
        needed = np.where(self._sizes == self._sizes[0], FEWEST_LOOKS, MOST_LOOKS)
        shares = np.where(looks >= needed, shares, np.minimum(shares, 1))
        return float(shares[0].max()), float(shares[1, 0]), float(shares[2].max())

    def _steady(self) -> tuple[np.ndarray, np.ndarray]:
        """For each block, the factor that stays, and how large a one its scatter could leave by chance."""
        found, looks = np.array(self._of_kernel), len(self._of_kernel)
        factors, spread = found.mean(0), found.std(0, ddof=1)
        if looks < MOST_LOOKS:
            return factors, PERSISTENT.entry * spread
        # A factor that is a function of the inputs drifts as they shrink, and that is no scatter. But only
        # what it is at the given point counts, since the others may be beyond what the kernel is meant for.
        shrinkages = np.array([shrinkage(look) for look in range(looks)])
        centred = shrinkages - shrinkages.mean()
        slopes = centred @ found / (centred @ centred)
        at_origin = factors - slopes * shrinkages.mean()
        about_line = (found - np.outer(centred, slopes)).std(0, ddof=2)
        drifts = (about_line * DRIFT < spread) & (at_origin * factors > 0)
        factors = np.where(drifts & (abs(at_origin) < abs(factors)), at_origin, factors)
        return factors, PERSISTENT.entry * math.sqrt(MOST_LOOKS / looks) * np.where(
            drifts, about_line, spread
        )

    def _limits(self, factor: float, unavoidable: np.ndarray) -> np.ndarray:
        """For each block, the factor that rounding explains. `factor` is the whole tensor's."""
        truths = np.maximum(self._truths, self._storage.least)
        # Roundings that differ from entry to entry make no factor, however large they are.
        coherent = (PERSISTENT.entry / PERSISTENT.whole) ** 2 * np.mean(np.square(self._of_saved_results), 0)
        coherent = coherent + (self._of_rows + self._cancelled) / truths
        # Nor do they leave each of several entries off by just the same share, unless they leave nothing.
        may_be_lost = abs(factor + 1) < FITS and unavoidable[0] > POOLED * truths[0]
        if not may_be_lost:
            misfit = self._misfit / len(self._of_kernel)
            coherent[0] = min(coherent[0], PERSISTENT.whole**2 * misfit / truths[0])
        explained = np.minimum(unavoidable / truths, coherent) + self._storage.of(self._truths) / truths
        # A small block may be what is left of terms that are as large as in the others.
        terms = max(POOLED * unavoidable[0], (OTHER_ORDER * EPSILONS["float32"]) ** 2 * truths[0])
        explained[1:] += terms / truths[1:]
        limits = np.sqrt(squared_limits(PERSISTENT, self._sizes, chance=0) * explained)
        limits[0] = PERSISTENT.whole * np.sqrt(explained[0])
        return limits
