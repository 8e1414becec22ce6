"""Whether the stairs along one entry are made by rounding, as where terms cancel to their last few bits.

Such stairs are as coarse as any that are meant, and one tread looks the same in both. But they change with
the precision. Where the function runs in only one, they show by what becomes of them further off.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from adcheck.differences.line import Line
from adcheck.differences.probe import Probe
from adcheck.differences.thresholds import (
    CLEAN,
    COARSE,
    DISTINCT,
    FAR,
    FEW,
    GIVING_OUT,
    MARGIN,
    RATIO,
    RESOLVED,
    ROUND_DIGITS,
)
from adcheck.precision import SINGLE_EPSILON, is_double, smallest_number


class Jump(NamedTuple):
    """It lies between two steps close together."""

    near: float
    far: float
    height: float  # NaN at the edge of the domain


class Tread:
    """One output along a `line` that moves one entry, less the `slope` that it has at the point."""

    def __init__(self, line: Line, output: int, floor: float, slope: float = 0.0) -> None:
        self.line, self.output, self.slope = line, output, slope
        self.noise = DISTINCT * floor
        self.farthest = FAR * max(1 / line.span, 1)
        self.at = functools.cache(self._at)

    def _at(self, step: float) -> float:
        if not step:
            return 0.0
        line, point = self.line, self.line.probe.point[self.line.entries]
        move = line.probe.space.rounded(point + step * line.direction, line.entries) - point
        change = line.probe.change(line.entries, move)[self.output]
        return float(change - self.slope * move[0] / line.direction[0])

    def moves(self, start: float, stop: float) -> bool:
        return not abs(self.at(stop) - self.at(start)) <= self.noise

    def _flat_for(self, start: float, side: int, longest: float) -> float | None:
        """A step from `start` that just leaves its tread, unless the `longest` does not."""
        low, high = max(self._grain(start), abs(start) / COARSE), longest
        if not self.moves(start, start + side * high):
            return None
        while high > RATIO * low:
            middle = math.sqrt(low * high)
            low, high = (low, middle) if self.moves(start, start + side * middle) else (middle, high)
        return high

    def end(self, side: int, longest: float) -> Jump | None:
        """Of a flat tread, if that is a jump or an edge within the `longest` step."""
        if (high := self._flat_for(0, side, longest)) is None:
            return None
        near, far = 0.0, side * high
        while abs(far - near) > max(high / COARSE, self._grain(far)):
            middle = (near + far) / 2
            near, far = (near, middle) if self.moves(0, middle) else (middle, far)
        # Behind a kink the function goes on rising, and behind a jump it hardly does.
        height = self.at(far)
        return (
            None
            if abs(self.at(2 * far - near)) > (1 + 1 / DISTINCT) * abs(height)
            else Jump(near, far, height)
        )

    def jump_within(self, step: float) -> Jump | None:
        """One that makes up a good part of the departure at `step`, however often that is halved."""
        near, far = 0.0, step
        while abs(far - near) > max(abs(step) / COARSE, self._grain(far)):
            middle = (near + far) / 2
            is_nearer = not abs(self.at(middle) - self.at(near)) < abs(self.at(far) - self.at(middle))
            near, far = (near, middle) if is_nearer else (middle, far)
            if not abs(self.at(far) - self.at(near)) > max(abs(self.at(step)) / DISTINCT, self.noise):
                return None
        height = self.at(far) - self.at(near)
        beside = self.at(2 * far - near) - self.at(far), self.at(near) - self.at(2 * near - far)
        is_a_pole = not all(DISTINCT * abs(each) < abs(height) for each in beside)
        return None if is_a_pole else Jump(near, far, height)

    def is_rounded_at(self, jump: Jump, other: Probe | None, gap: float = 0.0) -> bool:
        """`gap` is what the stairs add to a tread that is not flat.

        A jump that stays in the `other` precision proves nothing, since `math.exp` computes in just one.
        """
        if (other and self._is_gone_in(other, jump)) or self._is_a_rounding_of_one(jump):
            return True
        if self._is_round(jump):
            return False
        if self.slope:
            width = abs(jump.height / gap)
            return self._gives_out(width, gap) or self._gives_out(-width, gap)
        side = int(math.copysign(1, jump.far))
        if not (width := side * (self._flat_for(jump.far, side, COARSE * max(abs(jump.far), 1)) or 0)):
            return False
        if self._is_even(width):
            return self._bends_where_digits_end(width)
        return self._gives_out(width) or self._gives_out(-width)

    def _is_gone_in(self, other: Probe, jump: Jump) -> bool:
        margin, magnitude = 0.0, self.line.probe.magnitude[self.output]
        if not is_double(other.epsilon):
            least = CLEAN * (SINGLE_EPSILON * magnitude + smallest_number(SINGLE_EPSILON))
            if not least < abs(jump.height) < np.finfo(np.float32).max / COARSE:
                return False
            margin = COARSE * SINGLE_EPSILON
        # The other rounding moves even a jump that is meant, a little.
        margin = math.copysign(max(margin, RESOLVED * abs(jump.far), self._grain(jump.far)), jump.far)
        steps = jump.near - margin, jump.far + margin
        if not self.moves(*steps):  # two roundings that nearly cancel leave narrow spikes
            steps = jump.near, jump.far
        before, after = (other.evaluate(self._point(step)) for step in steps)
        if before is None or after is None:
            return False
        theirs = after[self.output] - before[self.output] - self.slope * (steps[1] - steps[0])
        ours = self.at(steps[1]) - self.at(steps[0])
        return abs(ours) > self.noise and not abs(theirs - ours) < abs(ours) / 2

    def _point(self, step: float) -> np.ndarray:
        point = self.line.probe.point.copy()
        point[self.line.entries] += step * self.line.direction
        return self.line.probe.space.rounded(point, slice(None))

    def _is_round(self, jump: Jump) -> bool:
        """As people choose a grid: 1, 0.05 or 1/255. Rounding leaves a power of two, times any units."""
        height, bend = abs(jump.height), abs(self.at(2 * jump.far - jump.near) - self.at(jump.far))
        if height != 1 and math.frexp(height)[0] == 1 / 2:
            return False
        slack = MARGIN * ((self.noise / DISTINCT + bend) / height + self.line.probe.epsilon)
        digits = min(int(-math.log10(DISTINCT**2 * slack)), ROUND_DIGITS)  # more would match by chance
        return digits > 0 and any(
            abs(float(f"{each:.{digits}g}") / each - 1) <= slack for each in (height, 1 / height)
        )

    def _is_a_rounding_of_one(self, jump: Jump) -> bool:
        """As `1 + x` gives a tiny input treads as wide as the floats near 1 are apart."""
        share = abs(jump.far) * self.line.span / self.line.probe.epsilon
        return 1 / DISTINCT**2 < share < DISTINCT and abs(jump.far) > DISTINCT * self.line.grain

    def _is_even(self, width: float) -> bool:
        """Whether the stairs climb straight for nearly as many treads as a float has values."""
        epsilon = self.line.probe.epsilon
        near, far = width / math.sqrt(epsilon), width / epsilon / COARSE
        is_straight = abs(self.at(far) / far - self.at(near) / near) < RESOLVED * abs(self.at(near) / near)
        return is_straight and self.moves(far, far + RATIO * width)

    def _bends_where_digits_end(self, width: float) -> bool:
        """Even stairs that turn there are those of `1 + x` inside a smooth function."""
        near, far = (factor * width / self.line.probe.epsilon for factor in (1 / COARSE, DISTINCT))
        is_straight = DISTINCT * abs(self.at(far) / far * near / self.at(near) - 1) < 1
        return not is_straight and self.moves(far / 2, far)  # a clipped grid just stops

    def _gives_out(self, width: float, gap: float = 0.0) -> bool:
        """Stairs that grow finer by degrees, until the function is smooth."""
        line, gain = self.line, self.line.probe.epsilon**-GIVING_OUT
        here = float(line.probe.point[line.entries[0]] / line.direction[0])

        def is_finer(place: float, factor: float) -> bool:
            # A logarithmic grid is finer near zero, but no finer beside the input.
            tread = abs(width) * min(abs(here + place) / max(abs(here), abs(width)), 1)
            spacing = line.probe.space.epsilon * abs(here + place)
            if not DISTINCT * spacing < tread:
                return False
            step = max(tread / factor, spacing)
            # One step may straddle a jump by chance, but not both.
            slopes = ((self.at(place + each) - self.at(place)) / each for each in (step, -step))
            if not gap:
                return all(abs(each) > 0 for each in slopes)
            mean = (self.at(place + 2 * width) - self.at(place - 2 * width)) / (4 * width)
            return all(MARGIN * abs(each - mean) < max(abs(gap), abs(mean)) for each in slopes)

        coarse, place, farthest = 0.0, width, DISTINCT * gain * max(abs(here), abs(width))
        while not is_finer(place, gain):
            has_ended = math.isnan(self.at(place)) or not self.moves(coarse, place)
            if abs(place) > farthest or (has_ended and abs(coarse) > abs(here)):
                return False
            coarse, place = place, place * (RATIO if abs(place) < abs(here) else RATIO**2)
        # Between a staircase and a smooth piece beside it, there is nothing halfway.
        for _ in range(FEW):
            if is_finer(coarse, MARGIN):
                return True
            middle = (coarse + place) / 2
            coarse, place = (coarse, middle) if is_finer(middle, gain) else (middle, place)
        return False

    def _grain(self, step: float) -> float:
        return self.line.grain + self.line.probe.space.epsilon * abs(step)
