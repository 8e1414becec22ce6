"""What the current thread is doing: the traces it is in, and who is watching them."""

import contextlib
import enum
import threading
from collections.abc import Iterator
from typing import NamedTuple, NoReturn, Protocol

from .aliases import Function
from .errors import DifferentiationError
from .frames import Site
from .observer import Observer
from .records import Tape, top_tape
from .values import has_derivative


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
        self.faults: list[Fault] = []
        self.stopped_gradient = False


class Promise(Protocol):
    """What indexing asks of `inbounds`."""

    unique: bool

    def vouch(self, shape: tuple[int, ...], index: object) -> bool: ...


class _Context(threading.local):
    def __init__(self) -> None:
        self.tapes: list[Tape] = []
        self.promise: Promise | None = None
        self.enclosing_promises: list[Promise | None] = []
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


def note_decision(function: Function, args: tuple[object, ...]) -> None:
    if context.observer is not None and any(moving := list(map(has_derivative, args))):
        context.observer.decided(function, args, moving)


def note_stopped_gradient() -> None:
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
