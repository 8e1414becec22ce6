"""Notices when code is about to write a file, start a program or use the network, and can refuse it."""

import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from adcheck_engine.extend import original_of

Stack = list[tuple[CodeType, int]]  # with the line that each has reached

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
# Python's audit events. `shutil`, `pathlib` and `tempfile` end in these too.
_EVENTS = frozenset(
    {"open", "subprocess.Popen", "socket.connect", "socket.sendto", "socket.bind", "sqlite3.connect"}
    | {f"os.{each}" for each in ("system", "exec", "spawn", "posix_spawn", "fork", "forkpty", "startfile")}
    | {f"os.{each}" for each in ("remove", "rename", "rmdir", "mkdir", "link", "symlink", "truncate")}
    | {f"os.{each}" for each in ("chmod", "chown", "utime", "kill", "killpg")}
)

_listeners: list[Callable[[Stack], None]] = []


def stack_from(frame: FrameType | None) -> Stack:
    """Innermost first. While the engine traces, a frame runs a copy of the code that was written."""
    frames = []
    while frame:
        frames.append((original_of(frame.f_code), frame.f_lineno))
        frame = frame.f_back
    return frames


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if _listeners and event in _EVENTS and (event != "open" or args[2] & _WRITING):
        frames = stack_from(sys._getframe(1))
        # An import may write a module's bytecode.
        if not frames[0][0].co_filename.startswith("<frozen importlib"):
            _listeners[-1](frames)


@functools.cache
def _install() -> None:
    """An audit hook cannot be removed, so there is only ever one."""
    sys.addaudithook(_audit)


@contextmanager
def listening(listener: Callable[[Stack], None]) -> Iterator[None]:
    """`listener` gets the stack of each effect before it happens. By raising, it prevents the effect."""
    _install()
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
