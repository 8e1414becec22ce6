"""Whether a test may be waiting for the error that one of its calls is about to raise.

It goes by source, since which code has a handler in its bytecode differs between versions of Python.
"""

import ast
import functools
import inspect
import linecache
import traceback

import pytest


def may_catch(test: pytest.Item) -> bool:
    """Any `with` block may, as that of `pytest.raises` does. So may whatever cannot be read."""
    function = getattr(test, "function", None)
    own = getattr(function and inspect.unwrap(function), "__code__", None)
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        guarded = _guarded_lines("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)))
        if guarded is None or line in guarded:
            return True
        if frame.f_code is own:
            return False
    return True  # the call is a fixture's, or another thread's


@functools.lru_cache(maxsize=32)
def _guarded_lines(source: str) -> set[int] | None:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # the file has been edited since it was loaded
        return None
    blocks = (
        node.body
        for node in ast.walk(tree)
        if isinstance(node, ast.With | ast.AsyncWith)
        or (isinstance(node, ast.Try | ast.TryStar) and node.handlers)
    )
    lines = {line for body in blocks for line in range(body[0].lineno, (body[-1].end_lineno or 0) + 1)}
    return lines if source else None
