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

Again = Callable[[Vector, float], np.ndarray]  # of a nudged point, and the factor that nudged it


def rounding_noise(found: np.ndarray, again: Again, inputs: Layout, epsilon: float) -> np.ndarray:
    sizes = np.abs(found)
    # Rounding error takes only a few values, so it can repeat itself by chance.
    has_residue = sizes[sizes < 100 * epsilon * sizes.max(initial=1, where=sizes < np.inf)].any()
    if is_double(epsilon) and not has_residue:
        for repeat in _repeats(found, again, inputs, [_LONG_NUDGE], epsilon).values():
            if ((noise := np.abs(repeat - found)) <= _STEADY * sizes).all():
                return noise
    return _noise(found, again, inputs, _NUDGES + _FURTHER_NUDGES * bool(has_residue), epsilon)


def single_precision_noise(found: np.ndarray, again: Again, inputs: Layout) -> np.ndarray:
    """For a function of float64 that computes in float32, and so does not feel a nudge of its own size."""
    return _noise(found, again, inputs, _NUDGES, SINGLE_EPSILON / 2)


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


def _noise(found: np.ndarray, again: Again, inputs: Layout, nudges: Sequence[int], unit: float) -> np.ndarray:
    repeats = _repeats(found, again, inputs, nudges, unit)
    if unit > SINGLE_EPSILON and len(repeats) > 2:
        # In half precision a nudge is a real step, and the change that follows its size is no noise.
        trend = sum(nudge * (each - found) for nudge, each in repeats.items()) / sum(k * k for k in repeats)
        repeats = {nudge: each - nudge * np.nan_to_num(trend) for nudge, each in repeats.items()}
    return noise_in(found, list(repeats.values()))
