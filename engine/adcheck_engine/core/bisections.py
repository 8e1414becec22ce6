"""Comparisons that close in on their own boundary, as those of a bisection do.

The point that such a search finds follows the input, but only through the outcomes, which have no derivative.
"""

from typing import Any

import numpy as np

from .tolerances import LARGEST

STEPS = 10  # a search with fewer is too coarse to be taken for a smooth function
_ENDS = 3  # the steps at each end of those, of which the widest margin counts, since any one may be lucky
_HALFWAY, _CLOSED = 2, 25  # times narrower; a bisection's margins are 8 and 128 times so

Margin = tuple[Any, Any, Any]  # of a value over its bound, at the first, the middle and the last entry


def margin_of(value: Any, bound: Any) -> Margin | None:
    """For plain operands. None if they are no real numbers, or a residual that is far above its tolerance."""
    if isinstance(value, float) and isinstance(bound, float | int):
        if 0 < bound <= LARGEST and value > 2 * bound:
            return None
        return (gap := float(value) - float(bound)), gap, gap
    if type(value) is np.ndarray and value.dtype.kind == "f" and value.size and type(bound) in (float, int):
        return value.item(0) - bound, value.item(value.size // 2) - bound, value.item(-1) - bound
    try:
        value, bound = np.broadcast_arrays(value, bound)
    except ValueError:  # the comparison itself says what is wrong
        return None
    if not value.size or value.dtype.kind not in "fiu" or bound.dtype.kind not in "fiu":
        return None
    first, middle, last = (value.item(k) - bound.item(k) for k in (0, value.size // 2, -1))
    return first, middle, last


class Margins(list[Margin]):
    """Those of one place in the code, in order."""

    is_own = False  # whether the place is in a rule, which answers for itself
    place = (0, 0)  # see `clues.place_of`
    line = ""  # the user's, once there are enough for a search, or one may have ended a loop
    is_tried = False  # whether it has been asked if the place ends a loop
    solved: int | None = None  # if it does, the first test that found a residual within `bound` at once
    bound = 0.0

    def ends_at_once(self) -> bool:
        """A clock also starts far below its bound, but then counts up to it."""
        if self.solved is None:
            return False
        gaps = [each[-1] for each in self[self.solved : self.solved + 3]]
        return not (len(gaps) == 3 and gaps[0] < gaps[1] < gaps[2])

    def outcomes(self) -> bytes:
        return np.sign(self).tobytes()

    def close_in(self) -> bool:
        if self.is_own or len(self) < STEPS:
            return False
        margins: np.ndarray = np.array(self)
        # A value that only decays never reaches its boundary.
        sizes = np.abs(margins[:, (margins.min(0) <= 0) & (margins.max(0) >= 0)])
        widest = np.maximum(np.maximum(sizes[:-2], sizes[1:-1]), sizes[2:])
        first, middle, last = (
            widest[: _ENDS - STEPS],
            widest[_ENDS : 2 * _ENDS - STEPS],
            widest[STEPS - _ENDS :],
        )
        return bool(
            ((middle < first / _HALFWAY) & (last < first / _CLOSED) & (last < middle / _HALFWAY)).any()
        )
