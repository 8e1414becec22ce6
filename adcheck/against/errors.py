"""How far one tensor of the kernel's lies from the truth at one look, beside what rounding explains.

Everything here is a square, of an error or of a ratio, until it is returned as a share of a limit.
"""

import math
from typing import NamedTuple

import numpy as np

from adcheck.against.blocks import Squares
from adcheck.against.thresholds import (
    CHANCE,
    CLEAR,
    FEW,
    FINEST_EPSILON,
    MANY,
    OTHER_FORMULA,
    POOLED,
    Limits,
)
from adcheck.backends.arrays import Array
from adcheck.precision import EPSILONS, Precision, smallest_number

# Storing a number leaves an error of this many epsilons of it, on average over a binade.
STORED = 0.21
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
    natural = STORED * max(epsilon, FINEST_EPSILON)
    least = 0 if precision == "float64" else max(smallest_number(epsilon) / 3, _FLUSHED)
    least = max(max(least, atol / CLEAR.whole) / unit, 1e-150)  # 0/0 would be NaN
    return Storage(max(natural, rtol / CLEAR.whole) ** 2, natural**2, least**2)


def squared_limits(limits: Limits, sizes: np.ndarray, chance: float = CHANCE) -> np.ndarray:
    """For blocks of these sizes, of which the first is the whole."""
    limit = np.where(sizes == sizes[0], limits.whole * (1 + chance / math.sqrt(sizes[0])), limits.block)
    limit = np.where(sizes < FEW, limits.entry, limit)
    # A long vector's columns are its entries, which are tested apart.
    return np.where((sizes == 1) & (sizes[0] >= MANY), np.inf, limit**2)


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
    limits = squared_limits(CLEAR, sizes, chance=0)
    # The limit for an entry allows for the largest of very many.
    limits = np.minimum(limits, CLEAR.whole**2) if is_half and sizes[0] < FEW else limits
    doubt = (ratios / np.where(sizes < sizes[0], usual, 1) / limits).max()
    limit = usual * CLEAR.entry**2
    if doubt <= 1 and len(
        suspects := error.rows_beyond(limit * units[1 : 1 + rows].reshape(errors.rows.shape))
    ):
        unit = storage.of(truth.pooled(suspects)) + weight * noise.pooled(suspects)
        doubt = max(doubt, (error.in_rows(suspects) / unit).max() / limit)
    return Glance(errors.whole, truths.whole, noises.whole, stored, float(doubt))
