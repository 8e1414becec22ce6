"""What one check may spend on the function."""

import math
import time
from collections.abc import Callable

from adcheck.differences.thresholds import (
    CALLS_BEFORE_THE_CLOCK_COUNTS,
    MOST_CALLS,
    MOST_SECONDS,
    SECONDS_TO_LIST,
)


class OutOfBudget(BaseException):
    """Not an `Exception`, so that code which catches the function's errors lets it through."""


class Timeout(BaseException):
    """A scenario's time is up. Not an `Exception`, so that the scenario's own handlers let it through."""


class Budget:
    """`on_call` is told of each call, to show progress."""

    def __init__(self, calls: int | None = None, seconds: float | None = None, spent: int = 0) -> None:
        self.calls, self.most_calls = spent, calls or MOST_CALLS
        # Calls that were granted by number are not taken back by the default clock.
        self.most_seconds = seconds or (math.inf if calls else MOST_SECONDS)
        self.started = time.monotonic()
        self.timeout: Timeout | None = None  # one that struck after the verdict was sure
        self._deadline = math.inf  # for work that only adds detail
        self.on_call: Callable[[], None] | None = None
        self._unclocked = 0 if seconds else CALLS_BEFORE_THE_CLOCK_COUNTS

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def spend(self) -> None:
        now = time.monotonic()
        is_late = self.calls >= self._unclocked and now - self.started > self.most_seconds
        if self.calls >= self.most_calls or is_late or now > self._deadline:
            raise OutOfBudget
        self.calls += 1
        if self.on_call:
            self.on_call()

    def wind_down(self) -> None:
        """A failure is proved, so what follows gets little time."""
        self._deadline = min(self._deadline, time.monotonic() + SECONDS_TO_LIST)

    def close(self, end: OutOfBudget | Timeout) -> None:
        self.timeout, self._deadline = end if isinstance(end, Timeout) else None, -math.inf

    def __str__(self) -> str:
        """The limit that was reached."""
        return f"{self.most_calls:,} calls" if self.calls >= self.most_calls else f"{self.most_seconds:g} s"
