"""What a check's status becomes when the user's code raises, or a custom rule breaks its contract."""

from collections.abc import Callable
from typing import Any

from adcheck.backends.detection import advice, framework_behind
from adcheck.problem import BrokenCondition
from adcheck.results import Check, Failure
from adcheck.tracebacks import describe, user_frames
from adcheck_engine import InvalidTangentError, MissingRuleError
from adcheck_engine.extend import Audit, FaultKind, ShapeHint

_PATTERNS: dict[ShapeHint | None, str] = {
    ShapeHint.MISSING_SUM: "missing sum",
    ShapeHint.TRANSPOSED: "transpose",
}


def record_error(check: Check, error: Exception, traced: Callable[..., Any] | None) -> None:
    """`traced` is the function, if the engine ran it: a framework's code then has the wrong backend."""
    check.failure = describe(error)
    check.status, check.message = "error", check.failure.headline
    check.reason = "missing rule" if isinstance(error, MissingRuleError) else "raised"
    if isinstance(error, InvalidTangentError):
        check.status, check.reason = "fail", "invalid tangent"
        check.pattern = _PATTERNS.get(error.hint, "")
    if isinstance(error, BrokenCondition):
        check.status, check.reason, check.message = "fail", "broken condition", str(error)
        check.failure = check.failure.cause
    if traced is not None and (used := framework_behind(error, traced)):
        check.status, check.reason, check.message = "error", "wrong backend", advice(used)


def record_fault(check: Check, audit: Audit) -> None:
    if audit.faults:
        kind, message, stack = audit.faults[0]
        check.reason = "broken promise" if kind is FaultKind.BROKEN_PROMISE else "broken contract"
        check.status, check.message, check.resolution = "fail", message, None
        check.failure = Failure(kinds=["BrokenContract"], message=message, frames=user_frames(stack))
