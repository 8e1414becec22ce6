"""A run as one HTML page."""

from collections import Counter

from adcheck.results import STATUSES
from adcheck.runs import Report
from adcheck_reports.html_page import render
from adcheck_reports.outcomes import outcomes_of, totals, verdict
from adcheck_reports.run_text import explain_line, invalid_lines

_WORST_FIRST = ("vanished", *reversed(STATUSES))


def run_page(report: Report) -> str:
    outcomes = sorted(outcomes_of(report), key=lambda f: (not f.blocks, _WORST_FIRST.index(f.status)))
    counts = Counter(outcome.status for outcome in outcomes)
    return render(
        "run.html",
        script="run.js",
        verdict=verdict(report),
        totals=totals(report),
        comparison=report.comparison,
        invalid=invalid_lines(report.invalid),
        outcomes=outcomes,
        counts={status: counts[status] for status in _WORST_FIRST if counts[status]},
        tags=sorted({tag for result in report.results for tag in result.tags}),
        backends=list(dict.fromkeys(backend for f in outcomes for backend in f.by_backend)),
        explain_line=explain_line,
    )
