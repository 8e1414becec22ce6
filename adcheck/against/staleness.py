"""Later calls with other values, as after a step of the optimizer. One point alone shows no stale cache.

An input is halved, and it is reversed. A kernel may rely on what either one spoils, as on a sum of 1 or on
an order, but each keeps what the other spoils.
"""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from adcheck.against.blocks import squared
from adcheck.against.judging import GRAVEST, Judge, Judged
from adcheck.against.points import turned_round
from adcheck.against.resolving import share_off
from adcheck.against.runs import Key, Runs, Tensors
from adcheck.against.thresholds import CONVICTED, STALE
from adcheck.backends.arrays import Array
from adcheck.backends.later_calls import changed_later
from adcheck_engine.extend import may_hold_arrays


class Stale(NamedTuple):
    input: str  # that was changed
    judged: Judged  # at the given point
    is_kept: bool  # the tensor stayed as it was, and did not merely go wrong


def stale_result(runs: Runs, judged: Sequence[Judged]) -> Stale | None:
    # One that is mostly rounding may well stay so.
    resolved = [each for each in judged if share_off(each.glance) < runs.material]
    free = changed_later(runs.problem.function, runs.inputs)
    if not (resolved and free):
        return None
    # Most kernels are cleared by one call with every change at once.
    with contextlib.suppress(Exception):  # that point may lie outside the domain
        changed = {k: _halved(runs, _reversed(runs, k)) for k in free}
        if not _Later(runs, changed).off(resolved):
            return None
    found = [stale for k in free for stale in _stale_in(runs, resolved, k)]
    return max(found, key=lambda each: each.is_kept, default=None)


def _halved(runs: Runs, array: Array) -> Array:
    """That is exact. Any other factor could round two entries into a tie."""
    with runs.arrays.context():
        return runs.arrays.cast(array / 2, runs.arrays.precision(array))


def _reversed(runs: Runs, position: int) -> Array:
    """Or as it is, if it may not be."""
    given = runs.origin.primals[position]
    with runs.arrays.context():
        turned = turned_round(runs.arrays, given, runs.inputs[position])
    return given if turned is None else turned


def _stale_in(runs: Runs, resolved: Sequence[Judged], position: int) -> Iterator[Stale]:
    name, times_wrong = runs.inputs[position].name, Counter[Key]()
    changes = _halved(runs, runs.origin.primals[position]), _reversed(runs, position)
    for later in (_Later(runs, {position: each}) for each in changes):
        with contextlib.suppress(Exception):  # that point may lie outside the domain
            wrong = later.convicted(later.off(resolved))
            times_wrong.update(each.key for each in wrong)
            yield from [Stale(name, each, True) for each in wrong if later.has_kept(each)]
    # Without an array to keep anything in, it is merely meant for a narrower range.
    if may_hold_arrays(runs.problem.function):
        yield from [Stale(name, each, False) for each in resolved if times_wrong[each.key] == len(changes)]


class _Later:
    """One such call. Its methods take the tensors as they were judged at the given point."""

    def __init__(self, runs: Runs, changed: dict[int, Array]) -> None:
        primals = [changed.get(k, each) for k, each in enumerate(runs.origin.primals)]
        self._runs, self._arrays = runs.at(runs.origin._replace(primals=primals)), runs.arrays

    @functools.cached_property
    def _truth(self) -> Tensors:
        return self._runs.truth(self._runs.origin)

    def off(self, tensors: Sequence[Judged]) -> list[Judged]:
        """Those whose error is now one that no rounding made before."""
        return [each for each in tensors if self._is_off(each)]

    def _is_off(self, before: Judged) -> bool:
        seen, truth = before.glance, self._truth[before.key]
        size = max(seen.truth, self._mean_square(before, truth))
        least = max(STALE**2 * (seen.error + seen.noise + seen.stored), self._runs.material**2 * size)
        return self._mean_square(before, self._runs.first[before.key], truth) > least

    def has_kept(self, before: Judged) -> bool:
        """Up to its rounding, since sums need not run in the same order twice."""
        moved = self._mean_square(before, self._runs.first[before.key], before.got)
        return moved <= before.glance.error + before.glance.stored

    def convicted(self, tensors: Sequence[Judged]) -> list[Judged]:
        """Beyond doubt, since the user did not choose this point, and it may be ill conditioned."""
        if not tensors:
            return []
        judge = Judge(self._runs)
        judge.look_once()
        found = judge.conclude([each.key for each in tensors])
        keys = {each.key for each in found if each.fault in GRAVEST and each.excess > CONVICTED}
        return [each for each in tensors if each.key in keys]

    def _mean_square(self, before: Judged, array: Array, other: Array = 0) -> float:
        """Of their gap where that is finite, in the units of `before`."""
        xp = self._arrays.xp
        with self._arrays.context():
            gap = (self._arrays.cast(array, "float64") - other) / before.scale
            return float(squared(xp, xp.where(xp.isfinite(gap), gap, 0)).mean())
