"""Functions that a library calls back, and the differentiated values that they close over."""

import contextlib
import functools
import operator
from collections.abc import Callable, Sequence
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from ..core.aliases import Function
from ..core.composites import Composite
from ..core.constants import close
from ..core.context import context, refuse, within
from ..core.errors import EscapeError, NoRuleError
from ..core.forward import ForwardSweep
from ..core.frames import user_line
from ..core.lost import refuse_if_used
from ..core.records import Tape, Traced, peek, raw, settled
from ..core.reverse import pull_back
from ..core.rule_kinds import INPUT
from ..core.values import concrete, has_derivative, substituted, traced_among
from ..core.views import is_written
from ..structures import cell_contents, map_leaves
from .side_effects import Solve


def with_leaves(replace: Callable[[Any], Any], value: Any, enclosing: tuple[int, ...] = ()) -> Any:
    """`map_leaves` that also goes into closures, methods and partials, and copies those that change."""

    def visit(leaf: Any) -> Any:
        kind = type(leaf)
        if isinstance(leaf, Composite):
            return leaf.mapped(replace)
        if kind not in (FunctionType, MethodType, functools.partial):
            return replace(leaf)
        if id(leaf) in enclosing:
            return leaf
        old = _held_by(leaf)
        new = [with_leaves(replace, each, (*enclosing, id(leaf))) for each in old]
        return _holding(leaf, old, new) if any(map(operator.is_not, old, new)) else leaf

    return map_leaves(visit, value)


def _held_by(function: Any) -> list[Any]:
    if type(function) is MethodType:
        return [function.__func__, function.__self__]
    if type(function) is functools.partial:
        return [function.func, function.args, function.keywords]
    return [function.__defaults__, function.__kwdefaults__, *map(cell_contents, function.__closure__ or ())]


def _holding(function: Any, old: list[Any], new: list[Any]) -> Any:
    if type(function) is MethodType:
        return MethodType(*new)
    if type(function) is functools.partial:
        return functools.partial(new[0], *new[1], **new[2])
    # The other variables stay shared with the original.
    pairs = zip(function.__closure__ or (), old[2:], new[2:], strict=True)
    cells = tuple(cell if before is after else CellType(after) for cell, before, after in pairs)
    copy = FunctionType(function.__code__, function.__globals__, function.__name__, new[0], cells)
    copy.__kwdefaults__, copy.__dict__ = new[1], function.__dict__
    return copy


class Callback:
    """`function(*point, *extra)`, as a function of that point and of its differentiated `parameters`."""

    def __init__(self, solve: Solve, function: Function, extra: Sequence[Any]) -> None:
        self.solve, self.name, self.original = solve, solve.name, (function, tuple(extra))
        found: dict[int, Traced] = {}
        with_leaves(
            lambda leaf: found.setdefault(id(leaf), leaf) if has_derivative(leaf) else leaf, self.original
        )
        self._found = found
        self.parameters = [settled(each) for each in found.values()]

    def given(self, parameters: Sequence[Any]) -> Function:
        """The function of the point alone, with other values for the parameters."""
        if not self.solve.has_effects:
            return self._checked(parameters, *self._with(parameters))

        def afresh(*point: Any) -> Any:
            self.solve.rewind()
            return self._checked(parameters, *self._with(parameters))(*point)

        return afresh

    def _with(self, parameters: Sequence[Any]) -> Any:
        values = dict(zip(self._found, parameters, strict=True))
        return with_leaves(lambda leaf: values.get(id(leaf), leaf), self.original)

    def _checked(self, parameters: Sequence[Any], function: Function, extra: Sequence[Any]) -> Function:
        known = _tapes_of(parameters)

        def call(*point: Any) -> Any:
            result = substituted(settled, context.call(function, *point, *extra))
            if _tapes_of([result]) - known - _tapes_of(point):
                self._refuse("reads a differentiated value from a global variable or a cache", result)
            if any(map(is_written, parameters)):
                self._refuse("writes to a differentiated array outside itself", result)
            return result

        return call

    def plain(self) -> Function:
        """The function as the library is to call it, with `extra` after the point, for its own result."""
        values = [
            np.copy(each) if type(each) is np.ndarray else each for each in map(concrete, self.parameters)
        ]
        original, extra = self.original

        def as_it_is(*point: Any) -> Any:
            return substituted(concrete, context.call(original, *point, *extra))

        copy = None if self.solve.calls_originals else self.solve.copied(self._with(values))
        function = self.solve.logged(
            self._checked(values, *copy) if copy else as_it_is, lambda *point: self.given(values)(*point)
        )

        def call(*args: Any) -> Any:
            return function(*args[: len(args) - len(extra)])

        for name in ("terminal", "direction"):  # the options of an event
            if hasattr(original, name):
                setattr(call, name, getattr(original, name))
        return call

    def _refuse(self, deed: str, value: object) -> None:
        message = f"the function that is given to {self.name} at {user_line()} {deed}"
        refuse(EscapeError(f"{message}. Pass that value through `args`, and only read it."), value)


def _tapes_of(values: Sequence[Any]) -> set[Tape]:
    """The traces in which any of them has a derivative."""
    tapes = set()
    for value in traced_among(values):
        while isinstance(value, Traced):
            tapes.add(value.tape)
            value = peek(value)
    return {tape for tape in tapes if tape.differentiates}


def without_traces(value: Any) -> Any:
    """A library's options, in which callbacks too hold plain values only."""
    return with_leaves(lambda leaf: substituted(concrete, leaf) if isinstance(leaf, Traced) else leaf, value)


class Linearized:
    """One call of a function of real arrays, on a tape of its own. Its results may be traced in turn."""

    def __init__(self, function: Function, values: Sequence[Any], mode: str) -> None:
        if context.tapes and context.tapes[0].compiles:
            context.tapes[0].refuse(NoRuleError(f"SciPy calls back into Python at {user_line()}"))
        self.tape = tape = Tape(mode)
        tape.sweep = ForwardSweep(tape, {})  # for the user's forward rules
        inputs = [tape.record_any(INPUT, (), (), each) for each in values]
        self.inputs = [each.node for each in inputs]
        try:
            with contextlib.ExitStack() as stack:
                for clues in context.clues:
                    stack.enter_context(clues.in_a_callback())
                changes = {"tapes": (*context.tapes, tape), "observer": None, "memories": None}
                result = within(changes, function, *inputs)
            if tape.lost:
                refuse_if_used(tape, [result])
            self.output = result.node if isinstance(result, Traced) and result.tape is tape else None
        finally:
            tape.sweep = None
            close(tape)
        if tape.refusal is not None:
            refuse(tape.refusal)
        self.value, self.shapes = settled(result), [np.shape(raw(each)) for each in values]

    def push(self, tangents: Sequence[Any]) -> Any:
        seeds = {node: each for node, each in zip(self.inputs, tangents, strict=True) if each is not None}
        (tangent,) = ForwardSweep(self.tape, seeds).finish([self.output])
        return np.zeros(self.value.shape) if tangent is None else tangent

    def jacobian(self) -> Any:
        """A row for each entry of the result, and a column for each entry of the inputs, in order."""
        if self.tape.mode == "forward":
            return np.stack([self.push(each).reshape(-1) for each in units(self.shapes)], 1)
        rows = []
        for (seed,) in units([self.value.shape]):
            parts = pull_back(self.tape, [] if self.output is None else [(self.output, seed)], self.inputs)
            filled = (
                np.zeros(shape) if p is None else p for p, shape in zip(parts, self.shapes, strict=True)
            )
            rows.append(np.concatenate([each.reshape(-1) for each in filled]))
        return np.stack(rows)


def units(shapes: Sequence[tuple[int, ...]]) -> list[list[Any]]:
    """For each entry of some arrays, a tangent of them all that moves only that entry."""
    tangents = []
    for position, shape in enumerate(shapes):
        for index in np.ndindex(shape):
            unit = np.zeros(shape)
            unit[index] = 1
            tangents.append([unit[()] if k == position else None for k in range(len(shapes))])
    return tangents
