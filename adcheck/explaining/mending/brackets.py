"""A formula with one pair of brackets added, removed or moved."""

import ast
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from adcheck.explaining.mending import syntax
from adcheck.explaining.mending.functions import Editable

_LEVELS: dict[type, int] = {ast.Add: 0, ast.Sub: 0, ast.Mult: 1, ast.Div: 1, ast.MatMult: 1, ast.Pow: 2}
_MOST_OPERANDS, _MOST_ARGUMENTS = 14, 2

# Operands and operators in turn, as they are read. A bracketed part is one operand.
Row = list[Any]


def _level(node: Any) -> int:
    return _LEVELS.get(type(node.op), 3) if isinstance(node, ast.BinOp) else 3


def _needs_brackets(child: Any, parent: Any) -> bool:
    is_against_the_grain = (child is parent.left) == isinstance(parent.op, ast.Pow)
    return _level(child) < _level(parent) + is_against_the_grain


def is_bracketed(function: Editable, node: ast.BinOp) -> bool:
    return _needs_brackets(node, function.parents[node])


def _row(node: Any, known: dict[tuple[int, ...], ast.expr]) -> Row:
    if _level(node) == 3:
        return [node]
    known[id(node.left), id(node.op), id(node.right)] = node
    left, right = (
        [each] if _needs_brackets(each, node) else _row(each, known) for each in (node.left, node.right)
    )
    return [*left, node.op, *right]


def _tree(row: Row, known: dict[tuple[int, ...], ast.expr]) -> Any:
    """A part that comes out as it was is the old node, and so keeps its spelling."""
    if len(row) == 1:
        return row[0]
    places = range(1, len(row), 2)
    lowest = min(_LEVELS[type(row[at])] for at in places)
    splits = [at for at in places if _LEVELS[type(row[at])] == lowest]
    at = splits[0] if lowest == _LEVELS[ast.Pow] else splits[-1]
    left, right = _tree(row[:at], known), _tree(row[at + 1 :], known)
    return known.get((id(left), id(row[at]), id(right))) or ast.BinOp(left, row[at], right)


def _grouped(row: Row, known: dict[tuple[int, ...], ast.expr]) -> Iterator[Any]:
    for start, stop in itertools.combinations(range(0, len(row), 2), 2):
        part = row[start : stop + 1]
        if len(row) < 2 * _MOST_OPERANDS and _changes_the_value(row, start, stop):
            yield _tree([*row[:start], _tree(part, known), *row[stop + 1 :]], known)
        if start == 0 and syntax.is_minus(part[0]) and len(row) < 2 * _MOST_OPERANDS:
            inner = _tree([part[0].operand, *part[1:]], known)
            if _level(inner) == 0:
                yield _tree([ast.UnaryOp(ast.USub(), inner), *row[stop + 1 :]], known)


def _changes_the_value(row: Row, start: int, stop: int) -> bool:
    inside = min(_LEVELS[type(each)] for each in row[start + 1 : stop : 2])
    before, after = row[start - 1] if start else None, row[stop + 1] if stop + 1 < len(row) else None
    if any(_LEVELS.get(type(each), -1) > inside for each in (before, after)):
        return True
    return (
        _LEVELS.get(type(before)) == inside
        and not isinstance(before, ast.Add)
        and (
            not isinstance(before, ast.Mult) or any(isinstance(each, ast.MatMult) for each in row[start:stop])
        )
    )


def regrouped(node: ast.BinOp) -> Iterator[tuple[ast.AST, float]]:
    known: dict[tuple[int, ...], ast.expr] = {}
    row = _row(node, known)
    yield from ((each, 0.9) for each in _grouped(row, known))
    for at in range(0, len(row), 2):
        is_negated = syntax.is_minus(row[at])
        inner = _row(row[at].operand if is_negated else row[at], known)
        if len(inner) > 1:
            inner[0] = ast.UnaryOp(ast.USub(), inner[0]) if is_negated else inner[0]
            opened = [*row[:at], *inner, *row[at + 1 :]]
            yield _tree(opened, known), 0.9
            yield from ((each, 1.6) for each in _grouped(opened, known))


def moved_into_a_call(
    node: ast.BinOp, side: str, operands: Sequence[ast.expr]
) -> Iterator[tuple[ast.AST, float]]:
    """`f(a) * b` as `f(a * b)`, and `a * b.dot(c)` as `(a * b).dot(c)`."""
    for rank, operand in enumerate(operands[:_MOST_ARGUMENTS]):
        inner = syntax.changed(node, **{side: operand})
        yield syntax.substituted(getattr(node, side), operand, inner), 1.1 + rank / 10


def moved_out_of_a_call(call: ast.Call, operands: Sequence[ast.expr]) -> Iterator[tuple[ast.AST, float]]:
    """`f(a * b)` as `f(a) * b` and as `a * f(b)`."""
    for rank, operand in enumerate(operands[:_MOST_ARGUMENTS]):
        for side in ("left", "right") if isinstance(operand, ast.BinOp) else ():
            inner = syntax.substituted(call, operand, getattr(operand, side))
            yield syntax.changed(operand, **{side: inner}), 1.1 + rank / 10
