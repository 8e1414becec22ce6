"""Spellings of an edit that say the same here, and may also hold with more axes or without symmetry."""

import ast
import itertools
from collections.abc import Iterator
from typing import Any

from adcheck.explaining.mending import syntax
from adcheck.explaining.mending.functions import Candidate, Change

_MOST_SPELLINGS, _MOST_CHANGES = 48, 3
_SIZES = ("a.size", "a.numel()", "a.shape[-1]", "a.shape[-2]")
Way = tuple[tuple[str, int | None], ...]  # to a node: each field, with the position in it if it is a list


def _synonyms(node: Any, parent: Any) -> list[ast.expr]:
    is_argument = isinstance(parent, ast.Call) and node in parent.args
    if isinstance(node, ast.Call) and syntax.key(node.func) == "len" and node.args:
        return [syntax.expression(each, a=node.args[0]) for each in _SIZES]
    if isinstance(node, ast.Subscript) and getattr(node.value, "attr", "") == "shape":
        return [syntax.expression(each, a=node.value.value) for each in _SIZES]  # type: ignore[attr-defined]
    if isinstance(node, ast.Subscript) and syntax.key(node).endswith(":, None]"):
        return [syntax.expression("a[..., None]", a=node.value)]
    if isinstance(node, ast.Constant) and type(node.value) is int:
        return [syntax.literal(-1), syntax.literal(-2)] * (is_argument or isinstance(parent, ast.keyword))
    is_an_operand = is_argument or syntax.is_operation(parent, ast.MatMult)
    flips = [syntax.flipped(node)] if isinstance(node, ast.Name | ast.Attribute) and is_an_operand else []
    return [*flips, syntax.changed(node, attr="mT")] if getattr(node, "attr", "") == "T" else flips


def _places(node: Any, parent: Any, way: Way = ()) -> Iterator[tuple[Way, list[ast.expr]]]:
    """By the way to it, since one node may stand in two places."""
    if synonyms := _synonyms(node, parent):
        yield way, synonyms
        return
    for field, value in ast.iter_fields(node):
        for at, child in enumerate(value) if isinstance(value, list) else [(None, value)]:
            if isinstance(child, ast.AST):
                yield from _places(child, node, (*way, (field, at)))


def _put(node: Any, way: Way, new: ast.expr) -> Any:
    if not way:
        return new
    (field, at), value = way[0], getattr(node, way[0][0])
    if at is None:
        return syntax.changed(node, **{field: _put(value, way[1:], new)})
    return syntax.changed(node, **{field: [*value[:at], _put(value[at], way[1:], new), *value[at + 1 :]]})


def generalised(edit: Candidate) -> Iterator[Candidate]:
    """The fewest changes first. Empty unless the edit itself brings in a size, an axis or an operand."""
    (function, old, new), *others = edit.changes
    whole = getattr(function.statement_of(old), "value", None)
    if whole is None or any(each.old in ast.walk(whole) for each in others):
        return
    if not any(each is old for each in ast.walk(whole)):
        return
    edited = syntax.substituted(whole, old, new)
    before, after = (
        sorted(syntax.key(each[0]) for _, each in _places(tree, None)) for tree in (whole, edited)
    )
    if before == after:
        return
    places = list(_places(edited, function.parents[whole]))
    choices = (
        zip((way for way, _ in chosen), synonyms, strict=True)
        for count in range(1, _MOST_CHANGES + 1)
        for chosen in itertools.combinations(places, count)
        for synonyms in itertools.product(*(each for _, each in chosen))
    )
    for choice in itertools.islice(choices, _MOST_SPELLINGS):
        tree = edited
        for way, synonym in choice:
            tree = _put(tree, way, synonym)
        yield Candidate(edit.cost, (Change(function, whole, tree), *others))
