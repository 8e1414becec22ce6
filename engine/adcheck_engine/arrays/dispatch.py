"""From a NumPy call on traced values to its rule."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import rules
from ..core import indexing, registry
from ..core.aliases import Function
from ..core.constants import CONSTANTS, Closed, assignable
from ..core.context import context, note_decision, note_reading, note_sign, quietly
from ..core.frames import name_of
from ..core.library_names import public_name
from ..core.records import Direct, Traced, dtype_of, raw, settled, top_tape
from ..core.values import (
    concrete,
    detached,
    has_derivative,
    is_a_flag,
    is_differentiable,
    same_kind,
    substituted,
    traced_among,
)
from ..core.views import linked
from ..custom.primitives import call_with_rules
from ..rules.table import DISCRETE, HANDLERS, array, no_rule, operand

_PARTS = (np.real, np.imag)  # only their rules can tie the view to its array
_ABOUT_THE_FORM = frozenset(
    {np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj}
    | {np.zeros_like, np.ones_like, np.empty_like}
)


def call_plainly(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls a function on values that hold no derivative, so that it needs no rule."""

    def replay(replaced: object = None, other: object = None) -> Any:
        new_args, new_kwargs = substituted(lambda v: other if v is replaced else settled(v), (args, kwargs))
        return function(*new_args, **new_kwargs)

    return _wrap_constant_result(replay(), traced_among((*args, *kwargs.values())), replay)


@functools.cache
def _position_of_out(function: Any) -> tuple[int, list[str]] | None:
    """Where a function that is not a ufunc takes `out`, and its parameters from there on."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # before NumPy 2.4, those written in C have no signature
        return (2, ["out"]) if function in (np.dot, np.concatenate) else None
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    if "out" not in names or isinstance(function, np.ufunc):
        return None
    return names.index("out"), names[names.index("out") :]


def is_given_out(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    found = _position_of_out(function)
    return "out" in kwargs or (found is not None and len(args) > found[0])


def call(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any], method: str = "__call__") -> Any:
    """`function(*args, **kwargs)`, or one of a ufunc's methods, where some argument is traced."""
    return _observed(function, _call, args, kwargs, method)


def _observed(function: Function, work: Function, *details: object) -> Any:
    observer = context.observer
    if observer is None:
        return work(function, *details)
    observer.entered(function)
    try:
        return work(function, *details)
    finally:
        observer.left(function)


def _call(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any], method: str) -> Any:
    traced = traced_among((*args, *kwargs.values()))
    tape = top_tape(traced)
    if len(args) > 2 and method == "__call__" and (found := _position_of_out(function)):
        position, names = found
        args, kwargs = args[:position], dict(zip(names, args[position:], strict=False)) | kwargs
    if type(tape) is Closed and function not in _PARTS:
        return call_plainly(_bound(function, method), args, kwargs)
    out = kwargs.pop("out", None)
    if out is not None:
        return _into(out, function, args, kwargs, method)
    if tape is not None and tape.compiles and method != "at" and not any(map(is_differentiable, traced)):
        # Masks and indices, which the handlers are not written for.
        result = tape.call(_bound(function, method), args, kwargs)
        if result is not NotImplemented:
            return result
    if method == "__call__" and function in registry.overridden_numpy:
        return call_with_rules(function, lambda *a, **k: _built_in(function, a, k, method), args, kwargs)
    return _built_in(function, args, kwargs, method)


def _bound(function: Function, method: str) -> Any:
    return function if method == "__call__" else getattr(function, method)


def _built_in(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], method: str) -> Any:
    key = function if method == "__call__" else (function, method)
    if key not in HANDLERS and function not in DISCRETE:
        rules.load_all()
    handler = HANDLERS.get(key) or (HANDLERS.get((np.ufunc, method)) if function in HANDLERS else None)
    if handler is None:
        return _without_derivative(function, args, kwargs, method)
    if key not in HANDLERS:
        args = (function, *args)
    elif isinstance(function, np.ufunc) and method == "__call__":
        return _ufunc(function, handler, args, kwargs)
    return call_handler(function, handler, args, kwargs)


def call_handler(function: Function, handler: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        result = handler(*args, **kwargs)
        return result if type(result) is Direct else assignable(result)
    except TypeError:
        try:
            inspect.signature(handler).bind(*args, **kwargs)
        except TypeError as mismatch:
            no_rule(f"{name_of(function)}, called this way ({mismatch}),")
        raise


def call_library(function: Function, handler: Function, /, *args: Any, **kwargs: Any) -> Any:
    """A call of SciPy that has a rule. Its traced values may be in a callback, or in a sparse matrix."""
    return _observed(function, call_handler, handler, args, kwargs)


def call_discrete(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls a function whose derivative is zero. In a compiled gradient, its result can still vary."""
    given = args
    args, kwargs = substituted(raw if function in _ABOUT_THE_FORM else detached, (args, kwargs))
    recorder = top_tape(traced_among((*args, *kwargs.values())))
    result = function(*args, **kwargs) if recorder is None else recorder.call(function, args, kwargs)
    if result is NotImplemented:
        no_rule(name_of(function))
    if not (is_a_flag(result) or function in _ABOUT_THE_FORM) and any(
        map(has_derivative, traced_among(given))
    ):
        note_reading(result)
    return assignable(result)


def _without_derivative(
    function: Function, args: tuple[Any, ...], kwargs: dict[str, Any], method: str
) -> Any:
    if function in DISCRETE:
        note_decision(function, args, kwargs)
        if function is np.signbit:
            note_sign(args[0])
    elif not getattr(top_tape(traced_among((*args, *kwargs.values()))), "compiles", False):
        no_rule(public_name(function) + ("" if method == "__call__" else f".{method}"))
    return call_discrete(_bound(function, method), args, kwargs)


def _ufunc(function: np.ufunc, handler: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if len(args) > function.nin:
        return _into(args[function.nin :], function, args[: function.nin], kwargs, "__call__")
    operands = [operand(arg) for arg in args]
    if not kwargs:
        return assignable(handler(*operands))
    # NumPy checks the options, and shows what layout they give.
    plain = quietly(functools.partial(function, **substituted(raw, kwargs)), *map(raw, operands))
    kwargs = {key: value for key, value in kwargs.items() if key not in ("casting", "subok")}
    dtype, order = kwargs.pop("dtype", None), kwargs.pop("order", None)
    if dtype is not None:
        operands = [array(each).astype(dtype) for each in operands]
    if kwargs and (function.signature is None or not kwargs.keys() <= {"axis", "keepdims"}):
        no_rule(f"{name_of(function)} with {', '.join(kwargs)}=")
    result = assignable(handler(*operands, **kwargs))
    if order is None:
        return result
    return tuple(map(_laid_out, result, plain)) if isinstance(plain, tuple) else _laid_out(result, plain)


def _laid_out(result: Any, plain: Any) -> Any:
    if not plain.ndim or raw(result).strides == plain.strides:
        return result
    return result.copy("C" if plain.flags.c_contiguous else "F")


def _into(out: object, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], method: str) -> Any:
    """A call with `out=`."""
    is_ufunc_call = isinstance(function, np.ufunc) and method == "__call__"
    where = kwargs.pop("where", True) if is_ufunc_call else True
    result = _bound(function, method)(*args, **kwargs)
    targets = out if isinstance(out, tuple) else (out,)
    results = result if len(targets) > 1 else (result,)
    stored = [
        each if target is None else store(target, each if where is True else np.where(where, each, target))
        for target, each in zip(targets, results, strict=True)
    ]
    return tuple(stored) if len(targets) > 1 else stored[0]


def store(target: Any, result: object) -> Any:
    """Writes a result where `out=` or an augmented assignment directs it."""
    if dtype_of(result) is not target.dtype and not np.can_cast(dtype_of(result), target.dtype, "same_kind"):
        raise TypeError(
            f"cannot cast the result from {dtype_of(result)} to {target.dtype} with rule 'same_kind'"
        )
    if isinstance(target, Traced):
        indexing.overwrite(target, result)
    elif has_derivative(result):
        indexing.refuse_write_to_plain_array(result)
    else:
        target[...] = concrete(result)
    return target


def _wrap_constant_result(result: object, operands: Sequence[Any], replay: Callable[[Any, Any], Any]) -> Any:
    """Keeps a result computed from constants assignable, and tied to the operand that it is a view of.

    `replay(given, other)` computes the result again with `other` in place of `given`.
    """
    if type(result) is list or isinstance(result, tuple):
        items = [
            _wrap_constant_result(item, operands, lambda *swap, k=k: replay(*swap)[k])
            for k, item in enumerate(result)
        ]
        return same_kind(result, items)
    if type(result) is not np.ndarray:
        return result
    for given in operands:
        if result is raw(given):
            return given
        if result.base is not None and given.tape is CONSTANTS and np.may_share_memory(result, raw(given)):
            return linked(assignable(result), given, lambda source: replay(given, source), always=True)  # noqa: B023
    return assignable(result)
