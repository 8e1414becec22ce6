"""The integers that say which axis is meant. They are labels, on which arithmetic fits only by chance."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from adcheck.explaining.mending import syntax
from adcheck.explaining.mending.functions import Change, Editable
from adcheck.explaining.mending.purity import full_name

KEYWORDS = ("axis", "axes", "dim", "dims")
REDUCTIONS = {"sum", "mean", "prod", "max", "min", "amax", "amin", "std", "var", "cumsum", "logsumexp"}
REDUCTIONS |= {"softmax", "flip"}
# After the array, these take only axes by position.
_TAKE_AXES = REDUCTIONS | {"log_softmax", "cumprod", "argmax", "argmin", "squeeze", "unsqueeze", "size"}
_TAKE_AXES |= {"expand_dims", "transpose", "permute", "swapaxes", "moveaxis", "movedim", "stack", "cat"}


def _axes_of(function: Editable, node: Any) -> list[ast.expr]:
    if not isinstance(node, ast.Call):
        return []
    name = full_name(function, node.func)
    takes_axes = syntax.callee_name(node) in _TAKE_AXES and not name.startswith("builtins.")
    is_method = isinstance(node.func, ast.Attribute) and not name
    placed = node.args[0 if is_method else 1 :] if takes_axes else []
    return [*placed, *(each.value for each in node.keywords if each.arg in KEYWORDS)]


def is_an_axis(function: Editable, node: ast.AST) -> bool:
    """Or a sequence of them, or a part of the expression that gives one."""
    around = (node, *function.ancestors(node))
    return any(each in _axes_of(function, function.parents.get(each)) for each in around)


def names(functions: Iterable[Editable]) -> set[str]:
    """The variables and attributes that are handed to a call as an axis."""
    handed = (each for function in functions for node in function.nodes for each in _axes_of(function, node))
    return {syntax.key(each) for each in handed if isinstance(each, ast.Name | ast.Attribute)}


def computes_with(change: Change, axes: set[str]) -> bool:
    """Whether the change makes an operand of one of the `axes`."""

    def operands(tree: ast.AST) -> Iterator[ast.AST]:
        for node in ast.walk(tree):
            if isinstance(node, ast.UnaryOp | ast.BinOp):
                parts = ast.iter_child_nodes(node)
                named = (each for each in parts if isinstance(each, ast.Name | ast.Attribute))
                yield from (each for each in named if syntax.key(each) in axes)

    before = change.function.statement_of(change.old)
    after = syntax.substituted(before, change.old, change.new)
    return len(list(operands(after))) > len(list(operands(before)))


def is_an_order(values: Sequence[Any]) -> bool:
    """Of three or more axes, which may be counted from the end."""
    count = len(values)
    is_in_range = count > 2 and all(type(each) is int and -count <= each < count for each in values)
    return is_in_range and len({each % count for each in values}) == count
