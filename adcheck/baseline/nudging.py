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
# In float64 most numbers are far steadier than their tolerance asks, which one longer nudge can show.
_LONG_NUDGE = 61
_STEADY = 1e-11
RESIDUE = 100  # roundings, of the largest number or of 1, that a cancellation may leave
_DISTINCT = 1e-3  # the most that the two sides of a jump may vary, beside the jump

Again = Callable[[Vector, float], np.ndarray]  # of a nudged point, and the factor that nudged it


def rounding_noise(found: np.ndarray, again: Again, inputs: Layout, epsilon: float) -> np.ndarray:
    sizes = np.abs(found)
    # Rounding error takes only a few values, so it can repeat itself by chance.
    has_residue = sizes[sizes < RESIDUE * epsilon * sizes.max(initial=1, where=sizes < np.inf)].any()
    if is_double(epsilon) and not has_residue:
        for repeat in _repeats(found, again, inputs, [_LONG_NUDGE], epsilon).values():
            if ((noise := np.abs(repeat - found)) <= _STEADY * sizes).all():
                return noise
    repeats = _repeats(found, again, inputs, _NUDGES, epsilon)
    return _refined(found, repeats, again, inputs, epsilon, is_doubtful=bool(has_residue))


def single_precision_noise(found: np.ndarray, again: Again, inputs: Layout) -> np.ndarray:
    """For a function of float64 that computes in float32, and so does not feel a nudge of its own size."""
    unit = SINGLE_EPSILON / 2
    repeats = _repeats(found, again, inputs, _NUDGES, unit)
    return _refined(found, repeats, again, inputs, unit, is_doubtful=False)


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
    noise, sizes = _noise(found, repeats, unit), np.abs(found)
    # Larger than any rounding error, unless many digits have cancelled.
    jump = unit**0.5 * sizes.max(initial=1, where=sizes < np.inf) if unit <= SINGLE_EPSILON else np.inf
    if not (is_doubtful or (noise > jump).any()):
        return noise
    repeats = repeats | _repeats(found, again, inputs, _FURTHER_NUDGES, unit)
    return _without_jumps(_noise(found, repeats, unit), repeats, jump)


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


def _noise(found: np.ndarray, repeats: dict[int, np.ndarray], unit: float) -> np.ndarray:
    if unit > SINGLE_EPSILON and len(repeats) > 2:
        # In half precision a nudge is a real step, and the change that follows its size is no noise.
        trend = sum(nudge * (each - found) for nudge, each in repeats.items()) / sum(k * k for k in repeats)
        repeats = {nudge: each - nudge * np.nan_to_num(trend) for nudge, each in repeats.items()}
    return noise_in(found, list(repeats.values()))
