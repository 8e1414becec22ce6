"""What the current thread is doing: the traces it is in, and who is watching them."""

import contextlib
import enum
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from .frames import Site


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
        self.watch: Any = None  # called with each piecewise-constant function and its arguments


class _Context(threading.local):
    def __init__(self) -> None:
        self.tapes: list[Any] = []
        self.promise: Any = None
        self.audit: Audit | None = None


context = _Context()


@contextlib.contextmanager
def auditing(audit: Audit | None) -> Iterator[None]:
    previous, context.audit = context.audit, audit
    try:
        yield
    finally:
        context.audit = previous
