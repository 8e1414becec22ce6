"""The tiny jump at which an adaptive solver changes its steps.

Up to there it keeps the steps that suited the point, and its error grows smoothly. So the shortest
differences agree on a slope that includes that error. The jump shows them to have been below the noise.
"""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from adcheck.differences.line import Line
from adcheck.differences.probe import Probe
from adcheck.differences.slopes import Slope
from adcheck.differences.thresholds import (
    DISTINCT,
    FEW,
    JUMP_GRID,
    LONGEST_FIRST_STEP,
    MARGIN,
    RESOLVED,
    ROUNDING_OF_VALUE,
    SWITCH_RANGE,
    SWITCH_SAMPLES,
)
from adcheck.differences.vectors import Vector, last_to_hold

_ORDER, _ZOOMS = 6, 3
# Down to neighbouring floats, since a kink turns a faint effect over in as short a way as that is faint.
_QUARTERINGS = 25


def learn_switch(line: Line, slope: Slope, rung: int, outputs: Vector) -> bool:
    """Raises the noise of those `outputs` whose `slope` ends below `rung`, in a jump as small as rounding.

    Returns whether there were any. A ripple or a kink, however small, has no jump.
    """
    probe, wide, longest = line.probe, line.fit(rung, 0), line.step(rung)
    gaps = np.abs(wide.slope - slope.value)
    rounding = ROUNDING_OF_VALUE * (probe.magnitude + np.abs(wide.slope))
    outputs = outputs & (gaps * slope.reach <= rounding)
    if not outputs.any():
        return False
    at = int(np.argmax(outputs))

    def departure(step: float) -> Vector:
        return (line.change(step) - line.change(-step)) / 2 - slope.value * step

    for step, jumps in _crossings(departure, at, gaps[at], float(slope.reach[at]), longest):
        errors = gaps * step
        noisy = (
            outputs & (jumps > DISTINCT * slope.floor + errors / DISTINCT**2) & (jumps + errors <= rounding)
        )
        if probe.raise_noise(jumps + errors, noisy):
            return True
    return False


def ends_in_a_jump(line: Line, slope: Slope, output: int, gap: float, longest: float) -> bool:
    """Whether `slope` is that of one tread. The mean slope over the `longest` step is off it by `gap`."""
    side = np.broadcast_to(slope.side, slope.value.shape)[output] or 1

    def departure(step: float) -> Vector:
        # A tread may be only a few floats wide, so the step's own rounding counts.
        step = line.probe.exact_step(line.entries, side * step * line.direction)[0] / line.direction[0]
        return line.change(step) - slope.value * step

    return any(
        jumps[output] > DISTINCT * slope.floor[output] + gap * step / DISTINCT**2
        for step, jumps in _crossings(departure, output, gap, float(slope.step[output]) / DISTINCT, longest)
    )


def _crossings(
    departure: Callable[[float], Vector], output: int, gap: float, shortest: float, longest: float
) -> Iterator[tuple[float, Vector]]:
    """Steps where the mean slope of `output` has closed a share of the `gap`, and all the jumps there.

    The slope may also change smoothly on the way, so one crossing does not always find a jump.
    """

    def is_within(share: float, step: float) -> bool:
        return bool(abs(departure(step)[output]) < share * gap * step)

    for share in (1 / DISTINCT, 1 / 2, 1 - 1 / DISTINCT):
        low, high = last_to_hold(functools.partial(is_within, share), shortest, longest)
        yield high, np.abs(departure(high) - departure(low))


def lone_jumps(probe: Probe, way: Vector, largest: Vector) -> Vector:
    """Each output's jump at one place within half of `way` from the point, or 0 if it is beyond `largest`.

    On a fine grid, differences of a high order leave little of a smooth function, and all of a jump.
    """

    def sizes_at(places: Vector) -> np.ndarray:
        changes = [probe.change(slice(None), place * way) for place in places]
        return np.nan_to_num(np.abs(np.diff(changes, _ORDER, axis=0))) / math.comb(_ORDER - 1, _ORDER // 2)

    sizes = sizes_at(places := np.linspace(-1 / 2, 1 / 2, JUMP_GRID + 1))
    # Rounding jumps everywhere.
    least = DISTINCT * np.maximum(probe.noise, np.median(sizes, 0))
    clarity = np.where(sizes <= largest, sizes / least, 0)
    at, output = np.unravel_index(np.argmax(clarity), sizes.shape)
    jumps = sizes[at] * (clarity[at] > 1)
    for _ in range(_ZOOMS if jumps.any() else 0):
        sizes = sizes_at(places := np.linspace(places[at], places[at + _ORDER], 4 * _ORDER + 1))
        at = np.argmax(sizes[:, output])
    # What a kink or a sharp bend leaves has shrunk with the grid. Rounding is all around, where values grew.
    is_lone = sizes[at] > np.maximum(jumps / MARGIN, DISTINCT * np.median(sizes, 0))
    return jumps * is_lone * (sizes[at] <= largest)


def jumps_of_a_pull(line: Line, offsets: Vector, output: int, solver_error: float) -> Vector:
    """Each output's jump at a place within a few lengths where `output` has a small one.

    That is as small as rounding, or as the most that a solver may leave. Any input may change the solver's
    steps, so all move by shares of their `offsets`: together, and against the entry of `line`.
    """
    step, spread = np.zeros(len(offsets)), offsets / (SWITCH_RANGE[1] + 1)
    step[line.entries] = line.direction
    rounding = np.maximum(ROUNDING_OF_VALUE * np.maximum(line.probe.magnitude, 1), solver_error)
    for way in (step, spread, np.where(step, -spread, 2 * spread)):
        if (jumps := _jumps_along(line.probe, way, LONGEST_FIRST_STEP * step, output, rounding)).any():
            break
    return jumps


def _jumps_along(probe: Probe, way: Vector, step: Vector, output: int, rounding: Vector) -> Vector:
    """Only the effect of `step` is followed, which leaves out the large trend that would hide a jump."""

    @functools.cache
    def change_at(place: float) -> Vector:
        return probe.change(slice(None), place * way)

    @functools.cache
    def change(place: float) -> Vector:
        return probe.change(slice(None), place * way + step) - change_at(place)

    def departures(places: Vector) -> np.ndarray:
        """Of the rise between each two places, from the usual one."""
        changes = np.array([change(place) for place in places])
        rises = np.diff(np.where(np.abs(changes) <= rounding, changes, np.nan), axis=0)
        is_defined = np.isfinite(rises[:, output])
        return np.nan_to_num(np.abs(rises - (np.median(rises[is_defined], 0) if is_defined.any() else 0)))

    grid = np.linspace(*SWITCH_RANGE, SWITCH_SAMPLES + 1)
    for first in np.argsort(-departures(grid)[:, output])[:FEW]:
        places, at, size = grid, first, 0.0
        # Quartering leaves three parts to tell the trend that the fourth departs from.
        for _ in range(_QUARTERINGS):
            found = departures(places := np.linspace(places[at], places[at + 1], 5))
            at = np.argmax(found[:, output])
            # A solver's error jumps by about its own size. The rounding of a term that is meant does not.
            noise = probe.noise + probe.relative_noise * np.abs(change_at(places[at]))
            least = DISTINCT * noise + RESOLVED * np.abs(change(places[at]))
            if not (is_distinct := found[at] > least)[output]:
                break
            before, size = size, found[at, output]
        else:
            if size > before / 2:  # what a kink leaves shrinks with each quartering
                return found[at] * is_distinct
    return np.zeros(len(probe.value))
