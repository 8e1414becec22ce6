"""What the pass of a tensor does not vouch for."""

import math

import numpy as np

from adcheck.against.blocks import Means
from adcheck.against.errors import Glance
from adcheck.against.thresholds import CLEAR, FEW, FINEST_EPSILON, MANY


def share_off(seen: Glance) -> float:
    """The error as a share of the whole truth."""
    # A gradient that cancels to zero is all rounding, so no error is relative to it.
    return math.sqrt(seen.error / seen.truth) if seen.truth else 0.0


def resolution(seen: Glance) -> float:
    """The share of the whole truth that an error could have."""
    return CLEAR.whole * share_off(seen._replace(error=max(seen.error, seen.stored)))


def line_shares(errors: Means, truths: Means) -> tuple[np.ndarray, np.ndarray]:
    """Each row's and column's error as a share of its own size, or 0 where that says nothing."""
    size = errors.rows.size * len(errors.columns)
    rows, columns = (
        np.sqrt(error / np.where(truth > FINEST_EPSILON**2 * truths.whole, truth, np.inf))  # or it is zero
        * (size // error.size >= FEW or size < MANY)  # of many short rows, some are small by chance
        for error, truth in zip(errors, truths, strict=True)
    )
    return rows, columns


def parts_off(errors: Means, truths: Means, share: float) -> np.ndarray | None:
    """The entries of the rows and columns that are off by this share of their own size, if there are any."""
    rows, columns = (each > share for each in line_shares(errors, truths))
    return rows[..., None] | columns if rows.any() or columns.any() else None
