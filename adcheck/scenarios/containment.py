"""Keeping one scenario's prints, warnings and running time from affecting the rest of the run."""

import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from adcheck.differences.alarms import alarm
from adcheck.differences.budget import Timeout
from adcheck.scenarios.residue import residue

_OUTPUT_BYTES = 10_000


class Printed(io.RawIOBase):
    """Keeps the end of what is written to it."""

    name = "<stdout>"
    # A worker sets this, to keep prints in order with those of C code, in a file that survives a crash.
    descriptor: int | None = None

    def __init__(self, *, discard: bool = False) -> None:
        self._tail = b""
        if discard:
            self.descriptor = None

    def writable(self) -> bool:
        return True

    def close(self) -> None:
        """Stay open: each backend's stream closes its buffer when it is dropped."""

    def fileno(self) -> int:
        return super().fileno() if self.descriptor is None else self.descriptor

    def write(self, data: Any) -> int:
        if self.descriptor is not None:
            return os.write(self.descriptor, data)
        self._tail = (self._tail + data)[-_OUTPUT_BYTES:]
        return len(data)

    def text(self) -> str:
        return self._tail.decode(errors="replace")


class _NoInput(io.RawIOBase):
    name = "<stdin>"

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> NoReturn:
        raise EOFError("a scenario cannot read standard input (stdin)")


def text_stream(printed: Printed) -> io.TextIOWrapper:
    return io.TextIOWrapper(printed, "utf-8", "backslashreplace", write_through=True)


def output_tail(descriptor: int) -> str:
    os.lseek(descriptor, max(0, os.fstat(descriptor).st_size - _OUTPUT_BYTES), os.SEEK_SET)
    return os.read(descriptor, _OUTPUT_BYTES).decode(errors="replace")


def too_long(seconds: float) -> str:
    return f"timed out after {seconds:g} s; if it needs longer, set `timeout`"


@contextmanager
def contained(printed: Printed) -> Iterator[None]:
    """Capture prints and warnings, and refuse reads of stdin."""
    streams = sys.stdin, sys.stdout, sys.stderr
    sys.stdin = io.TextIOWrapper(_NoInput(), "utf-8")
    sys.stdout = sys.stderr = text_stream(printed)
    try:
        with warnings.catch_warnings(), np.errstate():
            yield
    finally:
        sys.stdin, sys.stdout, sys.stderr = streams


class _Alarm:
    is_held = False


@contextmanager
def uninterrupted() -> Iterator[None]:
    """For a short step that must not be left half done. The alarm repeats, so a timeout is only delayed."""
    _Alarm.is_held = True
    try:
        yield
    finally:
        _Alarm.is_held = False


@contextmanager
def time_limit(seconds: float, message: str) -> Iterator[None]:
    """Raise `Timeout` in the block once its time is up."""
    raised: list[Timeout] = []

    def interrupt(*_: object) -> None:
        if _Alarm.is_held:
            return
        residue.was_cut_short = True
        raised.append(Timeout(message))
        raise raised[-1]

    with alarm(seconds, interrupt, "wall"):
        yield
    if raised:
        raise raised[0]
