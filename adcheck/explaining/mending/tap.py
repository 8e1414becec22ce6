"""What trial code calls. It is one of that code's constants, so it adds no name to the user's module."""

import math
import sys
import time
from collections.abc import Callable, Sequence
from types import CellType, FrameType
from typing import Any

from adcheck.explaining.arrays import is_array, to_numpy
from adcheck_engine.extend import original_of


class Stopped(BaseException):
    """Ends one trial. Not an `Exception`, so that the user's handlers let it through."""


class Tap:
    def __init__(self, vet: Callable[[Any, Sequence[Any]], Callable[..., Any]]) -> None:
        self._vet = vet  # gives what to call, or raises if the callee may not run now with those arguments
        self.deadline = math.inf
        self.actions: dict[int, Callable[[Any], Any]] = {}  # by site
        self.frames: dict[str, FrameType] = {}  # the latest of each function
        self.entered: set[int] = set()  # the code that has run
        self.is_edited = False  # and not yet known to be right
        self.modes: dict[str, str] = {}  # where a test meets one of these strings, it sees the other
        self.met: set[tuple[str, str]] = set()  # what each test has met, by the name that it tests
        self.meet: Callable[[str, Any], Any] = lambda _, value: value  # for `Intake`
        self._cells: list[CellType] = []
        self._usual: set[tuple[int, Any]] = set()  # each foreign call, with what the unedited code gave it

    def tick(self) -> None:
        if time.monotonic() > self.deadline:
            raise Stopped

    def enter(self) -> None:
        frame = sys._getframe(1)
        self.frames[frame.f_code.co_qualname] = frame
        self.entered.add(id(original_of(frame.f_code)))
        self.tick()

    def see(self, site: int, value: Any) -> Any:
        action = self.actions.get(site)
        return action(value) if action else value

    def mode(self, name: str, value: Any) -> Any:
        if type(value) is not str:
            return value
        self.met.add((name, value))
        return self.modes.get(value, value)

    @property
    def has_guarded(self) -> bool:
        return bool(self._usual)

    def forget_calls(self) -> None:
        self._usual.clear()

    def vetted(self, callee: Callable[..., Any]) -> Callable[..., Any]:
        return self._vet(callee, ())

    def guard(self, call: int, callee: Callable[..., Any]) -> Callable[..., Any]:
        """Compiled code may trust a size, an index or a path, so an edit may change only its floats."""

        def guarded(*args: Any, **keywords: Any) -> Any:
            outline = call, _outline([*args, *keywords.values()])
            if not self.is_edited:
                self._usual.add(outline)
            elif outline not in self._usual:
                raise Stopped
            return self._vet(callee, [*args, *keywords.values()])(*args, **keywords)

        return guarded

    def keep(self, cell: CellType) -> int:
        self._cells.append(cell)
        return len(self._cells) - 1

    def read(self, cell: int) -> Any:
        return self._cells[cell].cell_contents


def _outline(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_outline, value))
    if isinstance(value, float | complex):
        return isinstance(value, float)
    if is_array(value):
        indices = to_numpy(value) if "int" in str(value.dtype) else None
        return tuple(value.shape), str(value.dtype), None if indices is None else hash(indices.tobytes())
    return value if isinstance(value, int | str | bytes) else type(value)
