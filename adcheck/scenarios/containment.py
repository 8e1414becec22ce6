"""Keeping one scenario's prints, settings and running time from affecting the rest of the run."""

import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_OUTPUT_BYTES = 10_000
_REMINDER_SECONDS = 0.2


class Timeout(BaseException):
    """Not an `Exception`, so that ordinary handlers in the scenario's code let it through."""


class Printed(io.RawIOBase):
    """Keeps the end of what is written to it."""

    def __init__(self) -> None:
        self._tail = b""

    def writable(self) -> bool:
        return True

    def close(self) -> None:
        """Stay open: each backend's stream closes its buffer when it is dropped."""

    def write(self, data: Any) -> int:
        self._tail = (self._tail + data)[-_OUTPUT_BYTES:]
        return len(data)

    def text(self) -> str:
        return self._tail.decode(errors="replace")


@contextmanager
def contained(printed: Printed) -> Iterator[None]:
    """Capture prints and warnings, give an empty stdin, and restore what code tends to change."""
    streams = sys.stdin, sys.stdout, sys.stderr
    folder = os.getcwd()
    sys.stdin = io.StringIO()
    sys.stdout = sys.stderr = io.TextIOWrapper(printed, "utf-8", "backslashreplace", write_through=True)
    try:
        with warnings.catch_warnings(), np.errstate():
            yield
    finally:
        sys.stdin, sys.stdout, sys.stderr = streams
        os.chdir(folder)


@contextmanager
def time_limit(seconds: float, message: str) -> Iterator[None]:
    """Raise `Timeout` in the block once its time is up. Only POSIX's main thread can be interrupted."""
    if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
        yield
        return
    raised: list[Timeout] = []

    def interrupt(*_: object) -> None:
        raised.append(Timeout(message))
        raise raised[-1]

    handler = signal.signal(signal.SIGALRM, interrupt)
    # The alarm repeats, in case a bare `except:` swallows the first.
    timer = signal.setitimer(signal.ITIMER_REAL, max(seconds, 1e-6), _REMINDER_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
    if raised:
        raise raised[0]
