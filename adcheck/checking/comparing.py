"""One claim about one function at one point, and comparisons of the two along lines."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from adcheck.checking.claim import Claim, Gap, LinearMap
from adcheck.checking.ledger import Tolerance
from adcheck.differences.climbing import Goal
from adcheck.differences.line import Line
from adcheck.differences.probe import Probe, hints_at_a_length
from adcheck.differences.slopes import Slope, measure, measure_one_entry
from adcheck.differences.stencils import Side
from adcheck.differences.thresholds import (
    CLEAN,
    CONVICTING,
    DISTINCT,
    OTHER_UNITS,
    RESIDUE,
    RESOLVED,
    STEEPEST,
)
from adcheck.differences.vectors import Index, Vector, random_weights, typical


class Reading(NamedTuple):
    """A slope along a direction, beside the claim."""

    entries: Index
    direction: Vector
    slope: Slope
    gap: Gap

    @property
    def bound(self) -> Vector:
        """The most that the claim can be off along this direction without a conviction."""
        return self.gap.excess + CONVICTING * self.gap.error


class Comparer:
    """`linearize` gives the claim at another point."""

    def __init__(
        self,
        probe: Probe,
        claim: Claim,
        linearize: Callable[[Vector], LinearMap],
        tolerance: Tolerance,
        rng: np.random.Generator,
        lengths: Vector | None = None,
    ) -> None:
        self.probe, self.claim, self.linearize = probe, claim, linearize
        self.tolerance, self.rng = tolerance, rng
        self.lengths = self._guess_lengths() if lengths is None else lengths
        # With one output, and the size of every entry known, a column is a single entry.
        self.is_gradient = len(probe.value) == 1 and not claim.is_sampled
        self.moves = np.zeros(len(probe.value))  # of each output, once all inputs have been moved together
        self._tried_units: set[int] = set()

    def _guess_lengths(self) -> Vector:
        """A small input is taken to range as far as the others, unless the claim says that it is steep."""
        probe, claim = self.probe, self.claim
        lengths, slopes = probe.lengths, claim.sizes
        if claim.is_sampled:
            return lengths
        # Where rounding has left residues in the inputs, it has left them in the outputs and slopes too.
        has_residues = (~probe.is_hint & (probe.sizes > RESIDUE)).any()
        counts = hints_at_a_length if has_residues else lambda sizes: sizes > 0
        if len(probe.value) > 1:
            sized = counts(probe.magnitude)
            slopes = claim.column_sizes(
                np.where(sized, probe.magnitude, typical(probe.magnitude[sized]) or 1)
            )
        moving = (slopes > 0) & (slopes < np.inf)
        effects = np.where(moving, slopes * lengths, 0)
        shows = counts(effects)
        effect = typical((slopes * probe.sizes)[shows & probe.is_hint]) or typical(effects[shows])
        return np.where(moving, np.clip(STEEPEST * effect / slopes, probe.sizes, lengths), lengths)

    def shorten_to_its_units(self, entry: int) -> bool:
        """An input that bends the function within its own size is small by its units, and not by chance.

        Over the others' length it would saturate, or seem to sit on a kink. Returns whether it is one.
        """
        probe, size = self.probe, self.probe.sizes[entry]
        if not RESIDUE < size < self.lengths[entry] / OTHER_UNITS or entry in self._tried_units:
            return False
        self._tried_units.add(entry)
        ahead, behind = (probe.change(np.array([entry]), np.array([sign * size])) for sign in (2, -2))
        if not (np.abs(ahead + behind) > RESOLVED * np.abs(ahead - behind) + CLEAN * probe.noise).any():
            return False
        self.lengths[entry] = size
        return True

    def shorten_to_their_ranges(self, reading: Reading) -> bool:
        """An input far from its origin, as a frequency or a date is, acts over far less than its size.

        A slope times that size would dwarf every other entry, and all that is measured against it. So where
        the function curves that soon, no entry may move it further than it moves. Returns whether any did.
        """
        slope, lengths = reading.slope, self.lengths[reading.entries]
        longest = slope.reach / self.probe.first_step
        if OTHER_UNITS * longest.min() > 1:
            return False
        turns = slope.step * np.abs(slope.value) / slope.bend  # where the slope has changed by its own size
        is_short = (OTHER_UNITS * np.maximum(longest, turns) < 1) & (slope.bend > slope.error)
        if not (is_short := is_short & ~slope.is_stuck).any():
            return False
        ranges = np.clip(turns, slope.reach, longest)
        moves = self.probe.magnitude + (np.abs(slope.value) + slope.bend * ranges / slope.step) * ranges
        steepness = self.claim.column_sizes(np.where(is_short, moves, np.inf), reading.entries)
        shorter = np.maximum(1 / steepness, lengths * ranges[is_short].min())
        is_too_long = DISTINCT * shorter < lengths
        self.lengths[reading.entries] = np.where(is_too_long, shorter, lengths)
        return bool(is_too_long.any())

    @property
    def offsets(self) -> Vector:
        """The point, but at most a length from zero: a move by this much stays within each input's range."""
        return np.clip(self.probe.point, -self.lengths, self.lengths)

    def at(self, point: Vector) -> "Comparer | None":
        """The same claim at another point, if the function is defined there."""
        probe, claim = self.probe.at(point), self.claim
        if probe is None:
            return None
        moved = Claim(
            self.linearize(point), probe, claim.outputs, claim.leaves, claim.epsilon, claim.rounding, self.rng
        )
        return Comparer(probe, moved, self.linearize, self.tolerance, self.rng, self.lengths)

    def claimed_at(self, point: Vector, entry: int, outputs: np.ndarray) -> Vector:
        """Part of one column of the claim at another point; NaN where it cannot be had."""
        try:
            return self.claim.entries_of(self.linearize(self.probe.space.nearest(point)), entry, outputs)
        except Exception:
            return np.full(len(outputs), np.nan)

    def claimed_beside(self, entry: int, move: float, outputs: np.ndarray) -> Vector:
        """The same, where only that entry has moved."""
        point = self.probe.point.copy()
        point[entry] += move
        return self.claimed_at(point, entry, outputs)

    def shares_nearby(self, reading: Reading) -> Vector:
        """How steep the claim makes each entry a step along the line, as a share of the steepest."""
        point = self.probe.point.copy()
        point[reading.entries] += min(float(reading.slope.step.min()), 1) * reading.direction
        try:
            there = self.at(self.probe.space.nearest(point))
        except Exception:
            there = None
        if there is None:
            return np.zeros(len(reading.direction))
        effects = there.claim.sizes[reading.entries] * np.abs(reading.direction)
        return np.nan_to_num(effects / effects.max())

    def random_factors(self, count: int) -> Vector:
        return random_weights(self.rng, count) / 2

    def line(self, entries: Index, direction: Vector, first_step: float | None = None) -> Line:
        return Line(self.probe, entries, direction, first_step or self.probe.first_step)

    def read(self, line: Line, goal: Goal, side: Side = 0, like: Gap | None = None) -> Reading:
        if line.is_single:
            return self.beside(line, measure_one_entry(line, goal), like)
        forget = self.probe.checkpoint()
        slope = measure(line, goal, side)
        # Far from the origin a group's steps are rounded coarsely. That noise is not the function's.
        if line.grain > OTHER_UNITS * self.probe.space.epsilon:
            forget()
        return self.beside(line, slope, like)

    def beside(self, line: Line, slope: Slope, like: Gap | None = None) -> Reading:
        gap = self.claim.compare(line.entries, line.direction, slope, like)
        return Reading(line.entries, line.direction, slope, gap)
