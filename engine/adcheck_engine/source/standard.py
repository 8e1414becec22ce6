"""Python's built-in functions and container methods, which move values about or reduce to operators."""

import collections
import copy
import functools
import itertools
import math
import operator
import weakref
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..arrays.stop_gradient import stop_gradient
from ..core.aliases import Function
from ..core.composites import Composite
from ..core.context import note_stopped_gradient
from ..interception.conversions import to_float
from ..interception.extremes import shared, tied_with
from ..interception.stand_ins import OF_AN_ITERABLE
from ..structures import map_leaves
from . import attributes, items, iteration, library, operators
from .exposure import exposes, foreign, hashed, observed, untouched
from .item_assignment import set_item
from .run import NUMERIC, Run, fresh, python_method

_CONSUMERS: tuple[Any, ...] = (sum, math.prod, math.fsum, list, tuple, sorted, min, max, dict)
_ABOUT_THE_OBJECT = (
    isinstance,
    issubclass,
    type,
    id,
    callable,
    range,
    slice,
    weakref.ref,
    weakref.proxy,
    functools.wraps,
    functools.update_wrapper,
)
_WITHOUT_DERIVATIVE = (
    print,
    repr,
    str,
    format,
    int,
    round,
    math.floor,
    math.ceil,
    math.trunc,
    operator.index,
)
_READ_THEIR_CALLER = (eval, exec, locals, globals)
_CONTAINERS = (
    list,
    tuple,
    dict,
    collections.deque,
    SimpleNamespace,
    BaseException,
    super,
    property,
    functools.partial,
)
_TAKE_A_KEY = frozenset({"get", "pop", "setdefault", "__getitem__", "__setitem__"})


class _Callback:
    """A function for `map` or `sorted` to call, whose steps join those of the operation that is running."""

    def __init__(self, run: Run, function: Function) -> None:
        self.run, self.function = run, function

    def __call__(self, *args: Any) -> Any:
        return self.run.invoke(self.function, args, {})


def consumes(function: Function, stops_at: bool | None) -> bool:
    """Whether a function reads all its first argument at once, or up to an item of truth `stops_at`."""
    return any(function is each for each in (_CONSUMERS if stops_at is None else [any if stops_at else all]))


def _moving_items(function: Function, iterables: slice, takes_function: bool = False) -> Function:
    """For a function that only hands on the items of its arguments at `iterables`."""

    def call(run: Run, /, *args: Any, **kwargs: Any) -> Any:
        given = list(args)
        if function not in (min, max) or len(args) == 1:
            given[iterables] = [iteration.followed(run, each) for each in args[iterables]]
        if takes_function and args and args[0] is not None:
            given[0] = _Callback(run, args[0])
        if kwargs.get("key") is not None:
            kwargs["key"] = _Callback(run, kwargs["key"])
        untouched(run, kwargs.get("iterable"), "an iterable that is passed by keyword")
        result = function(*given, **kwargs)
        is_new_iterator = isinstance(function, type)
        return (
            iteration.vouched(run, result)
            if is_new_iterator and hasattr(type(result), "__next__")
            else result
        )

    return call


def _extreme(function: Function) -> Function:
    with_a_key = _moving_items(function, slice(1))

    def call(run: Run, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("key") is not None:
            return with_a_key(run, *args, **kwargs)
        items = list(iteration.followed(run, args[0]) if len(args) == 1 else args)
        chosen = function(items, **kwargs) if len(args) == 1 else function(*args, **kwargs)
        if len(tied := tied_with(chosen, items)) > 1 and any(map(run.is_differentiated, tied)):
            return library.by_rules(run, shared, (chosen, *tied), {})
        return chosen

    return call


def _folding(name: str, neutral: int) -> Function:
    def fold(run: Run, values: object, /, start: Any = neutral) -> Any:
        total, values = start, list(iteration.followed(run, values))
        for value in values:
            total = run.taken(operators.OPERATORS[name](run, total, value))
        if name == "add" and type(total) is float and {type(start), *map(type, values)} <= {float, int}:
            # From Python 3.12 on, `sum` compensates for rounding.
            exact, key = fresh(sum(values, start)), run.key_of(total)
            return exact if key is None else run.adopt(exact, key)
        return total

    return fold


def _pairs(run: Run, source: object) -> Any:
    """The argument of `dict` or of `update`."""
    if isinstance(source, dict) or hasattr(type(source), "keys"):
        return keywords(run, source)
    pairs = [tuple(iteration.followed(run, pair)) for pair in iteration.followed(run, source)]
    hashed(run, [pair[:1] for pair in pairs])
    return pairs


def keywords(run: Run, mapping: object) -> Any:
    return mapping if isinstance(mapping, dict) else untouched(run, mapping, "a mapping that is not a dict")


def _length(run: Run, value: Any, /) -> int:
    own = python_method(value, "__len__")
    return run.invoke(own, (value,), {}) if own else len(value)


def _reversed(run: Run, values: Any, /) -> Any:
    if own := python_method(values, "__reversed__"):
        return run.invoke(own, (values,), {})
    if hasattr(type(values), "__reversed__"):
        return iteration.vouched(run, reversed(values))
    return iteration.ByPosition(run, values, reversed(range(_length(run, values))))


def _float(run: Run, *args: object) -> Any:
    if args and (own := python_method(args[0], "__float__")):
        return run.invoke(own, args, {})
    if args and run.is_differentiated(args[0]):
        return library.by_rules(run, to_float, args, {})
    return foreign(run, float, args, {})


def _of_a_list(function: Function) -> Function:
    def call(run: Run, values: object, /, *args: object, **kwargs: Any) -> Any:
        count = kwargs.get("count", args[1] if len(args) > 1 else -1)
        listed = list(itertools.islice(iteration.followed(run, values), None if count < 0 else count))
        return library.by_rules(run, OF_AN_ITERABLE[function], (listed, *args), kwargs, function)

    return call


def _stop_gradient(run: Run, value: object) -> Any:
    def stopped(leaf: object) -> Any:
        if isinstance(leaf, Composite):
            leaf.mapped(stopped)  # for the note that this makes
            return leaf.plain()
        if not run.is_differentiated(leaf):
            return leaf
        note_stopped_gradient()
        return fresh(leaf)

    return map_leaves(stopped, value)


def _copying(function: Function) -> Function:
    def call(run: Run, value: object, /) -> Any:
        if isinstance(value, NUMERIC) and run.is_differentiated(value):
            return library.by_rules(run, function, (value,), {})
        if function is copy.copy and not hasattr(type(value), "__copy__"):
            return observed(run, function, (value,), {})
        return foreign(run, function, (value,), {}, "copies in compiled code")

    return call


def _refused(run: Run, function: Function, /, *args: object, **kwargs: object) -> Any:
    if len(args) < 2:
        run.refuse(f"{function.__name__}, which reads its caller's variables")
    return foreign(run, function, args, kwargs)


def _has_attribute(run: Run, owner: object, name: str) -> bool:
    if isinstance(owner, NUMERIC):
        return hasattr(owner, name)
    return attributes.read(run, owner, name, iteration.EXHAUSTED) is not iteration.EXHAUSTED


@functools.cache
def functions() -> dict[int, Function]:
    """By the id of a function, what takes `(run, *args, **kwargs)` in its place."""
    first, every, but_first = slice(1), slice(None), slice(1, None)
    of_first: tuple[Any, ...] = (list, tuple, sorted, any, all, next, enumerate, collections.deque)
    of_first += (itertools.islice, itertools.pairwise, itertools.combinations, itertools.permutations)
    table: dict[Any, Function] = {
        **{f: _moving_items(f, first) for f in of_first},
        **{
            f: _moving_items(f, every)
            for f in (zip, itertools.chain, itertools.product, itertools.zip_longest)
        },
        **{f: _moving_items(f, but_first, takes_function=True) for f in (map, filter)},
        **{f: lambda run, *a, _f=f, **k: _f(*a, **k) for f in _ABOUT_THE_OBJECT},
        **{f: lambda run, *a, _f=f, **k: observed(run, _f, a, k) for f in _WITHOUT_DERIVATIVE},
        **{f: lambda run, *a, _f=f, **k: _refused(run, _f, *a, **k) for f in _READ_THEIR_CALLER},
        **{f: _of_a_list(f) for f in (math.fsum, np.fromiter)},
        **{f: _extreme(f) for f in (min, max)},
        **{f: _copying(f) for f in (copy.copy, copy.deepcopy)},
        **{f: lambda run, *a, _h=h: run.taken(_h(run, *a)) for f, h in operators.BY_FUNCTION.items()},
        functools.reduce: _moving_items(functools.reduce, slice(1, 2), takes_function=True),
        sum: _folding("add", 0),
        math.prod: _folding("multiply", 1),
        dict: lambda run, /, *args, **kwargs: dict(*(_pairs(run, each) for each in args), **kwargs),
        set: lambda run, values=(): set(hashed(run, list(iteration.followed(run, values)))),
        iter: lambda run, *a: iteration.followed(run, *a) if len(a) == 1 else foreign(run, iter, a, {}),
        vars: lambda run, *args: vars(*args) if args else _refused(run, vars),
        divmod: lambda run, a, b: (
            run.invoke(operator.floordiv, (a, b), {}),
            run.invoke(operator.mod, (a, b), {}),
        ),
        pow: lambda run, *a: run.invoke(operator.pow, a, {}) if len(a) == 2 else foreign(run, pow, a, {}),
        abs: lambda run, x: run.taken(operators.OPERATORS["absolute"](run, x)),
        len: _length,
        reversed: _reversed,
        float: _float,
        bool: operators.truth_of,
        getattr: attributes.read,
        hasattr: _has_attribute,
        setattr: attributes.set_attribute,
        operator.getitem: items.read,
        operator.setitem: set_item,
        stop_gradient: _stop_gradient,
    }
    return {id(function): special for function, special in table.items()}


def method_of_object(run: Run, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A method that is written in C, of anything but a number or an array."""
    owner, name = method.__self__, method.__name__
    if name in ("__setattr__", "__getattribute__") and not isinstance(owner, type):
        return (attributes.stored if name == "__setattr__" else attributes.looked_up)(run, owner, *args)
    if isinstance(owner, str):
        return observed(run, method, args, kwargs)
    if method == object.__new__ or method.__qualname__ == "object.__init__":
        return method(*args, **kwargs)
    if not isinstance(owner, _CONTAINERS):
        return foreign(run, method, args, kwargs)
    if isinstance(owner, dict):
        hashed(run, args[:1] if name in _TAKE_A_KEY else ())
        args = tuple(_pairs(run, each) for each in args) if name in ("update", "__init__") else args
    elif isinstance(owner, list | collections.deque):
        if name in ("index", "count") and args:
            run.note_search(owner, args[0])
        if name in ("extend", "extendleft", "__init__", "__iadd__", "sort"):
            return _moving_items(method, slice(1))(run, *args, **kwargs)
        if name == "__setitem__" and type(args[0]) is slice and exposes(run, args[1]):
            args = (args[0], iteration.followed(run, args[1]))
    elif name == "__call__":
        return foreign(run, method, args, kwargs)
    return method(*args, **kwargs)
