"""Gives `Traced` the operators and NumPy hooks of an array."""

import operator
import sys
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any

import numpy as np

from ..core import indexing, registry
from ..core.aliases import Array, Function
from ..core.constants import CONSTANTS, assignable
from ..core.context import context, note_decision
from ..core.packages import OWNERS, Owner
from ..core.records import Direct, Rule, Traced, raw
from ..core.tangents import Symbolic
from ..core.ties import EQUALITIES, note_inequality, note_ordering
from ..core.tolerances import ORDERINGS, may_be_a_tolerance
from ..core.values import has_derivative
from ..core.views import Exclusive
from ..rules.table import HANDLERS, operand
from . import dispatch, shortcuts

_LIBRARY = Owner.LIBRARY  # read once, as an enum's members are slow to look up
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


def _of_constant(operand: Any) -> Any:
    """The plain value of a number, of an array of floats or of a traced constant; otherwise None."""
    kind = type(operand)
    if kind is Traced:
        return operand.value if operand.tape is CONSTANTS else None
    return (
        operand if kind in shortcuts.SCALARS or (kind is np.ndarray and operand.dtype.kind == "f") else None
    )


def _general(ufunc: np.ufunc, rule: Rule) -> Function:
    def apply(left: Any, right: Any) -> Any:
        if not (isinstance(left, _OPERANDS) and isinstance(right, _OPERANDS)):
            return NotImplemented
        if (a := _of_constant(left)) is not None and (b := _of_constant(right)) is not None:
            return assignable(rule.compute(a, b))
        if ufunc is np.subtract and context.memories and has_derivative(left) != has_derivative(right):
            context.memories.note_difference(*((left, right) if has_derivative(left) else (right, left)))
        return (
            ufunc(left, right) if ufunc in registry.overridden_numpy else rule(operand(left), operand(right))
        )

    return apply


def _discrete(name: str, ufunc: np.ufunc) -> Function:
    # Not the ufunc: Python floats compare to Python's booleans, which add up as integers.
    compute = getattr(operator, f"__{name}__")
    is_equality, is_ordering = ufunc in EQUALITIES, ufunc in ORDERINGS

    def apply(left: Any, right: Any) -> Any:
        is_common = type(left) is Direct and type(right) in shortcuts.SCALARS and type(left.value) in _PLAIN
        if not (is_common or (isinstance(left, _OPERANDS) and isinstance(right, _OPERANDS))):
            return NotImplemented
        if ufunc in registry.overridden_numpy:
            return ufunc(left, right)
        frame = sys._getframe(1)
        if is_equality and is_common and context.observer is context.memories is None:
            if np.count_nonzero(left.value == right):
                note_decision(ufunc, (left, right))
            elif OWNERS[frame.f_globals.get("__name__")] is Owner.USER:
                for clues in context.clues:
                    note_inequality(clues, frame)
        elif (
            is_equality
            or context.observer is not None
            or context.memories is not None
            or (type(right) is not int and may_be_a_tolerance(raw(right), isinstance(right, Traced)))
            or OWNERS[frame.f_globals.get("__name__")] is _LIBRARY
        ):
            note_decision(ufunc, (left, right))
        elif is_ordering and (is_common or has_derivative(left) or has_derivative(right)):
            value, bound = (left, right) if is_common or has_derivative(left) else (right, left)
            for clues in context.clues:
                note_ordering(clues, frame, raw(value), raw(bound))
        if is_common and name in _COMPARISONS:
            return assignable(compute(left.value, right))
        return dispatch.call_discrete(compute, (left, right), {})

    return apply


def arithmetic(name: str, otherwise: Function) -> Function:
    """An operator that takes the short way where it can, and is `otherwise` where not."""
    return shortcuts.binary(_RULES[name], otherwise)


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
        setattr(Direct, f"__{name}__", shortcuts.unary(rule))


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
    __getitem__ = shortcuts.item
    T = property(shortcuts.transposed)

    def __array_function__(self: Any, function: Function, types: Any, args: Any, kwargs: Any) -> Any:
        if len(types) > 1 and any(issubclass(each, Symbolic) for each in types):
            return NotImplemented
        return shortcuts.call(function, self, *args, **kwargs)


@attach(Exclusive)
class _ExclusiveHooks:
    __getitem__ = shortcuts.item_of_exclusive


_install_operators()
