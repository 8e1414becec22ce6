"""Gives `Traced` the operators and NumPy hooks of an array."""

import operator
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any

import numpy as np
from numpy import ndarray

from ..core import indexing, registry
from ..core.aliases import Array, Function
from ..core.constants import CONSTANTS, assignable
from ..core.context import context, note_decision
from ..core.indexing import READ, gathered
from ..core.records import Direct, Rule, Traced, raw
from ..core.tangents import Symbolic
from ..core.values import has_derivative
from ..rules.table import HANDLERS, operand
from . import dispatch

_SCALARS = frozenset({float, int, np.float64, np.float32})
_PLAIN = frozenset({np.ndarray, np.float64})
_OPERANDS = (Traced, float, int, complex, np.ndarray, np.generic, list, tuple, range)

_ARITHMETIC = {
    "add": (np.add, "+"),
    "sub": (np.subtract, "-"),
    "mul": (np.multiply, "*"),
    "truediv": (np.divide, "/"),
    "pow": (np.power, "**"),
    "mod": (np.remainder, "%"),
    "matmul": (np.matmul, "@"),
}
# `%` also formats text, and `Traced.__float__` must see that instruction.
SYMBOLS = {name: symbol for name, (_, symbol) in _ARITHMETIC.items() if symbol != "%"}
_RULES: dict[str, Rule] = {}
_UNARY = {"neg": (np.negative, "-{0}"), "pos": (np.positive, "+{0}"), "abs": (np.absolute, "abs({0})")}
_COMPARISONS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
_WITHOUT_DERIVATIVE = {
    "floordiv": np.floor_divide,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}


def _general(ufunc: np.ufunc, rule: Rule) -> Function:
    def apply(left: Any, right: Any) -> Any:
        if not (isinstance(left, _OPERANDS) and isinstance(right, _OPERANDS)):
            return NotImplemented
        if ufunc is np.subtract and context.memories and has_derivative(left) != has_derivative(right):
            context.memories.note_difference(*((left, right) if has_derivative(left) else (right, left)))
        return (
            ufunc(left, right) if ufunc in registry.overridden_numpy else rule(operand(left), operand(right))
        )

    return apply


def _discrete(name: str, ufunc: np.ufunc) -> Function:
    # Not the ufunc: Python floats compare to Python's booleans, which add up as integers.
    compute = getattr(operator, f"__{name}__")

    def apply(left: Any, right: Any) -> Any:
        if not (isinstance(left, _OPERANDS) and isinstance(right, _OPERANDS)):
            return NotImplemented
        if ufunc in registry.overridden_numpy:
            return ufunc(left, right)
        note_decision(ufunc, (left, right))
        if type(left) is Direct and type(right) in _SCALARS and type(left.value) in _PLAIN:
            return assignable(compute(left.value, right))
        return dispatch.call_discrete(compute, (left, right), {})

    return apply


def arithmetic(name: str, otherwise: Function) -> Function:
    """A binary operator, with the common operands spelled out. Most of a trace is spent here."""
    rule = _RULES[name]
    compute, copies, subtracts = rule.compute, rule.reads_constants, name == "sub"

    def constant_operand(value: Any, moving: Direct) -> Any:
        """What the tape keeps of a real array without a derivative, or None for anything else."""
        if type(value) is Traced and value.tape is CONSTANTS:
            value = value.value
        if type(value) is not ndarray or value.dtype.kind != "f" or moving.tape.is_closed:
            return None
        if subtracts and context.memories:
            context.memories.note_difference(moving, value)
        return moving.tape.snapshot(value) if copies else value

    def apply(left: Any, right: Any) -> Any:
        kind, other = type(left), type(right)
        if kind is Direct:
            tape, a = left.tape, left.value
            if other is Direct and right.tape is tape:
                b = right.value
                return tape.record(rule, (left.node, right.node), (a, b), compute(a, b))
            if other in _SCALARS:
                return tape.record(rule, (left.node, None), (a, right), compute(a, right))
            if (b := constant_operand(right, left)) is not None:
                return tape.record(rule, (left.node, None), (a, b), compute(a, b))
        elif other is Direct:
            a, b = left if kind in _SCALARS else constant_operand(left, right), right.value
            if a is not None:
                return right.tape.record(rule, (None, right.node), (a, b), compute(a, b))
        elif kind in _SCALARS and other in _SCALARS:
            return compute(left, right)
        return otherwise(left, right)

    return apply


def _reflected(general: Function) -> Function:
    return lambda self, other: general(other, self)


def _in_place(name: str) -> Function:
    compute = getattr(operator, f"__{name}__")

    def apply(self: Traced, other: Any) -> Any:
        result = compute(self, other)
        is_array = type(raw(self)) is np.ndarray
        return dispatch.store(self, result) if is_array and not isinstance(result, Symbolic) else result

    return apply


def _unary(ufunc: np.ufunc, rule: Rule) -> Function:
    return lambda self: ufunc(self) if ufunc in registry.overridden_numpy else rule(self)


def _direct_unary(rule: Rule) -> Function:
    def apply(self: Direct) -> Any:
        x = self.value
        return self.tape.record(rule, (self.node,), (x,), rule.compute(x))

    return apply


def direct_function(function: Any) -> Function | None:
    """What a NumPy function does with one `Direct` array and no other, if there is a short way."""
    handler = HANDLERS.get(function)
    if type(function) is np.ufunc:
        return _direct_unary(handler) if isinstance(handler, Rule) and function.nargs == 2 else None
    if handler is None:
        return None

    def call(array: Direct, /, *args: Any, **kwargs: Any) -> Any:
        if array.tape.is_closed or len(args) > 1 or "out" in kwargs:
            return dispatch.call(function, (array, *args), kwargs)
        return dispatch.call_handler(function, handler, (array, *args), kwargs)

    return call


def _operator_rule(name: str, ufunc: np.ufunc, template: str) -> Rule:
    rule = HANDLERS[ufunc]
    assert isinstance(rule, Rule)
    return rule.computed_by(getattr(operator, name), template)


def _install_operators() -> None:
    for name, (ufunc, symbol) in _ARITHMETIC.items():
        rule = _RULES[name] = _operator_rule(name, ufunc, f"{{0}} {symbol} {{1}}")
        general = _general(ufunc, rule)
        _install_binary(name, general)
        setattr(Direct, f"__{name}__", direct := arithmetic(name, general))
        setattr(Direct, f"__r{name}__", _reflected(direct))
    for name, ufunc in _WITHOUT_DERIVATIVE.items():
        _install_binary(name, _discrete(name, ufunc))
    for name, ufunc in _COMPARISONS.items():
        setattr(Traced, f"__{name}__", _discrete(name, ufunc))
    for name, (ufunc, template) in _UNARY.items():
        rule = _operator_rule(name, ufunc, template)
        setattr(Traced, f"__{name}__", _unary(ufunc, rule))
        setattr(Direct, f"__{name}__", _direct_unary(rule))


def _install_binary(name: str, general: Function) -> None:
    setattr(Traced, f"__{name}__", general)
    setattr(Traced, f"__r{name}__", _reflected(general))
    setattr(Traced, f"__i{name}__", _in_place(name))


def attach(cls: type) -> Callable[[type], type]:
    """Copies the members of the decorated class onto `cls`."""

    def copy_members(members: type) -> type:
        for name, member in vars(members).items():
            if callable(member) or isinstance(member, property):
                setattr(cls, name, member)
        return members

    return copy_members


def apply_ufunc(self: Traced, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: Any) -> Any:
    if kwargs or method != "__call__":
        return dispatch.call(ufunc, inputs, kwargs, method)
    rule = HANDLERS.get(ufunc)
    if isinstance(rule, Rule) and ufunc not in registry.overridden_numpy:
        if len(inputs) == 1 and type(self) is Direct and ufunc.nout == 1:
            x = self.value
            return self.tape.record(rule, (self.node,), (x,), ufunc(x))
        if len(inputs) == 2 and isinstance(inputs[0], _OPERANDS) and isinstance(inputs[1], _OPERANDS):
            return rule(operand(inputs[0]), operand(inputs[1]))
    if any(isinstance(each, Symbolic) for each in inputs):
        return NotImplemented
    return dispatch.call(ufunc, inputs, kwargs)


class _NotASequence(TypeError, AttributeError):
    """What both `len(number)` and `hasattr(number, "__len__")` expect."""


def _unless_number(method: Function) -> property:
    def bind(self: Traced) -> Function:
        if type(raw(self)) is not np.ndarray:
            raise _NotASequence(f"a {type(raw(self)).__name__} has no length")
        return MethodType(method, self)

    return property(bind)


@attach(Traced)
class _Hooks:
    __array_ufunc__ = apply_ufunc

    def __array_function__(self: Any, function: Function, types: Any, args: Any, kwargs: Any) -> Any:
        if len(types) > 1 and any(issubclass(each, Symbolic) for each in types):
            return NotImplemented
        return dispatch.call(function, args, dict(kwargs))

    __getitem__ = indexing.read

    def __setitem__(self: Any, index: object, values: object) -> None:
        indexing.write(self, index, 0 if isinstance(values, Symbolic) and not values else operand(values))

    @_unless_number
    def __len__(self: Traced) -> int:
        return len(raw(self))

    def __iter__(self: Any) -> Iterator[Any]:
        # If a number only lacked this method, Python would go on to iterate by `__getitem__`.
        iter(raw(self))
        return map(self.__getitem__, range(len(self)))

    def __contains__(self: Any, item: object) -> bool:
        return bool(np.any(self == item))

    def __invert__(self: Any) -> Array:
        return np.invert(self)

    def __divmod__(self: Any, other: object) -> Any:
        return self // other, self % other

    def __rdivmod__(self: Any, other: object) -> Any:
        return other // self, other % self


@attach(Direct)
class _DirectHooks:
    def __getitem__(self: Any, index: Any) -> Array:
        x, kind = self.value, type(index)
        if context.promise is None:
            # The indices that never give a view.
            if kind is int and x.ndim == 1:
                return self.tape.record(READ, (self.node, None, None), (x, index, True), x[index])
            if kind is np.ndarray and index.ndim and type(x) is kind:
                arguments = (x, index.copy(), index.dtype.kind == "b")
                return self.tape.record(READ, (self.node, None, None), arguments, gathered(x, index))
        return indexing.read(self, index)


_install_operators()
