"""A gradient that is wrong throughout by one factor, such as its sign."""

import numpy as np

from adcheck.checking.comparing import Comparer, Reading
from adcheck.checking.ledger import Ledger, WrongEntry
from adcheck.differences.thresholds import BEYOND_DOUBT, MARGIN, MOST_COUNTED, ROUNDING_OF_VALUE, TREADS


def convict_common_factor(comparer: Comparer, readings: list[Reading], ledger: Ledger) -> bool:
    """If two directions through a gradient are off by the same factor, so is each of its entries.

    That lists a wholly wrong gradient with no further call. Returns whether it did.
    """
    if len(readings) < 2 or not comparer.is_gradient or comparer.claim.matrix is None:
        return False
    first, second = (reading.gap for reading in readings)
    ratio = float(first.measured[0] / first.claimed[0])
    error = MARGIN * float(second.error[0] + first.error[0] * abs(second.claimed[0] / first.claimed[0]))
    if not abs(ratio * second.claimed[0] - second.measured[0]) <= error:
        return False
    # The factor must be that of the convicted entry.
    convicted = ledger.wrong[0]
    if abs(ratio * convicted.got - convicted.expected) > MARGIN * convicted.uncertainty + abs(
        error * convicted.got / second.claimed[0]
    ):
        return False
    entries = np.arange(len(ledger.blur))[readings[1].entries]
    got, errors = comparer.claim.matrix[0, entries], error / np.abs(readings[1].direction)
    rtol, atol = comparer.tolerance
    is_wrong = np.abs(got * (1 - ratio)) > BEYOND_DOUBT * errors + rtol * np.abs(ratio * got) + atol
    if not ratio:  # a flat line may only be a tread of a staircase, for the entries that hardly moved
        moves = np.abs(got * readings[1].direction) * readings[1].slope.step[0]
        is_wrong &= moves >= TREADS * ROUNDING_OF_VALUE * max(comparer.probe.magnitude[0], 1)
    if 2 * np.count_nonzero(is_wrong) <= np.count_nonzero(got):
        return False
    others = np.flatnonzero(is_wrong & (entries != ledger.wrong[0].entry))
    listed = others[np.argsort(-np.abs(got[others]))[:MOST_COUNTED]]
    ledger.convict([WrongEntry(int(entries[k]), 0, got[k], ratio * got[k], errors[k]) for k in listed])
    ledger.wrong_count, ledger.is_owed[entries] = 1 + len(others), False
    ledger.is_owed[entries[np.setdiff1d(others, listed)]] = True
    ledger.is_counted = True
    return True
