"""Versions of the functions that never hand a call over to its arguments: `np.array`, `float`, `math.sin`.

Each behaves as its original does until it meets a traced value, so one that outlives a trace is harmless.
"""

import builtins
import functools
import math
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from . import dispatch, registry, rules
from .captures import Audience
from .memory import layout, lent
from .methods import to_number
from .protocol import apply_ufunc
from .rule import Elementwise, Linear
from .rules.elementwise import CAST
from .rules.reductions import FILL
from .rules.shapes import COPY
from .rules.table import HANDLERS, holds_traced, operand
from .structures import same_kind
from .tape import CONSTANTS, Closed, assignable, settled
from .traced import Direct, Traced, raw, top_tape

Function = Callable[..., Any]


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

    def call(*args: Any, **kwargs: Any) -> Any:
        if np.ndarray in map(type, args):
            args = tuple(operand(arg) if type(arg) is np.ndarray else arg for arg in args)
        if method != "__call__":
            # NumPy passes a method's options by name.
            return getattr(function, method)(operand(args[0]), *args[1:], **kwargs)
        return dispatch.call(function, args, kwargs)

    return call


def _converted(value: Any, dtype: Any, copy: Any, order: Any, ndmin: int) -> Any:
    result = operand(value)
    if dtype is not None and np.dtype(dtype) != result.dtype:
        result = np.astype(result, dtype)
        if not isinstance(result, Traced):
            return np.array(result, dtype, copy=None, order=order, ndmin=ndmin)
    misplaced = order in ("C", "F") and not layout(result).flags[order]
    copies = copy is np._CopyMode.ALWAYS if isinstance(copy, np._CopyMode) else copy
    if (copies and result is value) or misplaced or type(raw(result)) is not np.ndarray:
        result = COPY(result, order or "K")
    return result.reshape((1,) * (ndmin - result.ndim) + result.shape) if result.ndim < ndmin else result


def _array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Any:
    return _converted(object, dtype, copy, order, ndmin)


def _asarray(
    a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None, device: Any = None
) -> Any:
    return _converted(a, dtype, copy, order, 0)


def _full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    return _converted(np.broadcast_to(operand(fill_value), shape), dtype, None, None, 0).copy(order)


def _checked_finite(a: Any, dtype: Any = None, order: Any = None) -> Any:
    result = _asarray(a, dtype, order)
    if not np.all(np.isfinite(result)):
        raise ValueError("array must not contain infs or NaNs")
    return result


_CONVERTERS: dict[Any, Function] = {
    np.array: _array,
    np.asarray: _asarray,
    np.asanyarray: _asarray,
    np.ascontiguousarray: lambda a, dtype=None: _converted(a, dtype, None, "C", 1),
    np.asfortranarray: lambda a, dtype=None: _converted(a, dtype, None, "F", 1),
    np.asarray_chkfinite: _checked_finite,
    np.full: _full,
}
_CREATORS = (np.zeros, np.ones, np.empty, np.eye, np.identity, np.tri, np.arange, np.fromfunction)
_SCALAR_TYPES = (np.float16, np.float32, np.float64, np.longdouble, np.complex64, np.complex128)


def _unless_constant(original: Any, with_derivative: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        if type(top_tape(dispatch.traced_among((*args, *kwargs.values())))) is Closed:
            return dispatch.call_plainly(original, args, kwargs)
        return assignable(with_derivative(*args, **kwargs))

    return call


def _for_library(original: Any, with_derivative: Function) -> Function:
    """A compiled library gets the real array for a constant, since it may pass it on to C."""

    def call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = dispatch.substituted(_real_if_constant, (args, kwargs))
        return (with_derivative if holds_traced([*args, *kwargs.values()]) else original)(*args, **kwargs)

    return call


def _real_if_constant(value: Traced) -> Any:
    if value.tape is CONSTANTS:
        return lent(value)
    return settled(value) if type(value.tape) is Closed else value


def _fromiter(iterable: Any, dtype: Any, count: int = -1) -> Any:
    items = list(iterable if count < 0 else (item for _, item in zip(range(count), iterable, strict=False)))
    return (
        _converted(items, dtype, None, None, 0)
        if holds_traced(items)
        else assignable(np.fromiter(items, dtype, count))
    )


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


def _float(value: Any) -> Any:
    plain = float(raw(value))  # raises where the plain call would
    if raw(value) is value:
        return plain
    return to_number(value if value.dtype == np.float64 else np.astype(np.real(value), float))


def _complex(real: Any = 0, imag: Any = 0) -> Any:
    return to_number(np.astype(operand([real, imag]), complex) @ np.array([1, 1j]))


def _scalar_type(original: type) -> Function:
    return lambda value: CAST(operand(value), np.dtype(original))[()]


def _math_function(name: str) -> Function | None:
    original = getattr(math, name)
    if name in _MATH_COMPOSITES:
        return _MATH_COMPOSITES[name]
    if name in _MATH_DISCRETE:
        return _discrete(original)
    rule = HANDLERS.get(getattr(np, _MATH_LIKE.get(name, name), None))
    if name in _MATH_PARTIALS:
        return _on_floats(Elementwise(original, _MATH_PARTIALS[name]))
    return _on_floats(rule.computed_by(original)) if isinstance(rule, Elementwise) else None


def _discrete(original: Function) -> Function:
    return lambda *args, **kwargs: dispatch.call_discrete(original, args, kwargs)


def _on_floats(rule: Elementwise) -> Function:
    return lambda *args: rule(
        *(arg if type(raw(arg)) in (float, np.float64, int) else _float(arg) for arg in args)
    )


def _log(x: Any, base: Any = None) -> Any:
    log = _on_floats(HANDLERS[np.log].computed_by(math.log))  # type: ignore[attr-defined]
    return log(x) if base is None else log(x) / log(base)


def _hypot(*sides: Any) -> Any:
    return functools.reduce(_on_floats(HANDLERS[np.hypot].computed_by(math.hypot)), sides, 0.0)  # type: ignore[attr-defined]


def _modf(x: Any) -> Any:
    fraction = _float(x) - math.trunc(x)
    return fraction, float(math.trunc(x))


def _distance(p: Any, q: Any) -> Any:
    return _hypot(*(a - b for a, b in zip(p, q, strict=True)))


def _fsum(values: Any) -> Any:
    values = list(values)
    return to_number(_EXACT_SUM(operand(values))) if holds_traced(values) else math.fsum(values)


def _erf_slope(t: Any, y: Any, x: Any) -> Any:
    return t * np.exp(-x * x) * (2 / math.sqrt(math.pi))


def _digamma(x: Any) -> Any:
    from scipy.special import digamma

    return digamma(x)


def _exact_sum(values: Any) -> Any:
    return np.float64(math.fsum(values))


_EXACT_SUM = Linear(_exact_sum, lambda g, y, values: FILL(g, values.shape))
_MATH_PARTIALS: dict[str, Function] = {
    "erf": _erf_slope,
    "erfc": lambda t, y, x: -_erf_slope(t, y, x),
    "lgamma": lambda t, y, x: t * _digamma(x),
    "gamma": lambda t, y, x: t * y * _digamma(x),
}
_MATH_COMPOSITES: dict[str, Function] = {
    "log": _log,
    "modf": _modf,
    "hypot": _hypot,
    "dist": _distance,
}
_MATH_LIKE = {"pow": "power", "remainder": "fmod"}  # the ufunc with the same derivative
_MATH_DISCRETE = ("isnan", "isinf", "isfinite", "isclose")


def _identified(original: Any, function: Function) -> Any:
    """For a function that must look into an iterator before it knows whether anything is traced."""
    function.adcheck_original = original  # type: ignore[attr-defined]
    return function


@functools.lru_cache(maxsize=4096)
def stand_in_for(original: Any, audience: Audience) -> Any:
    """What traced code gets in place of `original`, which is `original` itself where that will do."""
    if audience is Audience.NONE or not may_have_stand_in(original):
        return original
    in_library = audience is Audience.LIBRARY
    if original in _CONVERTERS:
        adapt = _for_library if in_library else _unless_constant
        return StandIn(original, adapt(original, _CONVERTERS[original]), not in_library)
    if in_library:
        return original
    if original in _CREATORS:
        return StandIn(original, _unless_constant(original, original), True)
    if isinstance(original, np.ufunc):
        return _UfuncStandIn(original)
    if isinstance(original, type(np.sum)) or _is_special_with_rule(original):
        return _FunctionStandIn(original, _dispatching(original), True)
    if original in _SCALAR_TYPES:
        return _type_stand_in(original, _scalar_type(original))
    if original in (builtins.float, builtins.complex):
        return _type_stand_in(original, _float if original is float else _complex)
    if original is type:
        return _type_stand_in(type, lambda value: value.__class__)
    if original in (np.fromiter, math.fsum):
        return _identified(original, _fsum if original is math.fsum else _fromiter)
    with_traced = _math_function(original.__name__) if getattr(original, "__self__", None) is math else None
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
    return issubclass(type(value), StandIn | _TypeStandIn) or value is _fsum or value is _fromiter


def may_have_stand_in(value: Any) -> bool:
    kind = type(value)
    return kind in _KINDS or (kind in _PYTHON_KINDS and (value in _OTHERS or _is_special(value)))


_KINDS = frozenset({np.ufunc, type(np.sum), type(math.sin)})
_PYTHON_KINDS = frozenset({FunctionType, type})
_OTHERS = frozenset({*_CONVERTERS, *_CREATORS, *_SCALAR_TYPES, float, complex, type})
