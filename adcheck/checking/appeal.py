"""The last step before a conviction: plain differences, in which no error bar has a say.

An error bar rests on the noise that was learnt, which can be wrong either way. Too much lets the steps leap
over a wave or a peak, and too little lets them stay on one tread of a rounding. Plain differences at shorter
or longer steps then side with the claim.
"""

import numpy as np

from adcheck.checking.comparing import Comparer, Reading
from adcheck.checking.ledger import Doubt
from adcheck.checking.steadiness import distances_to_show
from adcheck.differences.line import Line, rungs_in
from adcheck.differences.slopes import Slope
from adcheck.differences.switches import ends_in_a_jump
from adcheck.differences.thresholds import (
    AGREEING_STEPS,
    COARSE,
    MARGIN,
    NARROW_TREAD,
    ROUNDING_OF_MOVE,
    ROUNDING_OF_VALUE,
)
from adcheck.differences.vectors import Vector


def appeal(
    comparer: Comparer, line: Line, reading: Reading, got: Vector, gaps: Vector, accused: Vector
) -> Doubt | None:
    """Why the reading cannot convict, if so. Its clearest gap speaks for the others."""
    if not (accused.any() and np.isfinite(got[accused]).all()):
        return None
    outputs = np.flatnonzero(accused)
    steps = distances_to_show(comparer, reading, outputs, gaps[outputs]) / line.span
    output = int(outputs[np.argmin(steps)])
    plain = _PlainDifferences(line, reading.slope, output, got[output] * line.span, gaps[output] * line.span)
    if plain.show_a_wave(float(steps.min())):
        return "unsteady"
    return "staircase" if plain.show_a_tread() else None


class _PlainDifferences:
    """Of one output, whose `claimed` slope along the line is `gap` from the measured one."""

    def __init__(self, line: Line, slope: Slope, output: int, claimed: float, gap: float) -> None:
        self.line, self.slope, self.output, self.claimed, self.gap = line, slope, output, claimed, gap

    def show_a_wave(self, step: float) -> bool:
        """The claim was seen to hold over `step`, so only the mean slope over that step can refute it."""
        # Steps this short would find a guard or a solver's first guess, which is flat and is not meant.
        if step < ROUNDING_OF_VALUE * min(self.slope.step[self.output], 1):
            return False
        side = np.broadcast_to(self.slope.side, self.slope.value.shape)[self.output]
        rung, measured = self._rung(step), self.slope.value[self.output]
        # They may go far beyond the claim, which holds while it only grows.
        shortfalls = (
            np.sign(self.claimed - measured) * (self.claimed - self._slope(rung - below, side))
            for below in range(AGREEING_STEPS)
        )
        if not all(MARGIN * shortfall < self.gap for shortfall in shortfalls):
            return False
        # Curvature alone can take plain differences that far, but not a polynomial through the same values.
        return bool(abs(self.line.fit(rung, side).slope[self.output] - measured) > self.gap / 2)

    def show_a_tread(self) -> bool:
        """One that is as low or as narrow as rounding makes them. Others may be meant."""
        line, reach, in_a_row = self.line, self.slope.reach[self.output], 0
        is_low = self.gap * reach <= ROUNDING_OF_VALUE * line.probe.magnitude[self.output]
        if not (is_low or reach <= min(NARROW_TREAD * line.grain, ROUNDING_OF_MOVE)):
            return False
        for rung in range(self._rung(reach) + 1, self._rung(COARSE * reach) + 1):
            agrees = MARGIN * abs(self._slope(rung) - self.claimed) < self.gap
            if (in_a_row := (in_a_row + 1) * agrees) == AGREEING_STEPS:
                # A ripple that the claim leaves out has no jump.
                return ends_in_a_jump(line, self.slope, self.output, self.gap, line.step(rung))
        return False

    def _slope(self, rung: int, side: int = 0) -> float:
        """At the edge of the domain, the side that is defined stands for both."""
        line = self.line
        if not line.lowest_rung <= rung <= line.highest_rung:
            return np.nan
        rises = [sign * line.change_at(rung, sign)[self.output] for sign in ([side] if side else [1, -1])]
        return float(np.mean([rise for rise in rises if np.isfinite(rise)] or np.nan)) / line.step(rung)

    def _rung(self, step: float) -> int:
        return round(rungs_in(step / self.line.step(0)))
