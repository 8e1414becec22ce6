"""The tests that pick a branch by a string, such as `ctx.reduction == "mean"`."""

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from adcheck.explaining.mending.functions import Editable


def tests_of(function: Editable) -> Iterator[tuple[ast.expr, list[str | None]]]:
    """Each expression that is compared with strings or None, and those."""
    for node in function.nodes:
        others: list[Any]
        if isinstance(node, ast.Compare):
            tested, others = node.left, getattr(node.comparators[0], "elts", node.comparators[:1])
        elif isinstance(node, ast.Match):
            patterns = (each for case in node.cases for each in ast.walk(case.pattern))
            tested, others = (
                node.subject,
                [each.value for each in patterns if isinstance(each, ast.MatchValue)],
            )
        else:
            continue
        constants = (each.value for each in others if isinstance(each, ast.Constant))
        if modes := [each for each in constants if isinstance(each, str | None)]:
            yield tested, modes


def by_name(functions: Sequence[Editable]) -> dict[str, list[Any]]:
    """For each variable or attribute, what it is compared with. An empty string takes the `else`."""
    found: dict[str, list[Any]] = {}
    for tested, modes in (each for function in functions for each in tests_of(function)):
        found.setdefault(name_of(tested), []).extend(each for mode in modes for each in (mode, mode and ""))
    return {name: list(dict.fromkeys(modes)) for name, modes in found.items()}


def asks_for_none(node: ast.AST) -> bool:
    return isinstance(node, ast.Compare) and getattr(node.comparators[0], "value", ...) is None


def name_of(tested: ast.expr) -> str:
    return tested.attr if isinstance(tested, ast.Attribute) else ast.unparse(tested)
