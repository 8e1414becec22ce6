"""`assert_gradients`: a check as a test."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from adcheck.api import Function, check
from adcheck.diff import caveats, format_result, printable
from adcheck.results import Result

# The last of these, if there is one, makes each check, and says whether a failure is excused. The pytest
# plugin gates them from there.
supervisors: list[Callable[[Callable[[], Result]], tuple[Result, bool]]] = []

_HOW_TO_EXPLAIN = (
    "\nTo see the wrong line and an edit that mends it, print `adcheck.check(...).explain()` with the same"
    "\narguments, or `error.result.explain()`."
)
_caveats: deque[str] = deque(maxlen=1000)  # outside pytest nothing takes them


def assert_gradients(function: Function, *args: Any, **keywords: Any) -> Result:
    """Like `check`, but raises `AssertionError` with the diff unless it is a pass or a known failure."""
    __tracebackhide__ = True
    run = partial(check, function, *args, **keywords)
    result, is_excused = supervisors[-1](run) if supervisors else (run(), False)
    if text := caveats(result):
        _caveats.append(printable(text))
    if not (result.acceptable or is_excused):
        is_wrong = result.status == "fail"
        error = AssertionError(format_result(result) + _HOW_TO_EXPLAIN * is_wrong)
        error.result = result  # type: ignore[attr-defined]
        raise error
    return result


def take_caveats() -> list[str]:
    """What the calls since the last time left open."""
    return [_caveats.popleft() for _ in range(len(_caveats))]
