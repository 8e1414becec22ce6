"""The rounding noise in a computed array, from computing it again at points a few last bits away."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from adcheck.baseline.readings import noise_in
from adcheck.checking.layout import Layout
from adcheck.differences.vectors import Vector
from adcheck.precision import SINGLE_EPSILON, is_double

# Scaling the point by a few units in the last place rolls the rounding errors afresh, as another
# machine would, and keeps zeros and ties as they are.
_NUDGES = (2, -3, 4)
_FURTHER_NUDGES = (-5, 7, -9, 11, -13)
# In half precision a nudge is a real step. So these are short, and many enough to fit a curve to.
_HALF_NUDGES = (1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6)
_CURVE = 3  # coefficients
# In float64 most numbers are far steadier than their tolerance asks, which one longer nudge can show.
_LONG_NUDGE = 61
_STEADY = 1e-11
RESIDUE = 100  # roundings, of the largest number or of 1, that a cancellation may leave
_DISTINCT = 1e-3  # the most that the two sides of a jump may vary, beside the jump

Again = Callable[[Vector, float], np.ndarray]  # of a nudged point, and the factor that nudged it


def rounding_noise(found: np.ndarray, again: Again, inputs: Layout, epsilon: float) -> np.ndarray:
    if epsilon > SINGLE_EPSILON:
        return _scatter(found, nudged(found, again, inputs, epsilon))
    sizes = np.abs(found)
    # Rounding error takes only a few values, so it can repeat itself by chance.
    has_residue = bool(np.count_nonzero(sizes[sizes < RESIDUE * epsilon * _largest(sizes)]))
    if is_double(epsilon) and not has_residue:
        for repeat in _repeats(found, again, inputs, [_LONG_NUDGE], epsilon).values():
            if np.count_nonzero((noise := np.abs(repeat - found)) <= _STEADY * sizes) == sizes.size:
                return noise
    repeats = _repeats(found, again, inputs, _NUDGES, epsilon)
    return _refined(found, repeats, again, inputs, epsilon, is_doubtful=has_residue)


def nudged(found: np.ndarray, again: Again, inputs: Layout, unit: float) -> dict[int, np.ndarray]:
    """The array under every nudge."""
    nudges = _HALF_NUDGES if unit > SINGLE_EPSILON else _NUDGES + _FURTHER_NUDGES
    return _repeats(found, again, inputs, nudges, unit)


def single_precision_noise(found: np.ndarray, again: Again, inputs: Layout) -> np.ndarray:
    """For a function of float64 that computes in float32, and so does not feel a nudge of its own size."""
    unit = SINGLE_EPSILON / 2
    repeats = _repeats(found, again, inputs, _NUDGES, unit)
    return _refined(found, repeats, again, inputs, unit, is_doubtful=False)


def _largest(sizes: np.ndarray) -> float:
    """Of the finite ones, and at least 1."""
    largest = float(sizes.max(initial=1))
    return largest if largest < np.inf else float(sizes.max(initial=1, where=sizes < np.inf))


def _refined(
    found: np.ndarray,
    repeats: dict[int, np.ndarray],
    again: Again,
    inputs: Layout,
    unit: float,
    *,
    is_doubtful: bool,
) -> np.ndarray:
    """The noise in the repeats, with more of them where it may be a jump or luck."""
    noise, sizes = noise_in(found, list(repeats.values())), np.abs(found)
    # Larger than any rounding error, unless many digits have cancelled.
    jump = unit**0.5 * _largest(sizes)
    # A zero that a nudge moves is a rounding error too.
    if not (is_doubtful or (noise > jump).any() or noise[sizes == 0].any()):
        return noise
    repeats = repeats | _repeats(found, again, inputs, _FURTHER_NUDGES, unit)
    return _without_jumps(noise_in(found, list(repeats.values())), repeats, jump)


def _without_jumps(noise: np.ndarray, repeats: dict[int, np.ndarray], jump: float) -> np.ndarray:
    """At a kink a slope has one value on each side. That is no noise, and would blur every sum it is in."""
    above, below = ([each for nudge, each in repeats.items() if nudge * side > 0] for side in (1, -1))
    if min(len(above), len(below)) < 2 or not (noise > jump).any():
        return noise
    spread = np.maximum(noise_in(above[0], above[1:]), noise_in(below[0], below[1:]))
    gap = np.abs(above[0] - below[0])
    return np.where((gap > jump) & (spread < _DISTINCT * gap), spread, noise)


def _repeats(
    found: np.ndarray, again: Again, inputs: Layout, nudges: Sequence[int], unit: float
) -> dict[int, np.ndarray]:
    repeats = {}
    for nudge in nudges:
        factor = 1 + nudge * unit
        with suppress(Exception):  # the point may be on the edge of the domain
            if (repeat := again(inputs.nearest(inputs.point * factor), factor)).shape == found.shape:
                repeats[nudge] = repeat
    return repeats


def _scatter(found: np.ndarray, repeats: dict[int, np.ndarray]) -> np.ndarray:
    """The standard deviation about a parabola, since the change that follows a nudge's size is no noise."""
    if len(repeats) <= _CURVE:
        return noise_in(found, list(repeats.values()))
    # The fit is taken from the sum of squares, so that the repeats need not be copied.
    curves = np.linalg.qr(np.vander(np.array([0.0, *repeats]), _CURVE))[0]
    squares, fit = np.zeros(found.shape), np.zeros((_CURVE, *found.shape))
    for weights, repeat in zip(curves[1:], repeats.values(), strict=True):
        gap = np.nan_to_num(repeat - found, posinf=0, neginf=0)
        squares += gap**2
        fit += np.multiply.outer(weights, gap)
    return np.sqrt((squares - (fit**2).sum(0)).clip(0) / (len(curves) - _CURVE))
