"""The costly checks on a user's rule, which run only under an `Audit`."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from ..core.context import Audit, Fault, FaultKind
from ..core.frames import Site
from ..core.records import raw
from ..core.values import is_differentiable
from ..structures import leaves, path_text


class AuditedCall(Protocol):
    """What an audit reads of a `calls.CustomCall`."""

    args: list[Any]
    stack: list[Site]
    compute: Any
    rule: Callable[..., Any]

    @property
    def name(self) -> str: ...
    @property
    def title(self) -> str: ...


def same(left: object, right: object) -> bool:
    """Whether two arrays hold the same entries, NaN included."""
    left, right = raw(left), raw(right)
    return np.array_equal(left, right) or (is_differentiable(left) and np.array_equal(left, right, True))


def default_rtol(dtype: Any) -> float:
    """The relative tolerance for one entry, in a precision."""
    return {2: 4e-3, 4: 2e-4}.get(np.finfo(dtype).dtype.itemsize, 1e-6)


def _difference(got: object, expected: object, scale: float) -> str:
    """How the first leaf that differs does so. `scale` is the size of what the values came from."""
    got_leaves, expected_leaves = dict(leaves(got)), dict(leaves(expected))
    for path, leaf in expected_leaves.items():
        if not is_differentiable(leaf):
            continue
        place = f" at {path_text(path)}" if path else ""
        if path not in got_leaves:
            return f"a {type(raw(got)).__name__} with nothing{place or ' like it'}"
        ours, plain = np.asarray(raw(got_leaves[path])), np.asarray(raw(leaf))
        if ours.shape != plain.shape or ours.dtype.kind not in "biufc":
            return (
                f"{ours.dtype} of shape {ours.shape}{place}, where the plain call gives shape {plain.shape}"
            )
        rtol = max(default_rtol(array.dtype) for array in (ours, plain) if is_differentiable(array))
        floor = rtol**2 * max(scale, np.abs(plain[np.isfinite(plain)]).max(initial=0))
        close = np.isclose(ours, plain, rtol, floor, equal_nan=True)
        if not close.all():
            index = np.unravel_index(np.argmin(close), close.shape)
            entry = f" in entry {list(map(int, index))}" if index else ""
            return f"{ours[index]:.10g}{place}{entry}, where the plain call gives {plain[index]:.10g}"
    return ""


def audit_value(audit: Audit, call: AuditedCall, value: object, plain_call: Callable[[], Any]) -> None:
    if call.name not in audit.rules:
        audit.rules.append(call.name)
    audit.code[call.compute, call.rule] = call.name
    numbers = [np.asarray(raw(leaf)) for _, leaf in leaves(call.args) if is_differentiable(leaf)]
    scale = max((np.abs(each[np.isfinite(each)]).max(initial=0) for each in numbers), default=0)
    plain = plain_call()
    difference = _difference(value, plain, scale)
    # A random primitive differs from itself too; the reference reports that.
    if difference and not _difference(plain_call(), plain, scale):
        message = f"{call.title} returns the wrong value: {difference}"
        audit.faults.append(Fault(FaultKind.WRONG_VALUE, message, call.stack))


def audit_cotangent(audit: Audit, call: AuditedCall, after: object, before: object) -> None:
    arrays, originals = ([leaf for _, leaf in leaves(each)] for each in (after, before))
    if len(arrays) != len(originals) or not all(
        same(array, original)
        for array, original in zip(arrays, originals, strict=True)
        if is_differentiable(original)
    ):
        message = f"the pullback of {call.title} changes the cotangent that it is given; work on a copy"
        audit.faults.append(Fault(FaultKind.CHANGED_COTANGENT, message, call.stack))
