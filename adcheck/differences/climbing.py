"""Which step to try next: down until every output is anchored, and then up for as long as that helps.

These are heuristics. They set the cost and the sharpness of a slope, whose error bar holds whatever they do.
"""

import math
from typing import NamedTuple

import numpy as np

from adcheck.differences.ladder import Ladder
from adcheck.differences.line import rungs_in
from adcheck.differences.thresholds import (
    CLEAN,
    DISTINCT,
    FULL_STEP,
    KINKED_DESCENTS,
    LEAST_GAIN,
    MARGIN,
    MISFITS,
    MOST_WINDOWS,
    NEGLIGIBLE,
    RATIO,
    RESOLVED,
    STRIDE,
)
from adcheck.differences.vectors import Vector

# Truncation grows as the fifth power of the step.
_TRUNCATION_PER_RUNG = 5 * math.log(RATIO)


class Goal(NamedTuple):
    """An output has been measured well enough at this `step`, or once its error bar is this small."""

    step: float = math.inf
    error: float = 0.0
    outputs: Vector | None = None  # those that matter, where a claim is on trial in them


class Climber:
    def __init__(self, ladder: Ladder, goal: Goal) -> None:
        self.ladder, self.line, self.fits, self.goal = ladder, ladder.line, ladder.fits, goal
        self.descents = 0

    def climb(self) -> None:
        while len(self.fits) < MOST_WINDOWS and (rung := self.next_rung()) is not None:
            self.ladder.visit(rung)

    def next_rung(self) -> int | None:
        ladder, line, goal, lowest = self.ladder, self.line, self.goal, min(self.fits)
        can_descend = lowest > line.lowest_rung
        if can_descend and not (ladder.is_anchored | (ladder.kinked_descents >= KINKED_DESCENTS)).all():
            return max(lowest - self._descent(lowest), line.lowest_rung)
        best, target = ladder.best, goal.error or self._beyond_a_plain_difference()
        unmet = ladder.is_anchored & (best.error > target)
        if goal.outputs is not None:
            unmet &= goal.outputs
        if not unmet.any():
            return None
        if can_descend and (drop := self._drop_below_curvature(lowest, unmet)):
            return max(lowest - drop, line.lowest_rung)
        shortfall = np.minimum(best.error / target, goal.step / best.step)
        unmet &= shortfall > 1
        return self._ascent(unmet, shortfall) if unmet.any() else None

    def _beyond_a_plain_difference(self) -> Vector | float:
        """An error bar that is enough where the output curls, which would spoil a plain difference too."""
        if self.goal.step > FULL_STEP or self.goal.outputs is not None:
            return 0.0
        best, fit = self.ladder.best, self.fits[0]
        scale = RESOLVED * self.line.probe.magnitude + np.abs(best.value)
        return (fit.curl > DISTINCT * best.floor) * NEGLIGIBLE / DISTINCT / MARGIN * scale

    def _descent(self, lowest: int) -> int:
        """Truncation says how far to go. Whatever does not fall as fast is outrun by ever longer strides."""
        fit, unanchored = self.fits[lowest], ~self.ladder.is_anchored
        self.descents += 1
        is_smooth = (np.isfinite(fit.misfit) & ~fit.is_rough)[unanchored]
        excess = (fit.misfit / self.ladder.floor(fit))[unanchored][is_smooth].max(initial=1)
        predicted = math.ceil(math.log(min(excess, 1 / self.line.probe.epsilon)) / _TRUNCATION_PER_RUNG)
        return max(predicted, 1 if is_smooth.all() and self.descents <= 2 else STRIDE << self.descents - 1)

    def _drop_below_curvature(self, lowest: int, unmet: Vector) -> int:
        """A parabola fits at any step, but far along it the values are large enough to drown the slope."""
        fit, probe, best, step = self.fits[lowest], self.line.probe, self.ladder.best, self.line.step(lowest)
        # The bend falls as the square of the step, until it is no more than the output or its straight move.
        excess = np.fmin(
            np.sqrt(fit.bend * probe.precision / probe.noise), fit.bend / (np.abs(fit.slope) * step)
        )
        has_scale = (probe.magnitude > 0) | (np.abs(best.value) > best.error)
        most = float(excess[unmet & has_scale & (best.step == step)].max(initial=0))
        return math.ceil(rungs_in(min(most, 1 / probe.epsilon))) if most > DISTINCT else 0

    def _ascent(self, unmet: Vector, shortfall: Vector) -> int | None:
        """The middle one of the rungs that the outputs wish for."""
        ladder, count = self.ladder, len(unmet)
        wishes, limits, moves = np.full(count, np.nan), np.full(count, np.inf), ~ladder.is_anchored
        for top, fit in self.fits.items():
            if (here := ladder.top == top).any():
                limit = self._limit(top)
                wishes = np.where(here & unmet, np.minimum(self._wish(top, shortfall), limit), wishes)
                limits, moves = np.where(here, limit, limits), moves | (here & (fit.size > 0))
        wishes = np.minimum(wishes, self._range(limits, moves))
        wishes = np.sort(wishes[wishes >= ladder.top + LEAST_GAIN])
        return int(wishes[len(wishes) // 2]) if len(wishes) else None

    def _wish(self, top: int, shortfall: Vector) -> Vector:
        """Bolder the longer the function has stayed straight, and all the way where it has never moved."""
        fit, probe = self.fits[top], self.line.probe
        climbed = max(top - min(self.fits), STRIDE)
        stride = np.where(fit.curl > DISTINCT * self.ladder.floor(fit), STRIDE - 1, 2 * climbed)
        if climbed > STRIDE:
            stride = np.where(
                np.isfinite(self.ladder.ceiling), climbed // 2, np.where(fit.size == 0, np.inf, stride)
            )
        needed = np.clip(np.ceil(np.log(shortfall) / math.log(RATIO)), LEAST_GAIN, stride)
        # Once the change outweighs the output itself, rounding grows as fast as the step.
        is_spent = probe.precision * fit.size > DISTINCT * probe.noise
        return np.where(is_spent, top, np.minimum(top + needed, self.line.highest_rung))

    def _limit(self, top: int) -> Vector:
        """For outputs whose clean steps end at `top`, the highest rung that may still be clean."""
        ladder, fit = self.ladder, self.fits[top]
        floor = ladder.floor(fit)
        # The terms of a smooth function fall off geometrically, which tells when truncation will show.
        truncation = np.where(fit.curl > DISTINCT * np.maximum(floor, fit.misfit), fit.curl**2 / fit.size, 0)
        truncation = np.where(truncation <= CLEAN * floor, truncation, 0)
        truncation = np.where((fit.misfit > MISFITS * floor) & ~fit.is_rough, fit.misfit, truncation)
        limit = top + np.floor(np.log(MISFITS * floor / truncation) / _TRUNCATION_PER_RUNG)
        for rung, above in self.fits.items():
            if (under := ladder.ceiling == rung).any():
                excess = np.log(above.misfit / ladder.floor(above)) / _TRUNCATION_PER_RUNG
                is_smooth = (
                    ~above.is_rough & (fit.size > 0) & (excess > 0) & (excess < rung - top + LEAST_GAIN)
                )
                # A kink or an edge gives no hint of where it is, so the gap is halved.
                below = np.where(is_smooth, rung - np.ceil(excess), min((top + rung + 1) // 2, rung - 1))
                limit = np.where(under, np.minimum(limit, below), limit)
        return limit

    def _range(self, limits: Vector, moves: Vector) -> float:
        """The rung beyond which no output is followed, once some have stopped being straight.

        Further out the others may have levelled off below their noise, which would pass for a slope of zero.
        """
        ladder, line, step = self.ladder, self.line, FULL_STEP
        is_limited = np.isfinite(ladder.ceiling) | (limits < ladder.top + STRIDE)
        if not is_limited.any():
            return math.inf
        if 2 * np.count_nonzero(is_limited) <= np.count_nonzero(moves):
            # The few may be the only ones for which a tiny input has a tiny range.
            step *= max(line.probe.sizes.max(), 1, line.span) / line.span
        return max(float(limits[is_limited].max()), math.ceil(rungs_in(step / line.step(0))))
