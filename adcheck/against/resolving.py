"""What the pass of a tensor does not vouch for."""

import math

import numpy as np

from adcheck.against.blocks import Means
from adcheck.against.errors import Glance
from adcheck.against.thresholds import CLEAR, FEW, FINEST_EPSILON, MANY


def resolution(seen: Glance) -> float:
    """The share of the whole truth that an error could have."""
    # A gradient that cancels to zero is all rounding, so no error is relative to it.
    return CLEAR.whole * math.sqrt(max(seen.error, seen.stored) / seen.truth) if seen.truth else 0.0


def parts_off(errors: Means, truths: Means, share: float) -> np.ndarray | None:
    """The entries of the rows and columns that are off by this share of their own size, if there are any."""
    size = errors.rows.size * len(errors.columns)
    rows, columns = (
        (error > share**2 * truth)
        & (truth > FINEST_EPSILON**2 * truths.whole)  # or else it is zero, but for rounding
        & (size // error.size >= FEW or size < MANY)  # of many short rows, some are small by chance
        for error, truth in zip(errors, truths, strict=True)
    )
    return rows[..., None] | columns if rows.any() or columns.any() else None
