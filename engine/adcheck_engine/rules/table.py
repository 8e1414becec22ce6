"""Which NumPy functions the engine can differentiate.

A handler has its function's signature, less `out`, and is written in terms of rules and of other NumPy
functions. An option that it does not take is refused, never ignored.
"""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

from ..core.aliases import Function
from ..core.composites import Composite
from ..core.context import refuse
from ..core.errors import NoRuleError
from ..core.frames import user_line
from ..core.library_names import without_rule
from ..core.records import Direct, Traced, raw
from ..core.values import holds_traced

F = TypeVar("F", bound=Function)

# A ufunc's methods are keyed as `(np.add, "reduce")`, and those of SciPy's classes as `(csr_array, "dot")`.
HANDLERS: dict[Any, Function] = {}

# Handlers that refuse a differentiated value, where following the function's own code would be wrong.
REFUSING: dict[Any, Function] = {}

# Functions whose result is an index, a flag or piecewise constant, so that their derivative is zero.
DISCRETE: set[Any] = set()

_ALREADY_OPERANDS = (Traced, float, int, complex, np.generic)


def implements(*functions: object) -> Callable[[F], F]:
    def register(handler: F) -> F:
        HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


def no_rule(operation: str, advice: str = "") -> NoReturn:
    refuse(NoRuleError(without_rule(operation, user_line(), advice)))


def operand(value: Any) -> Any:
    """Anything that NumPy takes for an array, as an array. Python numbers stay, as they promote weakly."""
    if isinstance(value, _ALREADY_OPERANDS):
        return value
    if holds_traced(value):
        items = value.tolist() if isinstance(value, np.ndarray) else value
        if isinstance(items, Traced):
            return items
        stacked = HANDLERS[np.stack](items)  # which follows the layout of its parts, as `np.array` does not
        return stacked if stacked.ndim < 2 or raw(stacked).flags.c_contiguous else stacked.copy()
    if (
        isinstance(value, np.ndarray)
        and not isinstance(value, Composite)
        and (isinstance(value, np.matrix) or hasattr(value, "mask"))
    ):
        no_rule(f"arithmetic with a {type(value).__name__}", "Use a plain array")
    return np.asarray(value)


def array(value: Any) -> Any:
    """`operand`, for where a Python number would lack `shape` or `dtype`."""
    if type(value) is Direct:
        return value
    value = operand(value)
    if not isinstance(value, Traced):
        return value if hasattr(value, "shape") else np.asarray(value)
    return HANDLERS[np.astype](value, value.dtype) if type(raw(value)) in (float, complex) else value
