"""One tread of a staircase, and the jumps that end it."""

import functools
import math
from typing import NamedTuple

import numpy as np

from adcheck.differences.line import Line
from adcheck.differences.thresholds import COARSE, DISTINCT, FAR, HALF_STEP, MARGIN, RATIO
from adcheck.differences.vectors import Vector


class Jump(NamedTuple):
    """It lies between two steps close together."""

    near: float
    far: float
    height: float  # NaN at the edge of the domain


class Tread:
    """One output along a `line`, less the `slope` that it has at the point. `floor` is its noise there."""

    def __init__(self, line: Line, output: int, floor: float, slope: float = 0.0) -> None:
        self.line, self.output, self.floor, self.slope = line, output, floor, slope
        self.farthest = FAR * max(1 / line.span, 1)
        self.at = functools.cache(self._at)

    def point(self, step: float) -> Vector:
        line, point = self.line, self.line.probe.point.copy()
        point[line.entries] = line.probe.space.rounded(
            point[line.entries] + step * line.direction, line.entries
        )
        return point

    def _at(self, step: float) -> float:
        if not step:
            return 0.0
        line = self.line
        move = (self.point(step) - line.probe.point)[line.entries]
        taken = move[0] / line.direction[0] if line.is_single else step
        return float(line.probe.change(line.entries, move)[self.output] - self.slope * taken)

    def grain(self, step: float) -> float:
        """The spacing of the floats there."""
        return self.line.grain + self.line.probe.space.epsilon * abs(step)

    def moves(self, start: float, stop: float) -> bool:
        return not abs(self.at(stop) - self.at(start)) <= DISTINCT * self.floor

    def flat_for(self, start: float, side: int, longest: float) -> float | None:
        """A step from `start` that just leaves its flat tread, unless the `longest` does not."""
        low, high = max(self.grain(start), abs(start) / COARSE), longest
        if not self.moves(start, start + side * high):
            return None
        while high > RATIO * low:
            middle = math.sqrt(low) * math.sqrt(high)  # their product may overflow
            low, high = (low, middle) if self.moves(start, start + side * middle) else (middle, high)
        return high

    def end(self, side: int, longest: float) -> Jump | None:
        """Of a flat tread, if that is a jump or an edge within the `longest` step."""
        if (high := self.flat_for(0, side, longest)) is None:
            return None
        near, far = 0.0, side * high
        while abs(far - near) > max(high / COARSE, self.grain(far)):
            middle = (near + far) / 2
            near, far = (near, middle) if self.moves(0, middle) else (middle, far)
        # Behind a kink the function goes on rising, and behind a jump it hardly does.
        is_a_kink = abs(self.at(2 * far - near)) > (1 + 1 / DISTINCT) * abs(self.at(far))
        return None if is_a_kink or not self.moves(near, far) else Jump(near, far, self.at(far))

    def is_on_a_slope(self, jump: Jump) -> bool:
        """Whether a flat tread is not the bottom of a bowl, where a slope of zero is right."""
        size = float(self.line.probe.sizes[self.line.entries[0]]) / self.line.span
        opposite = self.end(-int(math.copysign(1, jump.far)), size) if abs(jump.far) < size else None
        if opposite and not opposite.height * jump.height > 0:
            return True
        step, slopes = abs(jump.far), []
        while step < self.farthest and math.isfinite(slope := (self.at(step) - self.at(-step)) / step):
            slopes.append(slope)
            if len(slopes) > 2 and MARGIN * np.ptp(slopes[-3:]) < abs(slope):
                return True
            step *= RATIO
        return False

    def jump_within(self, step: float) -> Jump | None:
        """One that makes up a good part of the departure at `step`, however often that is halved."""
        near, far = 0.0, step
        while abs(far - near) > max(abs(step) / COARSE, self.grain(far)):
            middle = (near + far) / 2
            is_nearer = not abs(self.at(middle) - self.at(near)) < abs(self.at(far) - self.at(middle))
            near, far = (near, middle) if is_nearer else (middle, far)
            if not (
                self.moves(near, far) and DISTINCT * abs(self.at(far) - self.at(near)) > abs(self.at(step))
            ):
                return None
        height = self.at(far) - self.at(near)
        beside = self.at(2 * far - near) - self.at(far), self.at(near) - self.at(2 * near - far)
        is_a_pole = not all(DISTINCT * abs(each) < abs(height) for each in beside)
        return None if is_a_pole else Jump(near, far, height)

    def jump_that_closes(self, gap: float, step: float, longest: float) -> Jump | None:
        """From `step` outwards, where the mean slope has gained half of the `gap` over the tread's."""
        while abs(step) < longest and not math.isnan(self.at(step)):
            if self.at(step) / (gap * step) > 1 / 2:
                return self.jump_within(step)
            step *= RATIO**2
        return None

    def stairs_around(self, step: float) -> tuple[Jump, float] | None:
        """A jump within `step`, and about the slope of its stairs, if they go on behind the point."""
        if not (jump := self.jump_within(step)):
            return None
        step = -step
        while self.at(step) / jump.height > -1 / 2 and abs(step) < HALF_STEP:
            step *= RATIO
        goes_on = self.at(step) / jump.height <= -1 / 2 and self.jump_within(step)
        return (jump, jump.height / (jump.far - step)) if goes_on or math.isnan(self.at(step)) else None
