"""Interrupting code that does not return. Only POSIX's main thread can be interrupted."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, TypeVar

from adcheck.differences.thresholds import SAMPLE, SLOW_CALL, STALLED, STALLED_SECONDS

_REMINDER_SECONDS = 0.2
T = TypeVar("T")


@contextmanager
def alarm(seconds: float, interrupt: Callable[..., None], clock: Literal["wall", "cpu"]) -> Iterator[None]:
    """Calls `interrupt` inside the block once time is up, and again in case a bare `except:` caught it."""
    if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
        yield
        return
    timer, number = (
        (signal.ITIMER_REAL, signal.SIGALRM) if clock == "wall" else (signal.ITIMER_VIRTUAL, signal.SIGVTALRM)
    )
    handler = signal.signal(number, interrupt)
    before = signal.setitimer(timer, max(seconds, 1e-6), _REMINDER_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(timer, *before)
        signal.signal(number, handler)


class _Interrupt(BaseException):
    """Not an `Exception`, so that the function's own handlers let it through."""


class Stalled(Exception):
    """As an ODE solver does where a rate has changed its sign, or grown a millionfold."""


class Pace:
    """How long one function's calls take, in CPU time, which a busy machine does not stretch."""

    def __init__(self) -> None:
        self._first: list[float] = []
        self._least_limit = STALLED_SECONDS[0]
        self.is_slow = False  # so that an alarm costs nothing beside a call

    def call(self, work: Callable[[], T], may_stall: bool) -> T:
        """Raises `Stalled` if `work` takes far longer than the first calls did."""
        if len(self._first) >= SAMPLE:
            return self._watch(work) if may_stall else work()
        started = time.process_time()
        result = self._watch(work) if may_stall and self._first else work()
        self._first.append(time.process_time() - started)
        self.is_slow = min(self._first) > SLOW_CALL
        return result

    def _watch(self, work: Callable[[], T]) -> T:
        def interrupt(*_: object) -> None:
            self._least_limit = STALLED_SECONDS[1]
            raise mine

        mine, usual = _Interrupt(), sorted(self._first)[len(self._first) // 2]
        try:
            with alarm(max(self._least_limit, STALLED * usual), interrupt, "cpu"):
                return work()
        except _Interrupt as raised:
            if raised is not mine:
                raise
            raise Stalled("the function took far longer than at the given point, and was stopped") from None
