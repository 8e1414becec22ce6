"""What the function does along a ray: a slope, a kink, a jump, or nothing measurable."""

import math
from typing import Literal, NamedTuple

from .ladder import Climb, Estimate
from .ray import Ray

Kind = Literal["smooth", "kink", "jump", "undefined"]

# A jump below this share of the change that the claim predicts over an input's own size is noise.
_NEGLIGIBLE_JUMP = 1e-4


class Slope(NamedTuple):
    """Slopes are less the claim, so a right claim measures zero."""

    kind: Kind
    best: Estimate | None = None  # at a kink, the side nearer to the claim
    low: float = -math.inf  # every slope that the measurement allows, kinks included
    high: float = math.inf
    sides: tuple[Estimate, ...] = ()  # behind and ahead, at a kink
    exhausted: bool = False  # no other step would do better

    @property
    def excess(self) -> float:
        """How far the claim lies outside all that the measurement allows."""
        return max(self.low, -self.high, 0.0)


def _smooth(best: Estimate, *others: Estimate, exhausted: bool = False) -> Slope:
    low = min(each.slope - each.error for each in (best, *others))
    high = max(each.slope + each.error for each in (best, *others))
    return Slope("smooth", best, low, high, exhausted=exhausted)


def _jumps(ray: Ray) -> bool:
    """Whether one side stays the same distance away, however small the step."""
    rungs = [ray.rung(ray.bottom + k) for k in range(5)]
    negligible = max(100 * rungs[0].rounding, _NEGLIGIBLE_JUMP * ray.claimed_change)
    for side in ([rung.ahead for rung in rungs], [rung.behind for rung in rungs]):
        sizes = [abs(value) for value in side if value is not None]
        if len(sizes) == len(rungs) and min(sizes) > max(negligible, 0.98 * max(sizes)):
            return True
    return False


def measure(ray: Ray, target: float, aim: float, thorough: bool = False) -> Slope:
    """The slope, with an error bar of `target` if the function allows it."""
    climb = Climb(ray, 0, target, aim)
    central = climb.run(thorough)
    if climb.reached_bottom and _jumps(ray):
        return Slope("jump")
    if central is not None:
        flat_throughout = central.window.movement == 0 and central.window.step > 1e20 * ray.length
        exhausted = flat_throughout or climb.is_enough(central)
        # One side may be clear of kinks for a single entry. A group that is blurred gets split instead.
        if exhausted or central.error <= 10 * target or len(ray.entries) > 1:
            return _smooth(central, exhausted=exhausted)
    known_rounding = ray.hidden_rounding
    sides = _one_sided(ray, target, aim, thorough)
    if central is not None and ray.hidden_rounding > known_rounding:
        # One side reached far enough to find stairs, and the central steps may have been on one tread.
        central = central._replace(error=max(central.error, central.window.error(ray.hidden_rounding)))
    if len(sides) == 2 and not sides[0].overlaps(sides[1]):
        if central is None or central.error > abs(sides[0].slope - sides[1].slope) / 20:
            nearer = min(sides, key=lambda side: abs(side.slope))
            return _smooth(*sides)._replace(kind="kink", best=nearer, sides=tuple(sides))
        return _smooth(central)
    sharper = min(sides, key=lambda side: side.error, default=None)
    if central is not None and (
        sharper is None or central.error <= sharper.error or not sharper.overlaps(central)
    ):
        return _smooth(central)
    if sharper is None:
        return Slope("undefined")
    end = ray.rung(sharper.window.k + 2)
    if end.ahead is None or end.behind is None:
        # The other side is blurred by the edge of the domain, and not by a kink.
        return _smooth(sharper)
    # One side alone can clear a claim, but the other may have a slope of its own that the claim matches.
    slope = _smooth(sharper, *sides)
    if central is not None:
        low, high = central.slope - central.error, central.slope + central.error
        slope = slope._replace(low=max(slope.low, low), high=min(slope.high, high))
    return slope


def _one_sided(ray: Ray, target: float, aim: float, thorough: bool) -> list[Estimate]:
    start = ray.rung(2)
    climbs = [Climb(ray, -1, target, aim), Climb(ray, 1, target, aim)]
    if (start.ahead is None) != (start.behind is None):
        # At the edge of the domain there is no need to look for the other side.
        inward = climbs[start.behind is None]
        found = inward.run(thorough)
        if found is not None and found.error <= 4 * target:
            return [found]
    return [estimate for climb in climbs if (estimate := climb.run(thorough)) is not None]
