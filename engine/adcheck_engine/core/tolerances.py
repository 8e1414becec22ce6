"""The user's tests of a differentiated value against a tolerance, by which an iteration ends.

Steps that bring a residual down bring its derivative down with it. But one that is small from the start, or
vanishes at a stroke, ends the iteration before the derivative has converged.
"""

import math
import re
from collections.abc import Sequence
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from .aliases import Function

LARGEST = 1e-3  # a bound up to this may be a tolerance
_VANISHED = 1e-10  # times the residual before it; no iteration that is still far off converges so fast
_OF_NUMPY = 1e-8  # the absolute tolerance of `np.isclose`
_FLOATS = (float, np.floating)
_GUARD = r"\s*(assert\b|if .*:\s+raise \w+Error\b)"

CLOSENESS = frozenset({np.allclose, np.isclose, math.isclose})
ORDERINGS = frozenset({np.less, np.less_equal, np.greater, np.greater_equal})


class Residual(NamedTuple):
    size: float
    is_met: bool
    tolerance: float


def may_be_a_tolerance(value: Any, is_moving: bool) -> bool:
    """One that is relative to a differentiated value may be zero. A constant zero is a test of the sign."""
    if type(value) is np.ndarray and not value.shape:  # as a ufunc hands on a NumPy number
        value = value[()]
    return isinstance(value, _FLOATS) and bool(0 <= value <= LARGEST and (is_moving or value))


def residual_of(function: Function, args: Sequence[Any], moving: Sequence[bool]) -> Residual | None:
    """None if the test, on these plain values, is no such."""
    try:
        if function in CLOSENESS:
            return Residual(np.abs(np.subtract(*args[:2])).max(), bool(np.all(function(*args))), _OF_NUMPY)
        value, bound = args[:2] if moving[0] else args[1::-1]
        if function in ORDERINGS and may_be_a_tolerance(bound, all(moving)):
            return Residual(size := np.abs(value).max(), bool(size <= bound), float(bound))
    except (TypeError, ValueError):  # they are not arrays of one kind, or are empty
        pass
    return None


def is_a_guard(frame: FrameType) -> bool:
    """Whether the running test can only raise an error, and so skips nothing. Without source, it may not."""
    import linecache  # start-up does not pay for it

    lines = linecache.getlines(frame.f_code.co_filename)[frame.f_lineno - 1 : frame.f_lineno + 1]
    return re.match(_GUARD, "".join(lines)) is not None


class Residuals:
    """Those that one call has tested."""

    def __init__(self) -> None:
        self.count = 0
        self._unmet: dict[object, float] = {}  # by its place in the code, if the last test there was not met

    def is_sudden(self, place: object, residual: Residual) -> bool:
        """Takes note of a test, and tells whether it is met without steps that have led up to that."""
        self.count += 1
        if not residual.is_met:
            self._unmet[place] = residual.size
            return False
        before = self._unmet.pop(place, None)
        return before is None or (before > LARGEST and residual.size <= _VANISHED * before)
