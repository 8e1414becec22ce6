"""How far a right claim may be off in one entry, through its own rounding or a solver that stops early."""

import functools

import numpy as np

from adcheck.checking.claim_rounding import ClaimRounding
from adcheck.checking.comparing import Comparer, Reading
from adcheck.differences.climbing import Goal
from adcheck.differences.line import Line
from adcheck.differences.slopes import Slope
from adcheck.differences.switches import jumps_of_a_pull
from adcheck.differences.thresholds import (
    ADEQUATE,
    CLEAN,
    COARSE,
    CONVICTING,
    DISTINCT,
    FULL_STEP,
    LONGEST_FIRST_STEP,
    MARGIN,
    RESOLVED,
    SAMPLE,
    SOLVER_ERROR,
    STEADINESS_SAMPLES,
    TREADS,
)
from adcheck.differences.vectors import Vector, norm
from adcheck.precision import DOUBLE_EPSILON, SINGLE_EPSILON


class Allowances:
    def __init__(self, comparer: Comparer) -> None:
        self.comparer, self.probe, self.claim = comparer, comparer.probe, comparer.claim
        self.nudge, self.rounding = comparer.claim.rounding, ClaimRounding(comparer)

    def for_entry(
        self, line: Line, reading: Reading, outputs: np.ndarray, got: Vector, gaps: Vector
    ) -> tuple[Vector, Vector]:
        """In each of these outputs; and whether the claim there is off at the point alone."""
        allowed, is_isolated = self.rounding.at(reading, outputs, got, gaps)
        allowed += self._residue(line, reading.slope)[outputs]
        allowed += self._lost_in_rounding(line, reading, outputs, got, gaps > allowed)
        entry = int(line.entries[0])
        allowed += DISTINCT * self.claim.residues[entry]
        # An input that is tiny by chance has been measured far beyond its length.
        distance = float(self._distance(line, reading.slope)[outputs].min(initial=np.inf))
        most = _most_from_a_solver(self.comparer, distance)
        solver = (got != 0) * self._solver_error(distance, gaps, most)
        if (is_excused := (gaps > allowed) & (gaps <= allowed + solver)).any():
            solver[is_excused & self._is_a_slip(line, reading, outputs, got)] = 0
        allowed += solver
        is_open = (gaps > allowed) & (np.abs(got) + gaps <= DISTINCT * most)
        return allowed + self._pull_of_a_start(line, outputs, is_open, distance, most), is_isolated

    def _pull_of_a_start(
        self, line: Line, outputs: np.ndarray, is_open: Vector, distance: float, most: float
    ) -> Vector:
        """A first guess or a bracket moves a solver's result a little, and a right claim leaves that out.

        Such an error jumps back whenever the solver takes one more step. A term that is missing does not.
        """
        if not is_open.any():
            return np.zeros(len(outputs))
        jumps = jumps_of_a_pull(line, int(outputs[is_open][0]))[outputs]
        return np.maximum(np.minimum(COARSE * jumps / distance, most), TREADS * jumps / distance)

    def _distance(self, line: Line, slope: Slope) -> Vector:
        """Over which each output's slope holds, up to the size of the largest input."""
        return np.clip(slope.reach * line.span, line.span, max(line.span, self.probe.sizes.max()))

    def _residue(self, line: Line, slope: Slope) -> Vector:
        """Where terms cancel to a slope of zero, a claim keeps the rounding of the output's other slopes."""
        distance = self._distance(line, slope)
        is_zero = np.abs(slope.value) <= CONVICTING * slope.error
        # An output that is itself what rounding left of a zero has such slopes too.
        size = self.probe.magnitude
        is_zero |= (size > 0) & (size <= CLEAN * self.nudge * np.minimum(self.comparer.moves, size.max()))
        return is_zero * CLEAN * self.nudge * np.fmin(self.comparer.moves / distance, self.claim.sizes.max())

    def _lost_in_rounding(
        self, line: Line, reading: Reading, outputs: np.ndarray, got: Vector, is_open: Vector
    ) -> Vector:
        """An output that has rounded to a constant, as `log(sigmoid(50))` has, shows no noise of its own.

        The size of the terms that cancelled shows in how far it moves once it does.
        """
        slope = reading.slope
        is_flat = (np.abs(slope.value) + slope.bend <= CONVICTING * slope.error)[outputs]
        if not is_flat.any():
            return np.zeros(len(outputs))
        near, far = (
            np.nan_to_num(np.abs([line.change(sign * step)[outputs] for sign in (2, -2)])).max(0)
            for step in (1, 1 / min(line.span, 1))
        )
        # One that climbs many of their jumps within its own length was not held flat by terms that large.
        far = np.where(near <= DISTINCT**2 * self.nudge * np.minimum(far, 1), np.minimum(far, 1), 0)
        terms, distance = np.maximum(near, far), line.span * slope.reach[outputs]
        # Further into saturation it stays at zero, and only the other outputs show how large terms are.
        others = (self.probe.magnitude[outputs] == 0) * min(self.probe.magnitude.max(), 1)
        rounding = np.maximum(self.nudge * terms, DOUBLE_EPSILON * others)
        # Other outputs may have shown that all of them are rounded, as to printed digits.
        rounding = np.maximum(rounding, self.probe.relative_noise * self.probe.magnitude[outputs])
        allowed = DISTINCT * rounding
        if self.probe.is_noisy and len(self.probe.point) > 1:
            inside = max(self.nudge, min(DISTINCT * self.probe.relative_noise, SINGLE_EPSILON))
            allowed = np.maximum(allowed, inside * self._ranges[outputs])
        slopes = is_flat * allowed / np.minimum(distance, max(line.span, self.probe.sizes.max(), 1))
        for at in np.flatnonzero(is_open & (np.abs(got) <= slopes) & (got != 0))[:SAMPLE]:
            slopes[at] *= not self._should_have_moved(line, outputs[at], got[at], allowed[at])
        return slopes

    def _should_have_moved(self, line: Line, output: int, got: float, rounding: float) -> bool:
        """Whether the output stays put while the claim adds up to far more than that rounding."""
        entry, distance = int(line.entries[0]), DISTINCT * rounding / abs(got)
        for move in distance * self.comparer.random_factors(STEADINESS_SAMPLES):
            holds = abs(self.comparer.claimed_beside(entry, move, np.array([output]))[0] / got - 1) < 1 / 2
            if not (holds and abs(line.change(move / line.span)[output]) <= rounding):
                return False
        return True

    @functools.cached_property
    def _ranges(self) -> Vector:
        """How far each output moves as all entries do. One entry alone may not lift it out of saturation."""
        comparer = self.comparer
        step = self.probe.sizes * comparer.random_factors(len(comparer.lengths))
        changes = [self.probe.change(slice(None), times * step) for times in (2, -2)]
        return np.minimum(np.nan_to_num(np.abs(changes)).max(0), max(self.probe.magnitude.max(), 1))

    def _solver_error(self, distance: float, gaps: Vector, most: float) -> float:
        """An iterative solver leaves an error of one size in every entry, large and small.

        A slip in a small entry leaves the large ones exact. So the allowance is what most of them show.
        """
        if not (gaps <= most).any():
            return 0.0
        error, effect = self._error_in_large_entries
        return min(most, COARSE * min(error, effect / distance))

    @functools.cached_property
    def _error_in_large_entries(self) -> tuple[float, float]:
        comparer, shown_in_each = self.comparer, []
        for entry in np.argsort(-np.nan_to_num(self.claim.sizes))[: 2 * SAMPLE - 1]:
            entries = np.array([entry])
            gap = comparer.read(comparer.line(entries, comparer.lengths[entries]), Goal(FULL_STEP)).gap
            is_tolerated = gap.excess <= comparer.tolerance.rtol * np.abs(gap.measured)
            shown = np.where(is_tolerated, np.maximum(gap.excess - gap.error, 0), 0)
            moved = float(gap.in_each_output(shown).min() if gap.bands else shown.max())
            shown_in_each.append((moved / comparer.lengths[entry], moved))
        error, effect = np.median(shown_in_each, 0)
        return error, effect

    def _is_a_slip(self, line: Line, reading: Reading, outputs: np.ndarray, got: Vector) -> Vector:
        """Elsewhere a solver's error is as small, and is another share of the entry.

        A slip's is the same share, or else grows beyond any solver's as the entry leaves saturation.
        """
        comparer, entry, rtol = self.comparer, int(line.entries[0]), self.comparer.tolerance.rtol
        shares, error = _shares(reading, outputs, got)
        is_same = np.maximum(error, rtol) < RESOLVED * np.abs(shares - 1)
        # An error of under 1% would be no finding even if it grew.
        may_grow, grows = np.abs(shares - 1) > RESOLVED, np.zeros(len(outputs), bool)
        if not (is_same | may_grow).any() or len(self._elsewhere) < 2:
            return grows
        for moved in self._elsewhere:
            # A linear function poses the same problem to its solver everywhere.
            is_same &= not np.allclose(moved.claim.sizes, self.claim.sizes, rtol=ADEQUATE, atol=0)
            there = moved.read(moved.line(line.entries, line.direction), Goal(FULL_STEP))
            claimed = comparer.claimed_at(moved.probe.point, entry, outputs)
            other, other_error = _shares(there, outputs, claimed)
            is_same &= (
                np.abs(other - shares)
                <= np.minimum(error + other_error, RESOLVED * np.abs(shares - 1)) + rtol
            )
            gaps = (np.abs(other - 1) - MARGIN * other_error) * np.abs(claimed)
            grows |= (
                may_grow
                & (gaps > DISTINCT * _most_from_a_solver(moved, line.span))
                & ~np.any(there.slope.width)
            )
        return is_same | grows

    @functools.cached_property
    def _elsewhere(self) -> list[Comparer]:
        """At two opposite points, of which one is further from saturation."""
        comparer, probe = self.comparer, self.probe
        step = LONGEST_FIRST_STEP * probe.sizes * comparer.random_factors(len(probe.sizes))
        return [
            moved
            for sign in (1, -1)
            if (moved := comparer.at(probe.space.nearest(probe.point + sign * step)))
        ]


def _most_from_a_solver(comparer: Comparer, distance: float) -> float:
    sizes, lengths = np.nan_to_num(comparer.claim.sizes, posinf=0), comparer.lengths
    return SOLVER_ERROR * min(norm(sizes), norm(sizes * lengths) / distance)


def _shares(reading: Reading, outputs: np.ndarray, got: Vector) -> tuple[Vector, Vector]:
    """The slope as a multiple of the claim, and the error of that."""
    claimed = got * reading.direction[0]
    return reading.slope.value[outputs] / claimed, reading.slope.error[outputs] / np.abs(claimed)
