"""Entries that are far off for their own size, in a tensor that is otherwise rounded only once.

They are too small to show in any block, as when a backward clamps what saturates. But a kernel that gives
its large entries to the last digit has no rounding to blame for the rest, unless the plain version has too.
"""

import contextlib
import math

from adcheck.against.blocks import squared
from adcheck.against.judging import Judged
from adcheck.against.runs import PlainFailed, Runs
from adcheck.against.thresholds import FEW, FEWEST_LOOKS, MOST_SAMPLED, ONCE_ROUNDED, STAYING
from adcheck.backends.arrays import Array


def stray_entries(runs: Runs, judged: Judged) -> Array | None:
    """Where they are, if there are any."""
    with runs.arrays.context():
        if not _is_rounded_once(runs, judged):
            return None
        xp, error = runs.arrays.xp, _gap(runs, judged.got, judged.truth)
        # An approximation's error, or that of terms which cancel, lies far below the tensor's last digit.
        floor = judged.glance.stored**0.5 * judged.scale
        is_off = xp.abs(error) > xp.clip(runs.material * xp.abs(judged.truth), floor, None)
        if int(xp.count_nonzero(is_off)) < FEW:
            return None
        error = xp.where(is_off, error, 0)
    return is_off if _stays(runs, judged, error) and not _is_the_plain_ones(runs, judged, error) else None


def _is_rounded_once(runs: Runs, judged: Judged) -> bool:
    """By its large entries, in an even sample."""
    arrays, step = runs.arrays, math.prod(judged.got.shape) // MOST_SAMPLED | 1
    got, truth = (each.reshape(-1)[::step] for each in (judged.got, judged.truth))
    is_large = arrays.xp.abs(truth) > judged.size
    is_exact = is_large & (got == arrays.cast(truth, arrays.precision(got)))
    return int(is_exact.sum()) >= max(ONCE_ROUNDED * int(is_large.sum()), FEW)


def _stays(runs: Runs, judged: Judged, error: Array) -> bool:
    """A small term's rounding is large beside a sum that happens to cancel, but only at one look."""
    with contextlib.suppress(Exception):  # those points may lie outside the domain
        points = map(runs.beside, range(1, FEWEST_LOOKS + 1))
        pairs = ((runs.of_kernel(each)[judged.key], runs.truth(each)[judged.key]) for each in points)
        return all(_share_of(runs, error, *pair) > STAYING for pair in pairs)
    return False


def _is_the_plain_ones(runs: Runs, judged: Judged, error: Array) -> bool:
    """Both may save a result that has saturated."""
    with contextlib.suppress(PlainFailed):
        return _share_of(runs, error, runs.in_own_precision(runs.origin)[judged.key], judged.truth) > STAYING
    return False


def _share_of(runs: Runs, error: Array, found: Array, truth: Array) -> float:
    """How much of `error` another run has too."""
    xp = runs.arrays.xp
    with runs.arrays.context():
        along = xp.real(xp.conj(error) * _gap(runs, found, truth)).sum()
        return float(along / squared(xp, error).sum())


def _gap(runs: Runs, array: Array, truth: Array) -> Array:
    gap = runs.arrays.cast(array, "float64") - truth
    return runs.arrays.xp.where(runs.arrays.xp.isfinite(gap), gap, 0)
