"""The steps that have been tried along a line, and which of them is best for each output.

A step is *clean* if its misfit is only noise. Shorter steps can then show nothing new, so the shortest clean
step is an output's *anchor*. By Lepski's rule, a longer step counts only if its interval overlaps those of
all the shorter ones. The first one that is not clean, or does not overlap, is the *ceiling*.
"""

from typing import NamedTuple

import numpy as np

from adcheck.differences.line import Line
from adcheck.differences.noise import Window, learn_noise, learn_quantum
from adcheck.differences.stencils import STENCILS, Fit, Side
from adcheck.differences.thresholds import CLEAN, FLOORS, MARGIN, MISFITS, MOST_NOISE_TESTS, RATIO, ROUGH
from adcheck.differences.vectors import Vector

_TINIEST = 5e-324  # keeps an error bar from underflowing to zero


class Interval(NamedTuple):
    value: Vector
    error: Vector
    step: Vector
    floor: Vector
    bend: Vector


class Ladder:
    def __init__(self, line: Line, side: Side) -> None:
        self.line, self.side, self.gain = line, side, STENCILS[side].gain
        self.fits: dict[int, Fit] = {}
        self.noise_tests = 0
        count = len(line.probe.value)
        self.top = np.full(count, -np.inf)  # the highest rung below the ceiling
        self.ceiling = np.full(count, np.inf)
        self.is_anchored = np.zeros(count, bool)
        # At a kink the misfit shrinks in proportion to the step, which that of noise does not.
        self.kinked_descents: Vector | int = 0  # the latest, in a row
        self.was_kinked: Vector | bool = False
        self.best: Interval

    def floor(self, fit: Fit) -> Vector:
        line = self.line
        floor = line.probe.noise + line.probe.precision * fit.size
        # Many entries cannot all take exact steps.
        return floor if line.is_single else floor + line.grain / 4 * np.abs(fit.slope)

    def is_clean(self, fit: Fit) -> Vector:
        return fit.misfit <= CLEAN * self.floor(fit)

    def visit(self, rung: int) -> None:
        fit = self.fits[rung] = self.line.fit(rung, self.side)
        window, probe, clean = Window(self.line, rung, self.side), self.line.probe, self.is_clean(fit)
        # A random function never fits, so only one that does not is called again at its own point.
        if not (probe.was_repeated or clean.all()) and (fit.is_rough & ~clean).any() and probe.repeat(1):
            clean = self.is_clean(fit)
        if len(self.fits) == 1 and clean.all():
            self.best, self.is_anchored, self.top[:] = self._interval(rung, self.floor(fit)), clean, rung
            return
        if not clean.all() and learn_quantum(window):
            clean = self.is_clean(fit)
        rough = ~clean & fit.is_rough
        if len(self.fits) > 1 and rung == min(self.fits):
            above = min(each for each in self.fits if each > rung)
            is_kinked = np.abs(fit.misfit * RATIO ** (above - rung) / self.fits[above].misfit - 1) < ROUGH
            self.kinked_descents = (self.kinked_descents + 1) * is_kinked
            self.was_kinked = self.was_kinked | is_kinked
            rough &= ~is_kinked
        if rough.any() and self.noise_tests < MOST_NOISE_TESTS:
            self.noise_tests += learn_noise(window, rough, self.is_anchored & (self.top < rung))
        self._choose()

    def _interval(self, rung: int, floor: Vector) -> Interval:
        fit, step = self.fits[rung], self.line.step(rung)
        error = (self.gain / step) * (FLOORS * floor + MISFITS * fit.misfit) + _TINIEST
        return Interval(fit.slope, error, np.full(len(floor), step), floor, fit.bend / step)

    def _choose(self) -> None:
        """Upwards from the anchor. Until there is one, the shortest step stands."""
        count = len(self.top)
        best = np.repeat([[0.0], [np.inf], [1.0], [0.0], [0.0]], count, 1)
        self.is_anchored = np.zeros(count, bool)
        self.top, self.ceiling = np.full(count, -np.inf), np.full(count, np.inf)
        low, high = self.top.copy(), self.ceiling.copy()
        for rung in sorted(self.fits):
            fit = self.fits[rung]
            interval = value, error, *_ = self._interval(rung, self.floor(fit))
            below, above, is_open = value - MARGIN * error, value + MARGIN * error, np.isinf(self.ceiling)
            overlaps = is_open & (above >= low) & (below <= high) & np.isfinite(error)
            clean = overlaps & self.is_clean(fit)
            # The error bar allows for a smooth function's truncation, so the ceiling itself may be best.
            is_sharper = (clean | (overlaps & self.is_anchored & ~fit.is_rough)) & (error < best[1])
            is_first = ~self.is_anchored & (clean | (np.isinf(best[1]) & np.isfinite(error)))
            best = np.where(is_first | is_sharper, interval, best)
            self.ceiling[self.is_anchored & is_open & ~clean] = rung
            self.top[clean], self.is_anchored = rung, self.is_anchored | clean
            low = np.where(clean, np.maximum(low, below), low)
            high = np.where(clean, np.minimum(high, above), high)
        self.best = Interval(*best)
