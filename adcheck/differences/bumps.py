"""A feature so narrow that the steps leap over it, and so short-lived that it leaves them no trace.

A Gaussian force in SI units has one at its centre. One call far below the shortest step shows it.
"""

import math

import numpy as np

from adcheck.differences.ladder import Ladder
from adcheck.differences.line import Line, rungs_in
from adcheck.differences.thresholds import (
    ADEQUATE,
    CLEAN,
    DISTINCT,
    LEAST_GAIN,
    MARGIN,
    MISFITS,
    RESOLVED,
    STRIDE,
)
from adcheck.differences.vectors import Vector, last_to_hold, typical


def descend_into_bump(ladder: Ladder) -> bool:
    """Anchors the ladder within such a feature. Returns whether there was one."""
    line, probe = ladder.line, ladder.line.probe
    if (known := probe.bump_widths[line.entries]).min() == math.inf:
        return False
    spans = np.abs(line.direction)
    if np.isfinite(known).any():
        width = float(np.nanmin(known / spans))
    elif (width := _bump_width(ladder)) >= 0:
        probe.bump_widths[line.entries] = width * spans
    if not math.isfinite(width):
        return False
    rung = _rung_within(line, width)
    fit = line.fit(rung, ladder.side)
    # Beside an output of zero, any truncation would stand out from the rounding.
    is_smooth = fit.misfit <= ADEQUATE**2 * fit.size
    probe.raise_noise(fit.misfit / DISTINCT, is_smooth)
    ladder.visit(rung)
    ladder.visit(rung + STRIDE + LEAST_GAIN)  # across the bump, which shuts out the longer steps
    return True


def _bump_width(ladder: Ladder) -> float:
    """As a step. It is infinite if no output has a bump, and NaN if some could not tell."""
    line, probe, lowest = ladder.line, ladder.line.probe, min(ladder.fits)
    fit, step, sign = ladder.fits[lowest], line.step(lowest), ladder.side or 1
    floor, is_clean = ladder.floor(fit), ladder.is_clean(fit)
    nothing = math.inf if is_clean.all() else math.nan
    # An input of zero counts as rounded like one of its length, so that a guard such as `+ 1e-30` is no bump.
    noise = CLEAN * MISFITS * (floor + max(line.grain, probe.space.epsilon) * np.abs(fit.slope))
    scale = np.abs(fit.slope) + fit.bend / step + RESOLVED * probe.magnitude
    # The shortest step at which a wrong slope would still stand out from the noise.
    shortest = typical(np.where(scale > 0, noise / scale / RESOLVED, 0)[is_clean])
    shortest = max(shortest, DISTINCT**2 * line.step(line.lowest_rung))
    if not (is_clean.any() and shortest < line.step(lowest - STRIDE)):
        return nothing

    def departure(step: float) -> Vector:
        """From the slope that longer steps gave."""
        return line.change(sign * step) / (sign * step) - fit.slope

    found = departure(shortest)
    allowed = noise + DISTINCT * fit.bend * (shortest / step) ** 2
    if not (departs := is_clean & (np.abs(found) * shortest > allowed)).any():
        return nothing
    at = int(np.argmax(departs))
    low, high = last_to_hold(
        lambda step: DISTINCT * abs(departure(step)[at] / found[at] - 1) < 1, shortest, step
    )
    # What ends in a jump is a tread of rounding, or the range of a special case.
    if not DISTINCT**2 * abs((departure(high) - departure(low))[at] / found[at]) < MARGIN:
        return nothing
    # So is one that does not reach back to the point.
    inside = line.fit(_rung_within(line, low), ladder.side).slope - fit.slope
    return low if MARGIN * abs(inside[at] / found[at] - 1) < 1 else nothing


def _rung_within(line: Line, width: float) -> int:
    return max(math.floor(rungs_in(width / line.step(0))) - STRIDE, line.lowest_rung)
