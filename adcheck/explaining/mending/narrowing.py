"""Where no edit passes: the lines that the evidence leaves, found by changing each value and rerunning."""

import ast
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
    proved: Frame | None = None  # the one line that all the wrong entries, and no others, come from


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
    """Those that feed all the wrong entries come first. If time runs out, no line is proved."""
    if not bench.wrong.any() or bench.wrong[: bench.target.slopes].all():
        return Narrowed([])
    sites: list[Site] = []
    try:
        for function in functions:
            sites += _feeding_only_the_wrong(Tapped(function, bench))
        is_complete = True
    except OutOfTime:
        is_complete = False
    sites.sort(key=lambda each: not each.covers)
    frames = (frame_of(each.function, each.node) for each in sites)
    lines = list({(each.file, each.line): each for each in frames}.values())
    is_one = len(lines) == 1 and sites[0].covers and sites[0].node.lineno == sites[0].node.end_lineno
    # Zeros that were never filled in say where a line is missing, and are not wrong themselves.
    is_one = is_one and not syntax.callee_name(sites[0].node).startswith(("zeros", "empty"))
    return Narrowed(lines, lines[0] if is_complete and is_one else None)
