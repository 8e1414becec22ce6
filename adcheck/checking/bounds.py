"""What a reading that agrees with the claim shows about each of its entries."""

import math
from typing import NamedTuple

import numpy as np

from adcheck.checking.comparing import Comparer, Reading
from adcheck.differences.thresholds import ADEQUATE, BLUNT, FULL_STEP, MARGIN, NEGLIGIBLE, RESOLVED
from adcheck.differences.vectors import Vector
from adcheck.precision import smallest_number


class Bounds(NamedTuple):
    blur: Vector  # the relative error that could hide in each column's largest entry
    faint_blur: Vector  # and in its smallest
    shortfall: float  # above 1, some output was measured far less sharply than a full step allows
    is_exact: bool  # every output's bound is negligible
    # As `shortfall`, but a step counts only until the rounding of its own move outgrows the noise.
    bluntness: float
    is_stationary: bool = False


def bounds_from(comparer: Comparer, readings: list[Reading], safety: float = 1.0) -> Bounds:
    """Errors can cancel along one direction, so the widest bound counts."""
    each = [_bounds(comparer, reading, safety) for reading in readings]
    if len(each) == 1:
        return each[0]
    blur, faint, shortfall, is_exact, bluntness, is_stationary = zip(*each, strict=True)
    return Bounds(
        np.max(blur, 0), np.max(faint, 0), max(shortfall), all(is_exact), max(bluntness), all(is_stationary)
    )


def _bounds(comparer: Comparer, reading: Reading, safety: float) -> Bounds:
    slope, spans = reading.slope, np.abs(reading.direction)
    blur, faint = comparer.claim.blur(reading.entries, spans, reading.gap, safety * reading.bound)
    hidden = reading.gap.in_each_output(reading.bound)
    moves = np.maximum(comparer.moves, np.abs(slope.value))
    scales, probe = RESOLVED * comparer.probe.magnitude + moves, comparer.probe
    negligible = NEGLIGIBLE * scales + smallest_number(probe.epsilon) / probe.epsilon
    allowed = np.maximum(negligible, BLUNT * probe.precision * (probe.magnitude + moves))
    by_error, by_step = (
        MARGIN * slope.error / allowed,
        FULL_STEP / MARGIN / np.maximum(slope.step, slope.reach),
    )
    shortfall, bluntness = (
        float(np.fmin(by_error, each).max()) for each in (by_step, by_step * slope.floor / probe.noise)
    )
    bounds = Bounds(blur, faint, shortfall, bool((hidden <= negligible).all()), bluntness)
    if (blur <= ADEQUATE).all():
        return bounds

    hidden, is_stationary = safety * hidden, False
    # A group that was measured bluntly may owe its curvature to a few entries, and is worth splitting.
    nearby = _slopes_nearby(reading, may_be_stationary=len(spans) == 1 or bounds.shortfall <= 1)
    if nearby.any():
        # The group's curvature or kink is shared among its entries.
        beside = float((hidden / nearby)[nearby > 0].min()) * len(spans)
        is_stationary = beside < blur.min() and not np.any(slope.width)
        if len(spans) > 1 and not np.any(slope.width) and beside < blur.max():
            # A stiff entry may have all of it, and vouches for no other.
            beside /= comparer.shares_nearby(reading)
        blur = np.fmin(blur, beside)
        # One entry that is flat among others that are not stays unresolved.
        is_settled = np.any(slope.width) or len(spans) == len(comparer.lengths)
        faint = np.fmin(faint, beside) if is_settled else faint
    is_zero = comparer.claim.sizes[reading.entries] == 0
    if is_zero.any() and not (len(spans) == 1 and (reading.gap.strength > 1).any()):
        # A claim of zero counts against a typical slope, and at most against a slope of 1. Steps far
        # beyond a length add nothing, since a bounded function that is lost in the noise stays put too.
        farthest = np.maximum(comparer.lengths[reading.entries][is_zero], 1)
        absolute = np.maximum((hidden * slope.step).max() / farthest, hidden.max() / spans[is_zero])
        usual = comparer.moves / math.sqrt(len(comparer.lengths))
        share = np.where(usual > 0, hidden / usual, 0).max()
        blur[is_zero] = faint[is_zero] = np.fmin(blur[is_zero], np.maximum(absolute, share))
    return bounds._replace(blur=blur, faint_blur=faint, is_stationary=is_stationary)


def _slopes_nearby(reading: Reading, may_be_stationary: bool) -> Vector:
    """At a stationary point or a kink, an error counts against the slopes a short way off."""
    slope = reading.slope
    bend = slope.bend / np.maximum(slope.step, 1)
    is_stationary = may_be_stationary and (np.abs(slope.value) <= RESOLVED * bend + slope.error).all()
    return np.maximum(slope.width, bend * is_stationary)
