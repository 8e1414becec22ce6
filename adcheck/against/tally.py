"""The errors of one tensor over several looks, which part into what persists and what scatters.

Everything here is a square, of an error or of a ratio, until it is returned as a share of a limit.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from adcheck.against.blocks import Squares, pooled_rows, squared
from adcheck.against.errors import Storage, squared_limits
from adcheck.against.factors import Factors
from adcheck.against.series import Series
from adcheck.against.thresholds import (
    ACQUITTED,
    FEW,
    HALF_PRECISION,
    LEAST_OTHER_ORDER,
    MANY,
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
    prospect: float = 0.0  # a factor, if it stayed through all the looks that a tiny tensor may get

    @property
    def worst(self) -> float:
        return max(self.persistent, self.scatter)


class _Parts(NamedTuple):
    """What the limits of a tensor's blocks are made of."""

    scatter: Squares
    truth: Squares
    unavoidable: Squares
    noise: Squares


class Tally:
    def __init__(
        self,
        arrays: Arrays,
        storage: Storage,
        precision: Precision,
        truth: Array,
        unmoved_error: Array,
        terms: int,
    ) -> None:
        """`precision` is that of the kernel as a whole, and `terms` the size of its largest array."""
        self.arrays, self.xp, self.storage = arrays, arrays.xp, storage
        self._is_half = EPSILONS[precision] > HALF_PRECISION
        self._factors = Factors(arrays, storage, EPSILONS[precision], truth) if self._is_half else None
        self._truth = Squares(arrays, squared(self.xp, truth))
        self._saved = squared(self.xp, unmoved_error)  # what the rounding of saved results makes
        self._noises = self._single = self._of_rows = self._cancelled = 0 * self._truth.entries
        self._series = Series(arrays, may_drift=self._is_half and math.prod(truth.shape) >= MANY)
        self._other_formula = 1 if self._is_half else OTHER_FORMULA**2
        self._other_order = 1 if self._is_half else OTHER_ORDER**2
        # Adding n terms one by one makes n / 3 times the square of one rounding.
        self._in_sums = min(self._other_order, max(terms / 3, LEAST_OTHER_ORDER**2))
        self._excess: Excess | None = None
        self.may_be_drifting = False  # then only every look can tell its drift from scatter
        self.add_unmoved(unmoved_error)

    def add_unmoved(self, error: Array) -> None:
        if self._factors:
            self._factors.add_unmoved(error)

    def add(self, error: Array, noise: Array, truth: Array) -> None:
        if self._factors:
            self._factors.add(error, truth)
        self._series.add(error)
        self._noises = self._noises + squared(self.xp, noise)
        self._excess = None
        if self.looks == 2 and self._series.may_drift:
            self.may_be_drifting = self._would_be_a_fault_without_scatter()

    @property
    def looks(self) -> int:
        return self._series.looks

    @property
    def noise(self) -> Array:
        return self._noises / self.looks + (self._cancelled + self._of_rows if self._is_half else 0)

    def allow_for(self, saved: Array, single: Array) -> None:
        """Further samples of the rounding of saved results, and the errors of single precision itself."""
        saved = saved if self._is_half else self._as_shown(saved)
        self._saved, self._single, self._excess = self.xp.maximum(self._saved, saved), single, None

    def allow_for_cancellation(self, squares: Array) -> None:
        """They are another formula's already. They stay from one look to the next, or else scatter."""
        self._cancelled, self._excess = squares / self._other_formula, None
        if self._factors:
            self._factors.allow_for_cancellation(squares)

    def _as_shown(self, squares: Array) -> Array:
        """Of the errors of computing a result anew. A kernel that does shows them where they are largest."""
        is_large = squares > squares.mean()
        if is_large.sum() < MANY:
            return squares
        shown = float(self.error[is_large].sum() / squares[is_large].sum())
        return min(UNMODELLED**2 * shown, 1) * squares

    def allow_for_rows(self, squares: Array, material: float) -> None:
        """A kernel may round one number for each row and no other, so this has a credit of its own.

        It counts only in rows that it moves materially. Elsewhere the next look rounds that number afresh.
        """
        is_moved = squares.mean(axis=-1) > material**2 * self._truth.entries.mean(axis=-1)
        squares = pooled_rows(self.arrays, squares, is_moved)
        # Each row is one sample, and any of them may be far out by chance.
        self._of_rows, self._excess = SENSITIVE**2 * self._credit(squares) * squares, None
        if self._factors:
            self._factors.allow_for_rows(self._of_rows)

    def use_noise(self, squares: Array) -> None:
        """In place of what the looks measured."""
        self._noises, self._excess = squares * self.looks, None

    @property
    def error(self) -> Array:
        return self._series.parted.error

    def _persistent(self) -> Array:
        return self._series.parted.persistent

    def _would_be_a_fault_without_scatter(self) -> bool:
        least = self._own(0, self._truth.means.whole, float(self._unavoidable().mean()))
        return bool(self._persistent().mean() > (ACQUITTED * PERSISTENT.whole) ** 2 * least)

    def _unavoidable(self) -> Array:
        """The errors that may persist for what the kernel saves, and for single precision."""
        return self.xp.maximum(self._credit(self._saved) * self._saved, self._of_rows) + self._of_single

    @property
    def _of_single(self) -> Array:
        return self.xp.maximum(self._single, self._cancelled)

    def _credit(self, squares: Array) -> float:
        """The share of them that counts. A kernel that rounds what it saves does so in every tile.

        So one that is exact in most of the rows or columns where that would show has no excuse in the rest.
        """
        if not self._is_half:
            return 1.0
        credit, xp = 1.0, self.xp
        # A result that has saturated is exact but for what it lost, so its row shows no more than its size.
        sizes, rows = (each.mean(axis=-1)[..., None] for each in (self._truth.entries, squares))
        squares = squares * xp.where(rows > sizes, sizes / xp.where(rows > 0, rows, 1), 1)
        means = (Squares(self.arrays, each).means for each in (self.error, squares, self._single))
        for errors, saved, singles, truths in zip(*means, self._truth.means, strict=True):
            stored = self.storage.of(truths) + singles
            if (would_show := saved > SENSITIVE**2 * stored).sum() >= FEW:
                shown = np.median((errors - stored)[would_show] / saved[would_show])
                credit = min(credit, UNMODELLED**2 * max(float(shown), 0))
        return credit

    def _own(self, scatter: Array, truth: Array, unmoved: Array) -> Array:
        """What a right kernel's errors may persist at."""
        # In fine precision another formula has roundings of its own, which may outlast a few looks.
        stored, scatter = self.storage.of(truth), self._other_formula * scatter
        return (scatter + stored + abs(scatter - stored)) / 2 + self._other_formula * unmoved

    def _allowed(self, noise: Array, truth: Array, unmoved: Array) -> Array:
        """And what they may scatter by. In half precision, the noise includes `unmoved`."""
        return (
            self._in_sums * noise
            + (self._other_formula - 1) * unmoved
            + (self._other_order - 1) * self.storage.natural * truth
            + self.storage.of(truth)
        )

    def unit(self, is_persistent: bool) -> Array:
        """For each entry, what the precision explains."""
        if is_persistent:
            return self._own(self.error - self._persistent(), self._truth.entries, self._unavoidable())
        return self.noise + self.storage.of(self._truth.entries)

    @property
    def excess(self) -> Excess:
        self._excess = self._excess or self._worst_blocks()
        return self._excess

    def _worst_blocks(self) -> Excess:
        persistent = self._persistent()
        persists, *others = (
            Squares(self.arrays, each)
            for each in (persistent, self.error - persistent, self._unavoidable(), self.noise)
        )
        parts = _Parts(others[0], self._truth, *others[1:])
        of_blocks = self._units(parts, lambda each: each.means.blocks)
        steady = self._worst_share(persists, parts, 0, of_blocks[0])
        # Scatter widens the limit for what persists, so the two together need a limit as well.
        total = persists.means.blocks + parts.scatter.means.blocks
        both = total / (of_blocks[1] + self._other_formula * parts.unavoidable.means.blocks)
        scatter = max(
            self._worst_share(parts.scatter, parts, 1, of_blocks[1]),
            self._usual_scatter(parts),
            _root(both.max()) / SCATTER.entry,
        )
        if not self._factors:
            return Excess(steady, scatter, 0.0)
        single = float(self._of_single.mean())
        factor, bare_factor, prospect = self._factors.shares(parts.unavoidable.means.blocks, single)
        own = self._own(parts.scatter.means.whole, self._truth.means.whole, single)
        unexcused = _root(persists.means.whole / own) / PERSISTENT.whole
        return Excess(max(steady, factor), scatter, max(unexcused, bare_factor), prospect)

    def _units(self, parts: _Parts, over: Callable[[Squares], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """What may persist and what may scatter, in the blocks whose means `over` gives."""
        scatter, truth, unavoidable, noise = (each.means.whole for each in parts)
        usual_own, usual_allowed = (
            self._own(scatter, truth, unavoidable),
            self._allowed(noise, truth, unavoidable),
        )
        # In fine precision the plain version may be exact in a block where another formula's terms cancel.
        least = unavoidable if self._is_half else usual_own
        scatters, truths, unavoidables, noises = map(over, parts)
        # Where a result has saturated, its errors persist, and only other blocks show their size.
        floor = np.maximum(np.minimum(self._other_order * noises, usual_own), least)
        return (
            np.maximum(self._own(scatters, truths, unavoidables), POOLED * floor),
            np.maximum(self._allowed(noises, truths, unavoidables), POOLED * usual_allowed),
        )

    def _worst_share(self, errors: Squares, parts: _Parts, kind: int, of_blocks: np.ndarray) -> float:
        """Of the limit for what persists, which is `kind` 0, or for what scatters."""
        limits, sizes = (PERSISTENT, SCATTER)[kind], errors.means.sizes
        ratios = errors.means.blocks / of_blocks / squared_limits(limits, sizes)
        share = ratios[(sizes > 1) | (sizes[0] == 1)].max()  # an entry is pooled with its neighbours
        of_rows = of_blocks[1 : 1 + errors.means.rows.size].reshape(errors.means.rows.shape)
        if len(rows := errors.rows_beyond(limits.entry**2 * of_rows)):
            unit = self._units(parts, lambda each: each.pooled(rows))[kind]
            share = max(share, (errors.in_rows(rows) / unit).max() / limits.entry**2)
        return _root(share)

    def _usual_scatter(self, parts: _Parts) -> float:
        """In the median row or column. A kink makes a few so noisy that their mean would excuse the rest."""
        if min(self._truth.means.rows.size, len(self._truth.means.columns)) < FEW:
            return 0.0
        shares = (
            np.median(scatter / self._allowed(noise, truth, unavoidable))
            for scatter, truth, unavoidable, noise in zip(*(each.means for each in parts), strict=True)
        )
        return _root(max(shares)) / USUAL_SCATTER


def _root(square: float) -> float:
    """An estimate of a square may be negative."""
    return math.sqrt(max(square, 0))
