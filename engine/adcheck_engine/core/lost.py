"""Numbers that a library left behind, whose derivative is not known.

Each becomes one more input of the trace. That is harmless unless the result turns out to depend on it.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .context import context, quietly
from .errors import EscapeError
from .records import Tape, Traced, raw
from .reverse import pull_back
from .rule_kinds import INPUT


def lost(value: Any, reason: str) -> Any:
    """A plain value, traced so that a result which depends on it is refused for that reason."""
    for tape in context.tapes:
        if tape.compiles:
            tape.refuse(EscapeError(reason))
        value = tape.record_any(INPUT, (), (), value)
        tape.lost[value.node] = reason
    return value


def reason_lost(value: object) -> str:
    return value.tape.lost.get(value.node, "") if isinstance(value, Traced) else ""


def refuse_if_any(reasons: Iterable[str], cotangents: Iterable[Any]) -> None:
    """Takes a cotangent for each lost value."""
    for reason, cotangent in zip(reasons, cotangents, strict=True):
        if cotangent is not None and np.any(raw(cotangent)):
            raise EscapeError(reason)


def refuse_if_used(tape: Tape, results: Sequence[Any]) -> None:
    """The graph alone would object to a buffer that has been filled anew, so a sweep has the last word."""
    results = [each for each in results if isinstance(each, Traced) and each.tape is tape]
    needed = tape.leading_to(results)
    if used := [node for node in tape.lost if node in needed]:
        random = np.random.default_rng(0)  # weights under which no two entries cancel
        seeds = [(each.node, random.uniform(1, 2, each.shape).astype(each.dtype)[()]) for each in results]
        refuse_if_any((tape.lost[node] for node in used), quietly(pull_back, tape, seeds, used))
