"""A vector of any length as a few labelled numbers, in which a change to any one entry shows.

A short vector is listed. A long one becomes signed sums of its entries' logarithms, so that an entry
counts by its relative change, whatever its size. An entry that is only rounding error would drown such
a sum, so there is one for each of several floors, under which entries stop counting.

Stored baselines hold these labels and sums. Changing either needs a new baseline format.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from adcheck.differences.vectors import Vector
from adcheck.fingerprint import Readings

_LISTED = 16
_FLOORS = 6
_DECADES = 3  # between floors
_SAFETY = 8  # times the measured noise
_FLOOR_LABEL = "above "


class Precision(NamedTuple):
    rtol: float
    atol: float
    epsilon: float

    @property
    def lowest_decade(self) -> int:
        """Machines differ in how they treat numbers that are about to underflow."""
        return -290 if self.epsilon < 1e-10 else -30 if self.epsilon < 1e-5 else -4


def fixed_weights(count: int) -> Vector:
    """Sizes between 1 and 2, of either sign. Unlike a random generator's, no NumPy release can alter them."""
    state = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        state = (state ^ (state >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    uniform = (state >> np.uint64(32)) / 2.0**31 - 1
    return uniform + np.copysign(1, uniform)


def readings_of(
    vector: Vector, repeats: Sequence[Vector], precision: Precision, label: Callable[[int], str]
) -> Readings:
    """`repeats` are the same vector as it came out under other rounding errors."""
    readings: Readings = {}
    finite = np.isfinite(vector)
    if not finite.all():
        kinds = np.nan_to_num(vector, nan=1, posinf=2, neginf=3) * ~finite
        readings["not finite"] = _rounded(float(kinds @ fixed_weights(len(vector))), 1e-4)
        vector = np.where(finite, vector, 0)
    noise = _residues(vector, precision)
    for repeat in repeats:
        np.maximum(noise, np.abs(repeat - vector), out=noise, where=finite & np.isfinite(repeat))
    sizes = np.abs(vector)
    least = precision.atol + 10.0**precision.lowest_decade
    if len(vector) <= _LISTED:
        slack = precision.rtol * sizes + _SAFETY * noise + least
        return readings | {label(at): _rounded(vector[at], slack[at]) for at in range(len(vector))}

    readings["entries"] = (float(len(vector)), 0.0)
    readings["largest"] = _rounded(sizes.max(), precision.rtol * sizes.max() + _SAFETY * noise.max() + least)
    weights = fixed_weights(len(vector))
    for decade in _floors(sizes, precision):
        floor = 10.0**decade
        # The inverse hyperbolic sine of vector / floor, written so that it cannot overflow.
        logarithms = np.copysign(np.log(sizes / 2 + np.hypot(sizes, floor) / 2) - math.log(floor / 2), vector)
        reach = np.hypot(sizes, floor)
        blur = np.where(noise < reach / 4, noise / reach, 2 * (np.log(noise + reach) - math.log(floor)))
        leeway = min(precision.atol / reach.min(), 1e6)
        slack = 2 * (precision.rtol + leeway) + _SAFETY * np.linalg.norm(blur * weights)
        readings[f"{_FLOOR_LABEL}1e{decade}"] = _rounded(np.sum(logarithms * weights), slack)
    return readings


def difference(old: Readings, new: Readings) -> str:
    """How the vector has moved, if it has."""
    shared = [label for label in old if label in new]
    if any(not label.startswith(_FLOOR_LABEL) for label in old.keys() ^ new.keys()):
        return "its shape, or which entries are finite, is different"
    for label in shared:
        (was, slack), (now, other_slack) = old[label], new[label]
        if abs(now - was) > max(slack, other_slack):
            if label == "not finite":
                return "other entries are infinite or NaN"
            if label.startswith(_FLOOR_LABEL):
                return f"in at least one of {new['entries'][0]:,.0f} entries"
            subject = {"entries": "the number of entries", "largest": "its largest entry"}.get(label, label)
            return f"{subject or 'it'} was {was:.9g} and is {now:.9g}"
    return ""


def _floors(sizes: Vector, precision: Precision) -> list[int]:
    """Decades on a fixed grid, from under the largest entry to under the smallest, and then the lowest."""
    lowest = precision.lowest_decade
    present = sizes[sizes > 10.0**lowest]
    if not len(present):
        return [lowest]
    top, bottom = (_DECADES * math.floor(math.log10(s) / _DECADES) for s in (present.max(), present.min()))
    return [*range(top, max(bottom - _DECADES - 1, lowest), -_DECADES)[:_FLOORS], lowest]


def _residues(vector: Vector, precision: Precision) -> Vector:
    """What is left of a cancellation is tiny and has few bits. Another machine may leave something else."""
    if precision.epsilon > 1e-10:
        return np.zeros(len(vector))
    sizes = np.abs(vector)
    has_few_bits = np.ldexp(np.frexp(sizes)[0], 10) % 1 == 0
    return np.where(has_few_bits & (sizes < 1e-13 * max(1.0, sizes.max(initial=0))), sizes, 0)


def _rounded(number: float, slack: float) -> tuple[float, float]:
    """Without the digits that would vary between machines."""
    slack = min(float(slack), 1e300)
    digits = min(290, 2 - math.floor(math.log10(slack)))
    return round(float(number), digits) + 0.0, float(f"{slack:.1e}")
