"""The function along one straight line through the point."""

import math

import numpy as np

from adcheck.differences.probe import Probe
from adcheck.differences.stencils import STENCILS, Fit, Side, Stencil
from adcheck.differences.thresholds import FEWEST_FLOATS, LONGEST_STEP, RATIO, ROUGH, SHORTEST_STEP
from adcheck.differences.vectors import Index, Vector
from adcheck.precision import smallest_number

_DIGITS = 53


def rungs_in(factor: float) -> float:
    return math.log(factor, RATIO)


class Line:
    """`point + step * direction`, where only `entries` move. A step of 1 moves each by about its length.

    Steps stand on a ladder, with `first_step` at rung 0, so that neighbouring stencils share their calls.
    """

    def __init__(self, probe: Probe, entries: Index, direction: Vector, first_step: float) -> None:
        self.probe, self.entries, self.direction = probe, entries, direction
        self.is_single = len(direction) == 1
        spans, epsilon = np.abs(direction), probe.space.epsilon
        self.span = float(spans.max())
        # The step that moves every entry by at least one float.
        self.grain = float(((epsilon * probe.sizes[entries] + smallest_number(epsilon)) / spans).max())
        shortest = max(FEWEST_FLOATS * self.grain, SHORTEST_STEP)
        self._first_step = max(first_step, shortest)
        self.lowest_rung = math.ceil(rungs_in(shortest / self._first_step))
        self.highest_rung = math.floor(
            rungs_in(LONGEST_STEP / self._first_step) - rungs_in(min(self.span, 1))
        )
        self._changes: dict[tuple[int, int], tuple[Vector, float]] = {}
        self._fits: dict[tuple[int, Side], Fit] = {}

    def step(self, rung: int) -> float:
        return self._first_step * RATIO**rung

    def change(self, step: float) -> Vector:
        return self.probe.change(self.entries, step * self.direction)

    def change_at(self, rung: int, sign: int) -> Vector:
        if (rung, sign) not in self._changes:
            move, stretch = sign * self.step(rung) * self.direction, 1.0
            # One entry can take an exact step, which matters where a feature is few floats wide.
            if self.is_single and (exact := self.probe.exact_step(self.entries, move))[0]:
                move, stretch = exact, move[0] / exact[0]
            self._changes[rung, sign] = self.probe.change(self.entries, move), stretch
        change, stretch = self._changes[rung, sign]
        return change if stretch == 1 else stretch * change

    def quantum(self, rung: int, side: Side) -> Vector:
        """The largest power of two that divides each output's changes at these nodes.

        It is 0 if the output moved nowhere but beside the point, where a jump is no rounding.
        """
        nodes, nothing = STENCILS[side].nodes, (np.zeros(len(self.probe.value)), 1.0)
        changes = np.nan_to_num(
            [self._changes.get((rung + below, sign), nothing)[0] for below, sign in nodes]
        )
        fractions, exponents = np.frexp(changes)
        digits = np.ldexp(fractions, _DIGITS).astype(np.int64)
        lowest_bits = np.where(digits != 0, np.ldexp(digits & -digits, exponents - _DIGITS), np.inf).min(0)
        same_side = 1 if side else 2
        return np.where((changes[same_side:] != changes[:-same_side]).any(0), lowest_bits, 0)

    def fit(self, rung: int, side: Side) -> Fit:
        if (rung, side) not in self._fits:
            self._fits[rung, side] = self._fit(rung, side)
        return self._fits[rung, side]

    def _fit(self, rung: int, side: Side) -> Fit:
        stencil, changes, step = STENCILS[side], self._at_nodes(rung, side), self.step(rung)
        fit = stencil.fit(changes, step)
        if not (self.is_single and (fit.bend > 0).any()):
            return fit
        # Stretching a rounded step is right for a straight line. Of a curve it would make noise.
        stretches = np.array([self._changes[rung + below, sign][1] for below, sign in stencil.nodes])
        most = np.abs(stretches - 1).max()
        if most < ROUGH and (most * fit.bend > self.probe.noise + self.probe.precision * fit.size).any():
            return Stencil(stencil.nodes, stretches).fit(changes / stretches[:, None], step)
        return fit

    def _at_nodes(self, rung: int, side: Side) -> np.ndarray:
        """The two outermost nodes come first, and spare the rest if they are undefined or did not move."""
        nodes = STENCILS[side].nodes
        changes = np.zeros((len(nodes), len(self.probe.value)))
        for place, (below, sign) in enumerate(nodes):
            if place == 2 and not changes[:2].any():
                break
            change = changes[place] = self.change_at(rung + below, sign)
            if not math.isfinite(change[0]) and not np.isfinite(change).any():
                break
        return changes
