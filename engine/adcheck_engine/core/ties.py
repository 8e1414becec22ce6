"""Tests that a differentiated value meets exactly, after which the steps may not give its derivative.

A library trims a zero, takes a shortcut at a special value, or ends an iteration. The user's code does the
like, or finds a value equal to one that it has stored. Most ties do no harm, so this only notes them, for
`nudging.py` to try.
"""

import functools
import sys
import traceback
from collections.abc import Mapping, Sequence
from types import FrameType
from typing import Any

import numpy as np

from .aliases import Function
from .bisections import STEPS, Margins, margin_of
from .clues import Clues, Tie, TieKind, place_of
from .frames import site_of, user_line, user_stack
from .library_names import library_call
from .packages import ENGINE, OWNERS, Owner, is_own, package_of
from .records import Traced, peek, raw
from .statements import ends_a_loop, is_a_guard
from .tolerances import CLOSENESS, LARGEST, ORDERINGS, absolute_tolerance, is_solved, may_be_a_tolerance
from .values import concrete, detached, substituted, traced_among

# The modules that only pass on a test which other code makes. A rule answers for its own.
_RELAYS = tuple(
    f"{ENGINE}.{each}" for each in ("arrays", "interception", "source", "core.context", "core.ties")
)
_HELPERS = 2  # the user's frames in which the test of a loop is looked for


def _zero(value: Any) -> Any:
    return np.equal(value, 0)


def _negligible(value: Any, bound: Any) -> Any:
    return np.less_equal(np.abs(value), np.real(bound)) & np.less(np.real(bound), LARGEST)


def _within(value: Any, bound: Any) -> Any:
    return np.less_equal(np.abs(value), bound)


EQUALITIES: dict[Any, Function] = {
    **dict.fromkeys((np.equal, np.not_equal, np.array_equal, np.array_equiv), np.equal),
    **dict.fromkeys(CLOSENESS, np.isclose),
}
_TRUTHS = frozenset({bool, np.any, np.all, np.nonzero, np.flatnonzero, np.count_nonzero, np.logical_not})
_OF_THE_WHOLE = frozenset({np.any, np.array_equal, np.array_equiv, np.allclose})
TESTS = frozenset({*EQUALITIES, *ORDERINGS, *_TRUTHS})


def _outcomes(test: Function, args: Sequence[Any]) -> np.ndarray:
    try:
        return np.asarray(test(*substituted(raw, args)))
    except (TypeError, ValueError):  # they are not arrays of one kind
        return np.zeros(0, bool)


def _is_met(test: Function, *args: Any, by: Function = np.any) -> bool:
    """For any entry. A compiled gradient guards the answer, since it does not guard a selection."""
    outcomes = _outcomes(test, args)
    if not any(each.tape.compiles or isinstance(peek(each), Traced) for each in traced_among(args)):
        return bool(outcomes.size and (outcomes.any() if by is np.any else outcomes.all()))
    return bool(outcomes.size and concrete(by(test(*substituted(detached, args)))))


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
    if type(constant) in (int, bool) or any(constant is each for each in frame.f_code.co_consts):
        return False
    outcomes = _outcomes(EQUALITIES[function], (value, constant))
    if not outcomes.any():
        return False
    # A point is recognised whole, but may be looked for among many.
    return bool(outcomes.all()) or outcomes.size > np.size(substituted(raw, value))


def _is_a_loops() -> bool:
    return any(map(ends_a_loop, user_stack()[-_HELPERS:]))


def _note_case(clues: Clues, frame: FrameType, kind: TieKind, tolerance: float = 0.0) -> None:
    known = clues.ties.get(kind)
    if (known and known.tolerance >= tolerance) or is_a_guard(site_of(frame, frame.f_lineno)):
        return
    clues.note(Tie(user_line(), kind, tolerance, is_faint=kind is TieKind.CASE))
    if _is_a_loops():
        clues.note(Tie(user_line(), TieKind.ITERATION, tolerance))


def note_inequality(clues: Clues, frame: FrameType) -> None:
    """For a test of equality that no entry meets, which is only counted."""
    clues.count_a_test()
    clues.residuals.is_first(place_of(frame))


def _note_equality(clues: Clues, frame: FrameType, function: Function, left: Any, right: Any) -> None:
    clues.residuals.is_first(place_of(frame))
    if _is_met(np.equal, left, right, by=np.all if function in _OF_THE_WHOLE else np.any):
        _note_case(clues, frame, TieKind.CASE)


def _note_tolerance(clues: Clues, frame: FrameType, value: Any, bound: Any) -> None:
    place = place_of(frame)
    if not (sizes := _outcomes(np.abs, [value])).size:
        return
    # An array's later tests are those of an iteration, whose steps have been taken for every entry.
    has_a_case = clues.residuals.is_first(place) and _is_met(_zero, value)
    is_met = _is_met(_within, value, bound, by=np.all)
    if clues.residuals.is_sudden(place, sizes.max(), is_met) or has_a_case:
        _note_case(clues, frame, TieKind.TOLERANCE, float(raw(bound)))


def _note_closeness(
    clues: Clues, frame: FrameType, function: Function, args: Sequence[Any], options: Mapping[str, Any]
) -> None:
    place, test = place_of(frame), functools.partial(function, **options)
    if not (distances := np.abs(_outcomes(np.subtract, args[:2]))).size:
        return
    is_met = _outcomes(test, args).all()
    has_a_case = clues.residuals.is_first(place) and function is np.isclose and _is_met(test, *args)
    if clues.residuals.is_sudden(place, distances.max(), bool(is_met), fall=1) or has_a_case:
        tolerance = absolute_tolerance(function, substituted(raw, args), options)
        _note_case(clues, frame, TieKind.TOLERANCE, tolerance)


def note_ordering(clues: Clues, frame: FrameType, value: Any, bound: Any) -> None:
    """For plain operands, of which the first is differentiated. Every ordering comes here, so it is brief."""
    clues.count_a_test()
    if (margin := margin_of(value, bound)) is None:
        return
    if (margins := clues.margins.get(instruction := (id(frame.f_code), frame.f_lasti))) is None:
        margins = clues.margins[instruction] = Margins()
        margins.is_own, margins.place = is_own(package_of(frame.f_globals)), place_of(frame)
    is_sudden = margin[-1] <= 0 and not (margins and margins[-1][-1] > 0)
    margins.append(margin)
    if len(margins) == STEPS and not margins.is_own:
        margins.line = user_line()
    if (
        is_sudden
        and not margins.is_tried
        and is_solved(value, bound)
        and not may_be_a_tolerance(bound, False)
    ):
        margins.is_tried = True
        if not margins.is_own and _is_a_loops():
            margins.line, margins.solved, margins.bound = user_line(), len(margins) - 1, float(bound)


def testing_frame(depth: int = 0) -> FrameType:
    """That of the code which makes a test, from `depth` frames above the caller."""
    frame = sys._getframe(1 + depth)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(_RELAYS):
        frame = frame.f_back
    return frame


def note_test(
    clues: Clues, function: Function, args: Sequence[Any], options: Mapping[str, Any], moving: Sequence[bool]
) -> None:
    """For one of the `TESTS`. `moving` tells which arguments are differentiated."""
    if len(args) < 2 and function not in _TRUTHS:
        return
    frame = testing_frame()
    if function in ORDERINGS:
        value, bound = args[:2] if moving[0] else args[1::-1]
        note_ordering(
            clues, frame, *(each[()] if _is_0d(each) else each for each in map(raw, (value, bound)))
        )
    else:
        clues.count_a_test()
    if OWNERS[frame.f_globals.get("__name__")] is Owner.LIBRARY:
        if TieKind.LIBRARY not in clues.ties and _in_a_library(function, args, moving):
            clues.note(special_case("a library"))
    elif is_own(package_of(frame.f_globals)):
        return
    elif function in _TRUTHS:
        _note_equality(clues, frame, function, args[0], 0)
    elif function in ORDERINGS:
        if may_be_a_tolerance(raw(bound), all(moving)):
            _note_tolerance(clues, frame, value, bound)
    elif args[0] is not args[1]:
        _note_likeness(clues, frame, function, args, options, moving)


def _is_0d(value: object) -> bool:
    return type(value) is np.ndarray and not value.shape  # as a ufunc hands on a NumPy number


def _note_likeness(
    clues: Clues,
    frame: FrameType,
    function: Function,
    args: Sequence[Any],
    options: Mapping[str, Any],
    moving: Sequence[bool],
) -> None:
    if moving[0] != moving[1]:
        if _finds_a_stored_value(function, args[moving[1]], args[moving[0]], frame):
            clues.note(Tie(user_line(), TieKind.STORED))
    elif len({getattr(raw(each), "shape", ()) for each in args[:2]}) > 1:
        return  # as in `x == x.max()`, which always holds somewhere
    if function in CLOSENESS:
        _note_closeness(clues, frame, function, args, options)
    else:
        _note_equality(clues, frame, function, *args[:2])


def special_case(name: str) -> Tie:
    """A tie in a library's call. `name` is for one that is not written in Python."""
    name = library_call(frame for frame, _ in reversed([*traceback.walk_stack(sys._getframe())])) or name
    return Tie(user_line(), TieKind.LIBRARY, name=name)
