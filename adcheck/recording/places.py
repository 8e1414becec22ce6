"""Source lines for a blame."""

import linecache
import textwrap
from collections.abc import Iterable, Sequence
from types import CodeType
from typing import Any

from adcheck.results import Blame
from adcheck.tracebacks import shown_path, user_frames
from adcheck_engine.extend import Site, installed_path

_MOST_LINES = 9


def _last_line(code: CodeType) -> int:
    own = (end or 0 for _, end, _, _ in code.co_positions())
    return max(
        [
            code.co_firstlineno,
            *own,
            *(_last_line(each) for each in code.co_consts if isinstance(each, CodeType)),
        ]
    )


def code_of(function: Any) -> CodeType | None:
    seen = 0
    while seen < 20 and (inner := getattr(function, "__wrapped__", None) or getattr(function, "func", None)):
        function, seen = inner, seen + 1
    return getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)


def at_definition(function: Any, stack: Sequence[Site], **fields: Any) -> Blame | None:
    """None for a function that has no Python source."""
    code = code_of(function)
    if code is None:
        return None
    file, first, last = code.co_filename, code.co_firstlineno, _last_line(code)
    if code.co_name != "<lambda>":
        lines = range(first, last + 1)
        first = next((at for at in lines if f"def {code.co_name}" in linecache.getline(file, at)), first)
    text = "".join(linecache.getline(file, at) for at in range(first, min(last + 1, first + _MOST_LINES)))
    source = textwrap.dedent(text).rstrip().splitlines() + ["..."] * (last >= first + _MOST_LINES)
    return Blame(file=shown_path(file), line=first, source=source, call=user_frames(stack), **fields)


def at_call(stack: Sequence[Site], **fields: Any) -> Blame | None:
    """None for a step that no line of the user's led to."""
    frames = user_frames(stack)
    own = [frame for frame in frames if not installed_path(frame.file)] or frames
    if not own:
        return None
    return Blame(file=own[-1].file, line=own[-1].line, call=frames, **fields)


def first_of(candidates: Iterable[Blame | None]) -> Blame | None:
    """The first, with the next few named in it."""
    distinct = list({(each.name, each.file, each.line): each for each in candidates if each}.values())
    if not distinct:
        return None
    distinct[0].others = [f"{each.name} at {each.file}:{each.line}" for each in distinct[1:4]]
    return distinct[0]
