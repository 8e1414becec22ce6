"""The slope of each output along a line, with an error bar, from the best step for that output."""

import math
from typing import NamedTuple

import numpy as np

from adcheck.differences.bumps import descend_into_bump
from adcheck.differences.climbing import Climber, Goal
from adcheck.differences.ladder import Ladder
from adcheck.differences.line import Line, rungs_in
from adcheck.differences.stencils import Side
from adcheck.differences.thresholds import (
    ADEQUATE,
    CONVICTING,
    DISTINCT,
    FULL_STEP,
    LONGEST_FIRST_STEP,
    MARGIN,
    MISFITS,
    NEGLIGIBLE,
    RATIO,
)
from adcheck.differences.vectors import Vector


class Slope(NamedTuple):
    """Each part has an entry for each output. Slopes are per unit of the line's direction."""

    value: Vector
    error: Vector  # infinite where the function is undefined at every step
    step: Vector  # that gave the value
    floor: Vector  # the noise there
    bend: Vector  # how much the slope changes within that step
    reach: Vector  # the longest clean step
    is_cramped: Vector  # a kink, a jump or the edge of the domain kept the step short
    is_stuck: Vector  # and no step did much better than one across it
    diverges: Vector  # the error bar only grows as the step shrinks, as at a jump or an infinite slope
    side: Vector | int = 0  # that the steps went to, or 0 for both
    turn: Vector | float = 0.0  # at a kink, how much steeper than `value` it is ahead, and flatter behind

    @property
    def width(self) -> Vector | float:
        return np.abs(self.turn)

    @property
    def is_flat(self) -> Vector:
        return np.abs(self.value) + self.bend <= CONVICTING * self.error

    def towards(self, side: int) -> Vector:
        return self.value + side * self.turn


def measure(line: Line, goal: Goal, side: Side = 0) -> Slope:
    ladder = Ladder(line, side)
    climber = Climber(ladder, goal)
    ladder.visit(0)
    climber.climb()
    if descend_into_bump(ladder):
        climber.climb()
    slope = _slope_from(ladder)
    if goal.outputs is not None and (slope.is_cramped & goal.outputs & (slope.reach < FULL_STEP)).any():
        # What stopped the climb may be the first of many treads, which shows only from further off.
        before, ladder.noise_tests = line.probe.noise, 0
        ladder.visit(math.ceil(rungs_in(FULL_STEP / line.step(0))))
        if line.probe.noise is not before:
            return measure(line, goal, side)
    return slope


def _slope_from(ladder: Ladder) -> Slope:
    best, first, unanchored = ladder.best, ladder.fits[0], ~ladder.is_anchored
    if len(ladder.fits) == 1:
        diverges = unanchored & np.isfinite(best.error) & (best.error > np.abs(best.value) / DISTINCT)
        return Slope(*best, best.step, unanchored, unanchored, diverges, ladder.side)
    reach = np.where(unanchored, best.step, ladder.line.step(0) * RATIO**ladder.top)
    is_broken = unanchored
    for rung, fit in ladder.fits.items():
        is_broken = is_broken | ((ladder.ceiling == rung) & (fit.is_rough | np.isnan(fit.misfit)))
    # The error bar of the first step, where that went across whatever broke the ladder.
    across = ladder.gain * MISFITS * first.misfit / ladder.line.step(0)
    was_across = unanchored | ((ladder.ceiling <= 0) & (first.is_rough | np.isnan(across)))
    is_stuck = unanchored | (was_across & ladder.was_kinked & ~(MARGIN * best.error < across))
    diverges = was_across & (
        best.error > np.abs(best.value) / DISTINCT + (np.abs(first.slope) + across) / ADEQUATE
    )
    diverges &= ~(first.misfit <= NEGLIGIBLE * ladder.line.probe.magnitude)  # as a kink very near does
    diverges &= best.step < ladder.line.probe.first_step  # else it is the first step that was too long
    is_cramped = (is_broken | was_across) & (reach < LONGEST_FIRST_STEP)
    return Slope(*best, reach, is_cramped, is_stuck, diverges & np.isfinite(best.error), ladder.side)


def from_both_sides(line: Line, goal: Goal) -> Slope:
    """Where the one-sided slopes differ, the range between them. Elsewhere, the sharper of the two."""
    behind, ahead = measure(line, goal, -1), measure(line, goal, 1)
    slope = _either(behind.error < ahead.error, behind, ahead)
    turn = (ahead.value - behind.value) / 2
    kink = slope._replace(
        value=behind.value + turn,
        error=np.maximum(behind.error, ahead.error),
        step=np.minimum(behind.step, ahead.step),
        side=0,
        turn=turn,
    )
    is_kink = 2 * np.abs(turn) > MARGIN * (behind.error + ahead.error)
    return _either(is_kink, kink, slope)._replace(diverges=behind.diverges | ahead.diverges)


def measure_one_entry(line: Line, goal: Goal) -> Slope:
    """Central differences, and one-sided ones for the outputs that a kink or an edge holds back."""
    central = measure(line, goal)
    held_back = central.is_stuck | (central.is_cramped & (central.reach < FULL_STEP))
    held_back &= central.error > goal.error
    if goal.outputs is not None:
        held_back &= goal.outputs
    if not held_back.any():
        return central
    sided = from_both_sides(line, goal)
    return _either(
        held_back & ((sided.error < central.error) | (sided.turn != 0) | central.diverges), sided, central
    )


def _either(is_first: Vector, first: Slope, second: Slope) -> Slope:
    return Slope(*(np.where(is_first, *pair) for pair in zip(first, second, strict=True)))
