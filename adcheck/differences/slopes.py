"""The slope of each output along a line, with an error bar, from the best step for that output.

The search goes down the ladder until the misfit is only noise, since shorter steps can then show nothing
new. It goes up again while that helps. By Lepski's rule, a longer step counts only if its interval overlaps
those of all the shorter ones.
"""

import math
from typing import NamedTuple

import numpy as np

from adcheck.differences.line import Line, rungs_in
from adcheck.differences.noise import Window, learn_noise, learn_quantum
from adcheck.differences.stencils import STENCILS, Fit, Side
from adcheck.differences.thresholds import (
    ADEQUATE,
    CLEAN,
    DISTINCT,
    FLOORS,
    FULL_STEP,
    LONGEST_FIRST_STEP,
    MARGIN,
    MISFITS,
    MOST_NOISE_TESTS,
    MOST_WINDOWS,
    RATIO,
    RESOLVED,
    ROUGH,
)
from adcheck.differences.vectors import Vector

# These set only how fast the search moves, in rungs.
_STRIDE = 5
_LEAST_GAIN = 2
_TINIEST = 5e-324  # keeps an error bar from underflowing to zero
_TRUNCATION_PER_RUNG = 5 * math.log(RATIO)


class Goal(NamedTuple):
    """An output has been measured well enough when any of the three is met."""

    step: float = math.inf
    error: Vector | float = 0.0
    relative: float = 0.0  # the error, beside the output and its move over a length
    outputs: Vector | None = None  # those that matter, where not all do

    def target(self, line: Line, slope: Vector) -> Vector:
        return self.error + self.relative * (RESOLVED * line.probe.magnitude + np.abs(slope))


class Slope(NamedTuple):
    """Each part has an entry for each output. Slopes are per unit of the line's direction."""

    value: Vector
    error: Vector  # infinite where the function is undefined at every step
    step: Vector  # that gave the value
    reach: Vector  # the longest step that left only noise
    floor: Vector
    bend: Vector  # how much the slope changes within that step
    diverges: (
        Vector  # the error bar only grows as the step shrinks: there is a jump, or the slope is infinite
    )
    is_cramped: Vector  # a kink, a jump or the edge of the domain kept the step short
    is_stuck: Vector  # and no step did much better than one across it
    side: Vector | int = 0  # that the steps went to, or 0 for both
    turn: Vector | float = (
        0.0  # at a kink, the slope ahead is this much more than `value`, and that behind less
    )

    @property
    def width(self) -> Vector | float:
        return np.abs(self.turn)

    def towards(self, side: int) -> Vector:
        return self.value + side * self.turn


def measure(line: Line, goal: Goal, side: Side = 0) -> Slope:
    search = _Search(line, side)
    rung: int | None = 0
    while rung is not None:
        search.visit(rung)
        rung = search.next_rung(goal) if len(search.fits) < MOST_WINDOWS else None
    slope = search.slope()
    if goal.outputs is not None and (slope.is_cramped & goal.outputs & (slope.reach < FULL_STEP)).any():
        # What stopped the climb may be the first of many treads, which shows only from further off.
        before, search.noise_tests = line.probe.noise, 0
        search.visit(math.ceil(rungs_in(FULL_STEP / line.step(0))))
        if line.probe.noise is not before:
            return measure(line, goal, side)
    return slope


class _Search:
    def __init__(self, line: Line, side: Side) -> None:
        self.line, self.side, self.gain = line, side, STENCILS[side].gain
        self.fits: dict[int, Fit] = {}
        self.descents = self.noise_tests = 0
        self.was_alike: Vector | bool = False
        self.times_alike: Vector | int = 0
        self.best: np.ndarray  # rows: value, error, step, floor, bend
        self.is_anchored: Vector
        self.top = np.full(
            len(line.probe.value), -np.inf
        )  # the highest rung that is clean, with all below it
        self.ceiling: Vector  # the rung above that, if it was tried

    def floor(self, fit: Fit) -> Vector:
        line = self.line
        floor = line.probe.noise + line.probe.precision * fit.size
        # Many entries cannot all take exact steps.
        return floor if line.is_single else floor + line.grain / 4 * np.abs(fit.slope)

    def visit(self, rung: int) -> None:
        fit = self.fits[rung] = self.line.fit(rung, self.side)
        floor = self.floor(fit)
        clean = fit.misfit <= CLEAN * floor
        if not clean.all() and learn_quantum(Window(self.line, rung, self.side)):
            floor = self.floor(fit)
            clean = fit.misfit <= CLEAN * floor
        if len(self.fits) == 1 and clean.all():
            self.best, self.is_anchored = self._interval(rung, floor), clean
            self.top, self.ceiling = np.zeros(len(clean)), np.full(len(clean), np.inf)
            return
        rough = ~clean & fit.is_rough
        if len(self.fits) > 1 and rung == min(self.fits):
            # At a kink the misfit is in proportion to the step, which that of noise is not.
            above = min(each for each in self.fits if each > rung)
            is_alike = np.abs(fit.misfit * RATIO ** (above - rung) / self.fits[above].misfit - 1) < ROUGH
            self.was_alike = self.was_alike | is_alike
            self.times_alike, rough = (self.times_alike + 1) * is_alike, rough & ~is_alike
        if rough.any() and self.noise_tests < MOST_NOISE_TESTS:
            is_anchored = (self.top < rung) & (self.top > -np.inf)
            rough &= ~is_anchored | (rung - self.top <= 2 * _STRIDE) | (self.line.step(rung) <= 1)
            self.noise_tests += learn_noise(Window(self.line, rung, self.side), rough, is_anchored)
        self._choose()

    def _interval(self, rung: int, floor: Vector) -> np.ndarray:
        fit, step = self.fits[rung], self.line.step(rung)
        error = (self.gain / step) * (FLOORS * floor + MISFITS * fit.misfit) + _TINIEST
        return np.array([fit.slope, error, np.full(len(floor), step), floor, fit.bend / step])

    def _choose(self) -> None:
        """Lepski's rule, upwards from the shortest clean step. Until there is one, the shortest stands."""
        count = len(self.line.probe.value)
        self.best = np.repeat([[0.0], [np.inf], [1.0], [0.0], [0.0]], count, 1)
        self.is_anchored = np.zeros(count, bool)
        self.top, self.ceiling = np.full(count, -np.inf), np.full(count, np.inf)
        low, high = self.top.copy(), self.ceiling.copy()
        for rung in sorted(self.fits):
            fit = self.fits[rung]
            floor = self.floor(fit)
            interval = self._interval(rung, floor)
            value, error = interval[:2]
            fits_in = (
                np.isinf(self.ceiling) & (value + MARGIN * error >= low) & (value - MARGIN * error <= high)
            )
            clean = fits_in & (fit.misfit <= CLEAN * floor) & np.isfinite(error)
            usable = clean | (fits_in & self.is_anchored & ~fit.is_rough)
            is_first = ~self.is_anchored & (clean | (np.isinf(self.best[1]) & np.isfinite(error)))
            self.best = np.where(is_first | (usable & (error < self.best[1])), interval, self.best)
            self.ceiling[self.is_anchored & ~clean & np.isinf(self.ceiling)] = rung
            self.top[clean], self.is_anchored = rung, self.is_anchored | clean
            low = np.where(clean, np.maximum(low, value - MARGIN * error), low)
            high = np.where(clean, np.minimum(high, value + MARGIN * error), high)

    def next_rung(self, goal: Goal) -> int | None:
        lowest = min(self.fits)
        if lowest > self.line.lowest_rung and not (self.is_anchored | (self.times_alike > 2)).all():
            return max(lowest - self._descent(lowest), self.line.lowest_rung)
        value, error, step = self.best[:3]
        target = goal.target(self.line, value)
        if self.descents:
            # Steps far shorter than they need be may stay on one tread of a term in lower precision.
            target = np.where((self.ceiling - self.top > _STRIDE) & np.isfinite(self.ceiling), 0, target)
        unmet = self.is_anchored & (error > target)
        if goal.outputs is not None:
            unmet &= goal.outputs
        if not unmet.any():
            return None
        if lowest > self.line.lowest_rung and (drop := self._drop_below_curvature(lowest, unmet)):
            return max(lowest - drop, self.line.lowest_rung)
        shortfall = np.minimum(error / target, goal.step / step)
        if not (unmet := unmet & (shortfall > 1)).any():
            return None
        wishes, limits, moves = np.full(len(error), np.nan), np.full(len(error), np.inf), ~self.is_anchored
        for top, fit in self.fits.items():
            if (here := self.top == top).any():
                wish, limit = self._climb(top, shortfall)
                wishes, limits = np.where(here & unmet, wish, wishes), np.where(here, limit, limits)
                moves = moves | (here & (fit.size > 0))
        wishes = np.minimum(wishes, self._range(limits, moves))
        is_worthwhile = wishes >= self.top + _LEAST_GAIN
        if not is_worthwhile.any():
            return self._retreat(unmet)
        wishes = np.sort(wishes[is_worthwhile])
        return int(wishes[len(wishes) // 2])

    def _range(self, limits: Vector, moves: Vector) -> float:
        """The rung beyond which no output is followed, once some have stopped being straight.

        Further out the others may have levelled off below their noise, which would pass for a slope of zero.
        """
        is_limited = np.isfinite(self.ceiling) | (limits < self.top + _STRIDE)
        if not is_limited.any():
            return math.inf
        line, step = self.line, FULL_STEP
        if 2 * np.count_nonzero(is_limited) <= np.count_nonzero(moves):
            # The few may be the only ones for which a tiny input has a tiny range.
            step *= max(line.probe.sizes.max(), 1, line.span) / line.span
        return max(float(limits[is_limited].max()), math.ceil(rungs_in(step / line.step(0))))

    def _retreat(self, unmet: Vector) -> int | None:
        """A faint kink passes for noise, and widens the error bar. A shorter step may stop before it."""
        _, error, step, floor, _ = self.best
        is_blunted = unmet & (error * step > self.gain * MISFITS**2 * floor)
        if 2 * np.count_nonzero(is_blunted) <= np.count_nonzero(unmet):
            return None
        rung = round(rungs_in(float(step[is_blunted].min()) / self.line.step(0))) - _LEAST_GAIN
        is_new = rung >= self.line.lowest_rung and not {rung, rung + 1} & self.fits.keys()
        return rung if is_new and len(self.fits) <= _STRIDE else None

    def _descent(self, lowest: int) -> int:
        """Truncation falls as the fifth power of the step. What does not is outrun by ever longer strides."""
        fit, unanchored = self.fits[lowest], ~self.is_anchored
        self.descents += 1
        is_smooth = (np.isfinite(fit.misfit) & ~fit.is_rough)[unanchored]
        excess = (fit.misfit / self.floor(fit))[unanchored][is_smooth].max(initial=1)
        predicted = math.ceil(math.log(min(excess, 1 / self.line.probe.epsilon)) / _TRUNCATION_PER_RUNG)
        stride = _STRIDE << self.descents - 1
        return max(predicted, 1) if is_smooth.all() and self.descents <= 2 else max(predicted, stride)

    def _drop_below_curvature(self, lowest: int, unmet: Vector) -> int:
        """A parabola fits at any step, but far along it the values are large enough to drown the slope."""
        fit, probe = self.fits[lowest], self.line.probe
        own = probe.noise / probe.precision + np.abs(fit.slope) * self.line.step(lowest)
        has_scale = (probe.magnitude > 0) | (np.abs(self.best[0]) > self.best[1])
        excess = float(
            (fit.bend / own)[unmet & has_scale & (self.best[2] == self.line.step(lowest))].max(initial=0)
        )
        return math.ceil(rungs_in(min(excess, 1 / probe.epsilon))) if excess > DISTINCT**2 else 0

    def _climb(self, top: int, shortfall: Vector) -> tuple[Vector, Vector]:
        """For outputs whose clean steps end at `top`: the rung to try, and the highest that may be clean."""
        fit, probe, ceiling = self.fits[top], self.line.probe, self.ceiling
        floor = self.floor(fit)
        # The terms of a smooth function fall off geometrically, which tells when truncation will show.
        truncation = np.where(fit.curl > DISTINCT * np.maximum(floor, fit.misfit), fit.curl**2 / fit.size, 0)
        truncation = np.where(truncation <= CLEAN * floor, truncation, 0)
        truncation = np.where((fit.misfit > MISFITS * floor) & ~fit.is_rough, fit.misfit, truncation)
        limit = top + np.floor(np.log(MISFITS * floor / truncation) / _TRUNCATION_PER_RUNG)
        for rung, above in self.fits.items():
            if (under := ceiling == rung).any():
                excess = np.log(above.misfit / self.floor(above)) / _TRUNCATION_PER_RUNG
                is_smooth = (
                    ~above.is_rough & (fit.size > 0) & (excess > 0) & (excess < rung - top + _LEAST_GAIN)
                )
                # A kink or an edge gives no hint of where it is, so the gap is halved.
                below = np.where(is_smooth, rung - np.ceil(excess), (top + rung + 1) // 2)
                limit = np.where(under, np.minimum(limit, np.minimum(below, rung - 1)), limit)
        # Bolder the longer the function has stayed straight, and all the way where it has never moved.
        climbed = max(top - min(self.fits), _STRIDE)
        stride = np.where(fit.curl > DISTINCT * floor, _STRIDE - 1, 2 * climbed)
        if climbed > _STRIDE:
            stride = np.where(np.isfinite(ceiling), climbed // 2, np.where(fit.size == 0, np.inf, stride))
        needed = np.clip(np.ceil(np.log(shortfall) / math.log(RATIO)), _LEAST_GAIN, stride)
        wish = np.minimum(np.minimum(top + needed, limit), self.line.highest_rung)
        # Once the change outweighs the output itself, rounding grows as fast as the step.
        return np.where(probe.precision * fit.size > DISTINCT * probe.noise, top, wish), limit

    def slope(self) -> Slope:
        value, error, step, floor, bend = self.best
        reach = np.where(self.is_anchored, self.line.step(0) * RATIO**self.top, step)
        is_cramped = is_stuck = diverges = ~self.is_anchored
        if len(self.fits) > 1:
            first = self.fits[0]
            across = self.gain * MISFITS * first.misfit / self.line.step(0)
            is_broken = is_stuck | ((self.ceiling <= 0) & (first.is_rough | np.isnan(across)))
            is_stuck = is_stuck | (is_broken & self.was_alike & ~(MARGIN * error < across))
            diverges = is_broken & (
                error > np.abs(value) / DISTINCT + (np.abs(first.slope) + across) / ADEQUATE
            )
            for rung, fit in self.fits.items():
                is_broken = is_broken | ((self.ceiling == rung) & (fit.is_rough | np.isnan(fit.misfit)))
            is_cramped = is_broken & (reach < LONGEST_FIRST_STEP)
        return Slope(
            value,
            error,
            step,
            reach,
            floor,
            bend,
            diverges & np.isfinite(error),
            is_cramped,
            is_stuck,
            self.side,
        )


def from_both_sides(behind: Slope, ahead: Slope) -> Slope:
    """Where the one-sided slopes differ, the range between them. Elsewhere, the sharper of the two."""
    slope = Slope(*(np.where(behind.error < ahead.error, *pair) for pair in zip(behind, ahead, strict=True)))
    turn = (ahead.value - behind.value) / 2
    is_kink = 2 * np.abs(turn) > MARGIN * (behind.error + ahead.error)
    return slope._replace(
        value=np.where(is_kink, (behind.value + ahead.value) / 2, slope.value),
        error=np.where(is_kink, np.maximum(behind.error, ahead.error), slope.error),
        step=np.where(is_kink, np.minimum(behind.step, ahead.step), slope.step),
        side=np.where(is_kink, 0, slope.side),
        diverges=behind.diverges | ahead.diverges,
        turn=np.where(is_kink, turn, 0),
    )


def measure_one_entry(line: Line, goal: Goal) -> Slope:
    """Central differences, and one-sided ones for the outputs that a kink or an edge holds back."""
    central = measure(line, goal)
    held_back = central.is_stuck | (central.is_cramped & (central.reach < FULL_STEP))
    held_back &= central.error > goal.target(line, central.value)
    if goal.outputs is not None:
        held_back &= goal.outputs
    if not held_back.any():
        return central
    if not central.is_stuck.any():
        goal = goal._replace(step=min(goal.step, LONGEST_FIRST_STEP))
    sided = from_both_sides(measure(line, goal, -1), measure(line, goal, 1))
    is_better = held_back & ((sided.error < central.error) | (sided.turn != 0) | central.diverges)
    return Slope(*(np.where(is_better, *pair) for pair in zip(sided, central, strict=True)))
