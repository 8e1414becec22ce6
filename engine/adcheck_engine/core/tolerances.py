"""The user's tests of a differentiated value against a tolerance, by which an iteration ends.

Steps that bring a residual down bring its derivative down with it. But one that is small from the start, or
vanishes at a stroke, ends the iteration before the derivative has converged.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .aliases import Function

LARGEST = 1e-3  # a bound up to this may be a tolerance wherever it stands
_LOOSEST = 0.1  # and up to this, where it ends a loop
_VANISHED = 1e-10  # times the residual before it; no iteration that is still far off converges so fast
_FLOATS = (float, np.floating)

CLOSENESS = frozenset({np.allclose, np.isclose, math.isclose})
ORDERINGS = frozenset({np.less, np.less_equal, np.greater, np.greater_equal})


def may_be_a_tolerance(value: Any, is_moving: bool) -> bool:
    """One that is relative to a differentiated value may be zero. A constant zero is a test of the sign."""
    if type(value) is np.ndarray and not value.shape:  # as a ufunc hands on a NumPy number
        value = value[()]
    return isinstance(value, _FLOATS) and bool(0 <= value <= LARGEST and (is_moving or value))


def is_solved(residual: Any, bound: Any) -> bool:
    """Whether a plain value would count as a solution's residual, if a loop ended by a bound of any size."""
    if type(residual) is np.ndarray:
        if not (residual.size and residual.dtype.kind == "f" and is_solved(residual.item(-1), bound)):
            return False
        return is_solved(residual.min(), bound) and is_solved(residual.max(), bound)
    if not (isinstance(residual, _FLOATS) and isinstance(bound, float | int)):
        return False
    return bool(0 <= residual <= (bound if bound <= _LOOSEST else LARGEST * bound))


def absolute_tolerance(function: Function, args: Sequence[Any], options: Mapping[str, Any]) -> float:
    """Of a test of `CLOSENESS` on plain values, with its relative tolerance counted in."""
    if function is math.isclose:
        relative, absolute = options.get("rel_tol", 1e-9), options.get("abs_tol", 0)
    else:
        given = {**dict(zip(("rtol", "atol"), args[2:], strict=False)), **options}
        relative, absolute = given.get("rtol", 1e-5), given.get("atol", 1e-8)
    return float(np.max(absolute + relative * np.abs(args[1]).min()))


class Residuals:
    """Those that one call has tested."""

    __slots__ = ("_unmet", "counts")

    def __init__(self) -> None:
        self.counts: dict[Any, int] = {}  # by the place in the code
        self._unmet: dict[object, float] = {}  # likewise, if the last test there was not met

    def is_first(self, place: object) -> bool:
        """Counts a test."""
        self.counts[place] = self.counts.get(place, 0) + 1
        return self.counts[place] == 1

    def is_sudden(self, place: object, size: float, is_met: bool, fall: float = _VANISHED) -> bool:
        """Takes note of a test, and tells whether it is met without steps that have led up to that."""
        if not is_met:
            self._unmet[place] = size
            return False
        before = self._unmet.pop(place, None)
        return before is None or (before > LARGEST and size <= fall * before)
