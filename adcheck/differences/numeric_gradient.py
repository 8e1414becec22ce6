"""A gradient by finite differences, for checking a Hessian that comes without one."""

import numpy as np

from adcheck.differences.climbing import Goal
from adcheck.differences.line import Line
from adcheck.differences.probe import Probe
from adcheck.differences.slopes import measure
from adcheck.differences.stencils import Side
from adcheck.differences.thresholds import FULL_STEP, MARGIN, MISFITS, RESIDUE
from adcheck.differences.vectors import Vector, weighted_sum


class NumericGradient:
    """Of a weighted sum. Its steps are chosen once, so that it is as smooth as the gradient itself."""

    def __init__(self, probe: Probe, weights: Vector) -> None:
        def total(point: Vector) -> Vector:
            return np.array([weighted_sum(weights, probe.function(point))])

        value = np.array([weighted_sum(weights, probe.value)])
        self.probe = Probe(total, probe.space, probe.point, value, probe.epsilon)
        self.lengths = probe.lengths
        self.steps: list[tuple[float, Side]] = []
        self.noise = np.zeros(len(probe.point))
        sides: tuple[Side, ...] = (0, 1, -1)
        for entry, length in enumerate(self.lengths):
            line = self._line(self.probe, entry, self.probe.first_step)
            for side in sides:
                if not (slope := measure(line, Goal(FULL_STEP), side)).is_stuck[0]:
                    break
            # Far up a parabola, a step that looks sharp enough may have leapt over a whole term.
            closest = measure(line, Goal(FULL_STEP, RESIDUE), side)
            if abs(closest.value - slope.value) > MARGIN * (closest.error + slope.error):
                slope = closest
            # At a minimum of zero the shortest step is sharpest, but values nearby are larger.
            if (longest := min(float(slope.reach[0]), self.probe.first_step)) > slope.step[0]:
                slope = measure(self._line(self.probe, entry, longest), Goal(0, np.inf), side)
            self.steps.append((float(slope.step[0]), side))
            self.noise[entry] = slope.error[0] / length / MISFITS

    def _line(self, probe: Probe, entry: int, step: float) -> Line:
        return Line(probe, np.array([entry]), self.lengths[entry : entry + 1], step)

    def __call__(self, point: Vector) -> Vector:
        probe = self.probe.at(point)
        if probe is None:
            return np.full(len(point), np.nan)
        fits = (self._line(probe, entry, step).fit(0, side) for entry, (step, side) in enumerate(self.steps))
        return np.concatenate([fit.slope for fit in fits]) / self.lengths
