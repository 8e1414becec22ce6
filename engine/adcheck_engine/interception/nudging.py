"""Confirms a derivative by calls on either side of the point, where the call itself has left a clue.

Beside a tie the function takes its general steps, and where it is smooth their derivatives close in on the
right one. A bisection hides a derivative everywhere, so there the values have to show it.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from ..core.aliases import Function
from ..core.clues import Clues, Tie, TieKind
from ..core.context import context, quietly
from ..core.errors import DifferentiationError, EscapeError
from ..core.stores import is_used_up
from .neighbours import Line
from .trials import Outcome, Sweep, numbers_of, slopes_of

_NUDGE = 3e-5  # relative, or absolute at zero; beyond the tolerance of `np.isclose`
_NUDGE_OF_A_RESIDUAL = 3e-3  # beyond any tolerance up to 1e-3
_NUDGE_OF_A_KEY = 3e-2  # beyond the rounding of a cache's key
_RUNGS = (4, 16, 64, 256, 1024)  # times the first nudge, until a loop with a looser bound takes a step
_WIDER = 10  # times, for a second nudge. A gap that comes from curvature grows with it, and a jump does not.
_GROWTH = 4
_SAME_SLOPE, _SAME_BESIDE_THE_LARGEST = 1e-6, 1e-9  # both relative
# Of the slope that is missed. A soft threshold's two sides are further out of line, at `_WIDER` thresholds.
_IN_LINE, _NEAR = 0.02, 0.25
# Each nudge of a search, and the least size that an input counts as. A coarse search needs the later ones.
_NUDGES_OF_A_SEARCH = ((1e-4, 0), (2e-2, 0), (2e-2, 1))
# Of the derivative's change over a nudge. A table's derivative lags the mean slope by a part of one entry's.
_OF_A_TURN = 0.1
_STEADY = 0.25  # relative; a staircase that is crossed in ten steps is a line to within that

_AS_CONSTANT = "if the value is meant to be constant, wrap it in adcheck.stop_gradient."
_MISSED = "and the steps that it then takes miss part of the derivative."
_OF_A_CASE = (
    f"the function treats a differentiated value as a special case at {{line}}, {_MISSED} Give that case a "
    "formula with the right slope, such as the first terms of a series, or use the general one."
)
_REFUSALS = {
    TieKind.LIBRARY: "{name} (used at {line}) treats a differentiated value as a special case, as when it "
    f"drops a zero or ends an iteration, {_MISSED} Move the point off that value, or write out the formula, "
    "as np.polyval and np.convolve do for polynomials.",
    TieKind.STORED: "the function finds, at {line}, that a differentiated value equals a stored one, as from "
    f"an earlier call, {_MISSED} Call it without its cache or its shortcut; {_AS_CONSTANT}",
    TieKind.LOOKUP: "the function makes text or a whole number from a differentiated value at {line}, and "
    "may read a result from an earlier call under that key{name}. Such a result has no derivative. Call it "
    "without its cache.",
    TieKind.ITERATION: "the test at {line} ends an iteration before its derivative has converged, as when it "
    "starts at the solution. Take one more step before the test, start elsewhere, or use "
    "scipy.optimize.fsolve.",
    TieKind.TOLERANCE: _OF_A_CASE,
    TieKind.CASE: _OF_A_CASE,
}
_OF_A_SEARCH = (
    "the comparison at {line} closes in on a point, as in a bisection. The result follows the input through "
    "the outcomes, which have no derivative. Use scipy.optimize.brentq, on the slope if it seeks a minimum, "
    "or end with one step of Newton's method."
)
_OF_TEXT = (
    "the function makes text from a differentiated value at {text}, and numbers from text at {parsing}. "
    f"Text has no derivative. Pass the value itself; {_AS_CONSTANT}"
)


def _gaps(sides: Sequence[Outcome], slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From each slope to the middle of those beside it, and between those. NaN if unknown."""
    if not sides or any(each.slopes.shape != slopes.shape for each in sides):
        return np.full(slopes.shape, np.inf if sides else np.nan), np.zeros(slopes.shape)
    one, other = sides[0].slopes, sides[-1].slopes
    one, other = np.where(np.isfinite(one), one, other), np.where(np.isfinite(other), other, one)
    gap = np.abs(slopes - (one + other) / 2)
    return np.where(np.isfinite(gap), gap, np.nan), np.abs(one - other)


def _agrees(line: Line, size: float, slopes: np.ndarray) -> bool:
    sizes = np.where(np.isfinite(slopes), np.abs(slopes), 0)
    slack = _SAME_SLOPE * sizes + max(_SAME_BESIDE_THE_LARGEST, line.rounding) * sizes.max(initial=0)
    gap, kink = _gaps(line.sides(size), slopes)
    if not (apart := gap > kink + slack).any():
        return True
    return bool(np.all(_gaps(line.sides(_WIDER * size), slopes)[0][apart] > _GROWTH * gap[apart]))


def _is_smooth(line: Line, size: float) -> bool:
    """Whether the slopes on the sides lead through the point's value. At a jump or a bend, any slope does."""
    centre, sides = line.centre, line.secants(size)
    if not sides:
        return False
    secants, rises = np.transpose(sides)
    missed, noise = abs(rises.mean() - centre.rise), line.rounding * centre.scale / size
    if len(sides) == 1:
        # At the edge of a domain the slope may be unbounded, as that of `x * log(x)` is.
        further = [rise for _, rise in line.secants(size / _WIDER)]
        return bool(np.ptp([secants[0], rises[0], *further]) <= _NEAR * missed + noise)
    is_in_line = abs(secants.mean() - rises.mean()) <= _IN_LINE * missed + noise
    return bool(is_in_line and np.ptp(secants) <= missed + np.ptp(rises) + noise)


def _catches_up(line: Line, size: float) -> bool:
    """Whether the values change as the sides' slopes say. A bend on the way leaves them half as far."""
    rise = line.centre.rise
    return any(1 - _NEAR < (secant - rise) / (side - rise) < 1 / _NEAR for secant, side in line.secants(size))


def _values_show_more(line: Line, size: float) -> bool:
    """Whether they have a slope beyond the derivative. That of a jump or a bend changes with the nudge."""
    rise, found = line.centre.rise, []
    floor = _SAME_SLOPE * abs(rise) + line.rounding * line.centre.scale / size
    floor += _OF_A_TURN * max((abs(side - rise) for _, side in line.secants(size)), default=0)
    for each in (size, 3 * size):
        found += [secant - (rise + side) / 2 for secant, side in line.secants(each)]
        if not found or not max(np.ptp(found) / (2 * _STEADY), floor) < abs(np.mean(found)):
            return False
    return True


def _takes_more_steps(line: Line, size: float) -> list[bool]:
    """For each side, whether a test that the point has made is repeated more often there."""
    tests = line.centre.tests.items()
    return [any(side.tests.get(place, 0) > count for place, count in tests) for side in line.sides(size)]


def _first_step(line: Line, size: float, tolerance: float) -> float:
    """The nudge at which a loop takes more steps, or 0. Far off, one side alone may meet any other branch."""
    if any(_takes_more_steps(line, size)):
        return size
    for rung in _RUNGS if tolerance else ():
        if (more := _takes_more_steps(line, rung * size)) and all(more):
            return rung * size
    return 0


def _rule_out_a_replay() -> None:
    if context.tapes and context.tapes[0].compiles:
        context.tapes[0].give_up("it meets a special case, whose derivative has to be confirmed")


class _Inquiry:
    """`sweep` is that of the call that gave `value`. `is_checked` tells that a tool tests the derivative."""

    def __init__(
        self, function: Function, args: Sequence[Any], mode: str, value: Any, sweep: Sweep, is_checked: bool
    ) -> None:
        self._call, self._value = (function, args, mode), value
        self._sweep, self._is_checked = sweep, is_checked
        self._lines: dict[float, Line] = {}

    def _line(self, least: float) -> Line:
        if least not in self._lines:
            self._lines[least] = Line(*self._call, self._value, least)
        return self._lines[least]

    def can_repeat(self, reached: Iterable[object]) -> bool:
        """Whether the function can be called again without leaving a mark."""
        if any(map(is_used_up, reached)):
            return False
        try:
            quietly(self._line, 0)
        except DifferentiationError:
            return False
        return True

    def _is_right(self, line: Line, size: float) -> bool:
        _, args, mode = self._call
        if _agrees(line, size, slopes_of(self._sweep, mode, args, self._value)):
            return True
        # A function that draws random numbers, or counts its calls, has moved on since the traced call.
        has_moved_on = not np.array_equal(line.centre.numbers, numbers_of(self._value), equal_nan=True)
        return has_moved_on and line.centre.is_tied and _agrees(line, size, line.centre.slopes)

    def of_a_tie(self, tie: Tie) -> TieKind | None:
        """What has spoilt the derivative, if anything has."""
        if tie.kind in (TieKind.ITERATION, TieKind.TOLERANCE, TieKind.CASE):
            return self._of_a_test(tie)
        line = self._line(0)
        size = max(_NUDGE, line.rounding)
        _rule_out_a_replay()
        skips_steps = not line.centre.is_tied or {each.steps for each in line.sides(size)} != {
            line.centre.steps
        }
        if (skips_steps or tie.kind is not TieKind.STORED) and not self._is_right(line, size):
            return tie.kind
        if tie.kind is TieKind.LOOKUP and all(
            each.steps > line.centre.steps for each in line.sides(_NUDGE_OF_A_KEY)
        ):
            return None if self._is_right(line, _NUDGE_OF_A_KEY) else tie.kind
        return None

    def _of_a_test(self, tie: Tie) -> TieKind | None:
        line = self._line(min(1, _WIDER * tie.tolerance / _NUDGE_OF_A_RESIDUAL))
        size = max(_NUDGE_OF_A_RESIDUAL, line.rounding)
        is_a_search = not self._is_checked and any(each.outcomes for each in line.sides(size))
        if is_a_search and self.search_hides_a_slope():  # it has hit its root early
            return TieKind.ITERATION
        if tie.kind is TieKind.ITERATION:
            if line.is_endless and not line.sides(size):
                return tie.kind
            if not (size := _first_step(line, size, tie.tolerance)):
                return None
            _rule_out_a_replay()
            is_wrong = _catches_up(line, size) and not self._is_right(line, size)
            return tie.kind if is_wrong else None
        if tie.kind is TieKind.TOLERANCE and any(_takes_more_steps(line, size)):
            _rule_out_a_replay()
            return None if self._is_right(line, size) else TieKind.ITERATION
        if self._is_checked:
            return None  # the check shows the case as a failure, with the slope that it should have
        if not all(each.is_tied for each in line.sides(size)):
            _rule_out_a_replay()
        return tie.kind if _is_smooth(line, size) and not self._is_right(line, size) else None

    def search_hides_a_slope(self) -> bool:
        for nudge, least in _NUDGES_OF_A_SEARCH:
            line = self._line(least)
            size = max(nudge, _WIDER * line.rounding)
            if any(each.outcomes != line.centre.outcomes for each in line.sides(size)):
                _rule_out_a_replay()
                if _values_show_more(line, size):
                    return True
        return False

    def text_hides_a_slope(self) -> bool:
        _rule_out_a_replay()
        line = self._line(0)
        return _values_show_more(line, max(_NUDGE, _WIDER * line.rounding))


def _finding(inquire: Function, refusal: str, *args: object) -> Any:
    try:
        return quietly(inquire, *args)
    except DifferentiationError as error:
        raise EscapeError(f"{refusal} A call at a nearby point could not show otherwise: {error}") from None


def _refusal(tie: Tie, kind: TieKind) -> str:
    return _REFUSALS[kind].format(line=tie.line, name=tie.name)


def refuse_if_hidden(
    clues: Clues,
    function: Function,
    args: Sequence[Any],
    mode: str,
    value: Any,
    sweep: Sweep,
    reached: Collection[object],
    is_checked: bool,
) -> None:
    """`clues` and `sweep` are those of the call that gave `value`, and could reach the `reached` objects."""
    inquiry = _Inquiry(function, args, mode, value, sweep, is_checked)
    # Values are no guide to a derivative that is stopped on purpose, and a check compares them itself.
    values_count = not (is_checked or clues.has_stopped)
    searches = [each.line for each in clues.margins.values() if values_count and each.close_in()]
    if searches and (clues.is_constant or inquiry.can_repeat(reached)):
        refusal = _OF_A_SEARCH.format(line=searches[0])
        if _finding(inquiry.search_hides_a_slope, refusal):
            raise EscapeError(refusal)
    for tie in filter(None, map(clues.ties.get, TieKind)):
        if (is_checked and tie.kind is TieKind.CASE) or (tie.is_faint and not inquiry.can_repeat(reached)):
            continue
        if kind := _finding(inquiry.of_a_tie, _refusal(tie, tie.kind), tie):
            raise EscapeError(_refusal(tie, kind))
    if values_count and clues.parsing and (clues.is_constant or inquiry.can_repeat(reached)):
        refusal = _OF_TEXT.format(text=clues.text, parsing=clues.parsing)
        if _finding(inquiry.text_hides_a_slope, refusal):
            raise EscapeError(refusal)
