"""Whether one entry that disagrees with its slope is really wrong.

A pass is safe from noise that was underestimated, since the gap itself is part of the bound. A failure is
not, so a gap must survive each of the other things that could have caused it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from adcheck.checking.allowances import Allowances
from adcheck.checking.appeal import appeal
from adcheck.checking.comparing import Comparer, Reading
from adcheck.checking.faces import Faces, search_faces
from adcheck.checking.ledger import Doubt, WrongEntry
from adcheck.checking.staircases import (
    is_the_slope_beyond_cancellation,
    is_the_slope_of_a_tread,
    is_the_slope_of_binary_stairs,
)
from adcheck.checking.steadiness import holds_on_both_sides, holds_on_one_side
from adcheck.differences.climbing import Goal
from adcheck.differences.line import Line, rungs_in
from adcheck.differences.slopes import Slope
from adcheck.differences.switches import learn_switch
from adcheck.differences.thresholds import (
    BEYOND_DOUBT,
    COARSE,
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
    SIGNIFICANT,
    TREADS,
)
from adcheck.differences.vectors import Vector
from adcheck.precision import is_double, smallest_number

CANCELS = "the claim's terms cancel here: it changes by as much when the point moves in its last bits"


class Outcome(NamedTuple):
    reading: Reading  # the most careful one
    wrong: Sequence[WrongEntry] = ()
    column: Vector | None = None  # as measured, where it is wrong
    doubt: Doubt | None = None  # where a gap that matters neither convicts nor is rounding


def _per_unit(reading: Reading) -> Slope:
    slope, length = reading.slope, float(reading.direction[0])
    return slope._replace(value=slope.value / length, error=slope.error / length, turn=slope.turn / length)


class Court:
    def __init__(self, comparer: Comparer) -> None:
        self.comparer, self.probe, self.claim = comparer, comparer.probe, comparer.claim
        self.nudge, self.allowances = comparer.claim.rounding, Allowances(comparer)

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

        goal = self._goal(line, slope, gaps)
        self.probe.reopen_bump(entry)
        reading = self.comparer.read(line, goal)
        # The other outputs were left at whatever step suited these, which may look like a jump.
        diverges = reading.slope.diverges & (slope.diverges | (gaps > slope.error))
        reading = reading._replace(slope=reading.slope._replace(diverges=diverges))
        slope = _per_unit(reading)
        got = self.claim.disputed_column(entry, slope, reading.gap, most=FEW)
        gaps = self._gaps(got, slope)
        accused = (gaps > CONVICTING * slope.error) & ~slope.diverges
        # An output that did not move may have stayed on one tread, unless it should have crossed many.
        accused &= (slope.value != 0) | (gaps > DISTINCT * slope.error)
        accused &= self._shows_again(line, got, slope, accused)
        if not accused.any():
            return Outcome(reading)
        if not self._is_a_solvers_error(line, reading.slope, got, gaps, accused):
            outcome = self._judge(line, reading, got, gaps, accused.copy())
            # Other entries are measured on the way, and may show noise that this reading knew nothing of.
            if not (outcome.wrong and (self.probe.noise > DISTINCT * slope.floor)[accused].any()):
                return outcome
        return self.hear(line, self.comparer.read(line, goal))

    def _goal(self, line: Line, slope: Slope, gaps: Vector) -> Goal:
        """A term that is computed in low precision stays put under short steps, which then agree on a
        slope that leaves it out. So step as far as it takes for the gap to add up to many treads."""
        treads = TREADS * ROUNDING_OF_VALUE * np.maximum(self.probe.magnitude, 1)
        # Nor may the steps be so much shorter than before that the gap sinks into the noise.
        shown = slope.step * np.minimum(BEYOND_DOUBT * slope.error / gaps, 1)
        needed = np.maximum(treads / (gaps * line.span), shown * (shown > FULL_STEP))[gaps > slope.error].max(
            initial=0
        )
        return Goal(
            step=max(needed, FULL_STEP if needed > slope.step.min() / RATIO else self.probe.first_step),
            outputs=gaps > slope.error,
        )

    def _judge(self, line: Line, reading: Reading, got: Vector, gaps: Vector, accused: Vector) -> Outcome:
        """The `accused` gaps are real. The claim's rounding, a kink or stairs may still explain them."""
        entry, slope = int(line.entries[0]), _per_unit(reading)
        outputs = np.flatnonzero(accused & np.isfinite(got))
        allowed, is_isolated = self.allowances.for_entry(line, reading, outputs, got[outputs], gaps[outputs])
        is_large = gaps[outputs] > allowed
        excused, outputs = outputs[~is_large], outputs[is_large]
        accused[excused] = False
        is_steady, faces = self._steady(line, reading, got, gaps, outputs, is_isolated[is_large], accused)
        if faces.widened:
            return Outcome(faces.widened)
        unsteady = outputs[~is_steady]
        accused[unsteady] = False
        if accused.any() and is_the_slope_of_a_tread(line, reading.slope, got, accused):
            return Outcome(reading, doubt="staircase")
        on_stairs = is_the_slope_of_binary_stairs(line, slope, got, accused, self.nudge)
        on_stairs |= is_the_slope_beyond_cancellation(line, reading.slope, got, accused)
        if on_stairs.any() and not (accused := accused & ~on_stairs).any():
            return Outcome(reading, doubt="staircase")
        if doubt := appeal(self.comparer, line, reading, got, gaps, accused):
            return Outcome(reading, doubt=doubt)

        if not accused.any():
            if lost := self._beyond_excuse(line, reading, got, gaps, excused):
                return lost
            return Outcome(
                reading, doubt="unsteady" if self._matters(line, reading, gaps)[unsteady].any() else None
            )

        expected = slope.value + np.clip(np.nan_to_num(got - slope.value), -slope.width, slope.width)
        is_plain_kink = (slope.width + np.zeros(len(got)) > 0) & (not faces.are_many)
        wrong = [
            WrongEntry(
                entry,
                output,
                got[output] + 0.0,
                expected[output] + 0.0,
                slope.error[output],
                is_at_a_plain_kink=bool(is_plain_kink[output]),
            )
            for output in sorted(np.flatnonzero(accused).tolist(), key=lambda output: -gaps[output])
        ]
        return Outcome(reading, wrong, np.where(accused, expected, got))

    def _steady(
        self,
        line: Line,
        reading: Reading,
        got: Vector,
        gaps: Vector,
        outputs: np.ndarray,
        is_isolated: Vector,
        accused: Vector,
    ) -> tuple[Vector, Faces]:
        """In which `outputs` the claim is neither that of a feature below the noise nor of a face nearby."""
        comparer, slope, is_steady = self.comparer, reading.slope, is_isolated.copy()
        tested = outputs[~is_steady]
        is_steady[~is_steady] = holds_on_both_sides(
            comparer, int(line.entries[0]), reading, tested, got[tested], gaps[tested]
        )
        claim_jumps = is_isolated.any() or not is_steady.all()
        tested = outputs[~is_steady]
        is_steady[~is_steady] = self.allowances.rounding.breaks_down(reading, tested, gaps[tested])
        is_kinked, faces = slope.width + np.zeros(len(got)) > 0, Faces(are_many=True)
        if len(outputs) == np.count_nonzero(accused) > 0 and (
            claim_jumps or is_kinked.any() or self._jumps_at_once(line, outputs, got[outputs], gaps[outputs])
        ):
            faces = search_faces(comparer, line, reading, outputs, got)
            # At a kink that shows, a claim that jumps describes no hidden feature.
            is_steady = (is_kinked[outputs] & (not faces.is_a_saddle)) | (is_steady & (not faces.are_many))
        if not (is_steady.any() or is_kinked.any() or faces.are_many or faces.widened):
            worst = int(np.argmax(gaps[outputs] / slope.error[outputs]))
            is_steady[worst] = holds_on_one_side(comparer, line, reading, outputs[worst], got[outputs[worst]])
        return is_steady, faces

    def _beyond_excuse(
        self, line: Line, reading: Reading, got: Vector, gaps: Vector, excused: np.ndarray
    ) -> Outcome | None:
        """No rounding makes a pass of a large error in a slope that matters."""
        slope, probe = _per_unit(reading), self.probe
        sizes = np.abs(slope.value)
        is_large = (gaps > RESOLVED * sizes) & (sizes > DISTINCT * slope.error) & (slope.width == 0)
        if not len(outputs := excused[is_large[excused]]):
            return None
        output = int(outputs[np.argmax(sizes[outputs])])
        if not self._is_significant(line, output, reading.slope.value[output]):
            return None
        # In float64 the formula is at fault, unless the function is as rough as the claim.
        if probe.noise[output] > COARSE * self.nudge * probe.magnitude[output] or not is_double(self.nudge):
            return Outcome(reading, doubt="cancels")
        numbers = got[output], slope.value[output], slope.error[output]
        return Outcome(reading, [WrongEntry(int(line.entries[0]), output, *numbers, CANCELS, cancels=True)])

    def _is_significant(self, line: Line, output: int, slope: float) -> bool:
        """An input may be tiny by chance, so its slope counts for as far as it holds."""
        move = SIGNIFICANT * self.comparer.moves.max()
        if abs(step := move / slope) * line.span > max(line.span, self.probe.sizes.max()):
            return False
        shares = (line.change(sign * step)[output] / (sign * move) for sign in (1, -1))
        return abs(step) <= 1 or any(1 / 2 < share < 2 for share in shares)

    def _jumps_at_once(self, line: Line, outputs: np.ndarray, got: Vector, gaps: Vector) -> bool:
        """Whether a few floats along the entry change the claim, as when they break a tie."""
        entry = int(line.entries[0])
        move = NUDGES[-1] * self.nudge * (self.probe.sizes[entry] or RESIDUE**0.5 * line.span)
        return bool((np.abs(self.comparer.claimed_beside(entry, move, outputs) - got) > gaps / 2).any())

    def _matters(self, line: Line, reading: Reading, gaps: Vector) -> Vector:
        slopes = np.abs(reading.slope.value)
        # An entry may be tiny by chance, so a slope that it does have counts over the others' size.
        effects = np.maximum(gaps * line.span, np.minimum(gaps, slopes / line.span) * self.probe.sizes.max())
        return effects > RESOLVED * np.maximum(self.comparer.moves, slopes) + reading.slope.floor

    def _shows_again(self, line: Line, got: Vector, slope: Slope, accused: Vector) -> Vector:
        """Other steps have other rounding errors, and must show the same gap.

        They are the shortest that can, since a long step may leap over a whole feature.
        """
        holds, comparer = accused.copy(), self.comparer
        shortest = DISTINCT * slope.step * slope.error / self._gaps(got, slope)
        usual = min(float(slope.reach.min()), self.probe.first_step)

        def read(shortest: Vector) -> tuple[Slope, Vector]:
            wanted = max(float(np.minimum(shortest, slope.step)[holds].max()), usual)
            step = min(wanted, float(slope.reach[holds].min())) * comparer.rng.uniform(RATIO**-0.5, 1)
            other = comparer.line(line.entries, line.direction, step)
            again = _per_unit(comparer.read(other, Goal(wanted / RATIO, outputs=holds)))
            return again, self._gaps(got, again)

        is_repeated = self._gaps(got, slope) < MARGIN * slope.error
        for _ in range(2):
            if not holds.any():
                break
            again, gaps = read(shortest)
            # An error bar that is wider by chance refutes nothing, so it gets longer steps.
            is_blunt = (MARGIN * np.abs(again.value - slope.value) < gaps) & (
                gaps <= CONVICTING * again.error
            )
            if (is_blunt & holds & (shortest < slope.step)).any():
                again, gaps = read(shortest := DISTINCT * shortest)
            holds &= gaps > CONVICTING * np.maximum(again.error, np.abs(again.value - slope.value))
            is_repeated &= np.isclose(again.value * again.step, slope.value * slope.step, atol=0)
            if (gaps > BEYOND_DOUBT * np.maximum(slope.error, again.error))[holds].all():
                break
        # Steps that land on the same wide treads give the same values, and are no second look.
        return holds & ~is_repeated

    def _is_a_solvers_error(
        self, line: Line, slope: Slope, got: Vector, gaps: Vector, accused: Vector
    ) -> bool:
        """Whether the claim is the slope at the usual step, and only noise kept the steps shorter."""
        rung = round(rungs_in(self.probe.first_step / line.step(0)))
        if not (accused := accused & (slope.reach < line.step(rung) / RATIO)).any():
            return False
        holds_there = DISTINCT * np.abs(line.fit(rung, 0).slope / line.span - got) < gaps
        return learn_switch(line, slope, rung, accused & holds_there)
