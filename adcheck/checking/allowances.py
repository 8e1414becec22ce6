"""How far a right claim may be off in one entry, through its own rounding or a solver that stops early."""

import functools

import numpy as np

from adcheck.checking.claim_rounding import ClaimRounding
from adcheck.checking.comparing import Comparer, Reading
from adcheck.checking.solver_error import SolverError
from adcheck.differences.line import Line
from adcheck.differences.slopes import Slope
from adcheck.differences.thresholds import (
    CLEAN,
    CONVICTING,
    DISTINCT,
    SAMPLE,
    STEADINESS_SAMPLES,
)
from adcheck.differences.vectors import Vector
from adcheck.precision import DOUBLE_EPSILON, SINGLE_EPSILON


class Allowances:
    def __init__(self, comparer: Comparer) -> None:
        self.comparer, self.probe, self.claim = comparer, comparer.probe, comparer.claim
        self.nudge, self.rounding = comparer.claim.rounding, ClaimRounding(comparer)
        self.solver = SolverError(comparer)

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
        return self.solver.added_to(allowed, line, reading, outputs, got, gaps, distance), is_isolated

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
        is_flat = slope.is_flat[outputs]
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
