"""A value that stays as it was when an input changes, as with a weight that the forward has cached.

Finite differences would show that. Beside a plain version, one point alone does not.
"""

import contextlib
from collections.abc import Sequence

from adcheck.against.blocks import squared_gap
from adcheck.against.judging import Judged
from adcheck.against.resolving import share_off
from adcheck.against.runs import Runs
from adcheck.against.thresholds import STALE
from adcheck.backends.later_calls import LATER_FACTOR, changed_later
from adcheck.problem import BrokenCondition


def refuse_stale_values(runs: Runs, judged: Sequence[Judged]) -> None:
    # One that is mostly rounding may well stay so.
    values = [each for each in judged if each.key[0] and share_off(each.glance) < runs.material]
    for position in changed_later(runs.problem.function, runs.inputs):
        is_stale = False
        with contextlib.suppress(Exception):  # that point may lie outside the domain
            is_stale = _is_stale(runs, values, position)
        if is_stale:
            raise BrokenCondition(
                f"in a later call with other values of {runs.inputs[position].name}, the value stays as it "
                "was, though that of `against` does not. Keep nothing from an earlier call"
            )


def _is_stale(runs: Runs, values: Sequence[Judged], position: int) -> bool:
    arrays, primals = runs.arrays, list(runs.origin.primals)
    with arrays.context():
        primals[position] = arrays.cast(LATER_FACTOR * primals[position], arrays.precision(primals[position]))
    got = runs.of_kernel(later := runs.origin._replace(primals=primals))
    with arrays.context():
        kept = [each for each in values if (got[each.key] == each.got).all()]
    truth = runs.truth(later) if kept else {}
    with arrays.context():
        return any(
            float(squared_gap(arrays, got[each.key], truth[each.key]).mean()) / each.scale**2
            > _least(each, runs)
            for each in kept
        )


def _least(judged: Judged, runs: Runs) -> float:
    """The mean square of an error that no rounding could make."""
    seen = judged.glance
    return max(STALE**2 * (seen.error + seen.noise + seen.stored), runs.material**2 * seen.truth)
