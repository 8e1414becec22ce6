"""The rounding noise in a computed array, from computing it again at points a few last bits away."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from adcheck.baseline.readings import noise_in
from adcheck.checking.layout import Layout
from adcheck.differences.vectors import Vector
from adcheck.precision import SINGLE_EPSILON

# Scaling the point by a few units in the last place rolls the rounding errors afresh, as another
# machine would, and keeps zeros and ties as they are.
_NUDGES = (2, -3, 4)
_FURTHER_NUDGES = (-5, 7, -9, 11, -13)

Again = Callable[[Vector, float], np.ndarray]  # of a nudged point, and the factor that nudged it


def rounding_noise(found: np.ndarray, again: Again, inputs: Layout, epsilon: float) -> np.ndarray:
    sizes = np.abs(found[np.isfinite(found)])
    # Rounding error takes only a few values, so it can repeat itself by chance.
    has_residue = ((sizes > 0) & (sizes < 100 * epsilon * sizes.max(initial=1))).any()
    return _noise(found, again, inputs, _NUDGES + _FURTHER_NUDGES * bool(has_residue), epsilon)


def single_precision_noise(found: np.ndarray, again: Again, inputs: Layout) -> np.ndarray:
    """For a function of float64 that computes in float32, and so does not feel a nudge of its own size."""
    return _noise(found, again, inputs, _NUDGES, SINGLE_EPSILON / 2)


def _noise(found: np.ndarray, again: Again, inputs: Layout, nudges: Sequence[int], unit: float) -> np.ndarray:
    repeats = {}
    for nudge in nudges:
        factor = 1 + nudge * unit
        with suppress(Exception):  # the point may be on the edge of the domain
            if (repeat := again(inputs.nearest(inputs.point * factor), factor)).shape == found.shape:
                repeats[nudge] = repeat
    if unit > SINGLE_EPSILON and len(repeats) > 2:
        # In half precision a nudge is a real step, and the change that follows its size is no noise.
        trend = sum(nudge * (each - found) for nudge, each in repeats.items()) / sum(k * k for k in repeats)
        repeats = {nudge: each - nudge * np.nan_to_num(trend) for nudge, each in repeats.items()}
    return noise_in(found, list(repeats.values()))
