"""From a ledger to a verdict. Nothing else may say `pass`."""

from typing import NamedTuple

import numpy as np

from adcheck.checking.ledger import Ledger, Tolerance
from adcheck.differences.thresholds import RESOLVED, SIGNIFICANT
from adcheck.differences.vectors import Vector, typical
from adcheck.results import Reason, Status


class Verdict(NamedTuple):
    status: Status
    reason: Reason = ""
    resolution: float | None = None  # the relative error that could hide in a typical entry
    unresolved: int = 0  # entries in which an error of 1% could hide


def decide(ledger: Ledger, value: Vector, tolerance: Tolerance) -> Verdict:
    """`value` is the function's, at the point."""
    if ledger.nonlinearity:
        return Verdict("fail", "not linear")
    if ledger.wrong:
        return Verdict("fail", "wrong entries")
    if np.isnan(value).any() or not np.isfinite(value).any():
        return Verdict("inconclusive", "not finite")
    if ledger.doubts:
        return Verdict("inconclusive", "random" if ledger.scatter else ledger.doubts[min(ledger.doubts)])
    if ledger.is_owed.any():
        return Verdict("inconclusive", "random" if ledger.scatter else "out of budget")

    # Which entries count depends on the claim alone, so more noise can never make a verdict greener.
    significant = ledger.effects >= SIGNIFICANT * ledger.effects.max()
    tolerated = tolerance.rtol + (tolerance.atol / ledger.sizes if tolerance.atol else 0 * ledger.sizes)
    wanted = max(RESOLVED, 2 * tolerance.rtol)
    blur = typical(ledger.blur[significant])
    if not typical((ledger.blur - tolerated)[significant]) <= RESOLVED:
        return Verdict("inconclusive", "random" if ledger.scatter else "noise", blur)

    hidden = np.maximum(ledger.faint_blur, np.where(ledger.sizes > 0, tolerated, 0))
    resolved = np.maximum(ledger.blur, tolerated)[(hidden <= wanted) & (ledger.sizes > 0)]
    allowed = typical(tolerated[significant & (ledger.sizes > 0)])
    seen = ledger.blur[[entry for entry in ledger.acquitted if significant[entry]]].max(initial=0)
    resolution = max(
        blur, allowed, min(seen, RESOLVED), typical(resolved), ledger.shown_error, tolerance.rtol
    )
    return Verdict("pass", "", resolution, int(np.count_nonzero(~(hidden <= wanted))))
