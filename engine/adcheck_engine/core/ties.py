"""Tests that a differentiated value meets exactly, after which the steps may not give its derivative.

A library trims a zero, takes a shortcut at a special value, or ends an iteration. The user's code finds a
value equal to one that it has stored, or a result in a file, and skips a computation; or it finds a residual
small, and skips an iteration. Most ties do no harm, so this only notes them, for `nudging.py` to try.
"""

import math
import sys
import traceback
from collections.abc import Iterable, Sequence
from types import FrameType
from typing import Any

import numpy as np

from .aliases import Function
from .frames import user_line
from .library_names import library_call
from .packages import ENGINE, OWNERS, Owner, home_package, is_own, package_of
from .records import Tie, TieKind, raw
from .tolerances import LARGEST, ORDERINGS, Residuals, is_a_guard, residual_of
from .values import concrete, detached, substituted

_READERS = ("open", "load", "read", "fromfile", "genfromtxt", "memmap")  # how their names start
# The modules that only pass on a test which other code makes. A rule answers for its own.
_RELAYS = tuple(
    f"{ENGINE}.{each}" for each in ("arrays", "interception", "source", "core.context", "core.ties")
)


def _zero(value: Any) -> Any:
    return np.equal(value, 0)


def _negligible(value: Any, bound: Any) -> Any:
    return np.less_equal(np.abs(value), np.real(bound)) & np.less(np.real(bound), LARGEST)


EQUALITIES: dict[Any, Function] = {
    **dict.fromkeys((np.equal, np.not_equal, np.array_equal, np.array_equiv), np.equal),
    **dict.fromkeys((np.allclose, np.isclose, math.isclose), np.isclose),
}
_TRUTHS = frozenset({bool, np.any, np.all, np.nonzero, np.flatnonzero, np.count_nonzero, np.logical_not})
TESTS = frozenset({*EQUALITIES, *ORDERINGS, *_TRUTHS})


def _outcomes(test: Function, args: Sequence[Any]) -> np.ndarray:
    try:
        return np.asarray(test(*substituted(raw, args)))
    except (TypeError, ValueError):  # they are not arrays of one kind
        return np.zeros(0, bool)


def _is_met(test: Function, *args: Any) -> bool:
    """For any entry. A compiled gradient guards the answer, since it does not guard a selection."""
    return bool(_outcomes(test, args).size and concrete(np.any(test(*substituted(detached, args)))))


def _in_a_library(function: Function, args: Sequence[Any], moving: Sequence[bool]) -> bool:
    if function in _TRUTHS:
        return moving[0] and _is_met(_zero, args[0])
    left, right = args[:2]
    if function in ORDERINGS:
        return (moving[0] and _is_met(_negligible, left, right)) or (
            moving[1] and _is_met(_negligible, right, left)
        )
    return left is not right and _is_met(EQUALITIES[function], left, right)


def _finds_a_stored_value(function: Function, value: Any, constant: Any, frame: FrameType) -> bool:
    """A literal marks a case that the user has written out, and whose derivative is theirs to check."""
    if type(constant) in (int, bool) or any(constant is each for each in frame.f_code.co_consts):
        return False
    outcomes = _outcomes(EQUALITIES[function], (value, constant))
    if not outcomes.any():
        return False
    # A point is recognised whole, but may be looked for among many.
    return bool(outcomes.all()) or outcomes.size > np.size(substituted(raw, value))


def _ends_an_iteration(
    function: Function,
    args: Sequence[Any],
    moving: Sequence[bool],
    frame: FrameType,
    histories: Sequence[Residuals],
) -> Tie | None:
    if not (residual := residual_of(function, substituted(raw, args), moving)):
        return None
    place = frame.f_code, frame.f_lineno
    if not sum(each.is_sudden(place, residual) for each in histories) or is_a_guard(frame):
        return None
    return Tie(
        f"the test at {user_line()} ends an iteration before its derivative has converged, as when it starts "
        "at the solution. Take one more step before the test, start elsewhere, or use scipy.optimize.fsolve.",
        TieKind.TOLERANCE,
        residual.tolerance,
    )


def tie_at(
    function: Function, args: Sequence[Any], moving: Sequence[bool], histories: Sequence[Residuals]
) -> Tie | None:
    """For one of the `TESTS`. `moving` tells which arguments are differentiated. Each trace has a history."""
    if len(args) < 2 and function not in _TRUTHS:
        return None
    frame = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(_RELAYS):
        frame = frame.f_back
    if OWNERS[frame.f_globals.get("__name__")] is Owner.LIBRARY:
        return special_case("a library") if _in_a_library(function, args, moving) else None
    if function in _TRUTHS or is_own(package_of(frame.f_globals)):
        return None
    tie = _ends_an_iteration(function, args, moving, frame, histories)
    if function not in EQUALITIES or moving[0] == moving[1]:
        return tie
    if not _finds_a_stored_value(function, args[moving[1]], args[moving[0]], frame):
        return tie
    return Tie(
        f"the function finds, at {user_line()}, that a differentiated value equals a stored one, as from an "
        "earlier call, and the steps that it then takes miss part of the derivative. Call it without its "
        "cache or its shortcut; if the value is meant to be constant, wrap it in adcheck.stop_gradient.",
        TieKind.STORED,
    )


def _only_writes(mode: object) -> bool:
    return type(mode) is str and mode.strip("bt") in ("w", "a", "x")


def tie_at_a_file(function: object, args: Iterable[object], has_read: bool) -> Tie | None:
    """`has_read` tells whether text was made from a differentiated value. A shelf gets its key only later."""
    name = getattr(function, "__name__", None)
    if not (isinstance(name, str) and name.startswith(_READERS)) or any(map(_only_writes, args)):
        return None
    if not has_read and home_package(function) != "shelve":
        return None
    return Tie(
        f"`{name}` at {user_line()} may read a result from an earlier call, under a name that was made from "
        "a differentiated value, and what is in a file has no derivative. Call it without its cache.",
        TieKind.STORED,
    )


def graver(known: Tie | None, new: Tie | None) -> Tie | None:
    """One tie has the whole derivative confirmed, and a library's the more strictly."""
    return new if new and not (known and known.kind >= new.kind) else known


def is_gravest(tie: Tie | None) -> bool:
    return tie is not None and tie.kind is TieKind.LIBRARY


def special_case(name: str) -> Tie:
    """A tie in a library's call. `name` is for one that is not written in Python."""
    name = library_call(frame for frame, _ in reversed([*traceback.walk_stack(sys._getframe())])) or name
    return Tie(
        f"{name} (used at {user_line()}) treats a differentiated value as a special case, as when it drops a "
        "zero or ends an iteration, and the steps that it then takes miss part of the derivative. Move the "
        "point off that value, or write out the formula, as np.polyval and np.convolve do for polynomials.",
        TieKind.LIBRARY,
    )
