"""From a ledger to a verdict. Nothing else may say that finite differences confirm a claim."""

from typing import NamedTuple

import numpy as np

from adcheck.checking.ledger import Ledger, Tolerance
from adcheck.differences.thresholds import RESOLVED
from adcheck.differences.vectors import Vector, typical
from adcheck.results import Reason, Status


class Verdict(NamedTuple):
    status: Status
    reason: Reason = ""
    resolution: float | None = None  # the relative error that could hide in a typical entry
    unresolved: int = 0  # entries in which an error of 1% could hide


def decide(ledger: Ledger, value: Vector, tolerance: Tolerance) -> Verdict:
    """`value` is the function's, at the point."""
    if ledger.wrong or ledger.nonlinearity:
        return Verdict("fail", "not linear" if ledger.nonlinearity else "wrong entries")
    if np.isnan(value).any() or not np.isfinite(value).any():
        return Verdict("inconclusive", "not finite")
    if ledger.is_random:
        return Verdict("inconclusive", "random")
    if ledger.doubts:
        return Verdict("inconclusive", "random" if ledger.scatter else ledger.doubts[min(ledger.doubts)])
    if ledger.is_owed.any():
        return Verdict("inconclusive", "out of budget")

    # Which entries count depends on the claim alone, so more noise can never make a verdict greener.
    significant = ledger.is_significant
    tolerated = tolerance.rtol + np.where(ledger.sizes > 0, tolerance.atol / ledger.sizes, 0)
    if not typical((ledger.blur - tolerated)[significant]) <= RESOLVED:
        return Verdict(
            "inconclusive", "random" if ledger.scatter else "noise", typical(ledger.blur[significant])
        )

    # What the tolerance lets through could hide as well as what the noise does.
    hidden = np.maximum(ledger.blur, tolerated)
    is_resolved = np.maximum(ledger.faint_blur, tolerated) <= max(RESOLVED, 2 * tolerance.rtol)
    seen = max((hidden[entry] for entry in ledger.acquitted if significant[entry]), default=0)
    typical_entry = max(typical(hidden[significant]), typical(hidden[is_resolved & (ledger.sizes > 0)]))
    resolution = max(typical_entry, min(seen, RESOLVED), ledger.departure)
    return Verdict("pass", "", float(resolution), int(np.count_nonzero(~is_resolved)))
