"""The end of a run of pytest with a baseline: what is missing, the update, the summary and the exit code."""

import shlex
from functools import partial
from typing import Any

import pytest

from adcheck.baseline.gate import Gate
from adcheck.diff import Line, counted, printable
from adcheck.results import Result
from adcheck.runs import Report
from adcheck.stored import UnusableFile
from adcheck.writing import UnwritableFile
from adcheck_cli import hashing
from adcheck_cli.pytest_absences import Absences
from adcheck_cli.pytest_census import CALL_MARK, Counts
from adcheck_reports.json_report import from_json
from adcheck_reports.outcomes import gate_verdict
from adcheck_reports.run_text import comparison_lines

UPDATE_OPTION = "--adcheck-update-baseline"
_MOST_NAMED = 10
_OUTCOMES = ("passed", "skipped", "failed")  # from best to worst
# These call no test, so to them every entry would seem to be gone, and an update would drop it.
_LISTINGS = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test", "cacheshow")


class Conclusion:
    def __init__(self, config: pytest.Config, gate: Gate, counts: Counts) -> None:
        self._config, self._gate, self._counts = config, gate, counts
        self._results: dict[str, Result] = {}
        self._endings: dict[str, str] = {}
        self._tests: dict[str, str] = {}  # by node id
        self._strays = 0
        self._cut_short: dict[str, str] = {}  # the tests that ended at or after a known failure, with advice
        self._is_whole = True
        self._lines: list[Line] = []

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._is_whole &= not report.failed

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (found := getattr(report, "adcheck", None)) is None:
            if report.nodeid in self._tests:  # xdist made it, for a worker that crashed
                self._endings[self._tests[report.nodeid]] = "failed"
            return
        self._tests[report.nodeid] = found["test"]
        test, outcome = found["test"], "passed" if hasattr(report, "wasxfail") else report.outcome
        if outcome in _OUTCOMES:
            self._endings[test] = max(self._endings.get(test, outcome), outcome, key=_OUTCOMES.index)
        self._strays += found["strays"]
        if found["advice"]:
            self._cut_short[report.nodeid] = found["advice"]
        for result in from_json(found["results"]).results if found["results"] else ():
            self._results[result.id] = result

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if any(self._config.getoption(each, False) for each in _LISTINGS):
            return
        codes = pytest.ExitCode
        is_cut_short = session.shouldfail or session.shouldstop
        has_ended = exitstatus in (codes.OK, codes.TESTS_FAILED, codes.NO_TESTS_COLLECTED)
        if not has_ended or is_cut_short or not self._is_whole:
            self._lines = [Line("error", "the run was not complete, so the baseline was left as it is")]
            self._end_with(session, exitstatus or codes.INTERRUPTED)
            return
        try:
            if self._conclude():
                self._end_with(session, codes.TESTS_FAILED)
            elif exitstatus == codes.NO_TESTS_COLLECTED and self._config.adcheck_has_compared:  # type: ignore[attr-defined]
                session.exitstatus = codes.OK  # an update has recorded why
        except (UnusableFile, UnwritableFile) as error:
            self._lines = [Line("error", str(error))]
            self._end_with(session, codes.USAGE_ERROR)

    def _end_with(self, session: pytest.Session, code: int) -> None:
        """A later hook may change the session's code, so the plugin's entry point restores this one."""
        session.exitstatus = self._config.adcheck_exit_code = code  # type: ignore[attr-defined]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._lines:
            terminalreporter.section("adcheck: baseline")
        for line in self._lines:
            terminalreporter.line(str(line), red=line.role in ("fail", "error"), green=line.role == "pass")

    def _cut_short_lines(self) -> list[Line]:
        if not (tests := sorted(self._cut_short)):
            return []
        shown = tests if self._config.getoption("verbose") > 0 else tests[:_MOST_NAMED]
        head = f"not gated: the rest of {counted(len(tests), 'test')} that ended at or after a known failure"
        return [
            Line("inconclusive", head),
            *(Line("text", f"  {printable(test)}: {self._cut_short[test]}") for test in shown),
            *([Line("text", f"  and {len(tests) - len(shown):,} more; -v lists all")] * (shown != tests)),
        ]

    def _conclude(self) -> bool:
        """Whether anything regressed."""
        config, results = self._config, list(self._results.values())
        compared = set(self._results)
        for result in results:
            test, is_a_call = result.id.rpartition(CALL_MARK)[0], not result.file
            result.tags = self._counts.marks.get(test, []) if is_a_call else result.tags
            result.id = self._gate.places.shown(result.id)
        words = [str(word) for word in config.invocation_params.args if word != UPDATE_OPTION]
        absences = Absences(config, self._gate.places, self._counts)
        comparison = self._gate.conclude(
            results,
            partial(absences.among, compared, self._endings),
            shlex.join(["pytest", *words, UPDATE_OPTION]),
            usable=bool(results or self._gate.baseline),
            run_by=absences.selection,
        )
        comparison.baseline = config.getoption("adcheck_baseline")
        report = Report(results=results, comparison=comparison)
        self._lines = list(comparison_lines(comparison, config.getoption("verbose") > 0))
        if self._strays:
            calls = counted(self._strays, "call")
            self._lines.append(
                Line("inconclusive", f"not gated: {calls} of assert_gradients outside any one test")
            )
        self._lines += self._cut_short_lines()
        if report.blocking and not hashing.is_fixed():
            self._lines.append(
                Line("text", "If the order of a set of strings matters, set PYTHONHASHSEED=0.")
            )
        is_idle = not (results or comparison.changes)
        config.adcheck_has_compared = not (is_idle or comparison.is_idle)  # type: ignore[attr-defined]
        self._lines.append(
            Line("inconclusive", "no gradient was checked")
            if is_idle
            else gate_verdict(comparison, len(report.blocking))
        )
        return bool(report.blocking)
