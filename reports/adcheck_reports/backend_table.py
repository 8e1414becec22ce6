"""Scenario by backend: where the same function is checked on several, which of them is at fault."""

from collections.abc import Iterable, Iterator, Sequence

from adcheck.backends import registry
from adcheck.diff import Line, table
from adcheck.results import STATUSES, Result, worst

NOT_CHECKED = "not checked"


def by_backend(result: Result) -> dict[str, str]:
    """One row: the worst status on each backend that the scenario has."""
    cells: dict[str, str] = {
        backend: worst(check.status for check in result.checks if check.backend == backend)
        for backend in dict.fromkeys(check.backend for check in result.checks)
    }
    for left_out in result.not_checked:
        backend = left_out.backend.partition(" ")[0]
        if backend not in cells or (left_out.timed_out and cells[backend] == "pass"):
            cells[backend] = NOT_CHECKED
    return cells


def compared(results: Iterable[Result]) -> list[Result]:
    """The results that set a framework beside another backend, the worst first."""
    rows = ((result, by_backend(result)) for result in results)
    chosen = [
        result
        for result, cells in rows
        if len(cells) > 1 and any(registry.get(name).is_framework for name in cells)
    ]
    return sorted(chosen, key=lambda result: -STATUSES.index(result.status))


def table_lines(results: Sequence[Result]) -> Iterator[Line]:
    """Scenarios go by name where that tells them apart, to leave room for the columns."""
    rows = [by_backend(result) for result in results]
    backends = list(dict.fromkeys(backend for row in rows for backend in row))
    names = [result.id.partition("::")[2] for result in results]
    if len(set(names)) < len(names):
        names = [result.id for result in results]
    body = [
        [name, *(row.get(backend, "-") for backend in backends)]
        for name, row in zip(names, rows, strict=True)
    ]
    return table([["scenario", *backends], *body], "<" * (1 + len(backends)), 0)
