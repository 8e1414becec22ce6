"""How far one tensor of the kernel's lies from the truth, beside what rounding explains.

Everything here is a square, of an error or of a ratio, until it is returned as a share of a limit.
"""

import math
from typing import NamedTuple

import numpy as np

from adcheck.against.blocks import Means, Squares, in_rows, squared
from adcheck.against.thresholds import (
    CHANCE,
    CLEAR,
    FACTOR,
    FEW,
    FEWEST_LOOKS,
    FINEST_EPSILON,
    HALF_PRECISION,
    MANY,
    OTHER_FORMULA,
    OTHER_ORDER,
    PERSISTENT,
    POOLED,
    SCATTER,
    USUAL_SCATTER,
    Limits,
)
from adcheck.backends.arrays import Array, Arrays
from adcheck.precision import EPSILONS, Precision, smallest_number

# Storing a number leaves an error of this many epsilons of it, on average over a binade.
_STORED = 0.21
# Kernels flush what lies below float32's normal range to zero.
_FLUSHED = 1e-38


class Storage(NamedTuple):
    """The error that any entry may have."""

    share: float  # of the entry itself, with the user's tolerance
    natural: float  # without it
    least: float

    def of(self, truth: Array) -> Array:
        return self.share * truth + self.least


def storage_of(precision: Precision, rtol: float, atol: float, unit: float) -> Storage:
    """For a tensor that has been divided by `unit`."""
    epsilon = EPSILONS[precision]
    natural = _STORED * max(epsilon, FINEST_EPSILON)
    least = 0 if precision == "float64" else max(smallest_number(epsilon) / 3, _FLUSHED)
    least = max(max(least, atol / CLEAR.whole) / unit, 1e-150)  # 0/0 would be NaN
    return Storage(max(natural, rtol / CLEAR.whole) ** 2, natural**2, least**2)


def _limits(limits: Limits, sizes: np.ndarray, chance: float = CHANCE) -> np.ndarray:
    """For blocks of these sizes, of which the first is the whole."""
    limit = np.where(sizes == sizes[0], limits.whole * (1 + chance / math.sqrt(sizes[0])), limits.block)
    limit = np.where(sizes < FEW, limits.entry, limit)
    # A vector's columns are its entries, which are tested apart.
    return np.where((sizes == 1) & (sizes[0] > 1), np.inf, limit**2)


class Glance(NamedTuple):
    """Means over the whole tensor."""

    error: float
    truth: float
    noise: float
    stored: float
    doubt: float  # above 1, some block needs a further look


def glance(error: Squares, truth: Squares, noise: Squares, storage: Storage, is_half: bool) -> Glance:
    """The measured noise alone clears nothing: for offset inputs it is far above a good kernel's error."""
    errors, truths, noises = error.means, truth.means, noise.means
    stored, sizes = storage.of(truths.whole), errors.sizes
    # But where terms cancel, it shows how large they were. And in fine precision every step rounds.
    weight = stored / (noises.whole + stored) if is_half else OTHER_FORMULA**2 / 2
    floor = 0 if is_half else POOLED * noises.whole
    units = np.maximum(storage.of(truths.blocks), weight * (noises.blocks + floor))
    ratios, rows, columns = errors.blocks / units, errors.rows.size, len(errors.columns)
    # A part is held to what the kernel does in most rows and most columns.
    usual = (
        max(min(np.median(ratios[1 : 1 + rows]), np.median(ratios[1 + rows :][:columns])), 1)
        if sizes[0] >= FEW
        else 1
    )
    doubt = (ratios / np.where(sizes < sizes[0], usual, 1) / _limits(CLEAR, sizes, chance=0)).max()
    limit = usual * CLEAR.entry**2
    if doubt <= 1 and len(
        suspects := error.rows_beyond(limit * units[1 : 1 + rows].reshape(errors.rows.shape))
    ):
        unit = storage.of(truth.pooled(suspects)) + weight * noise.pooled(suspects)
        doubt = max(doubt, (error.in_rows(suspects) / unit).max() / limit)
    return Glance(errors.whole, truths.whole, noises.whole, stored, float(doubt))


class Excess(NamedTuple):
    """Of the worst block, as a share of its limit."""

    persistent: float
    scatter: float


class Tally:
    """The errors of several looks, which part into what persists and what scatters."""

    def __init__(
        self, arrays: Arrays, storage: Storage, precision: Precision, truth: Array, unmoved_error: Array
    ) -> None:
        """`precision` is that of the kernel as a whole."""
        self._epsilon = EPSILONS[precision]
        is_half = self._epsilon > HALF_PRECISION
        self._factors: list[float] = []  # at each look, the share of the truth that is in the error
        self._rests: list[float] = []  # and the mean square of what that leaves
        self.arrays, self.xp, self.storage = arrays, arrays.xp, storage
        self._first_truth = truth
        self._unmoved_factors = [self._factor(unmoved_error, truth)]
        self._truth = Squares(arrays, squared(self.xp, truth))
        self._unmoved = Squares(arrays, squared(self.xp, unmoved_error))
        self._other_formula = 1 if is_half else OTHER_FORMULA**2
        self._other_order = 1 if is_half else OTHER_ORDER**2
        self._sum = self._squares = self._noises = 0 * self._truth.entries
        self._excess: Excess | None = None
        self.looks = 0

    def _factor(self, error: Array, truth: Array) -> float:
        along, size = (float(self.xp.real(self.xp.conj(truth) * each).sum()) for each in (error, truth))
        return along / size if size else 0.0

    def add_unmoved(self, error: Array) -> None:
        self._unmoved_factors.append(self._factor(error, self._first_truth))

    def add(self, error: Array, noise: Array, truth: Array) -> None:
        self._factors.append(factor := self._factor(error, truth))
        self._rests.append(float(squared(self.xp, error - factor * truth).mean()))
        self._sum = self._sum + in_rows(error)
        self._squares = self._squares + squared(self.xp, error)
        self._noises = self._noises + squared(self.xp, noise)
        self.looks += 1
        self._excess = None

    @property
    def noise(self) -> Array:
        return self._noises / self.looks

    def allow_for(self, unmoved: Array) -> None:
        """Further samples of what cannot be avoided."""
        self._unmoved = Squares(self.arrays, self.xp.maximum(self._unmoved.entries, unmoved))
        self._excess = None

    def use_noise(self, squares: Array) -> None:
        """In place of what the looks measured."""
        self._noises, self._excess = squares * self.looks, None

    @property
    def error(self) -> Array:
        return self._squares / self.looks

    def _persistent(self) -> Array:
        """The mean product of two looks' errors. One look cannot tell it from scatter."""
        return (squared(self.xp, self._sum) - self._squares) / max(self.looks * (self.looks - 1), 1)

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
            return self._own(self.error - self._persistent(), self._truth.entries, self._unmoved.entries)
        return self.noise + self.storage.of(self._truth.entries)

    @property
    def excess(self) -> Excess:
        self._excess = self._excess or self._worst_blocks()
        return self._excess

    def _worst_blocks(self) -> Excess:
        persistent = self._persistent()
        persists, scatters, noises = (
            Squares(self.arrays, each) for each in (persistent, self.error - persistent, self.noise)
        )
        parts = scatters, self._truth, self._unmoved, noises
        usual_own = self._own(*(each.means.whole for each in parts[:3]))
        usual_allowed = self._allowed(noises.means.whole, self._truth.means.whole)

        def units(
            scatter: np.ndarray, truth: np.ndarray, unmoved: np.ndarray, noise: np.ndarray
        ) -> np.ndarray:
            # Where a result has saturated, its errors persist, and only other blocks show their size.
            usual = np.minimum(self._other_order * noise, usual_own)
            floor = POOLED * np.maximum(usual, self._unmoved.means.whole)
            own = np.maximum(self._own(scatter, truth, unmoved), floor)
            return np.array([own, np.maximum(self._allowed(noise, truth), POOLED * usual_allowed)])

        in_blocks, in_rows = (
            units(*(each.means.blocks for each in parts)),
            units(*(each.means.rows for each in parts)),
        )
        shares = []
        for kind, (errors, limits) in enumerate(((persists, PERSISTENT), (scatters, SCATTER))):
            share = (errors.means.blocks / in_blocks[kind] / _limits(limits, errors.means.sizes)).max()
            if len(rows := errors.rows_beyond(limits.entry**2 * in_rows[kind])):
                unit = units(*(each.pooled(rows) for each in parts))[kind]
                share = max(share, (errors.in_rows(rows) / unit).max() / limits.entry**2)
            shares.append(math.sqrt(max(share, 0)))
        usual = self._usual_scatter(scatters.means, noises.means)
        # Scatter widens the limit for what persists, so the two together need a limit as well.
        total = persists.means.blocks + scatters.means.blocks
        unit = in_blocks[1] + self._other_formula * self._unmoved.means.blocks
        both = math.sqrt(max((total / unit).max(), 0)) / SCATTER.entry
        return Excess(max(shares[0], self._steady_factor()), max(shares[1], usual, both))

    def _usual_scatter(self, scatter: Means, noise: Means) -> float:
        """In the median row or column. A kink makes a few so noisy that their mean would excuse the rest."""
        if min(scatter.rows.size, len(scatter.columns)) < FEW:
            return 0.0
        parts = zip(scatter, noise, self._truth.means, strict=True)
        share = max(np.median(errors / self._allowed(noises, truths)) for errors, noises, truths in parts)
        return math.sqrt(max(share, 0)) / USUAL_SCATTER

    def _steady_factor(self) -> float:
        """Where the truth changes between looks, a wrong factor's error does too, but the factor stays."""
        if self.looks < 2 or self._epsilon <= HALF_PRECISION:
            return 0.0
        truth = self._truth.means.whole
        size = max(truth, self.storage.least)
        # Roundings that differ from entry to entry make no factor, however large they are.
        coherent = (PERSISTENT.entry / PERSISTENT.whole) ** 2 * np.mean(np.square(self._unmoved_factors))
        # Nor do they leave each of many entries off by just the same share.
        rest = np.mean(self._rests) / size if math.prod(self._first_truth.shape) >= MANY else math.inf
        coherent = min(coherent, PERSISTENT.whole**2 * rest)
        unavoidable = min(self._unmoved.means.whole / size, coherent) + self.storage.of(truth) / size
        limit = max(FACTOR * self._epsilon, PERSISTENT.whole * math.sqrt(unavoidable))
        factor, spread = abs(float(np.mean(self._factors))), float(np.std(self._factors, ddof=1))
        share = factor / max(limit, PERSISTENT.entry * spread)
        return share if self.looks >= FEWEST_LOOKS else min(share, 1)
