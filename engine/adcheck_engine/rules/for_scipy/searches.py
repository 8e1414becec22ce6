"""Refuses a library's iteration whose steps, if followed, would not give the derivative of its result."""

import functools
from typing import Any

from scipy.sparse.linalg import LinearOperator

from ...core.aliases import Function
from ...core.composites import Composite
from ...core.context import context
from ...core.values import has_derivative, holds_traced, substituted, traced_among
from ...core.views import lent
from ..table import no_rule


def for_constants_only(search: Function, name: str, advice: str) -> Function:
    def checked(value: Any) -> Any:
        parts = value.parts if isinstance(value, Composite) else [value]
        if any(map(has_derivative, traced_among(parts))):
            no_rule(name, advice)
        return value

    def guarded(value: Any) -> Any:
        if isinstance(value, Composite):
            return checked(value).plain()
        if callable(value) and not isinstance(value, type | LinearOperator):
            return functools.wraps(value)(lambda *a, **k: checked(context.call(value, *a, **k)))
        return substituted(lent, checked(value)) if holds_traced(value) else value

    def handler(*args: Any, **kwargs: Any) -> Any:
        return search(*map(guarded, args), **{key: guarded(each) for key, each in kwargs.items()})

    return handler
