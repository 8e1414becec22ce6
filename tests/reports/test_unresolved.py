"""Every report of a pass says what the pass does not vouch for."""

import pytest

from adcheck.explaining.text import explanation_lines
from adcheck.results import Check, Explanation, Result
from adcheck.runs import Report
from adcheck_reports import github, run_text
from adcheck_reports.explain_html import explanation_page
from adcheck_reports.junit import to_junit
from adcheck_reports.run_html import run_page

LEFT_OUT = "the claim for p.n is not checked"


def passed(*counts, name="a", notes=()):
    checks = [
        Check(backend=backend, status="pass", message="it agrees", too_small=count, notes=list(notes))
        for backend, count in zip(("reverse", "forward"), counts, strict=False)
    ]
    return Result(
        id=f"a.yaml::{name}",
        name=name,
        file="a.yaml",
        status="pass",
        checks=checks,
        left_out=list(notes),
        explanation=Explanation(check=0),
    )


def text(lines):
    return "\n".join(map(str, lines))


def among_many(result):
    return Report(results=[*(passed(0, name=str(n)) for n in range(20)), result])


REPORTS = {
    "print": str,
    "short": lambda result: text(run_text.summary_lines(Report(results=[result]))),
    "long": lambda result: text(run_text.summary_lines(among_many(result))),
    "verbose": lambda result: text(run_text.verbose_lines(result)),
    "explain": lambda result: text(explanation_lines(result)),
    "explain-html": explanation_page,
    "html": lambda result: run_page(Report(results=[result])).partition("</summary>")[0],
    "junit": lambda result: to_junit(Report(results=[result])),
    "github-summary": lambda result: github.step_summary(Report(results=[result])),
    "github-notice": lambda result: github.annotations(Report(results=[result]), "."),
}


@pytest.mark.parametrize("report", REPORTS)
def test_the_count_is_shown_unless_it_is_zero(report):
    assert "12345 entries unresolved" in REPORTS[report](passed(12345, 12345))
    assert "7 entries unresolved (forward)" in REPORTS[report](passed(0, 7))
    assert "unresolved" not in REPORTS[report](passed(0, 0))


@pytest.mark.parametrize("report", REPORTS)
def test_what_was_left_out_is_shown(report):
    expected = "left out in 1 scenario; -v says which" if report == "long" else LEFT_OUT
    assert expected in REPORTS[report](passed(0, notes=[LEFT_OUT]))


def test_of_several_points_the_worst_counts():
    result = passed(3)
    result.checks.append(Check(backend="reverse", status="pass", point=1, too_small=1))
    assert "3 entries unresolved" in str(result)
