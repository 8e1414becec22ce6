"""The signs, in one call, that its steps may miss a derivative. `nudging.py` follows them up."""

import contextlib
import enum
import math
from collections import Counter
from collections.abc import Collection, Iterator
from types import FrameType
from typing import NamedTuple

from .bisections import Margins
from .frames import name_of
from .stores import is_a_store, is_of_a_database
from .tolerances import Residuals


class TieKind(enum.Enum):
    LIBRARY = enum.auto()  # a library's special case
    STORED = enum.auto()  # the user's code finds a value equal to one that it has stored
    LOOKUP = enum.auto()  # it may have read a result under a key that it made from a differentiated value
    ITERATION = enum.auto()  # it ends a loop at once
    TOLERANCE = enum.auto()  # it finds a value tiny, which is a special case or ends a loop elsewhere
    CASE = enum.auto()  # it finds a value equal to another


class Tie(NamedTuple):
    """A test that a differentiated value has met exactly; see `ties.py`."""

    line: str  # the user's
    kind: TieKind
    tolerance: float = 0.0  # a smaller move may not change the outcome
    name: str = ""  # of the library's call
    is_faint: bool = False  # ordinary code leaves it too, so a function that cannot be repeated is trusted


Place = tuple[int, int]


def place_of(frame: FrameType) -> Place:
    """A line, since Python compiles the test of a `while` twice."""
    return id(frame.f_code), frame.f_lineno  # hashing the code itself takes longer than a comparison


class Endless(BaseException):
    """Ends a further call whose loop does not end at the nudged point. No `except Exception` catches it."""


class Clues:
    def __init__(self) -> None:
        self.ties: dict[TieKind, Tie] = {}  # one has the whole derivative confirmed
        self.residuals = Residuals()
        self.margins: dict[Place, Margins] = {}  # by the instruction, which is quicker to find than the line
        self.count, self.patience = 0, math.inf  # the tests that have been made, and that may be
        self.reading = ""  # the line that first made text or whole numbers from a differentiated value
        self.text = ""  # likewise, text alone
        self.parsing = ""  # one that has since made numbers from text
        self.has_stopped = False  # whether the function drops a derivative on purpose
        self.is_constant = False  # whether its result has no derivative at all
        self.store = ""  # a call that has opened a place in which results may be kept

    def note(self, tie: Tie) -> None:
        if (known := self.ties.get(tie.kind)) is None or tie.tolerance > known.tolerance:
            self.ties[tie.kind] = tie

    @contextlib.contextmanager
    def in_a_callback(self) -> Iterator[None]:
        """Keeps the longest run at each place. Across calls, it is the solver that closes in on a jump."""
        kept, self.margins = self.margins, {}
        try:
            yield
        finally:
            kept.update({key: new for key, new in self.margins.items() if len(new) > len(kept.get(key, ()))})
            self.margins = kept

    def count_a_test(self) -> None:
        self.count += 1
        if self.count > self.patience:
            raise Endless

    def note_store(self, opener: object) -> None:
        """A file that is read before any key is made holds constants. A database gets its keys later."""
        if self.reading or is_of_a_database(opener):
            self.store = self.store or name_of(opener)

    def conclude(self, reached: Collection[object], is_constant: bool) -> None:
        """After the call. A result with no derivative may have come whole from a store that is not seen."""
        self.is_constant = is_constant
        for each in self.margins.values():
            if each.ends_at_once():
                self.note(Tie(each.line, TieKind.ITERATION, each.bound))
        if self.reading and self.store:
            self.note(Tie(self.reading, TieKind.LOOKUP, name=f", through `{self.store}`"))
        elif self.reading:
            store = next((f", through `{type(each).__name__}`" for each in reached if is_a_store(each)), "")
            if store or is_constant:
                self.note(Tie(self.reading, TieKind.LOOKUP, name=store, is_faint=True))

    def tests(self) -> dict[Place, int]:
        """How often each place has compared a differentiated value."""
        orderings: Counter[Place] = Counter()
        for each in self.margins.values():
            orderings[each.place] += 0 if each.is_own else len(each)
        return {**+orderings, **self.residuals.counts}
