"""What one check may spend on the function."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator

from adcheck.differences.thresholds import (
    CALLS_BEFORE_THE_CLOCK_COUNTS,
    CALLS_TO_LIST_ONE,
    MOST_CALLS,
    MOST_SECONDS,
    SECONDS_TO_LIST,
    SPARE_SECONDS,
)


class OutOfBudget(BaseException):
    """Not an `Exception`, so that code which catches the function's errors lets it through."""


class Timeout(BaseException):
    """A scenario's time is up. Not an `Exception`, so that the scenario's own handlers let it through."""


class Budget:
    def __init__(self, calls: int | None = None, seconds: float | None = None, spent: int = 0) -> None:
        self.calls, self.most_calls = spent, calls or MOST_CALLS
        # Calls that were granted by number are not taken back by the default clock.
        self.most_seconds = seconds or (math.inf if calls else MOST_SECONDS)
        self.spare_seconds = SPARE_SECONDS
        self.timeout: Timeout | None = None  # one that struck after a failure was proved
        self.on_call: Callable[[float], None] | None = None  # is given the seconds so far
        self._started, self._unclocked = time.monotonic(), 0 if seconds else CALLS_BEFORE_THE_CLOCK_COUNTS
        self._seconds_to_list, self._detail_ends = SECONDS_TO_LIST, math.inf

    def spend(self) -> None:
        seconds = time.monotonic() - self._started
        is_late = self.calls >= self._unclocked and seconds > self.most_seconds
        if self.calls >= self.most_calls or is_late or seconds >= self._detail_ends:
            raise OutOfBudget
        if self.on_call:
            self.on_call(seconds)
        self.calls += 1

    def can_spare(self, calls: int, seconds: float) -> bool:
        """For work that sharpens a pass, and that no verdict needs."""
        left = self.most_seconds - (time.monotonic() - self._started)
        return self.calls + calls <= self.most_calls and seconds <= min(self.spare_seconds, left / 2)

    def wind_down(self) -> None:
        """A failure is proved. What follows is detail, which gets little time, and none if calls are slow."""
        seconds = time.monotonic() - self._started
        is_cheap = CALLS_TO_LIST_ONE * seconds < self._seconds_to_list * self.calls
        self._detail_ends = min(self._detail_ends, seconds + is_cheap * self._seconds_to_list)

    def close(self, end: OutOfBudget | Timeout) -> None:
        self.timeout, self._detail_ends = end if isinstance(end, Timeout) else None, 0.0

    @contextlib.contextmanager
    def without_detail(self) -> Iterator[None]:
        """For a question on the side, whose first wrong entry answers it and ends nothing else."""
        self._seconds_to_list = 0.0
        try:
            yield
        finally:
            self._seconds_to_list, self._detail_ends = SECONDS_TO_LIST, math.inf

    def __str__(self) -> str:
        """The limit that was reached."""
        return f"{self.most_calls:,} calls" if self.calls >= self.most_calls else f"{self.most_seconds:g} s"
