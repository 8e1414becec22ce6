"""When a search must stop."""

import math
import time
from collections.abc import Callable

from adcheck.searching import limits


class OutOfTime(BaseException):
    """Not an `Exception`, so that code which catches the function's errors lets it through."""


class Clock:
    """Past `deadline` no trial begins. One that is running gets some overtime, and is then stopped."""

    def __init__(self, deadline: float = math.inf) -> None:
        self._deadline = self._last_start = deadline
        self._cutoff = deadline + limits.OVERTIME * max(deadline - time.monotonic(), 0)

    def allow(self, seconds: float) -> None:
        """For trials to begin in, from now. That takes no time from a running one."""
        self._last_start = min(self._deadline, time.monotonic() + seconds)

    def begin(self) -> None:
        if time.monotonic() > self._last_start:
            raise OutOfTime

    def go_on(self) -> None:
        if time.monotonic() >= self._cutoff:
            raise OutOfTime

    def lateness(self) -> Callable[[], bool]:
        """For work that begins now: whether there is no longer the time to do twice as much again."""
        began = time.monotonic()
        return lambda: self._cutoff - (now := time.monotonic()) < 2 * (now - began)

    def seconds_for_a_check(self, most: float | None) -> float | None:
        """`most` and the result are `budget`'s `seconds`."""
        left = self._cutoff - time.monotonic()
        if left <= 0:
            raise OutOfTime
        return most if math.isinf(left) else min(most or left, left)
