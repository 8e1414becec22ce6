"""What `run` and `report` share: the baseline, showing results, and the reports that they write."""

import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NoReturn

import click

from adcheck.results import Result
from adcheck.runs import Report, Scope
from adcheck.writing import append_to
from adcheck_cli.endings import finish, output_beside, refusing_unusable_files, save
from adcheck_cli.options import refuse_clashes
from adcheck_reports import run_text

if TYPE_CHECKING:
    from adcheck.baseline.gate import Gate
    from adcheck.baseline.recorded import Recorded


@dataclass
class Requested:
    """The options that say what to do with results."""

    baseline: str | None
    update_baseline: bool
    json_path: str | None
    junit_path: str | None
    html_path: str | None
    verbose: bool

    def refuse_clashes(self, read: Sequence[str] = ()) -> None:
        if self.update_baseline and not self.baseline:
            raise click.UsageError("--update-baseline needs --baseline FILE")
        refuse_clashes([self.json_path, self.junit_path, self.html_path, self.baseline], read)


class Judge:
    """Shows each result that calls for it, and ends with the summary, the reports and the exit code."""

    def __init__(
        self, requested: Requested, scopes: Sequence[Scope], ids: Sequence[str], command: Sequence[str]
    ) -> None:
        """`command` would make the same results again."""
        self.output = output_beside(requested.json_path)
        self._requested = requested
        self._backends = [backend for scope in scopes[:1] for backend in scope.backends]
        self._problems = 0
        self._gate: Gate | None = None
        self.recorded: dict[str, Recorded] = {}
        if requested.baseline:
            from adcheck.baseline.scopes import open_gate

            with refusing_unusable_files():
                self._gate = open_gate(requested.baseline, scopes, ids, updating=requested.update_baseline)
            self.recorded = {id: self._gate.recorded_for(self._gate.places.stored(id)) for id in ids}
            self._recording = shlex.join([*command, "--baseline", requested.baseline, "--update-baseline"])

    def show(self, result: Result) -> None:
        changes = self._gate.changes_in(result) if self._gate else []
        regressions = [change for change in changes if change.kind == "regression"]
        is_problem = bool(regressions) if self._gate else not result.acceptable
        self._problems += is_problem
        verbose = self._requested.verbose
        if (is_problem and self._problems <= run_text.PROBLEMS_IN_FULL) or (
            verbose and (is_problem or not result.acceptable)
        ):
            self.output.show(run_text.problem_lines(result, self._backends, regressions))
        elif verbose or is_problem:
            self.output.show(run_text.verbose_lines(result, regressions))

    def conclude(self, report: Report) -> NoReturn:
        requested = self._requested
        if self._gate:
            from adcheck.baseline.scopes import absences, is_a_shard_of_it

            with refusing_unusable_files():
                report.comparison = self._gate.conclude(
                    report.results,
                    partial(absences, report, self._gate.places),
                    self._recording,
                    usable=report.usable,
                )
            report.comparison.is_idle &= not is_a_shard_of_it(report.scopes, self._gate)
        self.output.show(run_text.summary_lines(report, listed=requested.verbose))
        if requested.update_baseline and not report.usable:
            reason = "a file is invalid" if report.invalid else "nothing ran"
            click.echo(f"the baseline was left as it is, since {reason}", err=True)
        if requested.junit_path:
            from adcheck_reports.junit import to_junit

            save(requested.junit_path, to_junit(report), "JUnit report")
        if requested.html_path:
            from adcheck_reports.run_html import run_page

            save(requested.html_path, run_page(report), "HTML report")
        if os.environ.get("GITHUB_ACTIONS") == "true":
            self._tell_github(report)
        finish(report, requested.json_path)

    def _tell_github(self, report: Report) -> None:
        from adcheck_reports import github

        stream = sys.stderr if self._requested.json_path == "-" else sys.stdout
        stream.write(github.annotations(report, os.environ.get("GITHUB_WORKSPACE") or os.curdir))
        if path := os.environ.get("GITHUB_STEP_SUMMARY"):
            with refusing_unusable_files():
                append_to(path, github.step_summary(report))
