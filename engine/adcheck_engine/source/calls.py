"""Calls in the forward pass: by a rule, by the callee's own forward pass, as they are, or refused."""

import functools
import math
import types
from types import FunctionType
from typing import Any

import numpy as np

from ..arrays.inbounds import inbounds
from ..core.aliases import Function
from ..core.composites import Composite
from ..core.context import note_foreign_call
from ..core.packages import ENGINE, is_users, package_of
from ..core.rule_kinds import Elementwise
from ..core.syntax_trees import code_of
from ..custom.primitives import is_primitive, primitive, rule_or_body
from ..interception.stand_ins import stand_in_for
from ..rules import function_handler, method_handler
from ..rules.table import HANDLERS
from . import construction, library, operators, standard, support
from .exposure import exposes, foreign, observed
from .generation import INTERRUPTED
from .run import NUMERIC, Activation, Outcome, Run, python_method
from .transformation import transformed

_C_METHODS = (types.BuiltinMethodType, types.MethodWrapperType)
_UNBOUND_C_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_ARRAY_FUNCTION = type(np.sum)
_OF_COMPOSITES = (f"{ENGINE}.rules.", Composite.__module__)  # the modules with their methods
_ONLY_REPORT = ("logging", "warnings", "numpy.testing", "pprint")
_ONLY_REGISTER = (primitive.__module__, inbounds.__module__)
_PASS_A_CALL_ON = ("_selected.", "Frozen.")  # the engine's own wrappers around a user's function
_new_tuple = tuple.__new__
_ELEMENTWISE: dict[int, Any] = {}  # by the id of a function of one argument


def _prepare_elementwise_functions() -> None:
    def add(function: Any, rule: Elementwise) -> None:
        _ELEMENTWISE[id(function)] = operators.of_one_argument(
            rule, function, lambda run, x: invoke(run, function, (x,), {})
        )

    for ufunc, rule in list(HANDLERS.items()):
        if isinstance(ufunc, np.ufunc) and ufunc.nin == 1 and type(rule) is Elementwise:
            add(ufunc, rule)
            name = ufunc.__name__
            if hasattr(math, name) and vars(np).get(name) is ufunc:
                add(getattr(math, name), rule)


@functools.cache
def _helpers() -> dict[str, Any]:
    _prepare_elementwise_functions()
    return support.helpers(call)


def call(run: Run, function: object, /, *args: object, **kwargs: object) -> Outcome:
    if type(function) is FunctionType:
        known = run.functions.get(function)
        if known is not None:
            # Spelled out, to save time and stack depth.
            trail, run.trail = run.trail, []
            activation = _new_tuple(Activation, (known[0], run.trail))
            try:
                return known[1](*args, **kwargs), activation
            except BaseException:
                trail.append([INTERRUPTED, activation])
                raise
            finally:
                run.trail = trail
    elif len(args) == 1 and not kwargs and (helper := _ELEMENTWISE.get(id(function))):
        takes_it_as_it_is = type(function) is np.ufunc or type(args[0]) is not np.ndarray
        if takes_it_as_it_is:
            return helper(run, args[0])
    return run.collecting(invoke, function, args, kwargs)


def invoke(run: Run, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    kind = type(function)
    if special := standard.functions().get(id(function)):
        return special(run, *args, **kwargs)
    handler, owner = (
        (None, ()) if kind is np.ufunc or kind is _ARRAY_FUNCTION else _library_rule(function, args)
    )
    if handler and exposes(run, function, *args, *kwargs.values()):
        return library.by_library_rule(run, handler, (*owner, *args), kwargs, function)
    if kind is types.MethodType:
        return invoke(run, function.__func__, (function.__self__, *args), kwargs)
    if kind is functools.partial:
        return invoke(run, function.func, (*function.args, *args), function.keywords | kwargs)
    if kind in _UNBOUND_C_METHODS and args and isinstance(args[0], function.__objclass__):
        return invoke(run, function.__get__(args[0]), args[1:], kwargs)
    if kind in _C_METHODS and not isinstance(function.__self__, types.ModuleType | None):
        return _compiled_method(run, function, args, kwargs)
    if stand_in := stand_in_for(function, loads=False):
        if not exposes(run, *args, *kwargs.values()):
            note_foreign_call(function, args)
            return function(*args, **kwargs)
        return library.by_rules(run, stand_in, args, kwargs, function)
    if kind is FunctionType:
        return _python_function(run, function, args, kwargs)
    if own := python_method(function, "__call__"):
        return invoke(run, own, (function, *args), kwargs)
    if isinstance(function, type):
        return construction.construct(run, function, args, kwargs)
    if not callable(function):
        return function()  # raises what the plain call would
    return foreign(run, function, args, kwargs)


def _library_rule(function: Any, args: tuple[Any, ...]) -> tuple[Function | None, tuple[Any, ...]]:
    """SciPy's rule for a call, or a composite's method, and what that takes before the arguments."""
    kind = type(function)
    if kind in (types.MethodType, types.BuiltinMethodType):
        return method_handler(function.__self__, function.__name__), (function.__self__,)
    if kind is FunctionType and args:
        if isinstance(args[0], Composite) and function.__module__.startswith(_OF_COMPOSITES):
            return function, ()
        if getattr(type(args[0]), name := function.__name__, None) is function:
            return method_handler(args[0], name), ()
    handler = method_handler(function, "__call__")
    return (handler, (function,)) if handler else (function_handler(function), ())


class ForwardPass(Run):
    invoke = invoke  # bound as it is, since a wrapper would cost a frame for each level of recursion


def _compiled_method(run: Run, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    owner, name = method.__self__, method.__name__
    if not isinstance(owner, (*NUMERIC, np.ufunc)):
        return standard.method_of_object(run, method, args, kwargs)
    if not exposes(run, owner, *args, *kwargs.values()):
        return method(*args, **kwargs)
    if isinstance(owner, np.ufunc):
        return library.by_rules(run, stand_in_for(method) or method, args, kwargs, method)
    if not (run.is_differentiated(owner) or (type(owner) is np.ndarray and owner.dtype.kind in "fc")):
        # Integer arrays and numbers have no traced form, but these methods are also functions.
        twin = {"dot": np.dot, "searchsorted": np.searchsorted}.get(name)
        return invoke(run, twin, (owner, *args), kwargs) if twin else foreign(run, method, args, kwargs)
    return library.by_rules(run, lambda x, *a, **k: getattr(x, name)(*a, **k), (owner, *args), kwargs, method)


def _python_function(run: Run, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if is_primitive(function):
        return rule_or_body(
            function,
            "reverse",
            lambda rule: library.by_rrule(run, function, rule, args, kwargs),
            lambda _: invoke(run, function.__wrapped__, args, kwargs),
        )
    if construction.is_generated_constructor(function, args):
        return construction.generated_constructor(run, function, args, kwargs)
    module, package = str(function.__globals__.get("__name__")), package_of(function.__globals__)
    if not is_users(package):
        if module in _ONLY_REGISTER or not exposes(run, function, *args, *kwargs.values()):
            note_foreign_call(function, (*args, *kwargs.values()))
            return function(*args, **kwargs)
        if module.startswith(_ONLY_REPORT):
            return observed(run, function, args, kwargs)
        if package == ENGINE and not function.__code__.co_qualname.startswith(_PASS_A_CALL_ON):
            run.refuse("a derivative that is taken inside the function")
    found = transformed(code_of(function), _helpers)
    if isinstance(found, str):
        return foreign(run, function, args, kwargs, found)
    if function not in run.functions:
        run.functions[function] = (found, found.forward_of(function, run), is_users(package))
    trail, run.trail = run.trail, []
    run.steps.append(Activation(found, run.trail))
    try:
        return run.functions[function][1](*args, **kwargs)
    finally:
        run.trail = trail
