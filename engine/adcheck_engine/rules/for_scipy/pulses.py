"""Finds the times at which a slope changes briefly, so that no step of the accurate solve passes over them.

A plain evaluation costs a small part of a differentiated one, so the slope can be scanned far more finely
than it is stepped through. The state is held still, so only a slope that depends on time has any.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.aliases import Array, Function
from ...core.errors import DifferentiationError
from ...core.values import concrete

_STANDS_OUT = 100  # times the lower quartile of the fourth differences, which is the smooth background's
_ROUNDING = 1e-11  # relative
_FAINT, _RAISED = 1e-3, 1e-2  # a smaller number may be the height of a pulse, which shows once it is raised


def _scanned(slope: Function, times: np.ndarray, state: Array, weights: Array) -> np.ndarray:
    """For each time, a weighted sum of the slopes and that of their sizes. NaN outside the domain."""
    sums = np.full((2, len(times)), np.nan)
    for k, t in enumerate(times.tolist()):
        try:
            value = slope(t, state.copy())
        except DifferentiationError:
            raise
        except Exception:
            continue
        sums[:, k] = weights @ value, weights @ np.abs(value)
    return np.where(np.isfinite(sums), sums, np.nan)


def _features(slope: Function, grid: np.ndarray, sampled: np.ndarray, state: Array, weights: Array) -> Array:
    values, sizes = _scanned(slope, grid, state, weights)
    rough = np.abs(np.diff(values, 4))
    if np.isnan(rough).all():
        return grid[:0]
    least = _STANDS_OUT * np.nanquantile(rough, 0.25) + _ROUNDING * np.nanmedian(sizes)
    rough = np.pad(rough, 2, "edge")
    is_a_peak = rough > np.maximum(least, _ROUNDING * sizes)
    is_a_peak[1:-1] &= (rough[1:-1] > rough[:-2]) & (rough[1:-1] >= rough[2:])
    # With its neighbours, one of which is inside a pulse whose edge this is.
    found = grid[np.convolve(is_a_peak, np.ones(3), "same") > 0]
    # The call's own solver may have met a pulse that lies between two points of the grid.
    cells = np.clip(np.searchsorted(grid, sampled) - 1, 1, len(grid) - 3)
    u = (sampled - grid[cells]) / (grid[1] - grid[0])
    before, left, right, after = (values[cells + k] for k in range(-1, 3))
    cubic = (u * (u - 1) * ((u + 1) * after - (u - 2) * before)) / 6
    cubic += (u + 1) * (u - 2) * ((u - 1) * left - u * right) / 2
    values, sizes = _scanned(slope, sampled, state, weights)
    is_off = np.abs(values - cubic) > least + _ROUNDING * sizes + 2 * (rough[cells] + rough[cells + 1])
    return np.append(found, sampled[is_off][np.unique(cells[is_off], return_index=True)[1]])


def pulse_times(
    slope_given: Function,
    parameters: Sequence[Any],
    grid: np.ndarray,
    sampled: Any,
    state: Array,
    sizes: Array,
) -> tuple[float, ...]:
    """`grid` is even and ascending, and `sampled` are the times at which the call itself took the slope."""
    if not grid[0] < grid[-1]:
        return ()
    plain = list(map(concrete, parameters))
    settings = [plain]
    if any(np.any(np.abs(each) < _FAINT) for each in plain):
        settings.append([each + _RAISED * (np.abs(each) < _FAINT) for each in plain])
    state = np.where(np.abs(state) < _FAINT * sizes, _RAISED * sizes, state)
    sampled = np.unique(np.asarray(sampled, float))
    sampled = sampled[(grid[0] < sampled) & (sampled < grid[-1])]
    weights = (2 + np.cos(np.arange(len(sizes)) ** 2.0)) / sizes
    found = [_features(slope_given(each), grid, sampled, state, weights) for each in settings]
    return tuple(np.unique(np.concatenate(found)).tolist())
