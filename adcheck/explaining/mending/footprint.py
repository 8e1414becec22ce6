"""What the user's own call does outside its process. A rerun with other data may do that, and no more."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any

from adcheck.explaining.mending.effects import Effect, Stack

# The events that have paths, with how many of their first arguments those are.
_PATHS = dict.fromkeys(("os.rename", "os.link", "os.symlink"), 2)
_PATHS |= {f"os.{each}": 1 for each in ("remove", "rmdir", "mkdir", "truncate", "chmod", "chown", "utime")}
_PATHS |= dict.fromkeys(("open", "sqlite3.connect", "shutil.rmtree", "named"), 1)
# A program is often handed the point on its command line.
_REAL = re.compile(r"(?<![\w./])-?\d+(\.\d*(e[-+]?\d+)?|e[-+]?\d+)(?![\w./])")
_SUFFIX = re.compile(r"\S\.[A-Za-z]\w{0,10}$")


def names_a_file(value: Any) -> bool:
    is_text = isinstance(value, str) and (_SUFFIX.search(value) is not None or os.path.lexists(value))
    return is_text or isinstance(value, os.PathLike)


class Footprint:
    """Anything may be written in the `scratch` folders."""

    def __init__(self, *scratch: str) -> None:
        self._known: set[tuple[str, str]] = set()
        self._scratch = set(map(os.path.realpath, scratch))
        self._is_learning = False

    @contextlib.contextmanager
    def learning(self) -> Iterator[None]:
        """For a call with the user's own data."""
        was_learning, self._is_learning = self._is_learning, True
        try:
            yield
        finally:
            self._is_learning = was_learning

    def hold(self, stack: Stack, effect: Effect) -> None:
        """Raises unless the given call does the same."""
        targets = set(self._targets(stack, effect))
        if self._is_learning:
            self._known |= targets
        elif not targets <= self._known:
            raise PermissionError("adcheck lets a rerun write and start only what the given call does")

    def _targets(self, stack: Stack, effect: Effect) -> Iterator[tuple[str, str]]:
        event, args = effect
        caller = stack[0][0] if stack else None
        if event.startswith("tempfile."):  # its name is new each time, and is no file of the user's
            self._scratch.add(os.path.realpath(args[0]))
        elif caller and caller.co_filename == tempfile.__file__:
            return
        elif event == "shutil.rmtree" and stack[1][0].co_filename == tempfile.__file__:
            return  # perhaps an older temporary folder, which is collected just now
        elif caller and caller.co_filename == shutil.__file__ and caller.co_name.startswith("_rmtree"):
            return  # within a folder that has been looked at
        elif event in _PATHS:
            # A descriptor was looked at when it was opened.
            names = (each for each in args[: _PATHS[event]] if not isinstance(each, int))
            paths = (os.path.realpath(os.fsdecode(each)) for each in names)
            yield from ((event, each) for each in paths if not self._is_scratch(each))
        elif event.startswith("socket."):
            yield event, repr(args[1:])
        elif event.startswith("os.kill"):
            yield event, ""
        else:
            command = repr(args[:3] if event == "subprocess.Popen" else args[:2])
            for each in sorted(self._scratch, key=len, reverse=True):
                command = command.replace(os.path.basename(each), "")
            yield event, _REAL.sub("", command)

    def _is_scratch(self, path: str) -> bool:
        return any(path == each or path.startswith(each + os.sep) for each in self._scratch)
