"""A function that rounds is a staircase, with one slope along a tread and another up the stairs.

Where differences measured one of them and the claim is the other, nothing tells which is meant. `got` is the
claimed column, and `accused` the outputs in which it differs.
"""

import math

import numpy as np

from adcheck.differences.line import Line, rungs_in
from adcheck.differences.slopes import Slope
from adcheck.differences.switches import ends_in_a_jump
from adcheck.differences.thresholds import (
    COARSE,
    DISTINCT,
    FEWEST_FLOATS,
    MARGIN,
    RATIO,
    RESOLVED,
    ROUNDING_OF_VALUE,
)
from adcheck.differences.vectors import Vector
from adcheck.precision import SINGLE_EPSILON, is_double


def is_the_slope_of_a_tread(line: Line, slope: Slope, got: Vector, accused: Vector) -> bool:
    """Jumps that were taken for rounding may be meant, if they are coarse and no floats make them.

    The claim is then right if it is the slope between two of them.
    """
    probe, gaps = line.probe, np.abs(got * line.span - slope.value)[accused]
    is_coarse = slope.floor > ROUNDING_OF_VALUE * np.maximum(probe.magnitude, 1) / MARGIN
    # A sawtooth, such as a remainder, is all jumps however small it is, and long steps see no slope.
    is_coarse |= (slope.floor > RESOLVED * np.abs(probe.value)) & (
        np.abs(slope.value) <= RESOLVED * np.abs(got * line.span)
    )
    if not (is_double(probe.epsilon) and is_coarse[accused].all()):
        return False
    least = np.maximum(COARSE * probe.epsilon * probe.magnitude, slope.floor / COARSE)
    if (line.quantum(0, 0) > least)[accused].any():
        return False
    step = float((slope.floor[accused] / gaps).min()) / DISTINCT**2
    # The floor may have been learnt far off, where the jumps are higher and the treads wider.
    steps = np.array([step, -step, step / COARSE, -step / COARSE])
    # A step of a few floats may round to none, and then any function looks flat.
    steps = steps[np.abs(steps) >= np.clip(step, FEWEST_FLOATS * line.grain, COARSE * line.grain)]
    if not len(steps):
        return False
    treads = np.array([line.change(each) / each for each in steps])
    return bool((np.abs(treads - got * line.span).min(0)[accused] < RESOLVED * gaps).all())


def is_the_slope_of_binary_stairs(
    line: Line, slope: Slope, got: Vector, accused: Vector, rounding: float
) -> Vector:
    """In low precision, large terms that cancel leave jumps as coarse as those of a grid that is meant.

    Both are a power of two under 1, or in large units a whole number like a count. So a claim that is the
    slope of the stairs may be right. `rounding` is the coarsest that the function may compute with.
    """
    probe = line.probe
    on_tread = accused & (np.abs(slope.value) <= slope.error) & (not is_double(rounding))
    if not on_tread.any():
        return on_tread
    rung = math.ceil(rungs_in(1 / min(line.span, 1) / line.step(0)))
    fit, quantum, claimed = line.fit(rung, 0), line.quantum(rung, 0), got * line.span
    size = probe.magnitude + fit.size
    is_a_grid = (quantum > DISTINCT * probe.epsilon * size) & (quantum < 1) & (not is_double(probe.epsilon))
    is_a_count = (quantum >= 1) & (quantum < DISTINCT**2 * SINGLE_EPSILON * size)
    return on_tread & (is_a_grid | is_a_count) & (MARGIN * np.abs(fit.slope - claimed) < np.abs(claimed))


def is_the_slope_beyond_cancellation(line: Line, slope: Slope, got: Vector, accused: Vector) -> Vector:
    """At a tiny input, terms near 1 that cancel leave a coarse staircase, as in `(1 - cos(x)) / x`.

    The slope of the stairs then shows only over the steps that an input of 1 would take.
    """
    step = line.probe.first_step / min(line.span, 1)
    is_tiny = line.probe.sizes[line.entries[0]] < step * line.span
    accused = accused & (slope.reach < step / RATIO) & (got != 0) & is_tiny
    if not accused.any():
        return accused
    rung, claimed = round(rungs_in(step / line.step(0))), got * line.span
    gaps = np.abs(claimed - slope.value)
    wide, *others = (line.fit(rung + each, 0).slope for each in (0, 1, -1))
    allowed = RESOLVED * np.abs(claimed) + DISTINCT * np.abs(others - wide).max(0)
    accused &= np.abs(wide - claimed) < np.minimum(allowed, RESOLVED * gaps)
    for output in np.flatnonzero(accused)[:1]:
        accused &= ends_in_a_jump(line, slope, output, gaps[output], line.step(rung))
    return accused
