"""Whether a claim keeps its value for as far as it takes its gap to show.

A difference gives the mean slope over its step. That refutes only a claim that holds over the step. One that
changes faster may describe a feature below the noise.
"""

import numpy as np

from adcheck.checking.comparing import Comparer, Reading
from adcheck.differences.line import Line
from adcheck.differences.thresholds import (
    BEYOND_DOUBT,
    CLEAN,
    DISTINCT,
    MARGIN,
    NUDGES,
    RATIO,
    STEADINESS_SAMPLES,
)
from adcheck.differences.vectors import Vector


def distances_to_show(comparer: Comparer, reading: Reading, outputs: np.ndarray, gaps: Vector) -> Vector:
    """How far the entry must move for each gap to stand out, also from noise that the steps did not meet."""
    probe, slope = comparer.probe, reading.slope
    # An output that did not move is rounded like those that did, as to printed digits.
    unmet = slope.is_flat * probe.relative_noise * probe.magnitude
    return MARGIN * np.maximum(slope.step * slope.error, unmet)[outputs] / gaps


def holds_on_both_sides(
    comparer: Comparer, entry: int, reading: Reading, outputs: np.ndarray, got: Vector, gaps: Vector
) -> Vector:
    """For each of `outputs`, whose claims are `got`."""
    steady = np.ones(len(outputs), bool)
    slope, length = reading.slope, float(reading.direction[0])
    if not len(outputs):
        return steady
    distances = distances_to_show(comparer, reading, outputs, gaps)
    distance, side = float(distances.min()), np.sign(got - slope.value[outputs] / length)
    if distance <= NUDGES[0] * comparer.claim.rounding * comparer.probe.sizes[entry]:
        return steady
    rise: Vector | None = None
    taken = (slope.side + np.zeros(len(slope.value)))[outputs]
    # Steps to one side reach the point by extrapolation, which a singularity behind them spoils unseen.
    is_extrapolated = (taken != 0) & (gaps * length < DISTINCT * slope.error[outputs])
    samples, is_still = 0.0, True
    while samples < STEADINESS_SAMPLES:
        shifts = np.array([comparer.claimed_beside(entry, sign * distance, outputs) for sign in (1, -1)])
        shifts = np.where(np.array([[1], [-1]]) * taken < 0, shifts[::-1], shifts) - got
        # A central difference is blind to a claim's steady rise, but not to swings about it.
        rise = (shifts[0] - shifts[1]) / 2 / distance if rise is None else rise
        outwards = side * (shifts - np.array([[1], [-1]]) * rise * distance)
        steady &= ((outwards > -gaps / 2) & ~(is_extrapolated & (outwards > gaps))).all(0)
        # A claim that swings may be back where it began by chance, but hardly twice.
        is_still &= bool((BEYOND_DOUBT * np.abs(shifts) <= gaps)[:, steady].all())
        if (is_still and samples) or not steady.any():
            break
        # A claim that curves away from the slope hides its swings, except at shorter distances.
        is_curved = bool((outwards > gaps).all(0)[steady].any())
        distance /= RATIO if is_curved else RATIO ** comparer.rng.uniform(0, 1 / 2)
        samples += 1 / MARGIN if is_curved else 1
    # Fainter gaps take further to show, so one that is left alone must hold over its own distance.
    if steady.any() and distances[steady].min() > RATIO * distances.min():
        steady[steady] = holds_on_both_sides(
            comparer, entry, reading, outputs[steady], got[steady], gaps[steady]
        )
    return steady


def holds_on_one_side(comparer: Comparer, line: Line, reading: Reading, output: int, got: float) -> bool:
    """A claim that switches at a threshold nearby still says that the other side is straight."""
    slope, entry = reading.slope, int(line.entries[0])
    step, off = float(slope.step[output]), slope.value[output] - got * line.span
    if abs(off) * step <= CLEAN * slope.floor[output]:
        return False
    for sign in (1, -1):
        moves = sign * comparer.rng.random(STEADINESS_SAMPLES) * (step * line.span)
        claims = (comparer.claimed_beside(entry, move, np.array([output]))[0] for move in moves)
        if all(DISTINCT * abs(claim - got) * line.span <= abs(off) for claim in claims):
            return bool((line.change(sign * step)[output] / (sign * step) - got * line.span) / off > 1 / 2)
    return False
