"""Versions of the functions that never hand a call over to its arguments: `np.array`, `float`, `math.sin`.

Each behaves as its original does until it meets a traced value, so one that outlives a trace is harmless.
"""

import builtins
import functools
import math
import sys
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from .. import rules
from ..arrays import dispatch
from ..arrays.operators import apply_ufunc
from ..core import registry
from ..core.aliases import Array, Function
from ..core.constants import CONSTANTS, Closed, assignable
from ..core.records import Direct, Traced, settled, top_tape
from ..core.values import holds_traced, same_kind, substituted, traced_among
from ..core.views import lent
from ..rules.table import HANDLERS, operand
from .audiences import Audience
from .conversions import CONVERTERS, fromiter, to_complex, to_float, to_scalar_type
from .math_functions import fsum, math_function


class StandIn:
    def __init__(self, original: Any, with_traced: Function, gives_assignable: bool) -> None:
        self.adcheck_original = original
        self._with_traced, self._gives_assignable = with_traced, gives_assignable

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values()) if kwargs else args
        for arg in given:
            if isinstance(arg, Traced) or (type(arg) is not float and holds_traced(arg)):
                return self._with_traced(*args, **kwargs)
        result = self.adcheck_original(*args, **kwargs)
        return assignable_if_fresh(result, given) if self._gives_assignable else result

    def __reduce__(self) -> Any:
        return _unchanged, (self.adcheck_original,)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.adcheck_original)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "adcheck_original"), name)

    def __eq__(self, other: object) -> bool:
        return self.adcheck_original is getattr(other, "adcheck_original", other)

    def __hash__(self) -> int:
        return hash(self.adcheck_original)

    def __repr__(self) -> str:
        return repr(self.adcheck_original)


class _UfuncStandIn(StandIn):
    def __init__(self, ufunc: np.ufunc) -> None:
        super().__init__(ufunc, _dispatching(ufunc), True)
        for method in ("reduce", "accumulate", "outer"):
            setattr(self, method, StandIn(getattr(ufunc, method), _dispatching(ufunc, method), True))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and type(args[0]) is Direct and not kwargs:
            return apply_ufunc(args[0], self.adcheck_original, "__call__", args[0])
        return super().__call__(*args, **kwargs)


class _FunctionStandIn(StandIn):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and type(args[0]) is Direct and args[0].tape.differentiates and "out" not in kwargs:
            function = self.adcheck_original
            if function in HANDLERS and function not in registry.overridden_numpy:
                return dispatch.call_handler(function, HANDLERS[function], args, kwargs)
        return super().__call__(*args, **kwargs)


def _unchanged(value: Any) -> Any:
    return value


def assignable_if_fresh(result: Any, args: tuple[Any, ...]) -> Any:
    """An argument that is an alias of the result would miss a differentiated value written to it."""
    if type(result) is list or isinstance(result, tuple):
        return same_kind(result, (assignable_if_fresh(item, args) for item in result))
    if type(result) is not np.ndarray:
        return result
    for arg in args:
        if isinstance(arg, np.ndarray):
            if arg is result or (result.base is not None and np.may_share_memory(arg, result)):
                return result
        elif result.base is not None and not isinstance(arg, _NEVER_SHARED):
            return result
    return assignable(result)


_NEVER_SHARED = (int, float, complex, str, list, tuple, range, type, type(None), np.generic, np.dtype)


def _dispatching(function: Any, method: str = "__call__") -> Function:
    """NumPy dispatches on a traced argument, but not on one inside a list, as in `np.sum([a, b])`."""

    def call(*args: Any, **kwargs: object) -> Any:
        if np.ndarray in map(type, args):
            args = tuple(operand(arg) if type(arg) is np.ndarray else arg for arg in args)
        if method != "__call__":
            # NumPy passes a method's options by name.
            return getattr(function, method)(operand(args[0]), *args[1:], **kwargs)
        return dispatch.call(function, args, kwargs)

    return call


_CREATORS = (np.zeros, np.ones, np.empty, np.eye, np.identity, np.tri, np.arange, np.fromfunction)
_SCALAR_TYPES = (np.float16, np.float32, np.float64, np.longdouble, np.complex64, np.complex128)


def _unless_constant(original: Any, with_derivative: Function) -> Function:
    def call(*args: Any, **kwargs: object) -> Array:
        if type(top_tape(traced_among((*args, *kwargs.values())))) is Closed:
            return dispatch.call_plainly(original, args, kwargs)
        return assignable(with_derivative(*args, **kwargs))

    return call


def _for_library(original: Any, with_derivative: Function) -> Function:
    """A compiled library gets the real array for a constant, since it may pass it on to C."""

    def call(*args: Any, **kwargs: object) -> Array:
        args, kwargs = substituted(_real_if_constant, (args, kwargs))
        return (with_derivative if holds_traced([*args, *kwargs.values()]) else original)(*args, **kwargs)

    return call


def _real_if_constant(value: Traced) -> Any:
    if value.tape is CONSTANTS:
        return lent(value)
    return settled(value) if type(value.tape) is Closed else value


class _TypeStandIn(type):
    """The class of the stand-in for `float` or `np.float64`, which serve as dtypes and in `isinstance`."""

    adcheck_original: Any
    convert: Any

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
        if "convert" in members and "adcheck_original" in members:
            return super().__new__(cls, name, bases, members)
        # A class that the function derives from a stand-in.
        return type(name, tuple(vars(base).get("adcheck_original", base) for base in bases), members)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if holds_traced(args):
            return cls.convert(*args, **kwargs)
        if (
            cls.adcheck_original is type and len(args) == 3
        ):  # a new class, which belongs to the caller's module
            args = (*args[:2], {"__module__": sys._getframe(1).f_globals.get("__name__"), **args[2]})
        return cls.adcheck_original(*args, **kwargs)

    def __getitem__(cls, item: Any) -> Any:
        return cls.adcheck_original[item]

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.adcheck_original)

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, cls.adcheck_original)

    def __eq__(cls, other: object) -> bool:
        return getattr(other, "adcheck_original", other) == cls.adcheck_original

    def __hash__(cls) -> int:
        return hash(cls.adcheck_original)


def _type_stand_in(original: type, convert: Function) -> type:
    members = {
        "adcheck_original": original,
        "convert": staticmethod(convert),
        "__module__": original.__module__,
    }
    if original in (float, complex):
        members["dtype"] = np.dtype(original)
    return _TypeStandIn(original.__name__, (original,), members)


def _identified(original: Any, function: Function) -> Function:
    """For a function that must look into an iterator before it knows whether anything is traced."""
    function.adcheck_original = original  # type: ignore[attr-defined]
    return function


@functools.lru_cache(maxsize=4096)
def stand_in_for(original: Any, audience: Audience) -> Any:
    """What traced code gets in place of `original`, which is `original` itself where that will do."""
    if audience is Audience.NONE or not may_have_stand_in(original):
        return original
    in_library = audience is Audience.LIBRARY
    if original in CONVERTERS:
        adapt = _for_library if in_library else _unless_constant
        return StandIn(original, adapt(original, CONVERTERS[original]), not in_library)
    if in_library:
        return original
    if original in _CREATORS:
        return StandIn(original, _unless_constant(original, original), True)
    if isinstance(original, np.ufunc):
        return _UfuncStandIn(original)
    if isinstance(original, type(np.sum)) or _is_special_with_rule(original):
        return _FunctionStandIn(original, _dispatching(original), True)
    if original in _SCALAR_TYPES:
        return _type_stand_in(original, to_scalar_type(original))
    if original in (builtins.float, builtins.complex):
        return _type_stand_in(original, to_float if original is float else to_complex)
    if original is type:
        return _type_stand_in(type, lambda value: value.__class__)
    if original in (np.fromiter, math.fsum):
        return _identified(original, fsum if original is math.fsum else fromiter)
    with_traced = math_function(original.__name__) if getattr(original, "__self__", None) is math else None
    return StandIn(original, with_traced, False) if with_traced else original


def _is_special(value: Any) -> bool:
    """Whether this is one of SciPy's Python functions, such as `logsumexp`, which NumPy does not dispatch."""
    return type(value) is FunctionType and (value.__module__ or "").startswith("scipy.special")


def _is_special_with_rule(value: Any) -> bool:
    if not _is_special(value):
        return False
    rules.load_all()
    return value in HANDLERS


def is_stand_in(value: Any) -> bool:
    return issubclass(type(value), StandIn | _TypeStandIn) or value is fsum or value is fromiter


def may_have_stand_in(value: Any) -> bool:
    kind = type(value)
    if kind is BuiltinFunctionType:
        return isinstance(value.__self__, (ModuleType, type(None)))  # not a bound method
    return kind in _KINDS or (kind in _PYTHON_KINDS and (value in _OTHERS or _is_special(value)))


_KINDS = frozenset({np.ufunc, type(np.sum)})
_PYTHON_KINDS = frozenset({FunctionType, type})
_OTHERS = frozenset({*CONVERTERS, *_CREATORS, *_SCALAR_TYPES, float, complex, type})
