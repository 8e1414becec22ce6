"""What the source says of the statement that a test stands in. Without source, it says nothing."""

import ast
import functools
import re
from collections.abc import Iterator

from .frames import Site

_GUARD = r"\s*(assert\b|if .*:\s+raise \w+Error\b)"


def _lines(file: str) -> list[str]:
    import linecache  # start-up does not pay for it

    return linecache.getlines(file)


def is_a_guard(site: Site) -> bool:
    """Whether the test can only raise an error, and so skips nothing."""
    if site.function.endswith("<lambda>"):  # the statement around it is not its own
        return False
    return re.match(_GUARD, "".join(_lines(site.file)[site.line - 1 : site.line + 1])) is not None


def _exits(node: ast.AST, is_in_a_loop: bool) -> Iterator[ast.expr]:
    if isinstance(node, ast.While):
        yield node.test
    elif is_in_a_loop and isinstance(node, ast.If):
        if any(isinstance(each, ast.Break | ast.Return) for each in (*node.body, *node.orelse)):
            yield node.test
    elif isinstance(node, ast.FunctionDef):
        is_in_a_loop = False
    for child in ast.iter_child_nodes(node):
        yield from _exits(child, is_in_a_loop or isinstance(node, ast.While | ast.For))


@functools.lru_cache(maxsize=32)
def _lines_of_exits(source: str) -> set[int]:
    try:
        tests = list(_exits(ast.parse(source), False))
    except SyntaxError:  # as in a notebook's cell with magics
        return set()
    return {line for test in tests for line in range(test.lineno, (test.end_lineno or 0) + 1)}


def ends_a_loop(site: Site) -> bool:
    return site.line in _lines_of_exits("".join(_lines(site.file)))
