"""What every CI report says about each scenario, so that they agree with the exit code and each other."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from adcheck.diff import Line, caveats, counted, result_lines
from adcheck.results import STATUSES, Result
from adcheck.runs import Change, Comparison, Report
from adcheck_reports import backend_table


class Outcome(NamedTuple):
    """One scenario's result, and what it means for the run."""

    id: str
    result: Result | None  # None for a scenario that vanished
    changes: list[Change]
    blocks: bool

    @property
    def file(self) -> str:
        return self.result.file if self.result else self.id.partition("::")[0]

    @property
    def line(self) -> int:
        return self.result.line if self.result else 0

    @property
    def status(self) -> str:
        return self.result.status if self.result else "vanished"

    @property
    def by_backend(self) -> dict[str, str]:
        return backend_table.by_backend(self.result) if self.result else {}

    @property
    def caveats(self) -> str:
        return caveats(self.result) if self.result and not self.blocks else ""

    @property
    def headline(self) -> str:
        parts = [str(change) for change in self.changes if change.kind == "regression"]
        if self.result and self.result.status != "pass":
            parts.append(self.result.message.partition("\n")[0])
        return "; ".join(filter(None, parts)) or self.status

    def lines(self) -> Iterator[Line]:
        yield from change_lines(self.changes)
        if self.result:
            yield from result_lines(self.result)


def outcomes_of(report: Report) -> list[Outcome]:
    changes: dict[str, list[Change]] = {}
    for change in report.comparison.changes if report.comparison else ():
        changes.setdefault(change.id, []).append(change)
    results, blocking = {result.id: result for result in report.results}, report.blocking
    return [Outcome(id, results.get(id), changes.get(id, []), id in blocking) for id in results | changes]


def change_lines(changes: Iterable[Change], depth: int = 0) -> Iterator[Line]:
    for change in changes:
        if change.kind == "regression":
            yield Line("fail", f"regression: {change}", depth)
        else:
            yield Line("fixed" if change.kind == "improvement" else "quiet", str(change), depth)


def totals(report: Report) -> str:
    counts = Counter(result.status for result in report.results)
    parts = [f"{counts[status]:,} {status}" for status in STATUSES if counts[status]] or ["nothing ran"]
    if report.invalid:
        parts.append(counted(len(report.invalid), "invalid file"))
    return f"{', '.join(parts)} in {report.duration:.1f} s"


def verdict(report: Report) -> Line:
    """In words, what the exit code says."""
    blocking = len(report.blocking)
    if not report.usable:
        return Line(
            "error", counted(len(report.invalid), "invalid file") if report.invalid else "nothing ran"
        )
    if report.comparison is None:
        return Line("fail", f"{counted(blocking, 'scenario')} failed") if blocking else Line("pass", "passed")
    return gate_verdict(report.comparison, blocking)


def gate_verdict(comparison: Comparison, blocking: int) -> Line:
    if comparison.updated:
        return Line("pass", f"wrote {comparison.baseline}")
    if blocking:
        return Line("fail", f"{counted(blocking, 'regression')} against {comparison.baseline}")
    if comparison.is_idle:
        return Line("error", f"nothing was compared, since {comparison.baseline} has none of these checks")
    return Line("pass", f"no regression against {comparison.baseline}")
