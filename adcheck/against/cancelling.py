"""Where the plain version loses digits that its inputs do determine, another formula may lose more.

In a confident row, cross entropy adds what is left to 1 and takes the 1 away again. A fused one adds it to
the largest score, as `lse - x[y]` and `exp(x - lse) - 1` do, and so rounds at the size of that score.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from boltons.iterutils import chunked

from adcheck.against.blocks import Squares, pooled_rows, squared
from adcheck.against.errors import STORED
from adcheck.against.runs import Key, PlainFailed, Runs, Tensors
from adcheck.against.thresholds import ALIGNED, LARGEST_ARGUMENT, SENSITIVE, SHRUNK_BY
from adcheck.backends.arrays import Array
from adcheck.precision import EPSILONS

_SINGLE = EPSILONS["float32"]


class Cancellation:
    def __init__(self, runs: Runs, truth: Tensors, gap: Callable[[Key, Array, Array], Array]) -> None:
        self._runs, self._arrays, self._truth, self._gap = runs, runs.arrays, truth, gap
        self._derivatives = [key for key, each in truth.items() if not key[0] and math.prod(each.shape)]

    def lost(self, key: Key) -> Array:
        """For each entry, the square of the error that it may cause. It is zero in the other rows."""
        arrays, truth, draws, moved = self._arrays, self._truth[key], self._draws, self._moved
        with arrays.context():
            usual = self._squares(key, moved[key], truth) + (STORED * _SINGLE) ** 2 * self._squares(
                key, truth
            )
            if not draws:
                return 0 * usual
            lost = [self._squares(key, found[key], exact[key]) for found, exact in draws]
            means = (sum(each) / len(each) for each in chunked(lost, len(SHRUNK_BY)))
            single: Array = functools.reduce(arrays.xp.maximum, means)
            cancels = single.mean(axis=-1) > SENSITIVE**2 * usual.mean(axis=-1)
            if not cancels.any():
                return 0 * usual
            # A mean loss moves less than each of its rows does, which its derivatives show. But a derivative
            # speaks for itself: a bias's is a plain sum, whatever the scores that move the others.
            scores = [self._score(key, arrays.on_host(cancels))]
            scores += [self._score(other, np.True_) for other in (self._derivatives if key[0] else [key])]
            finer = min(EPSILONS[self._runs.precision] / _SINGLE, 1)
            # Each row hangs on one rounding, and any of them may be far out by chance.
            return (SENSITIVE * finer * max(scores)) ** 2 * pooled_rows(arrays, single, cancels)

    def of_argument(self, passed_on: float) -> float:
        """The rounding of a sum, from the epsilons that one rounding of each of its terms passes on."""
        return min(passed_on * min(passed_on, ALIGNED), LARGEST_ARGUMENT) * EPSILONS[self._runs.precision]

    @functools.cached_property
    def passed_on(self) -> dict[Key, np.ndarray]:
        """For the rows of each derivative, the epsilons by which one rounding of the inputs moves them."""
        moved = self._moved
        with self._arrays.context():
            return {
                key: np.maximum(self._shares(key, moved, np.True_), self._usual_share(key)) / _SINGLE
                for key in self._derivatives
            }

    def _usual_share(self, key: Key) -> float:
        """Of an entry. A probability near 1 hardly moves, and so hides how far the rest of its row does."""
        parts = self._squares(key, self._moved[key], self._truth[key]), self._squares(key, self._truth[key])
        errors, truths = map(self._arrays.on_host, parts)
        return math.sqrt(np.median(errors[truths > 0] / truths[truths > 0])) if truths.any() else 0.0

    def _score(self, key: Key, rows: np.ndarray | np.bool_) -> float:
        """The size of an exponential's argument. Rounding the inputs shows an offset, and scaling a sum."""
        by_rounding = np.median(self._shares(key, self._moved, rows)) / (STORED * _SINGLE)
        by_scaling = np.median(self._shares(key, self._draws[0][1], rows)) / SHRUNK_BY[0]
        return min(float(max(by_rounding, by_scaling)), LARGEST_ARGUMENT)

    @functools.cached_property
    def _moved(self) -> Tensors:
        return self._runs.with_inputs_moved(self._runs.origin)

    @functools.cached_property
    def _draws(self) -> list[tuple[Tensors, Tensors]]:
        """The plain version in single precision and the truth, at points that round otherwise."""
        runs = self._runs
        # Single precision may lose all of a row that double keeps, and show its size only at half the scores.
        bases = (0, 0.5) if runs.precision == "float64" else (0,)
        shares = [base + share for base in bases for share in SHRUNK_BY]
        try:
            return [(runs.in_single(point), runs.truth(point)) for point in map(runs.shrunk, shares)]
        except PlainFailed:
            return []  # those points lie outside its domain

    def _squares(self, key: Key, array: Array, truth: Array = 0) -> Array:
        return squared(self._arrays.xp, self._gap(key, array, truth))

    def _shares(self, key: Key, moved: Tensors, rows: np.ndarray | np.bool_) -> np.ndarray:
        """How far these rows have moved, beside their size."""
        parts = self._squares(key, moved[key], self._truth[key]), self._squares(key, self._truth[key])
        errors, truths = (Squares(self._arrays, each).means.rows for each in parts)
        counted = rows & (truths > 0)
        return np.sqrt(errors[counted] / truths[counted]) if counted.any() else np.zeros(1)
