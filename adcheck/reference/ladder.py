"""Finds the steps at which a slope can be trusted.

Go down the ladder until only rounding is left in the misfit, then up for as long as the error bar
shrinks. The finest stable slope wins, unless it is one tread of a narrow staircase.
"""

import math
from typing import NamedTuple

from .ray import RATIO, Ray
from .stairs import curves_much_later, first_jump, is_rounding
from .windows import Side, Window, window

# A misfit below this multiple of the rounding is noise from ordinary arithmetic, not a feature.
_QUIET = 300.0
# A misfit above this share of the movement means that the step says nothing about the slope.
_STABLE = 0.05
# Treads narrower than this, relative to the input, are noise. Wider than the second, they are the function.
_NARROW_TREAD, WIDE_TREAD = 2e-5, 2e-3
_MOST_RUNGS = 70
_RUNGS_TO_A_JUMP = 24
_FARTHEST_RUNG = 150  # about 1e49 times the first guess


class Estimate(NamedTuple):
    window: Window
    error: float
    tread: Window | None = None  # a finer slope that differs, where it is unclear which is meant

    @property
    def slope(self) -> float:
        return self.window.slope

    def overlaps(self, other: "Estimate") -> bool:
        return abs(self.slope - other.slope) <= self.error + other.error


class Climb:
    """One side's search for an error bar of `target`, or of `aim` times the slope's own size."""

    def __init__(self, ray: Ray, side: Side, target: float, aim: float) -> None:
        self.ray, self.side, self.target, self.aim = ray, side, target, aim
        self.noise = 0.0
        self.reached_bottom = False

    def is_enough(self, estimate: Estimate) -> bool:
        seen = estimate.window
        if seen.movement == 0:
            return False
        nearby = 1e-3 * seen.bend * min(1.0, self.ray.length / seen.step)
        return estimate.error <= max(self.target, 0.5 * self.aim * max(abs(seen.slope), nearby))

    def run(self, thorough: bool = False) -> Estimate | None:
        """With `thorough`, coarser steps are tried even when fine ones seem to settle the matter."""
        found, rough_above = self._descend()
        if found is None:
            return None
        if self.reached_bottom:
            return self._ascend_through_noise(self._last_rung_in_noise(found)) or Estimate(
                found, found.error()
            )
        best = self._settle(self._below_the_curvature(found))
        if self.is_enough(best) and not thorough:
            return best
        best, rough_above = self._ascend_while_quiet(best, rough_above, thorough)
        if rough_above is None or (self.is_enough(best) and not thorough):
            return best
        coarse = self._ascend_through_noise(rough_above - 1)
        return self._choose(best, coarse, rough_above)

    def _last_rung_in_noise(self, lowest: Window) -> int:
        """Where the noise lasts down to the smallest step, most of the ladder shows nothing else."""

        def is_drowned(k: int) -> bool:
            rung = self.ray.rung(k)
            return rung.movement <= 10 * self.noise and (rung.ahead, rung.behind) != (None, None)

        low, high = lowest.k, 0
        self.noise = max(self.ray.rung(low + k).movement for k in range(3)) / 2
        while is_drowned(high) and high < _FARTHEST_RUNG:
            low, high = high, 2 * high + 8
        while high - low > 4:
            middle = (low + high) // 2
            low, high = (middle, high) if is_drowned(middle) else (low, middle)
        return max(low - 3, lowest.k - 1)

    def _window(self, k: int) -> Window | None:
        return window(self.ray, k, self.side)

    def _is_quiet(self, seen: Window | None) -> bool:
        # In low precision, 300 roundings are most of the output.
        quiet = _QUIET if self.ray.probe.epsilon < 1e-10 else 3.0
        return seen is not None and seen.misfit <= quiet * seen.rounding

    def _descend(self) -> tuple[Window | None, int | None]:
        """The first window that is quiet or sharp, and the lowest rung above it that was neither."""
        k, stride, above = 0, 1, None
        while True:
            seen = self._window(k)
            if seen is not None:
                stable = seen.misfit <= 1e-3 * seen.movement
                if self._is_quiet(seen) or (stable and seen.error() <= self.target):
                    return seen, above
            if self.side == 0 and self._sides_tell_more(k):
                return None, None
            if k <= self.ray.bottom:
                self.reached_bottom = True
                return seen, above
            above, k, stride = k, max(k - stride, self.ray.bottom), 2 * stride

    def _sides_tell_more(self, k: int) -> bool:
        """Whether this is a kink or the edge of the domain, which no smaller central step will cure."""
        sides = [window(self.ray, k, side) for side in (-1, 1)]
        defined = [side for side in sides if side is not None]
        if any(side.movement > 1e3 * self.ray.magnitude > 0 for side in defined):
            # From far enough away, any bend looks like a kink at the point.
            return False
        if len(defined) == 1:
            return self._is_quiet(defined[0]) and defined[0].error() <= 4 * self.target
        return bool(defined) and all(side.misfit <= 3 * side.rounding for side in defined)

    def _below_the_curvature(self, seen: Window) -> Window:
        """Far out on a parabola, the rounding of the square drowns the slope, and all looks stationary."""
        magnitude = self.ray.magnitude
        if seen.movement <= 1e3 * magnitude or seen.bend * seen.step < 0.1 * seen.movement:
            return seen
        shrink = math.sqrt(magnitude / seen.movement) or 1e-60
        lower = self._window(max(seen.k + math.floor(math.log(shrink, RATIO)), self.ray.bottom))
        return (
            lower
            if lower
            and lower.movement
            and lower.misfit <= 1e-3 * lower.movement
            and lower.error() < seen.error()
            else seen
        )

    def _settle(self, seen: Window) -> Estimate:
        """Goes on down while the misfit falls as truncation error does. What is left is the noise."""
        best = Estimate(seen, seen.error())
        while seen.misfit > 2 * seen.rounding and not self.is_enough(best) and seen.k > self.ray.bottom:
            lower = self._window(seen.k - 1)
            if lower is None:
                break
            if lower.misfit > seen.misfit / 6:
                self.noise = max(seen.misfit, lower.misfit)
                return Estimate(seen, seen.error(self.noise))
            seen = lower
            best = min(best, Estimate(seen, seen.error()), key=lambda estimate: estimate.error)
        self.noise = seen.misfit
        return best

    def _may_step(self, seen: Window, noise: float) -> bool:
        """Long steps would outrun any noise on a polynomial, so they are for rounding noise only."""
        ray = self.ray
        if seen.step * RATIO <= ray.length:
            return True
        if ray.projection.scatter:
            return curves_much_later(ray, max(noise, ray.projection.scatter), seen.k)
        return not ray.length_is_known or noise <= 3 * seen.rounding or is_rounding(ray, noise, seen.k)

    def _ascend_while_quiet(
        self, best: Estimate, rough: int | None, thorough: bool
    ) -> tuple[Estimate, int | None]:
        """Leaps to the step that would be sharp enough, and bisects back if that is too far."""
        k, leap = best.window.k, 12
        top = min(self.ray.top, _FARTHEST_RUNG) - 2
        while k < top and (rough is None or rough > k + 1):
            frozen = best.window.movement == 0
            if rough is not None:
                trial = (k + rough) // 2
            elif frozen:
                trial, leap = min(k + leap, top), 3 * leap
            else:
                trial = min(k + self._rungs_short(best), top)
            seen = self._window(trial)
            if seen is None or seen.misfit > max(3 * seen.rounding, 8 * self.noise):
                rough = trial
                continue
            if not frozen and not self._may_step(seen, self.noise):
                rough = trial
                continue
            estimate = Estimate(seen, seen.error(self.noise))
            if not estimate.overlaps(best):
                rough = trial
                continue
            if seen.rounding / seen.step > 0.9 * best.window.rounding / best.window.step and not frozen:
                # Rounding grows with the output, so there is nothing more to gain.
                return best, rough if thorough else None
            k, best, self.noise = trial, estimate, max(self.noise, seen.misfit)
            if self.is_enough(best) and not (thorough and rough is not None):
                break
        return best, rough

    def _rungs_short(self, best: Estimate) -> int:
        seen = best.window
        wanted = max(self.target, 0.5 * self.aim * abs(seen.slope), 1e-30 * best.error, 1e-322)
        factor = best.error / wanted
        if seen.bend > 1e-290:
            # The error falls as the slope nearby rises.
            factor = min(factor, math.sqrt(best.error / (5e-4 * self.aim * seen.bend)))
        if seen.step < self.ray.length:
            factor = min(factor, 0.01 * self.ray.length / seen.step)
        # An error bar that has overflowed says nothing about how far to go.
        return math.ceil(math.log(1.2 * factor, RATIO)) if 1 < factor < math.inf else 1

    def _ascend_through_noise(self, start: int) -> Estimate | None:
        """Rung by rung. A step's noise is the worst misfit at that size or smaller."""
        best: Estimate | None = None
        noise, previous, stalled = self.noise, math.inf, 0
        for count, k in enumerate(range(start + 1, min(start + _MOST_RUNGS, self.ray.top - 2))):
            seen = self._window(k)
            if seen is None or not self._may_step(seen, noise := max(noise, seen.misfit)):
                break
            estimate = Estimate(seen, seen.error(noise))
            trusted = noise <= _STABLE * seen.movement and (count >= 2 or noise <= 30 * seen.rounding)
            if trusted and (best is None or (estimate.error < best.error and estimate.overlaps(best))):
                best = estimate
                if self.is_enough(best):
                    break
            stalled = stalled + 1 if estimate.error > 0.8 * previous else 0
            # The first few stairs raise the misfit just as a kink does.
            if stalled >= (3 if best else 5) or (stalled and self._is_truncation(k)):
                break
            previous = estimate.error
        return best

    def _is_truncation(self, k: int) -> bool:
        """Whether the misfit grows like a power of the step, from the level of rounding."""
        lower, upper = self._window(k - 1), self._window(k)
        if lower is None or upper is None or not 3 * lower.rounding < lower.misfit < 0.01 * lower.movement:
            return False
        power = 5 if self.side == 0 else 3
        return 0.7 * RATIO**power < upper.misfit / lower.misfit < 1.4 * RATIO ** (power + 1)

    def _choose(self, fine: Estimate, coarse: Estimate | None, first_rough: int) -> Estimate:
        """Between the finest slope and what longer steps say, once the function has stopped being smooth."""
        fine_accuses = abs(fine.slope) > fine.error + self.target
        if coarse is None:
            if not fine_accuses and fine.window.movement:
                return fine
            gap, last = abs(fine.slope), first_rough + (_RUNGS_TO_A_JUMP if fine_accuses else 5)
        elif coarse.overlaps(fine) and not (fine_accuses and abs(coarse.slope) <= coarse.error):
            return coarse if coarse.error < fine.error else fine
        else:
            gap, last = abs(coarse.slope - fine.slope), coarse.window.k + 2
        jump, k = first_jump(self.ray, fine.slope, gap, range(first_rough + 2, last + 1))
        if not jump:
            return fine
        tread = jump / (max(gap, coarse.error if coarse else 0) * self.ray.length or 1e-300)
        if tread < _NARROW_TREAD or is_rounding(self.ray, jump, k):
            self.ray.add_rounding(jump / 2)
            return coarse or Climb(self.ray, self.side, self.target, self.aim).run() or fine
        return coarse._replace(tread=fine.window) if coarse and tread < WIDE_TREAD else fine
