"""A claimed Jacobian, and how far it lies from a measured slope."""

import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from adcheck.differences import thresholds
from adcheck.differences.probe import Probe, Space, hints_at_a_length
from adcheck.differences.slopes import Slope
from adcheck.differences.thresholds import MARGIN
from adcheck.differences.vectors import Index, Vector, norm, random_weights, typical
from adcheck.precision import SINGLE_EPSILON, is_double

# The widest range of weights that a cotangent can hold, in double, single and half precision.
_WEIGHT_RANGES = (1e100, 1e18, 300.0)


class LinearMap(NamedTuple):
    """The claimed Jacobian, through one or both of its products."""

    pull: Callable[[Vector], Vector] | None = None
    push: Callable[[Vector], Vector] | None = None


class Band(NamedTuple):
    """Outputs that share one pullback, and its result."""

    weights: Vector
    gradient: Vector


class Gap(NamedTuple):
    """The claim beside a slope, in each output or else in the weighted sum of each band of outputs."""

    claimed: Vector
    measured: Vector
    excess: Vector  # how far the claim lies from the slope, or from the range of slopes at a kink
    error: Vector
    bands: Sequence[Band] = ()

    @property
    def strength(self) -> Vector:
        """In error bars. A claim that is not finite is infinitely far off."""
        strength = self.excess / self.error
        return np.where(np.isnan(self.excess), np.inf, np.where(np.isnan(strength), 0, strength))

    def in_each_output(self, values: Vector) -> Vector:
        """What a size in each sum comes to in one output, should it all lie there."""
        if not self.bands:
            return values
        weights = np.abs([band.weights for band in self.bands])
        return np.where(weights > 0, values[:, None] / weights, 0).max(0)


def weightings(
    noise: Vector, outputs: Space, rng: np.random.Generator, apart: Vector | bool = False
) -> list[Vector]:
    """Random cotangents that weigh each output by its noise, so that a loud one does not bury a quiet one.

    One holds as wide a range as its precision allows. Outputs with infinite noise are in none, and those
    that are `apart` share none with the others.
    """
    widest = _WEIGHT_RANGES[int(np.searchsorted([1e-10, 1e-5], outputs.epsilon))]
    usable, logs = np.isfinite(noise), np.log(noise)
    levels = np.floor((logs[usable].max(initial=-np.inf) - logs) / np.log(widest))
    kinds = np.where(usable, 2 * levels + apart, -1)
    found = []
    for kind in np.unique(kinds[usable]) if kinds.any() else [0]:
        members = kinds == kind
        middle = (logs[members].min() + logs[members].max()) / 2
        weights = np.where(members, np.exp(middle - logs), 0) * random_weights(rng, len(noise))
        found.append(outputs.rounded(weights, slice(None)))
    return found or [np.zeros(len(noise))]


class Claim:
    """`leaves` are the inputs' edges among the coordinates.

    `epsilon` is that of the numbers that it returns, and `rounding` the coarsest that it may compute with.
    """

    def __init__(
        self,
        linear: LinearMap,
        probe: Probe,
        outputs: Space,
        leaves: Sequence[int],
        epsilon: float,
        rounding: float,
        rng: np.random.Generator,
        most_products: int = thresholds.MOST_PRODUCTS,
        known_columns: dict[int, Vector] | None = None,
    ) -> None:
        self.linear, self.probe, self.outputs, self.epsilon, self.rng = linear, probe, outputs, epsilon, rng
        self.rounding, self._given = rounding, linear
        self.leaves, self.shape = leaves, (len(probe.value), len(probe.point))
        self.live = np.ones(self.shape[0], bool) if probe.ignored is None else ~probe.ignored
        self.matrix = self._whole(most_products, known_columns or {})
        self._sample: dict[int, Vector] = {}  # some columns, where nothing else tells the entries' sizes
        self.seconds_a_column = math.inf  # the least that one of them took
        if self.matrix is None and linear.pull is None:
            for start, stop in pairwise(leaves):
                picks = rng.choice(stop - start, min(stop - start, thresholds.SAMPLED_COLUMNS), replace=False)
                for entry in (start + picks).tolist():
                    started = time.perf_counter()
                    self._sample[entry] = self.column(entry)
                    self.seconds_a_column = min(self.seconds_a_column, time.perf_counter() - started)
        self.sizes = self.column_sizes(np.ones(self.shape[0]))
        self.residues = self._residues()
        if self.residues.any():
            # A matrix shows where real entries only happened to cancel under one cotangent.
            is_real = (self.matrix is not None) & (self.sizes > thresholds.DISTINCT * self.residues)
            self._count_as_zero((self.residues > 0) & ~is_real)

    def _residues(self) -> Vector:
        """The rounding left in entries whose terms cancel, as those of a bias on attention's keys do.

        A small entry that is meant stays the same when the cotangent's last bits change.
        """
        pull, sizes = self.linear.pull, np.nan_to_num(self.sizes, posinf=0)
        is_tiny = (sizes > 0) & (sizes <= thresholds.COARSE * self.probe.epsilon * sizes.max())
        if not (pull and is_tiny.any() and is_double(self.probe.epsilon)):
            return np.zeros(len(sizes))
        seed = random_weights(np.random.default_rng(0), self.shape[0]) * self.live
        samples = np.array(
            [pull(k * seed) / k for k in 1 + np.array(thresholds.NUDGES) * SINGLE_EPSILON * thresholds.RATIO]
        )
        largest = np.abs(samples).max(0)
        return np.where(is_tiny & (np.ptp(samples, 0) > thresholds.RESOLVED * largest), largest, 0)

    def _count_as_zero(self, is_residue: Vector) -> None:
        pull, push = self.linear
        assert pull
        self.linear = LinearMap(
            lambda seed: np.where(is_residue, 0, pull(seed)),
            (lambda seed: push(np.where(is_residue, 0, seed))) if push else None,
        )
        self.sizes = np.where(is_residue, 0, self.sizes)
        if self.matrix is not None:
            self.matrix = np.where(is_residue, 0, self.matrix)

    @property
    def is_sampled(self) -> bool:
        return bool(self._sample)

    @property
    def is_worth_building(self) -> bool:
        """Whether the whole matrix is affordable, and would show more of a function that is not exact."""
        rows, columns = self.shape
        if self.matrix is not None or rows * columns > thresholds.MOST_ENTRIES:
            return False
        if self.is_sampled:
            return columns <= thresholds.MANY
        # A pullback adds up the noise of all the outputs, which buries a small entry in one of them.
        return self.probe.is_noisy and not self.linear.push and rows <= columns + thresholds.MANY

    @property
    def may_hide_faint_entries(self) -> bool:
        """Outputs that lie far apart tend to share inputs, which are then negligible in the large ones."""
        sizes = self.probe.magnitude[hints_at_a_length(self.probe.magnitude)]
        is_small = self.matrix is None and max(self.shape) <= thresholds.MOST_FREE_COLUMNS
        return is_small and bool(
            (sizes * thresholds.RESOLVED < thresholds.NEGLIGIBLE * sizes.max(initial=0)).any()
        )

    def built_whole(self) -> "Claim":
        """The same claim with its matrix, however many products that takes."""
        parts = self._given, self.probe, self.outputs, self.leaves, self.epsilon, self.rounding, self.rng
        return Claim(*parts, max(self.shape), self._sample)

    def _whole(self, most_products: int, known: dict[int, Vector]) -> np.ndarray | None:
        (pull, push), (rows, columns) = self.linear, self.shape
        if pull and rows == 1:
            return self.row(0)[None]
        if rows * columns > thresholds.MOST_ENTRIES:
            return None
        if push and columns <= (thresholds.MOST_FREE_COLUMNS if pull else most_products):
            return np.array(
                [known[each] if each in known else self.column(each) for each in range(columns)]
            ).T
        if pull and rows <= most_products:
            return np.array([self.row(output) for output in range(rows)])
        return None

    def _seed(self, space: Space, place: int) -> Vector:
        seed = np.zeros(space.size)
        seed[place] = space.rounded(random_weights(self.rng, 1), np.array([place]))[0]
        return seed

    def row(self, output: int, linear: LinearMap | None = None) -> Vector:
        pull, seed = (linear or self.linear).pull, self._seed(self.outputs, output)
        assert pull
        return pull(seed) / seed[output] if self.live[output] else np.zeros(self.shape[1])

    def column(self, entry: int, linear: LinearMap | None = None) -> Vector:
        push, seed = (linear or self.linear).push, self._seed(self.probe.space, entry)
        assert push
        return np.where(self.live, push(seed) / seed[entry], 0)

    def entries_of(self, linear: LinearMap, entry: int, outputs: np.ndarray) -> Vector:
        """Part of a column of the same claim at another point."""
        if linear.push:
            return self.column(entry, linear)[outputs]
        return np.array([self.row(output, linear)[entry] for output in outputs])

    def column_sizes(self, units: Vector, entries: Index = slice(None)) -> Vector:
        """About the largest entry of each column, with each output measured in its unit."""
        if self.matrix is not None:
            return (np.abs(self.matrix[:, entries]) / units[:, None]).max(0)
        if self.linear.pull:
            sizes = [
                np.abs(band.gradient[entries]) / typical(np.abs(band.weights * units)[band.weights != 0])
                for band in self._bands(units)
            ]
            return np.max(sizes, 0)
        sampled = {entry: float((np.abs(column) / units).max()) for entry, column in self._sample.items()}
        guesses = np.zeros(self.shape[1])
        for start, stop in pairwise(self.leaves):
            sizes_here = np.array([size for entry, size in sampled.items() if start <= entry < stop])
            guesses[start:stop] = typical(sizes_here[sizes_here > 0])
        guesses[list(sampled)] = list(sampled.values())
        return guesses[entries]

    def signature(self, entries: np.ndarray) -> Vector:
        """A number for each column that changes whenever the column does, and the same at every point."""
        weights = random_weights(np.random.default_rng(0), self.shape[0]) * self.live
        if self.matrix is not None:
            return weights @ self.matrix[:, entries]
        if self.linear.pull:
            return self.linear.pull(self.outputs.rounded(weights, slice(None)))[entries]
        return np.array([weights @ self.column(entry) for entry in entries])

    def weighed_like(self, gap: Gap) -> Gap:
        """For `compare`, given a gap of the claim at another point."""
        pull = self.linear.pull
        return gap._replace(bands=[Band(each.weights, pull(each.weights)) for each in gap.bands if pull])

    def _bands(self, errors: Vector, is_kinked: Vector | bool = False) -> list[Band]:
        assert self.linear.pull
        each = weightings(np.where(self.live, errors, np.inf), self.outputs, self.rng, is_kinked)
        return [Band(weights, self.linear.pull(weights)) for weights in each]

    def predict(self, entries: Index, direction: Vector) -> Vector:
        """The claimed slope of each output, for a claim that has a matrix or a pushforward."""
        if self.matrix is not None:
            return self.matrix[:, entries] @ direction
        assert self.linear.push
        tangent = np.zeros(self.shape[1])
        # Scaled by a power of two, which is exact, so that low precision can hold it.
        scale = 2.0 ** np.frexp(np.abs(direction).max())[1]
        tangent[entries] = direction / scale
        return np.where(self.live, self.linear.push(tangent) * scale, 0)

    def compare(self, entries: Index, direction: Vector, slope: Slope, like: Gap | None = None) -> Gap:
        """With `like`, the outputs are weighed as they were there."""
        errors = slope.error + thresholds.FLOORS * self.epsilon * np.abs(slope.value)
        if self.matrix is not None or self.linear.push:
            claimed = self.predict(entries, direction)
            return Gap(
                claimed, slope.value, np.maximum(np.abs(claimed - slope.value) - slope.width, 0), errors
            )
        widths = slope.width + np.zeros(len(errors))
        bands = like.bands if like else self._bands(errors, widths > 0)
        sums = [_summed(band.weights, slope.value, errors, widths) for band in bands]
        measured, error, width = np.array(sums).T
        claimed = np.array([band.gradient[entries] @ direction for band in bands])
        return Gap(claimed, measured, np.maximum(np.abs(claimed - measured) - width, 0), error, bands)

    def disputed_column(self, entry: int, slope: Slope, gap: Gap, most: int) -> Vector:
        """The claim in one column, given the slope per unit of that entry.

        Where only a pullback exists, up to `most` outputs that disagree are found by halving, and the
        others are taken to agree.
        """
        if not gap.bands:
            return self.column(entry) if self.matrix is None else self.matrix[:, entry]
        column = slope.value.copy()
        for band in (gap.bands[k] for k in np.argsort(-gap.strength) if gap.strength[k] > 1):
            found = self._halving(entry, slope, band.weights, band.gradient[entry])
            for output, _ in zip(found, range(most), strict=False):
                column[output] = self.row(output, self._given)[entry]  # it may be no residue after all
        return column

    def _halving(self, entry: int, slope: Slope, weights: Vector, claimed: float) -> Iterator[int]:
        members = np.flatnonzero(weights)
        if len(members) == 1:
            yield int(members[0])
            return
        assert self.linear.pull
        first = np.where(np.arange(len(weights)) < members[len(members) // 2], weights, 0)
        halves = []
        for half in (first, weights - first):
            part = self.linear.pull(half)[entry]
            measured, error, width = _summed(half, slope.value, slope.error, slope.width + 0 * half)
            excess = abs(part - measured) - width
            halves.append((0 if excess <= 0 else np.nan_to_num(excess / error, nan=np.inf), half, part))
        for strength, half, part in sorted(halves, key=lambda each: -each[0]):
            if strength > 1:
                yield from self._halving(entry, slope, half, part)

    def blur(self, entries: Index, spans: Vector, gap: Gap, bound: Vector) -> tuple[Vector, Vector]:
        """The relative error that `bound` leaves room for, in each column's largest and smallest entries."""
        if self.matrix is not None:
            ratios = bound[:, None] / np.abs(self.matrix[:, entries])
            if len(ratios) == 1:
                return (blur := ratios[0] / spans), blur
            # A rounding residue beside other entries stands for a zero, in which no error is relative.
            residue = thresholds.CLEAN * self.probe.epsilon * self._row_sizes[:, None]
            faintest = np.where(np.abs(self.matrix[:, entries]) > residue, ratios, 0).max(0)
            largest = np.fmin.reduce(ratios, 0)
            return largest / spans, np.maximum(faintest, largest) / spans
        if gap.bands:
            sizes = np.max(
                [np.abs(band.gradient[entries]) / size for band, size in zip(gap.bands, bound, strict=True)],
                0,
            )
        else:
            sizes = self.column_sizes(bound, entries)
        return (blur := self.density**0.5 / (sizes * spans)), blur

    @functools.cached_property
    def _row_sizes(self) -> Vector:
        assert self.matrix is not None
        return np.minimum(np.nan_to_num(np.abs(self.matrix)).max(1), 1)

    @functools.cached_property
    def density(self) -> float:
        """About how many entries of a column add up to its size, where that comes from a weighted sum."""
        if not self.linear.pull:
            return 1.0
        row = np.nan_to_num(np.abs(self.row(int(self.rng.choice(np.flatnonzero(self.live))))))
        shares = (norm(row) / row.max()) ** 2 if row.any() else 1.0
        return max(shares * self.shape[0] / self.shape[1], 1.0)


def _summed(weights: Vector, slopes: Vector, errors: Vector, widths: Vector) -> tuple[float, float, float]:
    """The slope of a weighted sum, its error and its width. Random signs make errors add in squares."""
    members = weights != 0
    weights, terms = weights[members], np.abs(weights * errors)[members]
    error = max(norm(terms) / MARGIN, terms.max(initial=0))
    return float(weights @ slopes[members]), error, float(np.abs(weights) @ widths[members])
