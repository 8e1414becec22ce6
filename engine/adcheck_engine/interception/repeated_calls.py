"""Output in a call that the engine adds to those of a plain run. Messages are dropped, and files refused."""

import io
import re
import warnings
from typing import Any

import numpy as np

from ..core.aliases import Function
from ..core.context import refuse
from ..core.errors import EscapeError
from ..core.frames import name_of, user_line
from ..core.packages import home_package

# The compiled ones among the functions below, which need a route of their own.
OUTPUT = (print, open, warnings.warn, np.save, np.savez, np.savez_compressed, np.savetxt)

_MESSAGES = {
    "builtins": {"print"},
    "_warnings": {"warn"},
    "logging": {"debug", "info", "warning", "error", "exception", "critical", "log"},
}
_WRITERS = {
    "numpy": {"save", "savez", "savez_compressed", "savetxt"},
    "pathlib": {"write_text", "write_bytes"},
}
_SQL_THAT_WRITES = r"(?i)(^|;)\s*(insert|replace|update|delete)\b"


def _dropped(*args: object, **kwargs: object) -> None:
    pass


def _is_mode_for_writing(value: object) -> bool:
    return type(value) is str and set(value) <= set("rwaxbt+") and not set(value) <= set("rbt")


def _changes_rows(args: tuple[Any, ...]) -> bool:
    return bool(args) and type(args[0]) is str and re.search(_SQL_THAT_WRITES, args[0]) is not None


def when_repeated(function: Any, args: tuple[Any, ...]) -> Function:
    """What to call in place of a function of Python's or NumPy's."""
    package, name = home_package(function), getattr(function, "__name__", "")
    if name in _MESSAGES.get(package, ()):
        # Text that is printed to memory may be read again.
        return function if io.StringIO in map(type, args) else _dropped
    is_a_writer = name in _WRITERS.get(package, ()) or (
        name == "open" and any(map(_is_mode_for_writing, args))
    )
    if is_a_writer or (name.startswith("execute") and _changes_rows(args)):
        refuse(
            EscapeError(
                f"{name_of(function)} at {user_line()} writes a file or a database, in a function that "
                "the derivative has to call more often than a plain run does. Keep the data in a list, and "
                "write it later."
            )
        )
    return function
