"""Traced values that have no derivative: new arrays that may be written to, and those of a finished trace."""

from typing import Any

import numpy as np

from .aliases import Array
from .context import context
from .records import Parents, Rule, Tape, Traced, make, set_class, settled


class Closed(Tape):
    """A finished trace. Its values, kept in a cache or an attribute, go on as constants."""

    differentiates = False
    is_closed = True

    def record(self, rule: Rule, parents: Parents, args: tuple[Any, ...], out: Any) -> Any:
        return out

    def apply(self, rule: Rule, args: tuple[Any, ...]) -> Any:
        return assignable(rule(*map(settled, args)))


def close(tape: Tape) -> None:
    set_class(tape, Closed)
    tape.snapshots, tape.lost = {}, {}


CONSTANTS = Closed("none")
CONSTANTS.level = 0


def constant(array: Array) -> Traced:
    """An array with no derivative yet, into which differentiated values can be written."""
    return make(Traced, array, None, CONSTANTS)


def assignable(value: object) -> Any:
    if type(value) is np.ndarray and value.dtype.kind in "fc" and context.tapes:
        return constant(value)
    return value
