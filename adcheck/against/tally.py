"""The errors of one tensor over several looks, which part into what persists and what scatters.

Everything here is a square, of an error or of a ratio, until it is returned as a share of a limit.
"""

import math
from typing import NamedTuple

import numpy as np

from adcheck.against.blocks import Means, Squares, in_blocks, squared
from adcheck.against.errors import Storage, squared_limits
from adcheck.against.factors import Factors
from adcheck.against.thresholds import (
    FEW,
    HALF_PRECISION,
    LARGEST_ARGUMENT,
    OTHER_FORMULA,
    OTHER_ORDER,
    PERSISTENT,
    POOLED,
    SCATTER,
    SENSITIVE,
    UNMODELLED,
    USUAL_SCATTER,
)
from adcheck.backends.arrays import Array, Arrays
from adcheck.precision import EPSILONS, Precision


class Excess(NamedTuple):
    """Of the worst block, as a share of its limit."""

    persistent: float
    scatter: float
    unexcused: float  # what persists in the whole tensor, if the kernel rounds no saved result

    @property
    def worst(self) -> float:
        return max(self.persistent, self.scatter)


class Tally:
    def __init__(
        self, arrays: Arrays, storage: Storage, precision: Precision, truth: Array, unmoved_error: Array
    ) -> None:
        """`precision` is that of the kernel as a whole."""
        self.arrays, self.xp, self.storage = arrays, arrays.xp, storage
        self._is_half = EPSILONS[precision] > HALF_PRECISION
        self._factors = Factors(arrays, storage, EPSILONS[precision], truth) if self._is_half else None
        self._truth = Squares(arrays, squared(self.xp, truth))
        self._saved = squared(self.xp, unmoved_error)  # what the rounding of saved results makes
        self._sum = self._squares = self._noises = self._single = 0 * self._truth.entries
        self._other_formula = 1 if self._is_half else OTHER_FORMULA**2
        self._other_order = 1 if self._is_half else OTHER_ORDER**2
        self._excess: Excess | None = None
        self.looks = 0
        self.add_unmoved(unmoved_error)

    def add_unmoved(self, error: Array) -> None:
        if self._factors:
            self._factors.add_unmoved(error)

    def add(self, error: Array, noise: Array, truth: Array) -> None:
        if self._factors:
            self._factors.add(error, truth)
        self._sum = self._sum + in_blocks(error)
        self._squares = self._squares + squared(self.xp, error)
        self._noises = self._noises + squared(self.xp, noise)
        self.looks += 1
        self._excess = None

    @property
    def noise(self) -> Array:
        return self._noises / self.looks

    def allow_for(self, saved: Array, single: Array) -> None:
        """Further samples of the rounding of saved results, and the errors of single precision itself."""
        self._saved, self._single, self._excess = self.xp.maximum(self._saved, saved), single, None

    def use_noise(self, squares: Array) -> None:
        """In place of what the looks measured."""
        self._noises, self._excess = squares * self.looks, None

    @property
    def error(self) -> Array:
        return self._squares / self.looks

    def _persistent(self) -> Array:
        """The mean product of two looks' errors. One look cannot tell it from scatter."""
        return (squared(self.xp, self._sum) - self._squares) / max(self.looks * (self.looks - 1), 1)

    def _credit(self) -> float:
        """The share of `_saved` that counts. A kernel that rounds what it saves does so in every tile.

        So one that is exact in most of the rows or columns where that would show has no excuse in the rest.
        """
        if not self._is_half:
            return 1.0
        credit = 1.0
        means = (Squares(self.arrays, each).means for each in (self.error, self._saved))
        for errors, saved, truths in zip(*means, self._truth.means, strict=True):
            stored = self.storage.of(truths)
            if (would_show := saved > SENSITIVE**2 * stored).sum() >= FEW:
                shown = np.median((errors - stored)[would_show] / saved[would_show])
                credit = min(credit, UNMODELLED**2 * max(float(shown), 0))
        return credit

    def _own(self, scatter: Array, truth: Array, unmoved: Array) -> Array:
        """What a right kernel's errors may persist at."""
        # In fine precision another formula has roundings of its own, which may outlast a few looks.
        stored, scatter = self.storage.of(truth), self._other_formula * scatter
        return (scatter + stored + abs(scatter - stored)) / 2 + self._other_formula * unmoved

    def _allowed(self, noise: Array, truth: Array) -> Array:
        """And what they may scatter by."""
        return (
            self._other_order * noise
            + (self._other_order - 1) * self.storage.natural * truth
            + self.storage.of(truth)
        )

    def unit(self, is_persistent: bool) -> Array:
        """For each entry, what the precision explains."""
        if is_persistent:
            unmoved = self._credit() * self._saved + self._single
            return self._own(self.error - self._persistent(), self._truth.entries, unmoved)
        return self.noise + self.storage.of(self._truth.entries)

    @property
    def excess(self) -> Excess:
        self._excess = self._excess or self._worst_blocks()
        return self._excess

    def _recomputed(self, noise: Means) -> float:
        """What a backward in fine precision loses where it computes a result anew, as exp(s - lse).

        That is off by the rounding of its argument. In the plain version this cancels wherever the result has
        saturated, so only the small rows show it, as a share of their size.
        """
        truth = self._truth.means
        if self._is_half or not (has_size := truth.rows > 0).any():
            return 0.0
        share = float(np.median(noise.rows[has_size] / truth.rows[has_size]))
        return min(share, LARGEST_ARGUMENT**2 * self.storage.natural) * truth.whole

    def _worst_blocks(self) -> Excess:
        persistent, credit = self._persistent(), self._credit()
        persists, scatters, noises, unavoidable = (
            Squares(self.arrays, each)
            for each in (persistent, self.error - persistent, self.noise, credit * self._saved + self._single)
        )
        recomputed = self._recomputed(noises.means)
        parts = scatters, self._truth, unavoidable, noises
        usual_own = self._own(*(each.means.whole for each in parts[:3]))
        # In fine precision the plain version may be exact in a block where another formula's terms cancel.
        least = unavoidable.means.whole if self._is_half else usual_own
        usual_allowed = self._allowed(noises.means.whole, self._truth.means.whole)

        def units(
            scatter: np.ndarray, truth: np.ndarray, unmoved: np.ndarray, noise: np.ndarray
        ) -> np.ndarray:
            # Where a result has saturated, its errors persist, and only other blocks show their size.
            usual = np.minimum(self._other_order * noise, usual_own)
            floor = POOLED * np.maximum(usual, least)
            own = np.maximum(self._own(scatter, truth, unmoved), floor)
            return (
                np.array([own, np.maximum(self._allowed(noise, truth), POOLED * usual_allowed)]) + recomputed
            )

        of_blocks, of_rows = (
            units(*(each.means.blocks for each in parts)),
            units(*(each.means.rows for each in parts)),
        )
        shares = []
        for kind, (errors, limits) in enumerate(((persists, PERSISTENT), (scatters, SCATTER))):
            sizes = errors.means.sizes
            ratios = errors.means.blocks / of_blocks[kind] / squared_limits(limits, sizes)
            share = ratios[(sizes > 1) | (sizes[0] == 1)].max()  # an entry is pooled with its neighbours
            if len(rows := errors.rows_beyond(limits.entry**2 * of_rows[kind])):
                unit = units(*(each.pooled(rows) for each in parts))[kind]
                share = max(share, (errors.in_rows(rows) / unit).max() / limits.entry**2)
            shares.append(math.sqrt(max(share, 0)))
        usual = self._usual_scatter(scatters.means, noises.means)
        # Scatter widens the limit for what persists, so the two together need a limit as well.
        total = persists.means.blocks + scatters.means.blocks
        unit = of_blocks[1] + self._other_formula * unavoidable.means.blocks
        both = math.sqrt(max((total / unit).max(), 0)) / SCATTER.entry
        scatter = max(shares[1], usual, both)
        if not self._factors:
            return Excess(shares[0], scatter, 0.0)
        single = float(self._single.mean())
        own = self._own(scatters.means.whole, self._truth.means.whole, single)
        unexcused = persists.means.whole / own / PERSISTENT.whole**2
        return Excess(
            max(shares[0], float(self._factors.shares(unavoidable.means.blocks).max())),
            scatter,
            max(math.sqrt(max(unexcused, 0)), float(self._factors.shares(np.array([single]))[0])),
        )

    def _usual_scatter(self, scatter: Means, noise: Means) -> float:
        """In the median row or column. A kink makes a few so noisy that their mean would excuse the rest."""
        if min(scatter.rows.size, len(scatter.columns)) < FEW:
            return 0.0
        parts = zip(scatter, noise, self._truth.means, strict=True)
        share = max(np.median(errors / self._allowed(noises, truths)) for errors, noises, truths in parts)
        return math.sqrt(max(share, 0)) / USUAL_SCATTER
