"""What the current thread is doing: the traces it is in, and who is watching them."""

import contextlib
import contextvars
import enum
import operator
import threading
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np

from .aliases import Function
from .clues import Clues, TieKind
from .errors import DifferentiationError
from .frames import Site, user_line
from .memories import Memories
from .observer import Observer
from .records import Tape, raw, top_tape
from .stores import opens_a_store, parses_numbers
from .ties import TESTS, note_ordering, note_test, special_case, testing_frame
from .values import has_derivative, traced_among


class FaultKind(enum.Enum):
    WRONG_VALUE = enum.auto()  # a rule's value is not that of its primitive
    CHANGED_COTANGENT = enum.auto()  # a pullback writes to the cotangent that it is given
    BROKEN_PROMISE = enum.auto()  # an index breaks what `inbounds` promises


class Fault(NamedTuple):
    """A breach of contract that a derivative can survive, but a check must not."""

    kind: FaultKind
    message: str
    stack: list[Site]


class Audit:
    """Turns on the engine's costly self-checks, and collects what they find."""

    def __init__(self) -> None:
        self.rules: list[str] = []
        self.code: dict[tuple[Any, Function], str] = {}  # each primitive and rule that ran, with its name
        self.faults: list[Fault] = []
        self.stopped_gradient = False


class Promise(Protocol):
    """What indexing asks of `inbounds`."""

    unique: bool

    def vouch(self, shape: tuple[int, ...], index: object) -> bool: ...


class _Context(threading.local):
    def __init__(self) -> None:
        self.tapes: tuple[Tape, ...] = ()
        self.call: Function = operator.call  # how a rule calls back into the user's code, or into a library
        self.memories: Memories | None = None
        self.clues: tuple[Clues, ...] = ()  # of each call of the user's function that is under way
        self.repeats = False  # whether the user's code is running in a call that a plain run would not make
        self.promise: Promise | None = None
        self.enclosing_promises: tuple[Promise | None, ...] = ()
        self.audit: Audit | None = None
        self.observer: Observer | None = None


context = _Context()


@contextlib.contextmanager
def auditing(audit: Audit | None) -> Iterator[None]:
    previous, context.audit = context.audit, audit
    try:
        yield
    finally:
        context.audit = previous


def within(changes: dict[str, Any], function: Function, *args: object) -> Any:
    """Calls a function with some fields of the context changed. Not even an interrupt leaves any so."""
    fields = vars(context)
    before = fields.copy()
    try:
        fields.update(changes)
        return function(*args)
    finally:
        fields.update(before)


def _ignoring_errors(function: Function, args: tuple[object, ...]) -> Any:
    np.errstate(all="ignore").__enter__()
    return function(*args)


def quietly(function: Function, *args: object) -> Any:
    """Calls a function with floating-point errors ignored. An interrupt could skip the end of a `with`."""
    return contextvars.copy_context().run(_ignoring_errors, function, args)


def note_decision(function: Function, args: tuple[object, ...], options: Mapping[str, Any] = {}) -> None:
    if context.observer is not None and any(moving := list(map(has_derivative, args))):
        context.observer.decided(function, args, moving)
    note_comparison(function, args, options)


def note_comparison(function: Function, args: tuple[object, ...], options: Mapping[str, Any] = {}) -> None:
    """Refuses where a function without a derivative recognises an earlier point, and notes a tie."""
    if context.memories is not None and any(moving := list(map(has_derivative, args))):  # noqa: SIM102
        if error := context.memories.objection(function, args, moving):
            refuse(error, *args)
    if function in TESTS and any(moving := [any(map(has_derivative, traced_among([each]))) for each in args]):
        for clues in context.clues:
            note_test(clues, function, args, options, moving)


def note_sign(value: object) -> None:
    """For a rule that takes the sign of a real value, by which a bisection may go."""
    if has_derivative(value):
        frame = testing_frame(2)
        for clues in context.clues:
            note_ordering(clues, frame, raw(value), 0)


def note_special_case(name: str) -> None:
    """For a rule whose function has dropped differentiated entries, because they are zero."""
    for clues in context.clues:
        if TieKind.LIBRARY not in clues.ties:
            clues.note(special_case(name))


def note_foreign_call(function: object, args: tuple[object, ...]) -> None:
    """For a function of Python's or of a library's, which may open a store or parse text."""
    if context.clues and opens_a_store(function, args):
        for clues in context.clues:
            clues.note_store(function)
    for clues in context.clues:
        if clues.text and not clues.parsing and parses_numbers(function, args):
            clues.parsing = user_line()


def note_reading(result: Any) -> Any:
    """Passes on a constant that was made from a differentiated value's numbers, and so may become a key."""
    if context.memories is not None:
        context.memories.note_reading(result)
    for clues in context.clues:
        clues.reading = clues.reading or user_line()
        if type(result) is str:
            clues.text = clues.text or user_line()
    return result


def note_stopped_gradient() -> None:
    note_reading(0.0)
    for clues in context.clues:
        clues.has_stopped = True
    if context.audit is not None:
        context.audit.stopped_gradient = True
    if context.observer is not None:
        context.observer.stopped()


def refuse(error: DifferentiationError, *values: object) -> NoReturn:
    """Raises on behalf of the trace that the values belong to, or else of the innermost one."""
    tape = top_tape(values) or (context.tapes[-1] if context.tapes else None)
    if tape is not None and not tape.is_closed:
        tape.refuse(error)
    raise error
