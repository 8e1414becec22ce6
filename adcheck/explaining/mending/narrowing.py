"""Where no edit passes: the lines that the evidence leaves, found by changing each value and rerunning."""

import ast
from typing import NamedTuple

from adcheck.explaining.mending.sites import Bench, Site, Tapped
from adcheck.results import Frame
from adcheck.tracebacks import shown_path

# These compute nothing with a name. What is wrong with it there is wrong where it was assigned.
_COLLECTIONS = (ast.Tuple, ast.List, ast.Dict, ast.Return)


class Narrowed(NamedTuple):
    lines: list[Frame]
    proved: Frame | None = None  # the one line that all the wrong entries, and no others, come from


def _frame(site: Site) -> Frame:
    function, line = site.function, site.node.lineno
    source = "".join(function.lines[line - 1 : line]).strip()
    return Frame(shown_path(function.code.co_filename), line, function.name_at(site.node), source)


def _feeding_only_the_wrong(tapped: Tapped) -> list[Site]:
    """The outermost expressions that move some wrong entries, and no right one."""
    wrong, found = tapped.bench.wrong, []
    within: set[ast.AST] = set()
    for site in tapped.sites:
        is_handed_on = isinstance(site.node, ast.Name) and isinstance(site.parent, _COLLECTIONS)
        if site.node in within or is_handed_on or site.moves is None:
            continue
        if not site.moves[~wrong].any():
            within.update(ast.walk(site.node))
            found += [site] * bool(site.moves.any())
    return found


def narrow(bench: Bench, tapped: list[Tapped]) -> Narrowed:
    if not bench.wrong.any() or bench.wrong[: bench.target.slopes].all():
        return Narrowed([])
    sites = [site for each in tapped for site in _feeding_only_the_wrong(each)]
    lines = list({(each.file, each.line): each for each in map(_frame, sites)}.values())
    is_one = (
        len(lines) == 1
        and any(site.covers for site in sites)
        and sites[0].node.lineno == sites[0].node.end_lineno
    )
    return Narrowed(lines, lines[0] if is_one else None)
