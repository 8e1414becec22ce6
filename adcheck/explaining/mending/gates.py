"""The tests of numbers that pick a branch, and which of their sides a run takes.

A test is a comparison, a call such as `isnan`, or the one that is hidden in `maximum`, `clip` or `abs`.
"""

import ast
import contextlib
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from adcheck.explaining.arrays import to_numpy
from adcheck.explaining.mending import syntax
from adcheck.explaining.mending.functions import Candidate, Change, Editable, tap_call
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
_is_positive, _is_negative = SIGNS = [functools.partial(each, 0) for each in (operator.lt, operator.gt)]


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
    sides = (syntax.name(getattr(each, "spelling", "") or syntax.key(each)) for each in (left, right))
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
        yield Gate(function, node, (operands[0],), _is_positive, f"{syntax.key(operands[0])} > 0")
    elif name in ("abs", "absolute", "fabs", "sign") and operands:
        yield Gate(function, node, (operands[0],), _is_negative, f"{syntax.key(operands[0])} < 0")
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


def _with_taps(node: Any, operands: Set[ast.expr]) -> Any:
    if isinstance(node, list):
        return [_with_taps(each, operands) for each in node]
    if not isinstance(node, ast.AST) or operands.isdisjoint(ast.walk(node)):
        return node
    new = syntax.changed(node, **{name: _with_taps(each, operands) for name, each in ast.iter_fields(node)})
    return tap_call("see", ast.Constant(id(node)), new) if node in operands else new  # type: ignore[arg-type]


def _gates_in(function: Editable, tree: ast.AST) -> list[Gate]:
    return [gate for node in ast.walk(tree) for gate in _gates_at(function, node)]


def _edited_trees(edit: Candidate) -> Iterator[Change]:
    """The edit, as changes of whole expressions."""
    trees: dict[ast.AST, Change] = {}
    for function, old, new in edit.changes:
        inside = itertools.takewhile(lambda each: not isinstance(each, ast.stmt), function.ancestors(old))
        root = old if isinstance(old, ast.stmt) else [old, *inside][-1]
        before = trees[root].new if root in trees else root
        trees[root] = Change(function, root, syntax.substituted(before, old, new))
    return iter(trees.values())


class Gates:
    """`taps` put each operand of `gates` through the `Tap`. Only those that meet `counts` are followed."""

    def __init__(
        self,
        sandbox: Sandbox,
        gates: list[Gate],
        taps: Sequence[Change],
        counts: Callable[[Gate, list[np.ndarray]], bool],
    ) -> None:
        self.sandbox, self.gates, self._counts = sandbox, gates, counts
        self.met: dict[Gate, list[np.ndarray]] = {}  # the first operands of each that has run
        self._codes = sandbox.compiled(taps) or {}

    @classmethod
    def of_source(cls, sandbox: Sandbox) -> "Gates":
        nodes = [(function, node) for function in sandbox.functions for node in function.nodes]
        gates = [gate for each in nodes for gate in _gates_at(*each) if not _only_refuses(*each)]
        operands = {each for gate in gates for each in gate.operands}
        return cls(sandbox, gates, [tapped(*each) for each in nodes if each[1] in operands], _is_of_data)

    @classmethod
    def of_edit(cls, sandbox: Sandbox, edit: Candidate) -> "Gates":
        """The comparisons that it adds or changes, and the hidden tests that no function had before."""
        gates: list[Gate] = []
        trees = list(_edited_trees(edit))
        for function, old, new in trees:
            before, after = _gates_in(function, old), _gates_in(function, new)
            kept = {syntax.key(each.node) for each in before}
            for gate in (each for each in after if syntax.key(each.node) not in kept):
                name = syntax.callee_name(gate.node)
                calls = (syntax.callee_name(node) for each in sandbox.functions for node in each.nodes)
                gates += [gate] * (isinstance(gate.node, ast.Compare) or name not in calls)
        operands = {each for gate in gates for each in gate.operands}
        taps = [each._replace(new=_with_taps(each.new, operands)) for each in trees]
        return cls(sandbox, gates, taps if gates else (), lambda _, values: _are_real(values))

    def taken(self, work: Callable[[], object], is_sealed: bool = False) -> set[Side]:
        sides: set[Side] = set()
        latest: dict[ast.AST, np.ndarray | None] = {}

        def note(node: ast.AST, value: Any) -> Any:
            latest[node] = to_numpy(value)
            for gate in (each for each in self.gates if each.operands[-1] is node):
                values: list[Any] = [latest.get(each) for each in gate.operands]
                if all(each is not None for each in values) and self._counts(gate, values):
                    with contextlib.suppress(ValueError, TypeError):
                        sides.update(Side(gate, bool(each)) for each in np.unique(gate.test(*values)))
                        self.met.setdefault(gate, values)
            return value

        operands = (each for gate in self.gates for each in gate.operands)
        self.sandbox.tap.actions = {id(each): functools.partial(note, each) for each in operands}
        return sides if self.sandbox.run(work, self._codes, is_sealed=is_sealed) is not None else set()


def _are_real(values: list[np.ndarray]) -> bool:
    return not any(map(np.iscomplexobj, values))


def _is_of_data(gate: Gate, values: list[np.ndarray]) -> bool:
    """And not of a count, a size or one special number."""
    if gate.test in SIGNS and not _are_real(values):
        return False
    is_an_array = any(each.size > 1 for each in values)
    return is_an_array or (gate.is_ordered and any(each.dtype.kind == "f" for each in values))
