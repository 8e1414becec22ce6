"""Three neighbouring rungs, which give a slope and one equation to spare for testing it."""

from typing import Literal, NamedTuple

import numpy as np

from .probe import Probe, Vector
from .ray import RATIO, Ray

Side = Literal[-1, 0, 1]  # behind, both, ahead

# An error bar is this many times the noise that was seen.
SAFETY = 4.0


def _stencil(powers: tuple[int, int, int]) -> tuple[list[float], list[float]]:
    """Weights on three rungs: for the lowest power's coefficient, and for what two powers cannot fit."""
    inverse = np.linalg.inv(np.power.outer(RATIO ** np.arange(3.0), powers))
    return inverse[0].tolist(), (inverse[2] / np.linalg.norm(inverse[2])).tolist()


_CENTRAL_SLOPE, _ODD_MISFIT = _stencil((1, 3, 5))
_, _EVEN_MISFIT = _stencil((2, 4, 6))
_ONE_SIDED_SLOPE, _ONE_SIDED_MISFIT = _stencil((1, 2, 3))
_GAIN = {0: 1.0, 1: 3.0, -1: 3.0}  # how much each stencil magnifies noise


class Window(NamedTuple):
    k: int  # the finest of its rungs
    side: Side
    step: float
    slope: float  # less the claim
    misfit: float  # in units of the output
    rounding: float
    movement: float
    bend: float  # how much the slope changes over one step

    def error(self, noise: float = 0.0) -> float:
        return SAFETY * _GAIN[self.side] * max(noise, self.misfit, self.rounding) / self.step


def _weighted(weights: list[float], a: float, b: float, c: float) -> float:
    return weights[0] * a + weights[1] * b + weights[2] * c


def window(ray: Ray, k: int, side: Side) -> Window | None:
    """None where the function is not defined at all of the steps."""
    coarse = ray.rung(k + 2)
    if (side >= 0 and coarse.ahead is None) or (side <= 0 and coarse.behind is None):
        return None
    # Where the coarsest step moves nothing, the finer ones need not be taken.
    if coarse.movement == 0 and None not in coarse[1:3] and not ray.projection.scatter:
        slope = (coarse.ahead or 0.0) / coarse.step
        return Window(k, side, coarse.step / RATIO**2, slope, 0.0, coarse.rounding, 0.0, 0.0)
    fine, middle = ray.rung(k), ray.rung(k + 1)
    ahead = [rung.ahead for rung in (fine, middle, coarse) if rung.ahead is not None]
    behind = [rung.behind for rung in (fine, middle, coarse) if rung.behind is not None]
    if (side >= 0 and len(ahead) < 3) or (side <= 0 and len(behind) < 3):
        return None
    if side:
        values = ahead if side > 0 else behind
        slope, misfit = _weighted(_ONE_SIDED_SLOPE, *values), abs(_weighted(_ONE_SIDED_MISFIT, *values))
        bend = values[0] - slope
    else:
        odd = [(a + b) / 2 for a, b in zip(ahead, behind, strict=True)]
        even = [(a - b) / 2 for a, b in zip(ahead, behind, strict=True)]
        slope = _weighted(_CENTRAL_SLOPE, *odd)
        bend = abs(even[0]) + abs(odd[0] - slope)
        misfit = max(abs(_weighted(_ODD_MISFIT, *odd)), abs(_weighted(_EVEN_MISFIT, *even)))
    h = fine.step
    return Window(k, side, h, slope / h, misfit, middle.rounding, middle.movement, 2 * abs(bend) / h)


def measured_column(probe: Probe, entry: int, step: float, side: Side) -> Vector:
    """Every output's slope along one input, from a window whose step is already known to be good."""
    entries, signs = np.array([entry]), (side,) if side else (1, -1)
    total = np.zeros(len(probe.value))
    for k, weight in enumerate(_ONE_SIDED_SLOPE if side else _CENTRAL_SLOPE):
        taken = probe.exact_step(entries, np.array([step * RATIO**k]))
        for sign in signs:
            change = probe.change(entries, sign * taken) if np.isfinite(step) else None
            total += np.nan if change is None else weight * RATIO**k * change / (sign * taken[0] * len(signs))
    return total
