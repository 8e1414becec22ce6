"""A vector of any length as a few labelled numbers, in which a change to any one entry shows.

A short vector is listed. A long one becomes signed sums of its entries' logarithms, so that an entry
counts by its relative change, whatever its size. An entry that is only rounding error would drown such
a sum, so there is one for each of several floors, under which entries stop counting.

Stored baselines hold these labels and sums. Changing either needs a new baseline format.
"""

import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from adcheck.differences.vectors import Vector, norm
from adcheck.fingerprint import Readings
from adcheck.precision import SINGLE_EPSILON

LISTED = 16
SAFETY = 8  # times the measured noise
NOISIER = 8  # times the recorded slack, at most, for a run that is noisier
_MOST_DRIFT = 1e-3  # in a sum of logarithms, so that a drift never hides an entry that moves by 1%
_LARGEST_RESIDUE = 1e-6  # what rounding in float32 may leave where a zero was recorded
_FLOORS = 6
_DECADES = 3  # between floors
_FLOOR_LABEL, _NOT_FINITE, _MEAN = "above ", "not finite", "mean size"
_SUBJECTS = {
    "": "it",
    "entries": "the number of entries",
    "largest": "its largest entry",
    _MEAN: "the mean size",
}
_INDEX = re.compile(r"\[[\d, ]*\]")


class Precision(NamedTuple):
    rtol: float
    atol: float
    epsilon: float

    @classmethod
    def held_to(cls, rtol: float, atol: float, epsilon: float) -> "Precision":
        """However tight the tolerance, a number may be rounded the other way."""
        return cls(max(rtol, 2 * epsilon), atol, epsilon)

    @property
    def lowest_decade(self) -> int:
        """Machines differ in how they treat numbers that are about to underflow."""
        return -290 if self.epsilon < 1e-10 else -30 if self.epsilon < 1e-5 else -4


def fixed_weights(count: int) -> Vector:
    """Sizes between 1 and 2, of either sign. Unlike a random generator's, no NumPy release can alter them."""
    return _FIRST_WEIGHTS[:count] if count <= len(_FIRST_WEIGHTS) else _weights(count)


@functools.lru_cache(maxsize=2)
def _weights(count: int) -> Vector:
    state = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        state = (state ^ (state >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    uniform = (state >> np.uint64(32)) / 2.0**31 - 1
    return uniform + np.copysign(1, uniform)


_FIRST_WEIGHTS = _weights(1024)


def noise_in(vector: Vector, repeats: Sequence[Vector]) -> Vector:
    """`repeats` are the same numbers as they came out under other rounding errors."""
    noise = np.zeros(vector.shape)
    for repeat in repeats:
        gaps = np.abs(repeat - vector)
        np.maximum(noise, gaps, out=noise, where=np.isfinite(gaps))
    return noise


def readings_of(vector: Vector, noise: Vector, precision: Precision, label: Callable[[int], str]) -> Readings:
    readings: Readings = {}
    finite = np.isfinite(vector)
    if not finite.all():
        kinds = np.nan_to_num(vector, nan=1, posinf=2, neginf=3) * ~finite
        readings[_NOT_FINITE] = rounded(float(kinds @ fixed_weights(len(vector))), 1e-4)
        vector = np.where(finite, vector, 0)
    sizes = np.abs(vector)
    noise = np.maximum(noise, _residues(sizes, precision))
    least = precision.atol + 10.0**precision.lowest_decade
    if len(vector) <= LISTED:
        slacks = precision.rtol * sizes + SAFETY * noise + least
        pairs = map(rounded, vector.tolist(), slacks.tolist())
        return readings | {label(at): pair for at, pair in enumerate(pairs)}

    readings["entries"] = (float(len(vector)), 0.0)
    readings["largest"] = rounded(sizes.max(), precision.rtol * sizes.max() + SAFETY * noise.max() + least)
    if precision.epsilon > SINGLE_EPSILON:
        # In half precision the signed sums are as noisy as a change of scale is large. A mean is not.
        slack = precision.rtol * sizes.mean() + SAFETY * norm(noise) / len(noise) + least
        readings[_MEAN] = rounded(sizes.mean(), slack)
    weights = fixed_weights(len(vector))
    for decade in _floors(sizes, precision):
        floor = 10.0**decade
        reach = np.hypot(sizes, floor)
        # The inverse hyperbolic sine of vector / floor, written so that it cannot overflow.
        logarithms = np.copysign(np.log(sizes / 2 + reach / 2) - math.log(floor / 2), vector)
        blur = noise / reach
        is_drowned = blur >= 1 / 4
        blur[is_drowned] = 2 * (np.log(noise[is_drowned] + reach[is_drowned]) - math.log(floor))
        leeway = min(precision.atol / reach.min(), 1e6)
        slack = 2 * (precision.rtol + leeway) + SAFETY * np.linalg.norm(blur * weights)
        readings[f"{_FLOOR_LABEL}1e{decade}"] = rounded(np.sum(logarithms * weights), slack)
    return readings


def difference(old: Readings, new: Readings, drift: float = 0.0) -> str:
    """How the vector has moved, if it has. `drift` is the norm of a move that is known to be tolerable."""
    if old == new:
        return ""
    if _fixed_labels(old) != _fixed_labels(new):
        if _without_names(old) != _without_names(new):
            return "its shape, or which entries are finite, is different"
        old = dict(zip(new, old.values(), strict=False))  # an input was renamed
    for label, slack in _slacks(old, new).items():
        was, now = old[label][0], new[label][0]
        if drift and label.startswith(_FLOOR_LABEL):
            slack += min(SAFETY * drift / float(label.removeprefix(_FLOOR_LABEL)), _MOST_DRIFT)
        if abs(now - was) > slack:
            if label == _NOT_FINITE:
                return "other entries are infinite or NaN"
            if label.startswith(_FLOOR_LABEL):
                return f"in at least one of {new['entries'][0]:,.0f} entries"
            return f"{_SUBJECTS.get(label, label)} was {was:.9g} and is {now:.9g}"
    return ""


def sizes_and_slacks(readings: Readings) -> Iterator[tuple[float, float]]:
    """Of the readings that are entries of the vector."""
    for label, (number, slack) in readings.items():
        if label not in (_NOT_FINITE, "entries") and not label.startswith(_FLOOR_LABEL):
            yield abs(number), slack


def _fixed_labels(readings: Readings) -> set[str]:
    return {label for label in readings if label != _MEAN and not label.startswith(_FLOOR_LABEL)}


def _without_names(readings: Readings) -> list[object]:
    is_listed = "entries" not in readings
    return [_INDEX.findall(label) if is_listed and label != _NOT_FINITE else label for label in readings]


def _slacks(old: Readings, new: Readings) -> dict[str, float]:
    """Either run's noise is allowed for, but code that has become much noisier does not excuse itself."""
    entries = list(sizes_and_slacks(old))
    widest = max((slack for _, slack in entries), default=0.0)
    is_all_noise = all(size <= slack for size, slack in entries)
    floors = [label for label in old if label.startswith(_FLOOR_LABEL)]

    def most(label: str) -> float:
        was, slack = old[label]
        if label in floors:  # the lower ones fill with noise as soon as one zero becomes a rounding error
            return math.inf if is_all_noise or label != floors[0] else NOISIER * slack
        return max(NOISIER * slack, widest, _LARGEST_RESIDUE if abs(was) <= slack else 0)

    return {label: max(old[label][1], min(new[label][1], most(label))) for label in old if label in new}


def _floors(sizes: Vector, precision: Precision) -> list[int]:
    """Decades on a fixed grid, from under the largest entry to under the smallest, and then the lowest."""
    lowest = precision.lowest_decade
    present = sizes[sizes > 10.0**lowest]
    if not len(present):
        return [lowest]
    top, bottom = (_DECADES * math.floor(math.log10(s) / _DECADES) for s in (present.max(), present.min()))
    return [*range(top, max(bottom - _DECADES - 1, lowest), -_DECADES)[:_FLOORS], lowest]


def _residues(sizes: Vector, precision: Precision) -> Vector | float:
    """What is left of a cancellation is tiny and has few bits. Another machine may leave something else."""
    is_tiny = sizes < 1e-13 * sizes.max(initial=1)
    if precision.epsilon > 1e-10 or not is_tiny.any():
        return 0.0
    return np.where(is_tiny & (np.ldexp(np.frexp(sizes)[0], 10) % 1 == 0), sizes, 0)


def rounded(number: float, slack: float) -> tuple[float, float]:
    """Without the digits that would vary between machines."""
    slack = min(float(slack), 1e300)
    digits = min(290, 2 - math.floor(math.log10(slack)))
    return round(float(number), digits) + 0.0, float(f"{slack:.1e}")
