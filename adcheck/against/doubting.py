"""Material errors that only the rounding of exact numbers explains, and so no pass may hide.

The noise moves every input and saved result by one rounding, since a right kernel may round any of them.
That is reason enough not to convict. But a kernel is given exact inputs, and need not lose what that costs.
To pass, it must lose little more than the plain version really does, or than reading its own output makes.
"""

import contextlib
import functools
import math
from collections.abc import Sequence

from adcheck.against.blocks import squared
from adcheck.against.cancelling import Cancellation
from adcheck.against.errors import STORED
from adcheck.against.judging import GRAVEST, Judged
from adcheck.against.resolving import share_off
from adcheck.against.runs import Key, PlainFailed, Runs, Tensors
from adcheck.against.strays import stray_entries
from adcheck.against.thresholds import BY_SEED, CLEAR, EXTRA_DRAWS, FEW, LIKE_PLAIN, MOST_POOLED
from adcheck.backends.arrays import Array
from adcheck.precision import EPSILONS


def with_doubts(runs: Runs, judged: Sequence[Judged]) -> list[Judged]:
    """The same tensors, of which some may now be undecided."""
    if not runs.is_half or any(each.fault in ("not finite", "undefined") for each in judged):
        return list(judged)
    if failed := [each for each in judged if each.fault in GRAVEST]:
        # A slight error that the plain version makes too is a rounding. A large one may be a wrong branch.
        sample = _Sample(runs)
        is_shared = all(
            share_off(each.glance) < runs.material and sample.is_shared(each.key) for each in failed
        )
        return [each._replace(fault="undecided") if is_shared and each.fault else each for each in judged]
    if any(_may_be_material(each, runs) for each in judged):
        samples = [_Sample(each) for each in (runs, *runs.reseeded)]
        judged = [_doubted(each, samples, runs) if _may_be_material(each, runs) else each for each in judged]
    return [each if each.fault else _with_strays(each, runs) for each in judged]


def _with_strays(judged: Judged, runs: Runs) -> Judged:
    strays = stray_entries(runs, judged)
    return judged if strays is None else judged._replace(fault="undecided", strays=strays)


def _material(judged: Judged, runs: Runs) -> float:
    return runs.steady_material if judged.stays else runs.material


def _may_be_material(judged: Judged, runs: Runs) -> bool:
    seen, least = judged.glance, _material(judged, runs) / BY_SEED
    return not judged.fault and seen.error > max(CLEAR.whole**2 * seen.stored, least**2 * seen.truth)


def _doubted(judged: Judged, samples: Sequence["_Sample"], runs: Runs) -> Judged:
    key, seen, share = judged.key, judged.glance, _material(judged, runs)
    entries = math.prod(judged.got.shape)
    samples = samples[:1] if key[0] or entries > MOST_POOLED else samples
    # So few numbers may be small by chance, and then any rounding is a large share of them.
    if len(samples) * entries < FEW and not judged.stays:
        return judged
    truth = sum(each.mean_square(each.truth[key]) for each in samples)
    error = sum(each.error(key, each.runs.first) for each in samples)
    if error <= share**2 * truth:
        return judged
    # The cheapest first.
    for loss in (_Sample.of_plain, _Sample.of_cancellation, _Sample.of_output):
        lost = sum(loss(each, key) for each in samples)
        # A kernel with that rounding loses about as much. A far smaller error that stays has another cause.
        is_like = error <= LIKE_PLAIN**2 * lost and not (judged.stays and lost > LIKE_PLAIN**2 * error)
        if is_like or (lost >= truth and not judged.stays):
            return judged
    return judged._replace(fault="undecided", glance=seen._replace(error=error / truth * seen.truth))


class _Sample:
    """One seed. Each `of_` gives the mean square of the errors that one cause makes."""

    def __init__(self, runs: Runs) -> None:
        self.runs, self._arrays, self._xp = runs, runs.arrays, runs.arrays.xp

    @functools.cached_property
    def truth(self) -> Tensors:
        return self.runs.truth(self.runs.origin)

    def mean_square(self, array: Array) -> float:
        with self._arrays.context():
            return float(squared(self._xp, self._gap(array, 0)).mean())

    def error(self, key: Key, found: Tensors) -> float:
        with self._arrays.context():
            return self.mean_square(self._gap(found[key], self.truth[key]))

    @functools.cached_property
    def _own(self) -> Tensors:
        """The plain version in the kernel's precision, if it runs in that."""
        with contextlib.suppress(PlainFailed):
            return self.runs.in_own_precision(self.runs.origin)
        return {}

    def is_shared(self, key: Key) -> bool:
        """Whether the kernel gives just what the plain version does, as that is run."""
        own = self._own
        with self._arrays.context():
            return key in own and bool((self.runs.first[key] == own[key]).all())

    def of_plain(self, key: Key) -> float:
        """A loss that begins in the plain version's forward counts as far as the kernel's value has it."""
        if not (own := self._own):
            return 0.0
        values = [each for each in own if each[0] and math.prod(own[each].shape)]
        stored = (STORED * EPSILONS[self.runs.precision]) ** 2
        shown = sum(
            self.error(each, self.runs.first) + stored * self.mean_square(self.truth[each]) for each in values
        )
        lost = sum(self.error(each, own) for each in values)
        return self.error(key, own) * (min(LIKE_PLAIN**2 * shown / lost, 1) if lost else 1)

    def of_cancellation(self, key: Key) -> float:
        squares = Cancellation(self.runs, self.truth, lambda _, *pair: self._gap(*pair)).lost(key)
        with self._arrays.context():
            return float(squares.mean()) / LIKE_PLAIN**2  # it has a margin of its own

    def of_output(self, key: Key) -> float:
        if key[0] or not self.runs.plain.rounds_saved_results:
            return 0.0
        draws = (self.runs.reading_output(self.truth) for _ in range(EXTRA_DRAWS))
        return sum(self.error(key, each) for each in draws) / EXTRA_DRAWS

    def _gap(self, array: Array, truth: Array) -> Array:
        gap = self._arrays.cast(array, "float64") - truth
        return self._xp.where(self._xp.isfinite(gap), gap, 0)
