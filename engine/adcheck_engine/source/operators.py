"""Operators in the forward pass. On numbers and arrays, each is one application of its ufunc's rule."""

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import float64, ndarray

from ..core.aliases import Function
from ..core.packages import OWNERS, Owner
from ..core.records import Node, Rule, as_numpy
from ..core.registry import overridden_numpy
from ..core.rule_kinds import Elementwise
from ..core.ties import EQUALITIES, note_ordering
from ..core.tolerances import ORDERINGS, may_be_a_tolerance
from ..rules import method_handler
from ..rules.table import HANDLERS
from . import construction, iteration, library
from .exposure import exposes, foreign, observed
from .run import NUMERIC, SCALARS, Alike, Outcome, Run, python_method

Helper = Callable[..., Outcome]

_ARITHMETIC = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "truediv",
    "power": "pow",
    "remainder": "mod",
    "matmul": "matmul",
}
_DISCRETE = {
    "floor_divide": "floordiv",
    "left_shift": "lshift",
    "right_shift": "rshift",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "ne",
}
_UNARY = {"negative": "neg", "positive": "pos", "absolute": "abs", "invert": "invert"}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_ARRAY_PROTOCOLS = ("__len__", "__array__", "__array_ufunc__")
_DOUBLE = np.dtype(float)
_SEQUENCES = (list, tuple, range)
_CONTAINERS = (*_SEQUENCES, dict, set, frozenset, str)


def _compute(method: str) -> Function:
    return getattr(operator, f"__{method}__")


def _is_plain_constant(run: Run, value: object) -> bool:
    """For a value without a key. A view may be differentiated all the same, once its owner is written to."""
    if type(value) is not ndarray:
        return type(value) in SCALARS
    return not (value.dtype.hasobject or (run.written and value.base is not None))


def _arithmetic(rule: Rule, method: str) -> Helper:
    compute, copies = _compute(method), rule.reads_constants

    def saved(run: Run, value: object, key: int | None) -> Any:
        if key is not None:
            return value if type(value) is ndarray else as_numpy(value)
        return run.constants.snapshot(value) if copies and type(value) is ndarray else value

    def apply(run: Run, a: Any, b: Any) -> Outcome:
        keys = run.keys
        key_a, key_b = keys.get(id(a)), keys.get(id(b))
        if run.memories is not None and method == "sub" and (key_a is None) != (key_b is None):
            run.memories.note_difference(*((a, b) if key_a else (b, a)))
        if overridden_numpy or not (
            (key_a or _is_plain_constant(run, a)) and (key_b or _is_plain_constant(run, b))
        ):
            return run.collecting(_binary, method, a, b)
        out = compute(a, b)
        if key_a is None and key_b is None:
            return out, None
        if type(out) is not ndarray:
            run.kept.append(out)
        node = Node()
        node.rule = rule
        node.parents = (key_a, key_b)
        node.args = (saved(run, a, key_a), saved(run, b, key_b))
        node.out = out if type(out) is ndarray else as_numpy(out)
        keys[id(out)] = id(node)
        return out, node

    return apply


def _entrywise(rule: Elementwise, method: str) -> Helper:
    """Most of a forward pass is spent here, so the cases without broadcasting or casts are spelled out."""
    compute, in_general = _compute(method), _arithmetic(rule, method)
    converts = method != "pow"  # NumPy and the rule both treat a Python exponent specially

    def apply(run: Run, a: Any, b: Any) -> Outcome:
        keys, kind_a, kind_b = run.keys, type(a), type(b)
        key_a, key_b = keys.get(id(a)), keys.get(id(b))
        if overridden_numpy:
            return in_general(run, a, b)
        if key_a is None:
            if kind_a is not float and kind_a is not int:
                return in_general(run, a, b)
            if key_b is None:
                return (compute(a, b), None) if kind_b is float or kind_b is int else in_general(run, a, b)
            if kind_b is ndarray and b.dtype is _DOUBLE and converts:
                a = run.factors[a] if a in run.factors else run.factor(a)
            elif kind_b is not float64:
                return in_general(run, a, b)
        elif key_b is None:
            if kind_b is not float and kind_b is not int:
                return in_general(run, a, b)
            if kind_a is ndarray and a.dtype is _DOUBLE:
                if converts:
                    b = run.factors[b] if b in run.factors else run.factor(b)
            elif kind_a is not float64:
                return in_general(run, a, b)
        elif kind_a is not kind_b or not (
            kind_a is float64 or (kind_a is ndarray and a.shape == b.shape and a.dtype is b.dtype)
        ):
            return in_general(run, a, b)
        out = compute(a, b)
        node = Alike()
        node.rule = rule
        node.a, node.key_a = a, key_a
        node.b, node.key_b = b, key_b
        node.out = out
        keys[id(out)] = id(node)
        return out, node

    return apply


def _discrete(ufunc: np.ufunc, method: str) -> Helper:
    compute, is_equality, is_ordering = _compute(method), ufunc in EQUALITIES, ufunc in ORDERINGS

    def apply(run: Run, a: Any, b: Any) -> Outcome:
        if run.memories is not None or (
            (id(a) in run.keys or id(b) in run.keys or type(a) not in SCALARS or type(b) not in SCALARS)
            and (
                is_equality
                or may_be_a_tolerance(b, id(b) in run.keys)
                or may_be_a_tolerance(a, False)
                or OWNERS[sys._getframe(1).f_globals.get("__name__")] is Owner.LIBRARY
            )
        ):
            run.note_decision(ufunc, a, b)
        elif is_ordering and run.is_differentiated(a):
            note_ordering(run.clues, sys._getframe(1), a, b)
        elif is_ordering and run.is_differentiated(b):
            note_ordering(run.clues, sys._getframe(1), b, a)
        if type(a) in SCALARS and type(b) in SCALARS and not (overridden_numpy or method == "floordiv"):
            return compute(a, b), None
        return run.collecting(_binary, method, a, b)

    return apply


def of_one_argument(rule: Elementwise, compute: Callable[[Any], Any], in_general: Function) -> Helper:
    """An elementwise function. On a real double, it is one step, and keeps its argument's shape and dtype."""

    def apply(run: Run, x: Any) -> Outcome:
        key, kind = run.keys.get(id(x)), type(x)
        if key is None:
            return (compute(x), None) if _is_plain_constant(run, x) else run.collecting(in_general, x)
        if overridden_numpy or not (
            kind is float64 or kind is float or (kind is ndarray and x.dtype is _DOUBLE)
        ):
            return run.collecting(in_general, x)
        out = compute(x)
        node = Alike()
        node.rule, node.key_a, node.b = rule, key, None
        if kind is not float and type(out) is not float:
            node.a, node.out = x, out
        else:
            run.kept.append(out)
            node.a, node.out = as_numpy(x), as_numpy(out)
        run.keys[id(out)] = id(node)
        return out, node

    return apply


def _unary(rule: Any, method: str) -> Helper:
    compute = _compute(method)

    def in_general(run: Run, x: object) -> Any:
        if own := python_method(x, f"__{method}__"):
            return run.invoke(own, (x,), {})
        return (library.by_rules if run.is_differentiated(x) else foreign)(run, compute, (x,), {})

    return (
        of_one_argument(rule, compute, in_general) if rule else lambda run, x: run.collecting(in_general, x)
    )


def _binary(run: Run, method: str, a: object, b: object) -> Any:
    compute, reflection = _compute(method), f"__{_MIRRORED.get(method, 'r' + method)}__"
    if python_method(a, f"__{method}__") or python_method(b, reflection):
        return _between_objects(run, method, reflection, a, b)
    if isinstance(a, str) and method == "mod":
        return observed(run, compute, (a, b), {})
    has_array = isinstance(a, ndarray | np.generic) or isinstance(b, ndarray | np.generic)
    repeats = method == "mul" and (isinstance(a, np.integer) or isinstance(b, np.integer))
    if (isinstance(a, _CONTAINERS) or isinstance(b, _CONTAINERS)) and (repeats or not has_array):
        return compute(a, b)
    if isinstance(a, str) or a is None or b is None:
        return compute(a, b)
    if not (isinstance(a, NUMERIC + _SEQUENCES) and isinstance(b, NUMERIC + _SEQUENCES)):
        return (
            observed(run, compute, (a, b), {}) if method in _MIRRORED else foreign(run, compute, (a, b), {})
        )
    if method in _DISCRETE.values() and not overridden_numpy:
        return observed(run, compute, (a, b), {}) if method == "floordiv" else compute(a, b)
    if not exposes(run, a, b):
        return compute(a, b)
    return library.by_rules(run, compute, (a, b), {})


def _between_objects(run: Run, method: str, reflection: str, a: object, b: object) -> Function:
    """Python's protocol for a binary operator, with each method that it tries transformed."""
    attempts = [(a, f"__{method}__", b), (b, reflection, a)]
    if type(a) is type(b):
        attempts = attempts if method in _MIRRORED else attempts[:1]
    elif isinstance(b, type(a)) and getattr(type(b), reflection, 0) is not getattr(type(a), reflection, 0):
        attempts.reverse()
    if isinstance(a, NUMERIC) and method_handler(b, reflection):
        attempts = attempts[1:]  # an array leaves the operation to a sparse matrix
    for owner, name, other in attempts:
        if own := python_method(owner, name):
            if (result := _method(run, own, owner, other)) is not NotImplemented:
                return result
        elif _takes_for_an_array(owner, other):
            return foreign(run, _compute(method), (a, b), {}, "NumPy applies to an object entry by entry")
    return (observed if method in _MIRRORED else foreign)(run, _compute(method), (a, b), {})


def _takes_for_an_array(owner: object, other: object) -> bool:
    if not isinstance(owner, ndarray | np.generic) or getattr(type(other), "__array_ufunc__", 0) is None:
        return False
    return isinstance(owner, ndarray) or any(hasattr(type(other), name) for name in _ARRAY_PROTOCOLS)


def _method(run: Run, method: Function, owner: object, other: object) -> Function:
    if construction.is_generated(method) and hasattr(type(owner), "__dataclass_fields__"):  # a comparison
        return observed(run, method, (owner, other), {})
    return run.invoke(method, (owner, other), {})


def in_place(run: Run, helper: Helper, a: object, b: object, within: object = None) -> Outcome:
    """`a += b` and its like. `within` is the container that the result will be assigned back into."""
    return helper(run, a, b) if type(a) in SCALARS else run.collecting(_in_place, helper, a, b, within)


def _in_place(run: Run, helper: Helper, a: object, b: object, within: object) -> Any:
    method = _METHODS[helper]
    compute = _compute(f"i{method}")
    if own := python_method(a, f"__i{method}__"):
        if (result := run.invoke(own, (a, b), {})) is not NotImplemented:
            return result
    elif type(a) is list and hasattr(type(b), f"__r{method}__") and not isinstance(b, int | np.integer):
        pass  # Python asks `b` first, so `a += array` adds the entries and does not extend the list
    elif isinstance(a, list | dict):
        return compute(a, iteration.followed(run, b) if method == "add" else b)
    elif type(a) is ndarray and exposes(run, a, b):
        result = run.taken(helper(run, a, b))
        if np.shape(result) != a.shape or not np.can_cast(result.dtype, a.dtype, "same_kind"):
            compute(a.copy(), b)  # raises what the plain call would
        if type(within) is ndarray:
            return result
        run.write(a, ..., result)
        return a
    elif hasattr(type(a), f"__i{method}__"):
        return foreign(run, compute, (a, b), {})
    return run.taken(helper(run, a, b))


def truth(run: Run, value: object) -> Outcome:
    is_constant = type(value) in SCALARS and id(value) not in run.keys
    return (bool(value), None) if is_constant else run.collecting(truth_of, value)


def truth_of(run: Run, value: object = False) -> bool:
    run.note_test(bool, value)
    own = python_method(value, "__bool__" if hasattr(type(value), "__bool__") else "__len__")
    return bool(run.invoke(own, (value,), {}) if own else value)


def contains(run: Run, container: Any, member: object) -> bool:
    if own := python_method(container, "__contains__"):
        return truth_of(run, run.invoke(own, (container, member), {}))
    run.note_search(container, member)
    return member in (
        container if hasattr(type(container), "__contains__") else iteration.followed(run, container)
    )


def _with_rule(rule: Function, method: str) -> Helper:
    assert isinstance(rule, Rule)
    return _entrywise(rule, method) if isinstance(rule, Elementwise) else _arithmetic(rule, method)


OPERATORS: dict[str, Helper] = {
    **{name: _with_rule(HANDLERS[getattr(np, name)], method) for name, method in _ARITHMETIC.items()},
    **{name: _discrete(getattr(np, name), method) for name, method in _DISCRETE.items()},
    **{name: _unary(HANDLERS.get(getattr(np, name)), method) for name, method in _UNARY.items()},
}
_METHODS = {OPERATORS[name]: method for name, method in (_ARITHMETIC | _DISCRETE | _UNARY).items()}
BY_FUNCTION = {
    getattr(operator, m, None) or getattr(operator, f"{m}_"): helper for helper, m in _METHODS.items()
}
