"""`assert_gradients`: a check as a test."""

from collections.abc import Callable
from typing import Any

from adcheck.api import Function, check
from adcheck.diff import format_result
from adcheck.results import Result

# Each gets the result of every `assert_gradients`. The pytest plugin reports from there.
listeners: list[Callable[[Result], None]] = []


def assert_gradients(function: Function, *args: Any, **keywords: Any) -> Result:
    """Like `check`, but raises `AssertionError` with the diff unless it is a pass or a known failure."""
    __tracebackhide__ = True
    result = check(function, *args, **keywords)
    for listener in listeners:
        listener(result)
    if not result.acceptable:
        raise AssertionError(format_result(result))
    return result
