"""The expression of a derivative that first makes a NaN or an infinity, which the claim then has."""

import ast
import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from adcheck.explaining.arrays import is_tensor, like, to_numpy
from adcheck.explaining.mending import syntax
from adcheck.explaining.mending.sites import Site, Tapped


class Origin(NamedTuple):
    site: Site
    made: str  # such as "NaN"
    is_partial: bool  # some entries of its value are finite


def origin_of(functions: Sequence[Tapped]) -> Origin | None:
    """One is named only if the claim has fewer such entries without it, since many a NaN is masked."""
    names = {each.function.code.co_name for each in functions}
    for tapped in functions:
        # What a call of another of the functions returns was made there.
        steps = [
            site
            for site in tapped.sites
            if isinstance(site.node, ast.BinOp | ast.Call) and syntax.callee_name(site.node) not in names
        ]
        if origin := _in_a_value(tapped, steps) or _in_a_slope(tapped, steps):
            return origin
    return None


def _kind(values: Iterable[Any]) -> str:
    arrays = [array for each in values if (array := to_numpy(each)) is not None]
    if any(np.isnan(each).any() for each in arrays):
        return "NaN"
    return "infinity" if any(np.isinf(each).any() for each in arrays) else ""


def _in_a_value(tapped: Tapped, steps: Sequence[Site]) -> Origin | None:
    def is_a_maker(site: Site) -> bool:
        inner = (tapped.site_of(each) for each in ast.walk(site.node) if each is not site.node)
        return bool(_kind(site.values)) and not any(each and _kind(each.values) for each in inner)

    def finite(value: Any) -> Any:
        array = to_numpy(value)
        return value if array is None else like(np.where(np.isfinite(array), array, 1), value)

    site = _first_needed(tapped, list(filter(is_a_maker, steps)), finite)
    if site is None:
        return None
    is_partial = any(np.isfinite(each).any() for each in site.values if each is not None)
    return Origin(site, _kind(site.values), is_partial)


def _in_a_slope(tapped: Tapped, steps: Sequence[Site]) -> Origin | None:
    """For a Hessian, torch differentiates the backward. `sqrt(0)` is finite, and its slope is not."""
    made: dict[Site, str] = {}

    def watch(site: Site, value: Any) -> Any:
        def note(handed: Any, got: Any) -> None:
            if _kind(handed) and not _kind(got):
                made.setdefault(site, _kind(handed))

        if is_tensor(value) and value.grad_fn:
            value.grad_fn.register_hook(note)
        return value

    if not is_tensor(tapped.example):
        return None
    tapped.run({site: functools.partial(watch, site) for site in steps})
    site = _first_needed(tapped, list(made), lambda value: value.detach())
    return Origin(site, f"{made[site]} when it is differentiated", is_partial=False) if site else None


def _first_needed(tapped: Tapped, makers: Sequence[Site], cure: Any) -> Site | None:
    """Two may spoil the same entry, so all are cured, and then each is left out in turn."""

    def spoilt(sites: Iterable[Site]) -> float:
        residual = tapped.run(dict.fromkeys(sites, cure))
        return np.nan if residual is None else float((~np.isfinite(residual)).sum())

    fewest = spoilt(makers) if makers else np.nan
    return next((site for site in makers if spoilt(set(makers) - {site}) > fewest), None)
