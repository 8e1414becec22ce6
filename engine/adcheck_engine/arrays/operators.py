"""Gives `Traced` the operators and NumPy hooks of an array."""

import operator
import sys
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any

import numpy as np

from ..core import indexing, registry
from ..core.aliases import Array, Function
from ..core.constants import assignable
from ..core.context import context, note_decision
from ..core.indexing import READ, gathered
from ..core.records import Direct, Rule, Traced, raw
from ..core.tangents import Symbolic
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


def _direct(rule: Rule, general: Function) -> Function:
    compute = rule.compute

    def apply(self: Direct, other: Any) -> Any:
        tape, a, kind = self.tape, self.value, type(other)
        if kind is Direct and other.tape is tape:
            b = other.value
            return tape.record(rule, (self.node, other.node), (a, b), compute(a, b))
        if kind in _SCALARS:
            return tape.record(rule, (self.node, None), (a, other), compute(a, other))
        if kind is np.ndarray and other.dtype.kind == "f" and not tape.is_closed:
            b = tape.snapshot(other) if rule.reads_constants else other
            return tape.record(rule, (self.node, None), (a, b), compute(a, b))
        return general(self, other)

    return apply


def _direct_reflected(rule: Rule, general: Function) -> Function:
    compute = rule.compute

    def apply(self: Direct, other: Any) -> Any:
        if type(other) in _SCALARS:
            b = self.value
            return self.tape.record(rule, (None, self.node), (other, b), compute(other, b))
        return general(other, self)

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


def _operator_rule(name: str, ufunc: np.ufunc, template: str) -> Rule:
    rule = HANDLERS[ufunc]
    assert isinstance(rule, Rule)
    return rule.computed_by(getattr(operator, name), template)


def _install_operators() -> None:
    for name, (ufunc, symbol) in _ARITHMETIC.items():
        rule = _operator_rule(name, ufunc, f"{{0}} {symbol} {{1}}")
        general = _general(ufunc, rule)
        _install_binary(name, general)
        setattr(Direct, f"__{name}__", _direct(rule, general))
        setattr(Direct, f"__r{name}__", _direct_reflected(rule, general))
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
        if type(inputs[0]) is np.ndarray and kwargs.get("out", (None,))[0] is inputs[0]:
            references = sys.getrefcount(inputs[0])
            if inputs[0].base is None and dispatch.is_augmented_assignment_to_sole_reference(references):
                target = assignable(inputs[0])
                inputs, kwargs = (target, *inputs[1:]), {"out": (target,)}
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
            raise _NotASequence(f"a {type(raw(self)).__name__} has no length, and cannot be iterated over")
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

    @_unless_number
    def __iter__(self: Any) -> Iterator[Any]:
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
