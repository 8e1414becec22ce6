"""Where no edit passes: the lines that the evidence leaves, found by changing each value and rerunning."""

import ast
import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from adcheck.explaining.mending import syntax
from adcheck.explaining.mending.functions import Editable
from adcheck.explaining.mending.sandbox import OutOfTime
from adcheck.explaining.mending.sites import Bench, Site, Tapped
from adcheck.results import Frame
from adcheck.tracebacks import shown_path

# These compute nothing with a name. What is wrong with it there is wrong where it was assigned.
_COLLECTIONS = (ast.Tuple, ast.List, ast.Dict, ast.Return)


class Narrowed(NamedTuple):
    lines: list[Frame]
    proved: Frame | None = None  # by an edit of it that passes, or by the NaN that it makes


def frame_of(function: Editable, node: Any) -> Frame:
    line = node.lineno
    source = "".join(function.lines[line - 1 : line]).strip()
    return Frame(shown_path(function.code.co_filename), line, function.name_at(node), source)


def _is_a_count(site: Site) -> bool:
    return site.kind is int and (syntax.number_in(site.node) is None or isinstance(site.parent, ast.Compare))


def _feeding_only_the_wrong(tapped: Tapped) -> list[Site]:
    """The outermost expressions that move some wrong entries, and no right one."""
    wrong, found = tapped.bench.wrong, []
    within: set[ast.AST] = set()
    for site in tapped.sites:
        is_handed_on = isinstance(site.node, ast.Name) and isinstance(site.parent, _COLLECTIONS)
        # A count or a test that is changed picks other entries, and does not show what it feeds.
        if site.node in within or is_handed_on or _is_a_count(site) or site.moves is None:
            continue
        if not site.moves[~wrong].any():
            within.update(ast.walk(site.node))
            found += [site] * bool(site.moves.any())
    return found


def narrow(bench: Bench, functions: Sequence[Editable]) -> Narrowed:
    """Those that feed all the wrong entries come first. Each may be right, with a statement missing."""
    if not bench.wrong.any() or bench.wrong[: bench.target.slopes].all():
        return Narrowed([])
    sites: list[Site] = []
    with contextlib.suppress(OutOfTime):
        for function in functions:
            sites += _feeding_only_the_wrong(Tapped(function, bench))
    sites.sort(key=lambda each: not each.covers)
    frames = (frame_of(each.function, each.node) for each in sites)
    return Narrowed(list({(each.file, each.line): each for each in frames}.values()))
