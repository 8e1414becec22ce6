"""The sweep of step sizes on logarithmic axes, shared by the text plot and the SVG one."""

import math
from typing import NamedTuple

from adcheck.results import Sweep


class Axis(NamedTuple):
    """Whole powers of ten."""

    low: int
    high: int

    def share(self, value: float) -> float:
        """From 0 at the low end to 1 at the high end. An error of exactly zero sits at the low end."""
        exponent = math.log10(value) if value > 0 else self.low
        return min(max((exponent - self.low) / (self.high - self.low), 0.0), 1.0)

    def ticks(self, most: int) -> range:
        return range(self.low, self.high + 1, math.ceil((self.high - self.low) / most))


def _spanning(values: list[float], multiple: int = 1) -> Axis:
    exponents = [math.log10(value) for value in values if 0 < value < math.inf] or [0.0]
    high = math.ceil(max(exponents))
    span = min(max(high - math.floor(min(exponents)), 1), 24)
    return Axis(high - multiple * math.ceil(span / multiple), high)


def axes(sweep: Sweep, rows: int = 1) -> tuple[Axis, Axis]:
    """The steps across and the errors up, the latter in a whole number of decades for each row."""
    return _spanning(sweep.steps), _spanning([*sweep.errors, sweep.tolerance, min(sweep.noise)], rows)


def text_plot(sweep: Sweep, width: int = 56, rows: int = 5) -> list[str]:
    across, up = axes(sweep, rows)
    grid = [[" "] * (width + 1) for _ in range(rows + 1)]
    if sweep.tolerance:
        grid[round(up.share(sweep.tolerance) * rows)] = ["-"] * (width + 1)
    for mark, values in ((".", sweep.noise), ("o", sweep.errors)):
        for step, value in zip(sweep.steps, values, strict=True):
            if mark == "o" or 0 < up.share(value) < 1:
                grid[round(up.share(value) * rows)][round(across.share(step) * width)] = mark
    labels = [f"1e{up.low + row * (up.high - up.low) // rows}" for row in range(rows + 1)]
    lines = [f"{label:>6} |{''.join(cells)}".rstrip() for label, cells in zip(labels, grid, strict=True)]
    ends = f" 1e{across.low} ", f" 1e{across.high}"
    return [
        *reversed(lines),
        f"{'':6} +{ends[0]}{' step '.center(width + 1 - len(''.join(ends)), '-')}{ends[1]}",
    ]
