"""What runs in place of a function that never hands a call over to its arguments: `np.array`, `math.sin`.

A stand-in is called only where an argument is traced, or holds something that is.
"""

import functools
import math
from types import BuiltinFunctionType
from typing import Any

import numpy as np

from ..arrays import dispatch
from ..core.aliases import Array, Function
from ..core.composites import Composite
from ..core.constants import Closed
from ..core.records import Traced, raw, top_tape
from ..core.values import traced_among
from ..rules import library_handler
from ..rules.table import operand
from .conversions import CONVERTERS, fromiter, to_complex, to_float, to_scalar_type
from .math_functions import fsum, math_function
from .method_stand_ins import ARRAY_METHODS, array_method, vectorized

_SCALAR_TYPES = (np.float16, np.float32, np.float64, np.longdouble, np.complex64, np.complex128)
_UFUNC_METHODS = ("reduce", "accumulate", "outer")


# A traced float has these too, so code that tries one must get the plain float.
ONLY_OF_ARRAYS = set(dir(np.ndarray)) - set(dir(float))


def plain_if_python_number(value: object) -> object:
    return raw(value) if type(value) is Traced and type(raw(value)) in (float, complex) else value


def _attribute(value: object, name: str, *default: object) -> Any:
    return getattr(value if hasattr(raw(value), name) else raw(value), name, *default)


# For a first argument that is traced, these answer as they would for the plain value.
ABOUT_THE_OBJECT: dict[Any, Function] = {
    type: lambda value: type(raw(value)),
    isinstance: lambda value, kinds: isinstance(raw(value), kinds),
    hasattr: lambda value, name: hasattr(raw(value), name),
    getattr: _attribute,
}

# These must look into an iterator before they know whether anything is traced.
OF_AN_ITERABLE: dict[Any, Function] = {math.fsum: fsum, np.fromiter: fromiter}


def _dispatching(function: Any, method: str = "__call__") -> Function:
    """NumPy dispatches on a traced argument, but not on one inside a list, as in `np.sum([a, b])`."""

    def call(*args: Any, **kwargs: object) -> Any:
        if np.ndarray in map(type, args):
            args = tuple(operand(arg) if type(arg) is np.ndarray else arg for arg in args)
        if method != "__call__":
            # NumPy passes a method's options by name.
            return getattr(function, method)(
                operand(args[0] if args else kwargs.pop("array")), *args[1:], **kwargs
            )
        return dispatch.call(function, args, kwargs)

    return call


def _unless_constant(original: Any, with_derivative: Function) -> Function:
    def call(*args: Any, **kwargs: object) -> Array:
        if args and isinstance(args[0], Composite) and original in (np.array, np.asarray):
            args = (args[0].as_array(), *args[1:])
        if type(top_tape(traced_among((*args, *kwargs.values())))) is Closed:
            return dispatch.call_plainly(original, args, kwargs)
        return dispatch.call_handler(original, with_derivative, args, kwargs)

    return call


# By the id of the original, since a callee need not be hashable.
_CONVERSIONS: dict[int, Function] = {
    **{id(original): _unless_constant(original, each) for original, each in CONVERTERS.items()},
    **{id(original): to_scalar_type(original) for original in _SCALAR_TYPES},
    id(float): to_float,
    id(complex): to_complex,
}


def stand_in_for(function: Any, invoke: Function | None = None, *, loads: bool = True) -> Function | None:
    """None where there is no stand-in. One that calls back needs `invoke` to do so with.

    Without `loads`, the rules for SciPy are left out, so that code which needs none does not import them.
    """
    kind = type(function)
    if kind is np.ufunc or kind is type(np.sum):
        return _dispatching(function)
    if conversion := _CONVERSIONS.get(id(function)):
        return conversion
    if kind is np.vectorize and invoke:
        return functools.partial(vectorized, function, invoke)
    if kind is BuiltinFunctionType:
        owner, name = function.__self__, function.__name__
        if owner is math:
            return math_function(name)
        if type(owner) is np.ufunc and name in _UFUNC_METHODS:
            return _dispatching(owner, name)
        if type(owner) is np.ndarray:
            return functools.partial(array_method, owner, name) if name in ARRAY_METHODS else None
    handler = library_handler(function) if loads else None
    return handler and functools.partial(dispatch.call_library, function, handler)
