"""A vector of any length as a few labelled numbers, in which a change to any one entry shows.

A short vector is listed. A long one becomes signed sums of its entries' logarithms, so that an entry
counts by its relative change, whatever its size. An entry that is only rounding error would drown such
a sum, so there is one for each of several floors, under which entries stop counting.

Stored baselines hold these labels and sums. Changing either needs a new baseline format.
"""

import functools
import math
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from adcheck.differences.vectors import Vector, norm
from adcheck.fingerprint import Readings
from adcheck.precision import HALF_EPSILON, SINGLE_EPSILON, smallest_number

LISTED = 16
SAFETY = 8  # times the measured noise
_DEVIATIONS = 6  # in its place in half precision, where the noise is a fitted standard deviation
NOISIER = 8  # times the recorded slack, at most, for a run that is noisier
_MOST_DRIFT = 1e-3  # in a sum of logarithms, so that a drift never hides an entry that moves by 1%
_LARGEST_RESIDUE = 1e-6  # what rounding in float32 may leave where a zero was recorded
_LARGEST_HALF_RESIDUE = 0.1
_COMBS, _STRETCHES = 13, 8  # a prime, so that a column of any width reaches every comb
_FLOORS = 6
_DECADES = 3  # between floors
_FLOOR_LABEL, _NOT_FINITE, _MEAN = "above ", "not finite", "mean size"
_COMB, _STRETCH, _STEADY = "comb ", "part ", "steady "
_SUMS = (_FLOOR_LABEL, _COMB, _STRETCH, _STEADY)  # two runs compare those that both have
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
        return cls(max(rtol, epsilon if epsilon > SINGLE_EPSILON else 2 * epsilon), atol, epsilon)

    @property
    def is_half(self) -> bool:
        return self.epsilon > SINGLE_EPSILON

    @property
    def safety(self) -> float:
        return _DEVIATIONS if self.is_half else SAFETY

    @property
    def least(self) -> float:
        """What any number may move by."""
        if self.epsilon == HALF_EPSILON:
            return self.atol + 2 * smallest_number(self.epsilon)
        return self.atol + (1e-30 if self.is_half else 10.0**self.lowest_decade)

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
    if np.count_nonzero(finite) < len(vector):
        kinds = np.nan_to_num(vector, nan=1, posinf=2, neginf=3) * ~finite
        readings[_NOT_FINITE] = rounded(float(kinds @ fixed_weights(len(vector))), 1e-4)
        vector = np.where(finite, vector, 0)
    sizes = np.abs(vector)
    noise = np.maximum(noise, _least_noise(sizes, precision))
    if len(vector) <= LISTED:
        slacks = precision.rtol * sizes + precision.safety * noise + precision.least
        pairs = map(rounded, vector.tolist(), slacks.tolist())
        return readings | {label(at): pair for at, pair in enumerate(pairs)}

    readings["entries"] = (float(len(vector)), 0.0)
    slack = precision.rtol * sizes.max() + SAFETY * noise.max() + precision.least
    readings["largest"] = rounded(sizes.max(), slack)
    if precision.is_half:
        readings |= _in_parts(vector, noise, precision)
    # An exact zero adds nothing to a sum, and most of a large Jacobian may be that.
    counts = (sizes > 0) | (noise > 0)
    smallest, weights = sizes.min(), fixed_weights(len(vector))[counts]
    vector, sizes, noise = vector[counts], sizes[counts], noise[counts]
    for decade in _floors(sizes, precision):
        floor = 10.0**decade
        reach = np.hypot(sizes, floor)
        # The inverse hyperbolic sine of vector / floor, written so that it cannot overflow.
        terms = np.copysign(np.log(sizes / 2 + reach / 2) - math.log(floor / 2), vector) * weights
        blur = noise / reach
        is_drowned = blur >= 1 / 4
        blur[is_drowned] = 2 * (np.log(noise[is_drowned] + reach[is_drowned]) - math.log(floor))
        allowed = 2 * (precision.rtol + min(precision.atol / math.hypot(smallest, floor), 1e6))
        slack = allowed + SAFETY * np.linalg.norm(blur * weights)
        readings[f"{_FLOOR_LABEL}1e{decade}"] = rounded(terms.sum(), slack)
    if is_drowned.any() and not precision.is_half:
        # Those hide any entry that is smaller still, so this sum leaves them out. Two runs can compare it
        # if they took in the same entries, or left out the same. So it has a label for each.
        is_steady, positions = blur < precision.rtol / SAFETY, np.flatnonzero(counts).astype("<i8")
        steady = rounded(terms[is_steady].sum(), allowed + SAFETY * norm((blur * weights)[is_steady]))
        for word, among in (("with", is_steady), ("without", ~is_steady)):
            readings[f"{_STEADY}{word} {zlib.crc32(positions[among].tobytes()):x}"] = steady
    return readings


def _in_parts(vector: Vector, noise: Vector, precision: Precision) -> Readings:
    """In half precision, the noise in a signed sum of all entries is as large as a fault.

    Sizes show a change of scale, in all of the vector or a stretch of it. Short signed sums show one entry.
    """

    def mean_size(sizes: Vector, noise: Vector) -> tuple[float, float]:
        # A rounding error in place of a zero can only add to a size, so those do not cancel.
        spread = SAFETY * norm(noise) + 2 * noise[sizes < _DEVIATIONS * noise].sum()
        return rounded(sizes.mean(), precision.rtol * sizes.mean() + spread / len(sizes) + precision.least)

    sizes, weights = np.abs(vector), fixed_weights(len(vector))
    stretches = zip(np.array_split(sizes, _STRETCHES), np.array_split(noise, _STRETCHES), strict=True)
    readings = {_MEAN: mean_size(sizes, noise)}
    readings |= {f"{_STRETCH}{k}": mean_size(*each) for k, each in enumerate(stretches)}
    for k in range(min(_COMBS, len(vector))):
        comb, terms = weights[k::_COMBS], vector[k::_COMBS] * weights[k::_COMBS]
        slack = precision.rtol * max(abs(terms.sum()), norm(terms)) + precision.least * norm(comb)
        readings[f"{_COMB}{k}"] = rounded(terms.sum(), slack + _DEVIATIONS * norm(noise[k::_COMBS] * comb))
    return readings


def difference(
    old: Readings, new: Readings, drift: float = 0.0, faint: float = 0.0, *, is_half: bool = False
) -> str:
    """How the vector has moved, if it has.

    `drift` is the norm of a move that is known to be tolerable. It reaches entries as small as `faint`.
    """
    if old == new:
        return ""
    if _fixed_labels(old) != _fixed_labels(new):
        if _without_names(old) != _without_names(new):
            return "its shape, or which entries are finite, is different"
        old = dict(zip(new, old.values(), strict=False))  # an input was renamed
    for label, slack in _slacks(old, new, _LARGEST_HALF_RESIDUE if is_half else _LARGEST_RESIDUE).items():
        was, now = old[label][0], new[label][0]
        if drift and label.startswith((_FLOOR_LABEL, _STEADY)):
            floor = float(label.removeprefix(_FLOOR_LABEL)) if label.startswith(_FLOOR_LABEL) else 1e-290
            felt = SAFETY * drift / math.sqrt(new["entries"][0]) / faint if faint else 0.0
            felt = felt if felt < 1 else math.inf  # an entry may change its sign
            slack += min(SAFETY * drift / floor, max(_MOST_DRIFT, felt))
        if abs(now - was) > slack:
            if label == _NOT_FINITE:
                return "other entries are infinite or NaN"
            if label.startswith(_SUMS):
                return f"in at least one of {new['entries'][0]:,.0f} entries"
            return f"{_SUBJECTS.get(label, label)} was {was:.9g} and is {now:.9g}"
    return ""


def sizes_and_slacks(readings: Readings) -> Iterator[tuple[float, float]]:
    """Of the readings that are entries of the vector."""
    for label, (number, slack) in readings.items():
        if label not in (_NOT_FINITE, "entries") and not label.startswith(_SUMS):
            yield abs(number), slack


def _fixed_labels(readings: Readings) -> set[str]:
    return {label for label in readings if not label.startswith((*_SUMS, _MEAN))}


def _without_names(readings: Readings) -> list[object]:
    is_listed = "entries" not in readings
    return [_INDEX.findall(label) if is_listed and label != _NOT_FINITE else label for label in readings]


def _slacks(old: Readings, new: Readings, residue: float) -> dict[str, float]:
    """Either run's noise is allowed for, but code that has become much noisier does not excuse itself."""
    entries = list(sizes_and_slacks(old))
    widest = max((slack for _, slack in entries), default=0.0)
    is_all_noise = all(size <= slack for size, slack in entries)
    floors = [label for label in old if label.startswith(_FLOOR_LABEL)]

    def most(label: str) -> float:
        was, slack = old[label]
        if label in floors:  # the lower ones fill with noise as soon as one zero becomes a rounding error
            return math.inf if is_all_noise or label != floors[0] else NOISIER * slack
        return max(NOISIER * slack, widest, residue if abs(was) <= slack else 0)

    return {label: max(old[label][1], min(new[label][1], most(label))) for label in old if label in new}


def _floors(sizes: Vector, precision: Precision) -> list[int]:
    """Decades on a fixed grid, from under the largest entry to under the smallest, and then the lowest."""
    lowest = precision.lowest_decade
    present = sizes[sizes > 10.0**lowest]
    if not len(present):
        return [lowest]
    top, bottom = (_DECADES * math.floor(math.log10(s) / _DECADES) for s in (present.max(), present.min()))
    return [*range(top, max(bottom - _DECADES - 1, lowest), -_DECADES)[:_FLOORS], lowest]


def _least_noise(sizes: Vector, precision: Precision) -> Vector | float:
    """The noise that a number's own digits show, where a nudge may fail to move it."""
    if precision.is_half:  # its last rounding, whose standard deviation this is
        return sizes * precision.epsilon / 4
    # What is left of a cancellation is tiny and has few bits. Another machine may leave something else.
    is_tiny = sizes < 1e-13 * sizes.max(initial=1)
    if precision.epsilon > 1e-10 or not np.count_nonzero(is_tiny):
        return 0.0
    return np.where(is_tiny & (np.ldexp(np.frexp(sizes)[0], 10) % 1 == 0), sizes, 0)


def rounded(number: float, slack: float) -> tuple[float, float]:
    """Without the digits that would vary between machines."""
    slack = min(float(slack), 1e300)
    digits = min(290, 2 - math.floor(math.log10(slack)))
    return round(float(number), digits) + 0.0, float(f"{slack:.1e}")
