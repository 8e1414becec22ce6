"""Whether one entry that disagrees with its slope is really wrong.

A pass is safe from noise that was underestimated, since the gap itself is part of the bound. A failure is
not, so a gap must survive each of the other things that could have caused it.
"""

import functools
from typing import NamedTuple

import numpy as np

from adcheck.checking.comparing import Comparer, Reading
from adcheck.checking.ledger import WrongEntry
from adcheck.differences.climbing import Goal
from adcheck.differences.line import Line
from adcheck.differences.slopes import Slope
from adcheck.differences.thresholds import (
    ADEQUATE,
    BEYOND_DOUBT,
    CLEAN,
    CONVICTING,
    DISTINCT,
    FEW,
    FULL_STEP,
    MARGIN,
    NUDGES,
    RATIO,
    RESIDUE,
    RESOLVED,
    ROUNDING_OF_VALUE,
    SAMPLE,
    SOLVER_ERROR,
    STEADINESS_SAMPLES,
    TREADS,
)
from adcheck.differences.vectors import Vector, norm
from adcheck.precision import smallest_number


class Outcome(NamedTuple):
    reading: Reading  # the most careful one
    wrong: list[WrongEntry] = []  # noqa: RUF012
    column: Vector | None = None  # as measured, where it is wrong
    is_unexplained: bool = False  # a gap that matters neither convicts nor is rounding


def _per_unit(reading: Reading) -> Slope:
    slope, length = reading.slope, float(reading.direction[0])
    return slope._replace(value=slope.value / length, error=slope.error / length, turn=slope.turn / length)


class Court:
    def __init__(self, comparer: Comparer) -> None:
        self.comparer, self.probe, self.claim = comparer, comparer.probe, comparer.claim
        self.nudge = comparer.claim.rounding

    def _gaps(self, got: Vector, slope: Slope) -> Vector:
        """How far each output's claim lies beyond the tolerance. Infinite where the claim is not finite."""
        rtol, atol = self.comparer.tolerance
        allowed = slope.width + (rtol + self.claim.epsilon) * np.abs(slope.value) + atol
        allowed += smallest_number(self.nudge) / self.nudge  # below this, a claim may underflow
        return np.where(np.isfinite(got), np.abs(got - slope.value) - allowed, np.inf)

    def hear(self, line: Line, reading: Reading) -> Outcome:
        """`line` moves one entry, upwards."""
        entry, slope = int(line.entries[0]), _per_unit(reading)
        got = self.claim.disputed_column(entry, slope, reading.gap, most=1)
        gaps = self._gaps(got, slope)
        if not (gaps > slope.error).any() and not reading.gap.bands:
            return Outcome(reading)

        # A term that is computed in low precision stays put under short steps, which then agree on a
        # slope that leaves it out. So step as far as it takes for the gap to add up to many treads.
        treads = TREADS * ROUNDING_OF_VALUE * np.maximum(self.probe.magnitude, 1)
        needed = (treads / (gaps * line.span))[gaps > slope.error].max(initial=0)
        goal = Goal(
            step=max(needed, FULL_STEP if needed > slope.step.min() / RATIO else self.probe.first_step),
            outputs=gaps > slope.error,
        )
        reading = self.comparer.read(line, goal)
        slope = _per_unit(reading)
        got = self.claim.disputed_column(entry, slope, reading.gap, most=FEW)
        gaps = self._gaps(got, slope)
        accused = (gaps > CONVICTING * slope.error) & ~slope.diverges
        accused &= self._shows_again(line, got, slope, accused)
        if not accused.any():
            return Outcome(reading)

        outputs = np.flatnonzero(accused & np.isfinite(got))
        rounding, is_isolated = self._claims_own_rounding(reading, outputs, got[outputs], gaps[outputs])
        rounding += (
            self._residue(line, reading.slope)[outputs]
            + self._lost_in_rounding(line, reading, outputs)
            + (got[outputs] != 0) * self._solver_error(entry, gaps[outputs])
        )
        is_large = gaps[outputs] > rounding
        accused[outputs[~is_large]] = False
        outputs = outputs[is_large & ~is_isolated]
        unsteady = outputs[~self._is_steady(entry, reading, outputs, got[outputs], gaps[outputs])]
        accused[unsteady] = False
        moves = np.maximum(self.comparer.moves, np.abs(reading.slope.value))
        is_unexplained = bool((gaps * line.span > RESOLVED * moves + reading.slope.floor)[unsteady].any())

        expected = slope.value + np.clip(np.nan_to_num(got - slope.value), -slope.width, slope.width)
        wrong = [
            WrongEntry(entry, output, got[output] + 0.0, expected[output] + 0.0, slope.error[output])
            for output in sorted(np.flatnonzero(accused).tolist(), key=lambda output: -gaps[output])
        ]
        return Outcome(reading, wrong, np.where(accused, expected, got), is_unexplained)

    def _shows_again(self, line: Line, got: Vector, slope: Slope, accused: Vector) -> Vector:
        """Other steps have other rounding errors, and must show the same gap.

        They are the shortest that can, since a long step may leap over a whole feature.
        """
        holds, comparer = accused.copy(), self.comparer
        shortest = DISTINCT * slope.step * slope.error / self._gaps(got, slope)
        usual = min(float(slope.reach.min()), self.probe.first_step)
        for _ in range(2):
            if not holds.any():
                break
            wanted = max(float(np.minimum(shortest, slope.step)[holds].max()), usual)
            step = min(wanted, float(slope.reach[holds].min())) * comparer.rng.uniform(RATIO**-0.5, 1)
            other = comparer.line(line.entries, line.direction, step)
            again = _per_unit(comparer.read(other, Goal(wanted / RATIO, outputs=holds)))
            gaps = self._gaps(got, again)
            holds &= gaps > CONVICTING * np.maximum(again.error, np.abs(again.value - slope.value))
            if (gaps > BEYOND_DOUBT * np.maximum(slope.error, again.error))[holds].all():
                break
        return holds

    def _claim_at(self, point: Vector, entry: int, outputs: np.ndarray) -> Vector:
        """NaN where it cannot be had."""
        space = self.probe.space
        point = space.rounded(point, slice(None))
        try:
            inside = point if space.low is None else np.clip(point, space.low, space.high)
            return self.claim.entries_of(self.comparer.linearize(inside), entry, outputs)
        except Exception:
            return np.full(len(outputs), np.nan)

    def _claims_own_rounding(
        self, reading: Reading, outputs: np.ndarray, got: Vector, gaps: Vector
    ) -> tuple[Vector, Vector]:
        """How far the claim scatters when the point moves in its last bits; and where only the point is off.

        Scaling the point keeps its zeros and ties. A claim that is wrong at one special value differs from
        its neighbours too, but they agree with each other.
        """
        if not len(outputs):
            return np.zeros(0), np.zeros(0, bool)
        probe, entry, length = self.probe, int(reading.entries[0]), float(reading.direction[0])
        # A function that rounds inside has coarser last bits, but a nudge stays far short of a step.
        shortest = (
            float(reading.slope.reach[outputs].min()) * length / probe.sizes[entry] * ADEQUATE / NUDGES[-1]
        )
        unit, samples = max(self.nudge, min(2 * probe.precision, shortest)), []
        for nudge in NUDGES:
            point = probe.point * (1 + nudge * unit)
            point[entry] = point[entry] or nudge * RESIDUE**0.5 * length
            samples.append(self._claim_at(point, entry, outputs))
            if len(samples) > 1 and (BEYOND_DOUBT * np.abs(samples - got) <= gaps).all():
                return np.zeros(len(outputs)), np.zeros(len(outputs), bool)
        shifts = np.nan_to_num(samples - got, posinf=0, neginf=0)
        trend = np.polynomial.polynomial.polyfit(NUDGES, shifts, 1)
        scatter = np.abs(shifts - np.polynomial.polynomial.polyval(NUDGES, trend).T).max(0)
        return DISTINCT * (2 * scatter + np.abs(trend[1]) / MARGIN * self.nudge / unit), np.abs(
            trend[0]
        ) > gaps / 2

    def _residue(self, line: Line, slope: Slope) -> Vector:
        """Where terms cancel to a slope of zero, a claim keeps the rounding of the output's other slopes."""
        distance = np.clip(slope.reach * line.span, line.span, max(line.span, self.probe.sizes.max()))
        is_zero = np.abs(slope.value) <= CONVICTING * slope.error
        return is_zero * CLEAN * self.nudge * np.fmin(self.comparer.moves / distance, self.claim.sizes.max())

    def _lost_in_rounding(self, line: Line, reading: Reading, outputs: np.ndarray) -> Vector:
        """An output that has rounded to a constant, as `log(sigmoid(50))` has, shows no noise of its own.

        The size of the terms that cancelled shows in how far it moves once it does.
        """
        slope = reading.slope
        is_flat = (slope.value[outputs] == 0) & (slope.bend[outputs] == 0)
        if not is_flat.any():
            return np.zeros(len(outputs))
        near, far = (
            np.nan_to_num(np.abs([line.change(sign * step)[outputs] for sign in (2, -2)])).max(0)
            for step in (1, 1 / min(line.span, 1))
        )
        terms = np.maximum(near, np.minimum(far, 1))
        return (
            is_flat
            * DISTINCT
            * self.nudge
            * terms
            / (line.span * np.minimum(slope.reach[outputs], 1 / min(line.span, 1)))
        )

    def _solver_error(self, entry: int, gaps: Vector) -> float:
        """An iterative solver leaves an error of one size in every entry, large and small.

        A slip in a small entry leaves the large ones exact. So the allowance is what most of them show.
        """
        sizes, lengths = np.nan_to_num(self.claim.sizes, posinf=0), self.comparer.lengths
        most = SOLVER_ERROR * min(norm(sizes), norm(sizes * lengths) / lengths[entry])
        if not (gaps <= most).any():
            return 0.0
        error, effect = self._error_in_large_entries
        return min(most, TREADS * min(error, effect / lengths[entry]))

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

    def _is_steady(
        self, entry: int, reading: Reading, outputs: np.ndarray, got: Vector, gaps: Vector
    ) -> Vector:
        """A difference gives the mean slope over its step. That refutes a claim only if the claim holds its
        value for as far as it takes the gap to show; else it may describe a feature below the noise."""
        steady = np.ones(len(outputs), bool)
        slope, length = reading.slope, float(reading.direction[0])
        if not len(outputs):
            return steady
        distances = (slope.step * slope.error)[outputs] * MARGIN / gaps
        distance, side = float(distances.min()), np.sign(got - slope.value[outputs] / length)
        if distance <= NUDGES[0] * self.nudge * self.probe.sizes[entry]:
            return steady
        rise: Vector | None = None
        taken = (slope.side + np.zeros(len(slope.value)))[outputs]
        for _ in range(STEADINESS_SAMPLES):
            move = np.eye(1, len(self.probe.point), entry)[0] * distance
            shifts = np.array(
                [self._claim_at(self.probe.point + sign * move, entry, outputs) for sign in (1, -1)]
            )
            shifts = np.where(np.array([[1], [-1]]) * taken < 0, shifts[::-1], shifts) - got
            # A central difference is blind to a claim's steady rise, but not to swings about it.
            rise = (shifts[0] - shifts[1]) / 2 / distance if rise is None else rise
            steady &= (side * (shifts - np.array([[1], [-1]]) * rise * distance) > -gaps / 2).all(0)
            if not steady.any() or (BEYOND_DOUBT * np.abs(shifts) <= gaps)[:, steady].all():
                break
            distance /= RATIO**0.25
        return steady
