"""The tiny jump at which an adaptive solver changes its steps.

Up to there it keeps the steps that suited the point, and its error grows smoothly. So the shortest
differences agree on a slope that includes that error. The jump shows them to have been below the noise.
"""

import functools

import numpy as np

from adcheck.differences.line import Line
from adcheck.differences.slopes import Slope
from adcheck.differences.thresholds import DISTINCT, ROUNDING_OF_VALUE
from adcheck.differences.vectors import Vector, last_to_hold


def learn_switch(line: Line, slope: Slope, rung: int, outputs: Vector) -> bool:
    """Raises the noise of those `outputs` whose `slope` ends below `rung`, in a jump as small as rounding.

    Returns whether there were any. A ripple or a kink, however small, has no jump.
    """
    probe, wide, longest = line.probe, line.fit(rung, 0), line.step(rung)
    gaps = np.abs(wide.slope - slope.value)
    rounding = ROUNDING_OF_VALUE * (probe.magnitude + np.abs(wide.slope))
    outputs = outputs & (gaps * slope.reach <= rounding)
    if not outputs.any():
        return False
    at = int(np.argmax(outputs))

    def departure(step: float) -> Vector:
        return (line.change(step) - line.change(-step)) / 2 - slope.value * step

    def is_within(share: float, step: float) -> bool:
        return bool(abs(departure(step)[at]) < share * gaps[at] * step)

    # The error may also change smoothly on the way, so one crossing does not always find a jump.
    for share in (1 / DISTINCT, 1 / 2, 1 - 1 / DISTINCT):
        low, high = last_to_hold(functools.partial(is_within, share), float(slope.reach[at]), longest)
        jumps, errors = np.abs(departure(high) - departure(low)), gaps * high
        noisy = (
            outputs & (jumps > DISTINCT * slope.floor + errors / DISTINCT**2) & (jumps + errors <= rounding)
        )
        if noisy.any():
            probe.noise = np.where(noisy, np.maximum(probe.noise, jumps + errors), probe.noise)
            return True
    return False
