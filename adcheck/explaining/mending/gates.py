"""The tests of numbers that pick a branch, and which of their sides a run takes.

A test is a comparison, a call such as `isnan`, or the one that is hidden in `maximum` or `clip`.
"""

import ast
import contextlib
import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from adcheck.explaining.arrays import to_numpy
from adcheck.explaining.mending import syntax
from adcheck.explaining.mending.functions import Change, Editable, tap_call
from adcheck.explaining.mending.purity import full_name
from adcheck.explaining.mending.sandbox import Sandbox

_ORDERS = {ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Lt: operator.lt, ast.LtE: operator.le}
_TESTS = _ORDERS | {ast.Eq: operator.eq, ast.NotEq: operator.ne}
_PREDICATES = ("isnan", "isfinite", "isinf")
# For each bound that follows the value, the test under which it takes the value's place.
_BOUNDS: dict[str, tuple[type[ast.cmpop], ...]] = {
    **dict.fromkeys(("maximum", "fmax", "max", "clamp_min"), (ast.Lt,)),
    **dict.fromkeys(("minimum", "fmin", "min", "clamp_max"), (ast.Gt,)),
    **dict.fromkeys(("clip", "clamp"), (ast.Lt, ast.Gt)),
}
_NAMED_BOUNDS = {"min": ast.Lt, "a_min": ast.Lt, "max": ast.Gt, "a_max": ast.Gt}


class Gate(NamedTuple):
    function: Editable
    node: ast.expr
    operands: tuple[ast.expr, ...]
    test: Callable[..., Any]
    text: str

    @property
    def is_ordered(self) -> bool:
        return self.test in _ORDERS.values()


class Side(NamedTuple):
    gate: Gate
    outcome: bool

    def __str__(self) -> str:
        return f"`{self.gate.text}` {str(self.outcome).lower()}"


def _compared(function: Editable, node: ast.expr, left: ast.expr, kind: Any, right: ast.expr) -> Gate:
    sides = (syntax.name(function.text_of(each) or syntax.key(each)) for each in (left, right))
    text = " ".join(syntax.key(ast.Compare(next(sides), [kind()], [*sides])).split())
    return Gate(function, node, (left, right), _TESTS[kind], text)


def _gates_at(function: Editable, node: ast.AST) -> Iterator[Gate]:
    if isinstance(node, ast.Compare):
        pairs = itertools.pairwise((node.left, *node.comparators))
        for (left, right), kind in zip(pairs, map(type, node.ops), strict=True):
            if kind in _TESTS:
                yield _compared(function, node, left, kind, right)
    if not isinstance(node, ast.Call) or any(isinstance(each, ast.Starred) for each in node.args):
        return
    name, operands = syntax.callee_name(node), node.args
    if isinstance(node.func, ast.Attribute):
        if name in ("max", "min"):  # a reduction, whose second argument is an axis
            return
        operands = operands if full_name(function, node.func) else [node.func.value, *operands]
    if name in _PREDICATES and operands:
        yield Gate(function, node, (operands[0],), getattr(np, name), syntax.key(node))
    elif name == "relu" and operands:
        yield Gate(function, node, (operands[0],), lambda a: a > 0, f"{syntax.key(operands[0])} > 0")
    elif name in _BOUNDS and operands:
        named = [(_NAMED_BOUNDS[each.arg], each.value) for each in node.keywords if each.arg in _NAMED_BOUNDS]
        for order, bound in (*zip(_BOUNDS[name], operands[1:], strict=False), *named):
            yield _compared(function, node, operands[0], order, bound)


def _only_refuses(function: Editable, node: ast.AST) -> bool:
    statement = function.statement_of(node)
    is_a_check = isinstance(statement, ast.If) and isinstance(statement.body[-1], ast.Raise)
    return is_a_check or isinstance(statement, ast.Assert)


def tapped(function: Editable, node: Any) -> Change:
    """Its value goes through the action that the `Tap` has under the node's identity."""
    return Change(function, node, tap_call("see", ast.Constant(id(node)), node))


class Gates:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.gates = [
            gate
            for function in sandbox.functions
            for node in function.nodes
            for gate in _gates_at(function, node)
            if not _only_refuses(function, node)
        ]
        self.met: dict[Gate, list[np.ndarray]] = {}  # the first operands of each that has run
        operands = {each for gate in self.gates for each in gate.operands}
        self._taps = [
            tapped(each, node) for each in sandbox.functions for node in each.nodes if node in operands
        ]
        self._codes = sandbox.compiled(self._taps) or {}

    def taken(self, work: Callable[[], object], is_sealed: bool = False) -> set[Side]:
        sides: set[Side] = set()
        latest: dict[ast.AST, np.ndarray | None] = {}

        def note(node: ast.AST, value: Any) -> Any:
            latest[node] = to_numpy(value)
            for gate in (each for each in self.gates if each.operands[-1] is node):
                values: list[Any] = [latest.get(each) for each in gate.operands]
                if all(each is not None for each in values) and _is_of_data(gate, values):
                    with contextlib.suppress(ValueError, TypeError):
                        sides.update(Side(gate, bool(each)) for each in np.unique(gate.test(*values)))
                        self.met.setdefault(gate, values)
            return value

        self.sandbox.tap.actions = {id(each.old): functools.partial(note, each.old) for each in self._taps}
        return sides if self.sandbox.run(work, self._codes, is_sealed=is_sealed) is not None else set()


def _is_of_data(gate: Gate, values: list[np.ndarray]) -> bool:
    """And not of a count, a size or one special number."""
    is_an_array = any(each.size > 1 for each in values)
    return is_an_array or (gate.is_ordered and any(each.dtype.kind == "f" for each in values))
