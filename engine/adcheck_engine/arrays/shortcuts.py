"""The short ways from an operation on `Direct` values to its node. Most of a trace is spent here.

Each takes the common operands, and leaves all others to the general way.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from ..core import indexing, registry
from ..core.aliases import Array, Function
from ..core.constants import CONSTANTS
from ..core.context import context
from ..core.indexing import READ, READ_COPY, gathered
from ..core.indices import is_simple
from ..core.records import Direct, Rule, Tape, Traced, peek
from ..core.views import Exclusive, as_view
from ..rules.elementwise import WHERE
from ..rules.shapes import CONCATENATE, TRANSPOSE
from ..rules.table import HANDLERS
from . import dispatch

SCALARS = frozenset({float, int, np.float64, np.float32})


def binary(rule: Rule, otherwise: Function) -> Function:
    compute, copies = rule.compute, rule.reads_constants
    subtracts = compute in (operator.sub, np.subtract)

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
            if other in SCALARS:
                return tape.record(rule, (left.node, None), (a, right), compute(a, right))
            if (b := constant_operand(right, left)) is not None:
                return tape.record(rule, (left.node, None), (a, b), compute(a, b))
        elif other is Direct:
            a, b = left if kind in SCALARS else constant_operand(left, right), right.value
            if a is not None:
                return right.tape.record(rule, (None, right.node), (a, b), compute(a, b))
        elif kind in SCALARS and other in SCALARS:
            return compute(left, right)
        return otherwise(left, right)

    return apply


def unary(rule: Rule) -> Function:
    compute = rule.compute

    def apply(self: Direct) -> Any:
        x = self.value
        return self.tape.record(rule, (self.node,), (x,), compute(x))

    return apply


def for_ufunc(ufunc: np.ufunc) -> Function | None:
    """What takes just the ufunc's inputs, of which one is `Direct`."""
    rule = HANDLERS.get(ufunc)
    if not isinstance(rule, Rule) or ufunc.nout != 1 or ufunc.nin > 2:
        return None
    return unary(rule) if ufunc.nin == 1 else binary(rule, lambda *inputs: dispatch.call(ufunc, inputs, {}))


def call(function: Function, moving: Direct, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function that is no ufunc, and that has `moving` among its arguments."""
    handler = HANDLERS.get(function)
    has_out = "out" in kwargs if len(args) < 3 else dispatch.is_given_out(function, args, kwargs)
    if handler is None or has_out or context.observer or moving.tape.is_closed or registry.overridden_numpy:
        return dispatch.call(function, args, kwargs)
    return dispatch.call_handler(function, handler, args, kwargs)


def _on_one_tape(values: Sequence[Any]) -> Tape | None:
    """Their tape, if all are `Direct` arrays of one open trace that nothing watches or overrides."""
    tape = values[0].tape if values and type(values[0]) is Direct else None
    for each in values:
        if type(each) is not Direct or each.tape is not tape or type(each.value) is not ndarray:
            return None
    return tape if type(tape) is Tape and not registry.overridden_numpy else None


def _concatenate(moving: Direct, /, *args: Any, **kwargs: Any) -> Array:
    parts = args[0] if len(args) == 1 and not kwargs and type(args[0]) in (list, tuple) else ()
    if (tape := _on_one_tape(parts)) is None:
        return call(np.concatenate, moving, *args, **kwargs)
    values = [part.value for part in parts]
    parents = (None, *[part.node for part in parts])
    return tape.record(CONCATENATE, parents, (0, *values), np.concatenate(values))


def _where(moving: Direct, /, *args: Any, **kwargs: Any) -> Array:
    is_mask = len(args) == 3 and not kwargs and type(args[0]) is ndarray and args[0].dtype.kind == "b"
    if not is_mask or (tape := _on_one_tape(args[1:])) is None:
        return call(np.where, moving, *args, **kwargs)
    mask, a, b = args[0].copy("K"), args[1].value, args[2].value
    return tape.record(WHERE, (None, args[1].node, args[2].node), (mask, a, b), np.where(mask, a, b))


def for_function(function: Function) -> Function:
    """`call`, for one function. Stencils are built from these two, which have ways of their own."""
    own: dict[Any, Function] = {np.concatenate: _concatenate, np.where: _where}
    return own.get(function) or functools.partial(call, function)


def item(self: Direct, index: Any) -> Array:
    x, kind, tape = self.value, type(index), self.tape
    if context.promise is not None or type(x) is not ndarray:
        return indexing.read(self, index)
    if kind is int and x.ndim == 1:
        return tape.record(READ, (self.node, None, None), (x, index, True), x[index])
    if kind is ndarray and index.ndim:
        arguments = (x, index.copy(), index.dtype.kind == "b")
        return tape.record(READ, (self.node, None, None), arguments, gathered(x, index))
    if tape.is_closed or not is_simple(index):
        return indexing.read(self, index)
    result = tape.record(READ, (self.node, None, None), (x, index, True), part := x[index])
    return as_view(result, self, operator.itemgetter(index), [index]) if type(part) is ndarray else result


def item_of_exclusive(self: Exclusive, index: Any) -> Array:
    """A read between the writes of a loop. It copies the entries, so that the next write need not."""
    x, tape = peek(self), self.tape
    if context.promise is not None or type(x) is not ndarray or tape.is_closed or not is_simple(index):
        return indexing.read(self, index)
    if type(part := x[index]) is not ndarray:
        return tape.record(READ_COPY, (self.node, None, None), (x, index, True), part)
    result = tape.record(READ_COPY, (self.node, None, None), (x, index, True), part.copy("K"))
    return as_view(result, self, operator.itemgetter(index), [index])


def transposed(self: Any) -> Array:
    x, tape = self.value, self.tape
    if type(x) is not ndarray or tape.is_closed or context.observer is not None:
        return np.transpose(self)
    return as_view(tape.record(TRANSPOSE, (self.node, None), (x, None), x.T), self, np.transpose)
