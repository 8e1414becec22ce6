"""The code beside an edit that no trial ran, and that so cannot vouch for it.

`gates` follows the tests of numbers. These are the tests of an option's kind, and the loops.
"""

import ast
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from adcheck.explaining.mending import modes, syntax
from adcheck.explaining.mending.functions import Editable
from adcheck.explaining.mending.gates import tapped
from adcheck.explaining.mending.sandbox import Sandbox
from adcheck.explaining.mending.variations import Variation

Way = tuple[ast.expr, bool | None]  # a test and its outcome, or what a loop goes over and None


def unrun(
    sandbox: Sandbox,
    functions: Iterable[Editable],
    variations: Iterable[Variation],
    claim: Callable[[Variation], object],
) -> list[str]:
    """What would run it."""
    ways = {way: function for function in functions for node in function.nodes for way in _ways(node)}
    nodes = {node: function for (node, _), function in ways.items()}
    codes = sandbox.compiled([tapped(function, node) for node, function in nodes.items()]) or {}
    met: set[ast.expr] = set()
    taken: set[Way] = set()

    def counted(node: ast.expr, items: Any) -> Iterator[Any]:
        for at, item in enumerate(items):
            taken.update([(node, None)] * (at == 1))
            yield item

    def note(node: ast.expr, value: Any) -> Any:
        met.add(node)
        if (node, None) in ways:
            return counted(node, value)
        taken.add((node, bool(value)))
        return value

    for variation in variations:
        if ways.keys() <= taken:
            break
        sandbox.tap.actions = {id(each): functools.partial(note, each) for each in nodes}
        sandbox.run(functools.partial(claim, variation), codes, is_sealed=variation.is_switched)
    return [
        f"more items in `{syntax.key(node)}`"
        if outcome is None
        else f"`{syntax.key(node)}` {str(outcome).lower()}"
        for node, outcome in ways
        if node in met and (node, outcome) not in taken
    ]


def _ways(node: ast.AST) -> Iterator[Way]:
    """Those that lead to arithmetic."""
    if isinstance(node, ast.For | ast.comprehension):
        yield node.iter, None
    elif isinstance(node, ast.If | ast.IfExp) and any(map(_asks_for_a_kind, ast.walk(node.test))):
        for outcome, arm in ((True, node.body), (False, node.orelse)):
            parts = arm if isinstance(arm, list) else [arm]
            inside = (each for part in parts if not isinstance(part, ast.Raise) for each in ast.walk(part))
            if any(isinstance(each, ast.BinOp | ast.AugAssign) for each in inside):
                yield node.test, outcome


def _asks_for_a_kind(node: ast.AST) -> bool:
    return modes.asks_for_none(node) or syntax.callee_name(node) in ("isinstance", "isscalar")
