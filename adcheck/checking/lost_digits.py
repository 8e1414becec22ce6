"""Whether stairs are made by rounding, as where terms cancel to their last few bits.

Such stairs are as coarse as any that are meant, and one tread looks the same in both. But they change with
the precision. Where the function runs in only one, they show by what becomes of them further off.
"""

import math
from collections.abc import Iterator

import numpy as np

from adcheck.differences.probe import Probe
from adcheck.differences.thresholds import (
    CLEAN,
    COARSE,
    DISTINCT,
    FEW,
    GIVING_OUT,
    MARGIN,
    RATIO,
    RESOLVED,
    ROUND_DIGITS,
)
from adcheck.differences.tread import Jump, Tread
from adcheck.precision import SINGLE_EPSILON, is_double, smallest_number


def is_rounding(tread: Tread, jump: Jump, other: Probe | None, gap: float) -> bool:
    """`gap` is what the stairs add to the slope of a tread that has one."""
    is_gone = _is_gone_in(other, tread, jump) if other else None
    if is_gone or _is_a_rounding_of_one(tread, jump):
        return True
    # A jump that stays is no proof, since `math.exp` computes in one precision. But the values of sloping
    # treads tell less than that, and cost far more calls.
    if is_gone is not None and tread.slope:
        return False
    if _is_round(tread, jump):
        return False
    if tread.slope:
        width = abs(jump.height / gap)
        return _grows_finer(tread, width, gap) or _grows_finer(tread, -width, gap)
    side = int(math.copysign(1, jump.far))
    if not (width := side * (tread.flat_for(jump.far, side, COARSE * max(abs(jump.far), 1)) or 0)):
        return False
    if _is_even(tread, width):
        return _bends_where_digits_end(tread, width)
    return _gives_out(tread, width) or _gives_out(tread, -width)


def _is_gone_in(other: Probe, tread: Tread, jump: Jump) -> bool | None:
    """None where that precision cannot show it."""
    margin, output = 0.0, tread.output
    if not is_double(other.epsilon):
        least = CLEAN * (
            SINGLE_EPSILON * tread.line.probe.magnitude[output] + smallest_number(SINGLE_EPSILON)
        )
        if not least < abs(jump.height) < np.finfo(np.float32).max / COARSE:
            return None
        margin = COARSE * SINGLE_EPSILON
    # The other rounding moves even a jump that is meant, a little.
    margin = math.copysign(max(margin, RESOLVED * abs(jump.far), tread.grain(jump.far)), jump.far)
    near, far = jump.near - margin, jump.far + margin
    if not tread.moves(near, far):  # two roundings that nearly cancel leave narrow spikes
        near, far = jump.near, jump.far
    before, after = (other.evaluate(tread.point(step)) for step in (near, far))
    if before is None or after is None:
        return None
    ours, theirs = tread.at(far) - tread.at(near), after[output] - before[output] - tread.slope * (far - near)
    return not abs(theirs - ours) < abs(ours) / 2 if math.isfinite(ours) else None


def _is_a_rounding_of_one(tread: Tread, jump: Jump) -> bool:
    """As `1 + x` gives a tiny input treads as wide as the floats near 1 are apart."""
    share = abs(jump.far) * tread.line.span / tread.line.probe.epsilon
    return 1 / DISTINCT**2 < share < DISTINCT and abs(jump.far) > DISTINCT * tread.line.grain


def _is_round(tread: Tread, jump: Jump) -> bool:
    """As people choose a grid: 1, 0.05 or 1/255. Rounding leaves a power of two, times any units."""
    height, bend = abs(jump.height), abs(tread.at(2 * jump.far - jump.near) - tread.at(jump.far))
    if height != 1 and math.frexp(height)[0] == 1 / 2:
        return False
    slack = MARGIN * ((tread.floor + bend) / height + tread.line.probe.epsilon)
    if not DISTINCT**3 * slack < 1:
        return False
    digits = min(int(-math.log10(DISTINCT**2 * slack)), ROUND_DIGITS)  # more would match by chance
    return any(abs(float(f"{each:.{digits}g}") / each - 1) <= slack for each in (height, 1 / height))


def _is_even(tread: Tread, width: float) -> bool:
    """Whether the stairs climb straight for nearly as many treads as a float has values."""
    epsilon = tread.line.probe.epsilon
    far = width / epsilon / COARSE
    first, last = (tread.at(step) / step for step in (width / math.sqrt(epsilon), far))
    return abs(last - first) < RESOLVED * abs(first) and tread.moves(far, far + RATIO * width)


def _bends_where_digits_end(tread: Tread, width: float) -> bool:
    """Even stairs that turn there are those of `1 + x` inside a smooth function."""
    near, far = (factor * width / tread.line.probe.epsilon for factor in (1 / COARSE, DISTINCT))
    is_straight = DISTINCT * abs(tread.at(far) / far * near / tread.at(near) - 1) < 1
    return not is_straight and tread.moves(far / 2, far)  # a clipped grid just stops


def _walk(tread: Tread, width: float) -> Iterator[float]:
    """Places ever further off on the side of `width`, until the function ends or stays put."""
    here, last, place = _here(tread), 0.0, width
    while abs(place) < DISTINCT * _gain(tread) * max(abs(here), abs(width)):
        yield place
        if abs(last) > abs(here) and (math.isnan(tread.at(place)) or not tread.moves(last, place)):
            return
        last, place = place, place * (RATIO if abs(place) < abs(here) else RATIO**2)


def _here(tread: Tread) -> float:
    """The point's distance from zero, as a step."""
    line = tread.line
    return float(line.probe.point[line.entries[0]] / line.direction[0]) if line.is_single else 1.0


def _gain(tread: Tread) -> float:
    return float(tread.line.probe.epsilon**-GIVING_OUT)


def _scales(tread: Tread, width: float, place: float) -> tuple[float, float]:
    """The widths of a tread that is no finer there, and of a float. A logarithmic grid shrinks near zero."""
    here = _here(tread)
    share = min(abs(here + place) / max(abs(here), abs(width)), 1)
    return abs(width) * share, tread.line.probe.space.epsilon * abs(here + place)


def _slopes(tread: Tread, place: float, step: float) -> Iterator[float]:
    """To either side. One step may straddle a jump by chance, but not both."""
    return ((tread.at(place + each) - tread.at(place)) / each for each in (step, -step))


def _gives_out(tread: Tread, width: float) -> bool:
    """Flat treads that grow finer by degrees on the side of `width`, until the function is smooth."""

    def is_finer(place: float, factor: float) -> bool:
        usual, spacing = _scales(tread, width, place)
        step = max(usual / factor, spacing)
        return DISTINCT * spacing < usual and all(abs(each) > 0 for each in _slopes(tread, place, step))

    coarse, gain = 0.0, _gain(tread)
    for fine in _walk(tread, width):
        if is_finer(fine, gain):
            break
        coarse = fine
    else:
        return False
    # Between a staircase and a smooth piece beside it, there is nothing halfway.
    for _ in range(FEW):
        if is_finer(coarse, math.sqrt(gain)):
            return True
        middle = (coarse + fine) / 2
        coarse, fine = (coarse, middle) if is_finer(middle, gain) else (middle, fine)
    return False


def _grows_finer(tread: Tread, width: float, gap: float) -> bool:
    """Sloping treads so much finer further off that a short step gains the `gap` over a far shorter one."""
    # The jumps of many entries fall at random, and may lie close together by chance.
    gain = _gain(tread) ** (2 / 3) if tread.line.is_single else COARSE

    def is_finer(place: float) -> bool:
        usual, spacing = _scales(tread, width, place)
        if not DISTINCT * spacing < (step := usual / gain):
            return False
        slopes = _slopes(tread, place, step)
        ahead, values = next(slopes), abs(tread.at(place)) + abs(tread.slope * place)
        floor = tread.floor + tread.line.probe.epsilon * values + spacing * (abs(ahead) + abs(tread.slope))
        tiny = max(step / COARSE**2, spacing, DISTINCT**2 * floor / max(abs(gap), abs(ahead)))
        if not tiny < step:
            return False
        along = next(_slopes(tread, place, tiny))
        is_gained = abs(ahead - along) > max(abs(gap) / MARGIN, DISTINCT * floor / tiny)
        return is_gained and MARGIN * (next(slopes) - along) / (ahead - along) > 1

    # Those of `x % y` are finer too, but only close to where y is zero.
    return any(
        all(is_finer(place * factor**power) for power in range(3))
        for place in _walk(tread, width)
        for factor in (5 / 4, 4 / 5)
    )
