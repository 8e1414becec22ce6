"""Rules that take their value from NumPy, and their derivative from a twin made of simpler operations."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.aliases import Array, Function
from ..core.context import quietly
from ..core.records import Direct, Traced, raw, top_tape
from ..core.rule_kinds import Elementwise
from ..core.values import are_options, detached, has_derivative, is_differentiable, substituted, traced_among
from .elementwise import unchanged
from .table import HANDLERS, array


def _is_common(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether a call has one array, of the only trace that there is, and then just options."""
    if not args or type(args[0]) is not Direct or type(args[0].value) is not np.ndarray:
        return False
    return are_options(args[1:]) and are_options(kwargs.values())


def without_derivative(function: Function, *args: object, **kwargs: object) -> Any:
    """Calls any function on plain values. A compiled gradient calls it afresh each time."""
    if _is_common(args, kwargs):
        return function(args[0].value, *args[1:], **kwargs)  # type: ignore[attr-defined]
    args, kwargs = substituted(detached, (args, kwargs))
    tape = top_tape(traced_among((*args, *kwargs.values())))
    if tape is None:
        return function(*args, **kwargs)
    result = tape.call(function, args, kwargs)
    if result is not NotImplemented:
        return result
    # The recorder takes no views. An argument that is handed back, as by `np.diff(a, 0)`, needs no node.
    plain = function(*substituted(raw, args), **substituted(raw, kwargs))
    if args and plain is raw(args[0]):
        return args[0]
    return tape.call(lambda *a, **k: copy.deepcopy(function(*a, **k)), args, kwargs)


def _value(exact: Array, twin: Array) -> Array:
    return exact


_VALUE = Elementwise(_value, None, unchanged, reads_constants=False)


def with_derivative_of(twin: Any, exact: Any) -> Any:
    """`exact`, differentiated as `twin` is. The twin may differ in dtype and in axes of length 1."""
    if isinstance(exact, tuple | list):
        items = [with_derivative_of(*pair) for pair in zip(twin, exact, strict=True)]
        return getattr(exact, "_make", type(exact))(items)
    if not (isinstance(twin, Traced) and is_differentiable(exact)):
        return exact
    if raw(exact) is raw(twin):
        return twin
    shape = getattr(exact, "shape", ())
    return _VALUE(exact, twin if twin.shape == shape else array(twin).reshape(shape))


def differentiated_as(*functions: Any) -> Callable[[Function], Function]:
    """Registers a twin, which has the function's signature and gives None for a result with no derivative.

    NumPy checks the arguments first, and decides the value's rounding, dtype, shape and class.
    """

    def register(twin: Function) -> Function:
        for key in functions:
            HANDLERS[key] = _twinned_method(key[1], twin) if isinstance(key, tuple) else twinned(key, twin)
        return twin

    return register


def _twinned_method(method: str, twin: Function) -> Function:
    @functools.wraps(twin)
    def handler(ufunc: np.ufunc, *args: object, **kwargs: object) -> Array:
        return twinned(getattr(ufunc, method), functools.partial(twin, ufunc))(*args, **kwargs)

    return handler


def twinned(function: Function, twin: Function) -> Function:
    @functools.wraps(twin)
    def handler(*args: object, **kwargs: object) -> Any:
        exact = without_derivative(function, *args, **kwargs)
        if not (args and has_derivative(args[0])) and not any(
            map(has_derivative, traced_among((*args, *kwargs.values())))
        ):
            return exact
        return with_derivative_of(quietly(lambda: twin(*args, **kwargs)), exact)

    return handler
