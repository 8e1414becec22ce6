"""Further runs of the plain version, which widen or narrow what a kernel's roundings may explain."""

import functools
import math
from collections.abc import Callable

import numpy as np

from adcheck.against.blocks import Squares, squared
from adcheck.against.cancelling import Cancellation
from adcheck.against.errors import Glance
from adcheck.against.runs import Key, PlainFailed, Point, Runs, Tensors
from adcheck.against.tally import Excess, Tally
from adcheck.against.thresholds import (
    EXTRA_DRAWS,
    LIKE_PLAIN,
    OTHER_FORMULA,
    ROW_DRAWS,
    ROW_ROUNDING,
    SENSITIVE,
    UNMODELLED,
)
from adcheck.backends.arrays import Array
from adcheck.precision import EPSILONS


class Allowances:
    def __init__(self, runs: Runs, truth: Tensors, gap: Callable[[Key, Array, Array], Array]) -> None:
        """`gap` gives a tensor's distance from the truth, in the units of its tally."""
        self.runs, self.arrays, self.xp = runs, runs.arrays, runs.arrays.xp
        self.truth, self._gap = truth, gap
        self._cancellation = Cancellation(runs, truth, gap)
        self._allowed_for: set[Key] = set()
        self._cancelled: set[Key] = set()
        self._hanging: set[Key] = set()  # allowed for the one number that each row hangs on
        self._of_rows: dict[Key, float] = {}

    def excess(self, tally: Tally) -> Excess:
        with self.arrays.context():
            return tally.excess

    def allow_for_saved_results(self, key: Key, tally: Tally) -> None:
        """Before a conviction, since their roundings may stay. Half precision's noise has their scatter."""
        runs = self.runs
        self.allow_for_cancellation(key, tally)
        if key not in self._allowed_for and self._would_convict(tally):
            self._allowed_for.add(key)
            if runs.is_half:
                self._allow_for_rounded(key, tally)
            elif not key[0]:
                self._allow_for_recomputed(key, tally)
        may_hang = not key[0] and runs.plain.rounds_saved_results and key not in self._hanging
        if may_hang and self.excess(tally).worst > 1:
            self._hanging.add(key)
            squares = self._of_each_row(key)
            with self.arrays.context():
                tally.allow_for_rows(squares, runs.material)

    def allow_for_cancellation(self, key: Key, tally: Tally) -> None:
        """Before a conviction, in any precision, since a kernel in half precision computes in single."""
        excess = self.excess(tally)
        if key not in self._cancelled and max(excess.worst, excess.unexcused) > 1:
            self._cancelled.add(key)
            squares = self._cancellation.lost(key)
            with self.arrays.context():
                tally.allow_for_cancellation(squares)

    def _would_convict(self, tally: Tally) -> bool:
        excess = self.excess(tally)
        return (excess.persistent if self.runs.is_half else excess.worst) > 1

    def _allow_for_rounded(self, key: Key, tally: Tally) -> None:
        runs = self.runs
        squares = self._mean_square(key, runs.unmoved, runs.origin, tally.add_unmoved)
        squares = self._with_rows(key, tally, squares)
        single = runs.unrounded(runs.origin)[key]
        with self.arrays.context():
            tally.allow_for(
                squares, squared(self.xp, OTHER_FORMULA * self._gap(key, single, self.truth[key]))
            )

    def _of_each_row(self, key: Key) -> Array:
        """What the rounding of one number makes in the row that hangs on it, for cotangents of any signs.

        Here that number is a sum, which may be small by chance. A kernel rounds each of its terms.
        """
        runs, total = self.runs, 0
        most = ROW_ROUNDING * EPSILONS[runs.precision] * (1 if runs.is_half else OTHER_FORMULA)
        for _ in range(EXTRA_DRAWS):
            point = runs.with_other_signs()
            moved, exact = runs.with_rows_moved(point, most)[key], runs.unrounded(point)[key]
            with self.arrays.context():
                total = total + squared(self.xp, self._gap(key, moved, exact)) / EXTRA_DRAWS
        return total

    def _allow_for_recomputed(self, key: Key, tally: Tally) -> None:
        """A backward in fine precision may compute a result anew, as exp(s - lse).

        Each row is then off by the rounding of its argument, which in the plain version cancels.
        """
        runs, shares = self.runs, self._cancellation.passed_on
        # An exponential turns an error in its argument into the same share of its result.
        usual = max(float(np.median(rows)) for rows in shares.values())
        moved = functools.partial(runs.with_rows_moved, most=self._cancellation.of_argument(usual))
        squares = self._mean_square(key, moved, runs.origin)
        # The plain version may also read that result in a product, where it cannot be moved.
        share = self._cancellation.of_argument(min(usual, float(shares[key].max()))) / 2
        with self.arrays.context():
            in_product = squared(self.xp, share * self._gap(key, self.truth[key], 0))
            tally.allow_for(self.xp.maximum(squares, in_product), 0 * squares)

    def draw_more_noise(self, tallies: dict[Key, Tally], worst: dict[Key, Point]) -> None:
        """Before any conviction, since all of the noise so far may have come from one lucky rounding."""
        for key, tally in tallies.items():
            self.allow_for_saved_results(key, tally)
            persistent, scatter, *_ = self.excess(tally)
            if scatter > 1 >= persistent:
                squares = self._with_rows(key, tally, self._mean_square(key, self.runs.noisy, worst[key]))
                with self.arrays.context():
                    tally.use_noise(self.xp.maximum(tally.noise, squares))

    def _with_rows(self, key: Key, tally: Tally, squares: Array) -> Array:
        """Adds the rounding of whole rows, where offsets make it the larger part and most rows show it."""
        runs = self.runs
        if key[0] or not (runs.is_half and runs.plain.rounds_saved_results):
            return squares
        self._of_rows = self._of_rows or self._rounding_of_rows()
        with self.arrays.context():
            usual, shown = self._of_rows[key], np.median(Squares(self.arrays, tally.error).means.rows)
            is_shown = min(usual, shown * SENSITIVE**2) > LIKE_PLAIN * float(squares.mean())
            # Each row is then one sample, and any of them may be far out by chance.
            return squares + SENSITIVE**2 * usual if is_shown else squares

    def _rounding_of_rows(self) -> dict[Key, float]:
        """The mean square that it makes in each derivative."""
        means = {key: 0.0 for key, truth in self.truth.items() if not key[0] and math.prod(truth.shape)}
        for _ in range(ROW_DRAWS):
            found = self.runs.with_rows_moved(self.runs.origin, ROW_ROUNDING * EPSILONS[self.runs.precision])
            with self.arrays.context():
                for key in means:
                    error = self._gap(key, found[key], self.truth[key])
                    means[key] += float(squared(self.xp, error).mean()) / ROW_DRAWS
        return means

    def allow_for_plain(self, key: Key, tally: Tally) -> None:
        """The plain version in half precision also rounds its gradients on the way, and a kernel may too."""
        persistent, scatter, *_ = self.excess(tally)
        if not scatter > 1 >= persistent:
            return
        try:
            own = self.runs.in_own_precision(self.runs.origin)[key]
        except PlainFailed:
            return
        with self.arrays.context():
            error = squared(self.xp, self._gap(key, own, self.truth[key]))
            if error.mean() <= LIKE_PLAIN**2 * tally.noise.mean():
                tally.use_noise(self.xp.maximum(tally.noise, error))

    def _mean_square(
        self,
        key: Key,
        run: Callable[[Point], Tensors],
        point: Point,
        on_error: Callable[[Array], None] = lambda error: None,
    ) -> Array:
        truth, total = (self.truth if point is self.runs.origin else self.runs.truth(point))[key], 0
        for _ in range(EXTRA_DRAWS):
            found = run(point)[key]
            with self.arrays.context():
                on_error(error := self._gap(key, found, truth))
                total = total + squared(self.xp, error) / EXTRA_DRAWS
        return total

    def discount_sensitivity(
        self, tallies: dict[Key, Tally], seen: dict[Key, Glance], worst: dict[Key, Point]
    ) -> None:
        """Offset inputs and kinks make noise enough to hide a sum in low precision.

        But a kernel that passes a rounding of its inputs on does so in each tensor that is sensitive to it.
        So that noise counts for one tensor only as far as some other shows it.
        """
        runs = self.runs
        sensitive = {key: each for key, each in seen.items() if each.noise > SENSITIVE**2 * each.stored}
        shown = {
            key: max(each.error - SENSITIVE**2 * each.stored, 0) / each.noise
            for key, each in sensitive.items()
        }
        if not (runs.is_half and runs.plain.rounds_saved_results) or len(sensitive) < 2:
            return
        for key in [key for key in tallies if shown.get(key) and not key[0]]:
            others = max(share for other, share in shown.items() if other != key)
            credit = max(SENSITIVE**2 * others, sensitive[key].stored / sensitive[key].noise)
            if credit < min(shown[key], 1):
                squares = self._with_rows(
                    key, tallies[key], self._mean_square(key, runs.with_exact_inputs, worst[key])
                )
                with self.arrays.context():
                    tallies[key].use_noise(UNMODELLED * squares + credit * tallies[key].noise)
