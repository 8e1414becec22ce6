"""What `adcheck run` says: each problem as it is found, then a summary that fits one screen."""

import posixpath
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from adcheck.diff import Line, Role, counted, paragraph, result_lines, searches, table, unresolved
from adcheck.results import STATUSES, Result, Status, worst
from adcheck.runs import Change, Comparison, InvalidFile, Report
from adcheck_reports import backend_table
from adcheck_reports.outcomes import change_lines, totals, verdict

PROBLEMS_IN_FULL = 20  # later ones get a line each
_TABLE_ROWS = 10
_LISTED = 5
_NOTES = 2
_BLANK = Line("text", "")


def problem_lines(
    result: Result, backends: Sequence[str] = (), changes: Sequence[Change] = ()
) -> Iterator[Line]:
    title, *findings = result_lines(result)
    yield title._replace(role="fail") if changes else title
    yield from change_lines(changes, 1)
    yield from findings
    yield explain_line(result, backends)
    yield _BLANK


def explain_line(result: Result, backends: Sequence[str] = ()) -> Line:
    options = [word for backend in backends for word in ("--backend", backend)]
    options += ["--search"] * bool(result.trigger)
    return Line("command", shlex.join(["adcheck", "explain", result.id, *options]), 1)


def status_line(result: Result, *, with_message: bool = True) -> Line:
    message = result.message.partition("\n")[0] if with_message else ""
    message = "; ".join(filter(None, (message, unresolved(result))))
    return Line(result.status, f"{result.status:<12}  {result.id}" + (f": {message}" if message else ""))


def verbose_lines(result: Result, changes: Sequence[Change] = ()) -> Iterator[Line]:
    yield status_line(result)
    yield from change_lines(changes, 1)
    for left_out in result.not_checked:
        yield from paragraph("quiet", f"{left_out.backend} not checked: {left_out.reason}", 1)
    yield from _notes(result)


def _notes(result: Result) -> Iterator[Line]:
    for note in (*searches(result), *result.left_out):
        yield from paragraph("quiet", note, 1)


def invalid_lines(invalid: Iterable[InvalidFile]) -> list[Line]:
    return [Line("error", f"{file.file}:{file.line}: {file.message}") for file in invalid]


def summary_lines(report: Report, *, listed: bool = False) -> Iterator[Line]:
    """`listed` says that every result has had its own line already."""
    results = report.results
    if len(results) > _TABLE_ROWS:
        yield from _counts_table(results)
        problems = sorted((r for r in results if not r.acceptable), key=lambda r: -STATUSES.index(r.status))
        if problems and not report.comparison:
            yield _BLANK
            yield from _first(_LISTED, [status_line(result, with_message=False) for result in problems])
        if partial := [result for result in results if result.acceptable and unresolved(result)]:
            yield _BLANK
            yield from _first(_LISTED, [status_line(result, with_message=False) for result in partial])
        if searched := [each.searched for result in results for each in result.checks if each.searched]:
            trials = counted(sum(sum(each.passed.values()) for each in searched), "trial")
            yield Line("quiet", f"{trials} of the search passed; -v says which kinds")
        if count := sum(bool(result.left_out) for result in results):
            yield Line(
                "quiet",
                f"an input, a claim or a trial was left out in {counted(count, 'scenario')}; -v says which",
            )
    elif not listed:
        for result in results:
            yield status_line(result, with_message=result.status == "broken")
            yield from _notes(result) if result.acceptable else ()
    if results:
        yield _BLANK
    if side_by_side := backend_table.compared(results):
        header, *rows = backend_table.table_lines(side_by_side)
        yield from (
            header,
            *(rows if listed or len(results) <= _TABLE_ROWS else _first(_LISTED, rows)),
            _BLANK,
        )
    yield from _first(_NOTES, _left_out(results))
    if report.comparison:
        yield from comparison_lines(report.comparison, listed)
    yield _total_line(report)
    if report.comparison and report.usable:
        yield verdict(report)


def _first(count: int, lines: list[Line]) -> list[Line]:
    extra = len(lines) - count
    return lines if extra <= 1 else [*lines[:count], Line("quiet", f"... and {extra:,} more")]


def _counts_table(results: Sequence[Result]) -> Iterator[Line]:
    """Counts by file, or by ever higher folders until the rows are few enough."""
    places = {result.file: result.file for result in results}
    while len(set(places.values())) > _TABLE_ROWS:
        deepest = max(place.rstrip("/").count("/") for place in places.values())
        for file, place in places.items():
            if place.rstrip("/").count("/") == deepest:
                places[file] = (posixpath.dirname(place.rstrip("/")) or ".") + "/"
    counts: dict[str, Counter[Status]] = {}
    for result in results:
        counts.setdefault(places[result.file], Counter())[result.status] += 1
    rows = [
        [place, *(f"{count[s]:,}" if count[s] else "" for s in STATUSES)] for place, count in counts.items()
    ]
    return table([["scenarios in", *STATUSES], *rows], "<" + ">" * len(STATUSES), 0)


def _left_out(results: Sequence[Result]) -> list[Line]:
    """What a green run did not check."""
    skipped = Counter(result.message for result in results if result.status == "skipped")
    unchecked = Counter(left_out.backend for result in results for left_out in result.notably_not_checked)
    notes = [
        *(
            f"{backend} not checked in {counted(n, 'scenario')}; -v says why"
            for backend, n in unchecked.items()
        ),
        *(f"{count:,} skipped: {reason}" for reason, count in skipped.most_common()),
    ]
    return [Line("quiet", note) for note in notes]


def comparison_lines(comparison: Comparison, everything: bool) -> Iterator[Line]:
    def listed(title: str, role: Role, changes: list[Change]) -> Iterator[Line]:
        if changes:
            yield Line(role, f"{title}:")
            lines = [Line("text", f"{change.id}: {change}", 1) for change in changes]
            yield from lines if everything or comparison.updated else _first(PROBLEMS_IN_FULL, lines)

    regressions = comparison.of_kind("regression")
    yield from listed("Accepted" if comparison.updated else "Regressions", "fail", regressions)
    yield from listed("Improvements", "fixed", comparison.of_kind("improvement"))
    others = comparison.of_kind("new", "edited")
    if everything:
        yield from listed("New or edited", "quiet", others)
    elif others and not comparison.updated:
        yield Line(
            "quiet", f"{counted(len({c.id for c in others}), 'scenario')} new or edited; -v lists them"
        )
    if comparison.outside:
        yield Line(
            "quiet", f"outside this run: {counted(comparison.outside, 'entry', 'entries')} of the baseline"
        )
    if comparison.unwatched:
        yield Line("inconclusive", "Scenarios whose numbers cannot be watched, as when data is unseeded:")
        lines = [Line("text", id, 1) for id in comparison.unwatched]
        yield from lines if everything else _first(_LISTED, lines)
    if comparison.changes and not comparison.updated:
        yield Line("text", "If the changes are intended, record them:" if regressions else "To record them:")
        yield Line("command", comparison.command, 1)


def _total_line(report: Report) -> Line:
    blocking = report.blocking
    statuses: list[Status] = ["pass", *(result.status for result in report.results if result.id in blocking)]
    role: Role = "text" if report.comparison else worst(statuses)
    return Line(role if report.usable else "error", totals(report))
