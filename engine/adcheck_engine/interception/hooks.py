"""What instrumented code does at each call, operator and store. Without a traced value, nothing changes."""

import functools
import itertools
import operator
import sys
from collections.abc import Callable
from copy import deepcopy
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..arrays import shortcuts
from ..arrays.operators import SYMBOLS, arithmetic
from ..core import registry
from ..core.aliases import Function
from ..core.composites import Composite
from ..core.context import context, note_foreign_call
from ..core.packages import OWNERS, Owner, owner_of
from ..core.records import Direct, Traced
from ..core.stores import is_of_a_database
from ..core.syntax_trees import is_copy
from ..core.values import HOLD_NOTHING, holds_traced
from ..rules.table import HANDLERS
from . import coverage, libraries
from .extremes import extreme
from .instrumentation import Hooks, instrumented
from .method_stand_ins import index_trick
from .new_arrays import assignable_if_new, deep_copy
from .reachability import Reach
from .repeated_calls import OUTPUT, when_repeated
from .stand_ins import ABOUT_THE_OBJECT, OF_AN_ITERABLE, ONLY_OF_ARRAYS, plain_if_python_number, stand_in_for

Arguments = tuple[Any, ...]  # of a call, with the values of its keywords among them
Route = Callable[[Any, Arguments], tuple[Any, Arguments]]  # the callee and arguments to use instead

_USER, _LIBRARY = Owner.USER, Owner.LIBRARY  # read once, as an enum's members are slow to look up
_NUMBERS = frozenset({int, float, np.float64})
_CONTAINERS = frozenset({list, dict, set, str, tuple})


def _before_call(args: Arguments, function: Any) -> Arguments:
    route = _routes.get(id(function), _route_anew)
    # A traced array's own method needs no route.
    if route is not None and not (type(function) is MethodType and type(function.__self__) is Direct):
        function, args = route(function, args)
    return (function,) + args[::-1]  # noqa: RUF005 (quicker than unpacking)


def _before_starred_call(packed: Arguments, function: Any) -> Arguments:
    if not np.iterable(packed[0]):
        return function, *packed[::-1]  # the call itself says what is wrong
    function, args, kwargs = _resolved(function, tuple(packed[0]), packed[1] if len(packed) > 1 else {})
    return (function, kwargs, args) if len(packed) > 1 else (function, args)


def _resolved(function: Any, args: Arguments, kwargs: dict[str, Any]) -> Any:
    if route := _routes.get(id(function), _route_anew):
        function, given = route(function, (*args, *kwargs.values()))
        args, kwargs = given[: len(args)], dict(zip(kwargs, given[len(args) :], strict=True))
    return function, args, kwargs


def invoke(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function as instrumented code would."""
    function, args, kwargs = _resolved(function, args, kwargs)
    return assignable_if_new(function(*args, **kwargs))


def covered(reach: Reach, function: Function, *args: object) -> Any:
    """Calls a function while the user's code in `reach` is instrumented."""
    trace = object()
    try:
        try:
            coverage.begin(trace, reach, HOOKS)
            return function(*args)
        finally:
            coverage.end(trace)
    finally:
        coverage.end(trace)  # in case an interrupt has cut that short


def _route_anew(function: Any, args: Arguments) -> tuple[Any, Arguments]:
    """For a callee that has no route yet. The user's own is instrumented, and is then called as it is."""
    kind = type(function)
    body = function.__func__ if kind is MethodType else function
    if type(body) is FunctionType:
        if is_copy(body.__code__):
            return function, args
        owner = OWNERS[body.__globals__.get("__name__")]
        if owner is _USER:
            coverage.extend(body, HOOKS)
        if owner is not _LIBRARY:
            return (function, args) if owner is _USER else _input_or_output(function, args)
    elif kind is BuiltinFunctionType and type(function.__self__) in _CONTAINERS:
        return function, args
    elif kind is functools.partial:
        return functools.partial(invoke, function.func, *function.args, **function.keywords), args
    elif not callable(function):
        return function, args
    elif (owner := owner_of(function)) is _USER and kind is not BuiltinFunctionType:
        coverage.extend(function if issubclass(kind, type) else kind, HOOKS)
        return function, args
    stand_in = stand_in_for(function, invoke, loads=False)
    route: Route | None = _into_library
    if stand_in:
        route = _through(stand_in)
    elif owner is Owner.INFRASTRUCTURE and is_of_a_database(function):
        route = _input_or_output
    elif owner is Owner.INFRASTRUCTURE:
        route = _reading_buffers if libraries.may_read_buffers(function) else None
    if _lasts(function):
        _routes[id(function)] = route = _shortened(function, route)
        _routed.append(function)
    return route(function, args) if route else (function, args)


def _input_or_output(function: Any, args: Arguments) -> tuple[Any, Arguments]:
    note_foreign_call(function, args)
    return (when_repeated(function, args) if context.repeats else function), args


def _reading_buffers(function: Any, args: Arguments) -> tuple[Any, Arguments]:
    return function, args if libraries.is_live(args, 0) else libraries.with_real_arrays(args)


def _lasts(function: Any) -> bool:
    """Whether it is a compiled member of a module, so that remembering it keeps nothing alive."""
    if type(function) is np.ufunc and function in HANDLERS:
        return True
    if type(function) not in (BuiltinFunctionType, np.ufunc, type(np.sum), type):
        return False
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    return type(module) is ModuleType and vars(module).get(function.__name__) is function


def _through(stand_in: Function) -> Route:
    def route(function: Any, args: Arguments) -> tuple[Any, Arguments]:
        for arg in args:
            if type(arg) not in HOLD_NOTHING and (holds_traced(arg) or isinstance(arg, Composite)):
                return stand_in, args
        if args and type(args[0]) is str:
            note_foreign_call(function, args)
        return function, args

    return route


def _shortened(function: Any, route: Route | None) -> Route | None:
    """Most calls of NumPy have a `Direct` array among their first arguments, and can skip its dispatch."""
    if route is None or type(function) not in (np.ufunc, type(np.sum)):
        return route
    if type(function) is np.ufunc:
        direct, count = shortcuts.for_ufunc(function), function.nin

        def to_rule(function: Any, args: Arguments) -> tuple[Any, Arguments]:
            is_common = len(args) == count and (type(args[0]) is Direct or type(args[-1]) is Direct)
            return (direct, args) if is_common and not registry.overridden_numpy else route(function, args)

        return to_rule if direct else route

    call = shortcuts.for_function(function)

    def to_handler(function: Any, args: Arguments) -> tuple[Any, Arguments]:
        first = args[0] if args else None
        if type(first) in (list, tuple) and first:
            first = first[0]
        for arg in (first, *args[1:3]):
            if type(arg) is Direct:
                return MethodType(call, arg), args
        return route(function, args)

    return to_handler


def _into_library(function: Any, args: Arguments) -> tuple[Any, Arguments]:
    if libraries.is_live((function, *args)):
        return stand_in_for(function, invoke) or libraries.followed(function, _copy_of), args
    note_foreign_call(function, args)
    # What a callback will return cannot be known beforehand.
    if context.tapes and any(map(_is_users_callback, args)) and (stand_in := stand_in_for(function, invoke)):
        return stand_in, args
    return function, args if libraries.holds_for_writing(function) else libraries.with_real_arrays(args)


def _is_users_callback(value: object) -> bool:
    return callable(value) and (type(value) is functools.partial or owner_of(value) is _USER)


def _copy_of(function: FunctionType) -> FunctionType:
    """A library's functions are left as they are, and the trace runs copies."""
    code = instrumented(function.__code__, HOOKS)
    copy = FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _copying(function: Any, args: Arguments) -> tuple[Any, Arguments]:
    return (deep_copy if context.tapes else function), args


def _about_the_object(function: Any, args: Arguments) -> tuple[Any, Arguments]:
    return (ABOUT_THE_OBJECT[function] if args and isinstance(args[0], Traced) else function), args


def _of_an_iterable(function: Any, args: Arguments) -> tuple[Any, Arguments]:
    return (OF_AN_ITERABLE[function] if context.tapes else function), args


def _with_callback(position: int, args: Arguments) -> Arguments:
    if not (context.tapes and args and callable(args[position])):
        return args
    return *args[:position], functools.partial(invoke, args[position]), *args[position + 1 :]


def _calling_its_first(function: Any, args: Arguments) -> tuple[Any, Arguments]:
    return function, _with_callback(0, args)


def _calling_an_option(function: Any, args: Arguments) -> tuple[Any, Arguments]:
    """As `sorted` calls its `key`, which is the only function among its arguments."""
    if not any(map(callable, args)):
        return function, args
    positions = [k for k, arg in enumerate(args) if callable(arg)]
    return function, _with_callback(positions[0], args) if len(positions) == 1 and positions[0] else args


def _of_an_extreme(function: Any, args: Arguments) -> tuple[Any, Arguments]:
    if not context.tapes or HOLD_NOTHING.issuperset(map(type, args)):
        return function, args
    if any(map(callable, args)):
        return _calling_an_option(function, args)
    return functools.partial(extreme, function), args


# By the id of a callee. None leaves the call as it is.
_routes: dict[int, Route | None] = {
    id(deepcopy): _copying,
    **dict.fromkeys(map(id, OUTPUT), _input_or_output),
    **dict.fromkeys(map(id, ABOUT_THE_OBJECT), _about_the_object),
    **dict.fromkeys(map(id, OF_AN_ITERABLE), _of_an_iterable),
    **dict.fromkeys(map(id, (map, filter, itertools.starmap, functools.reduce)), _calling_its_first),
    **dict.fromkeys(map(id, (sorted, itertools.accumulate)), _calling_an_option),
    **dict.fromkeys(map(id, (min, max)), _of_an_extreme),
}
_routed: list[object] = []  # holds the other callees, so that no id is used twice


def _operator(name: str) -> Function:
    compute = getattr(operator, name)

    def otherwise(left: Any, right: Any) -> Any:
        if type(left) in libraries.ORDINARY and type(right) in libraries.ORDINARY:
            return compute(left, right)
        return libraries.operated(name, left, right, _copy_of)

    if name in SYMBOLS:
        return arithmetic(name, otherwise)
    on_numbers = arithmetic(name.removeprefix("i"), otherwise)

    def in_place(left: Any, right: Any) -> Any:
        kind = type(left.value) if type(left) is Direct else type(left)
        return (on_numbers if kind in _NUMBERS else otherwise)(left, right)

    return in_place


def _by_name(name: str, hook: Function) -> Function:
    """cloudpickle sends a script's function with its code, and can send only a hook that it finds by name."""
    hook.__module__, hook.__qualname__ = __name__, f"_{name}"
    return globals().setdefault(hook.__qualname__, hook)


HOOKS = Hooks(
    call=_before_call,
    starred_call=_before_starred_call,
    operators={
        **{symbol: _by_name(name, _operator(name)) for name, symbol in SYMBOLS.items()},
        **{f"{symbol}=": _by_name(f"i{name}", _operator(f"i{name}")) for name, symbol in SYMBOLS.items()},
    },
    result=assignable_if_new,
    stored=libraries.item_to_store,
    assigned=libraries.value_to_assign,
    asked=dict.fromkeys(ONLY_OF_ARRAYS, plain_if_python_number),
    loaded=dict.fromkeys(("r_", "c_"), index_trick),
)
