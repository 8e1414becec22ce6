"""`--adcheck-baseline`: the gate, where the tests run. Under xdist that is in each worker."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import pytest
from msgspec.structs import replace

from adcheck import asserting
from adcheck.baseline.gate import Gate
from adcheck.baseline.raising import error_identity
from adcheck.baseline.running import measured_call, measured_scenario
from adcheck.baseline.terms import GOES_ON, THEN_RAISES
from adcheck.diff import printable
from adcheck.results import Result
from adcheck.runs import Report
from adcheck.scenarios.running import run_scenario
from adcheck.scenarios.scenario import Scenario
from adcheck.stored import UnusableFile
from adcheck.writing import UnwritableFile
from adcheck_cli.pytest_catching import may_catch
from adcheck_cli.pytest_census import CALL_MARK, Census, id_of
from adcheck_cli.pytest_conclusion import UPDATE_OPTION, Conclusion
from adcheck_cli.pytest_plugin_items import RUNNER, ScenarioItem
from adcheck_cli.pytest_seeding import Seeding
from adcheck_cli.pytest_selection import typed_options
from adcheck_reports.json_report import to_json

_BY_ORDER = (
    "A call is known by its order in its test, so moving, adding or removing one changes those after it."
)
# How to have the rest of a test gated.
_UPDATE, _MARK, _MEND = (
    "update the baseline",
    'give that call `broken="why"`',
    "mend the error that follows it",
)


def register_gate(config: pytest.Config) -> None:
    written, updating = config.getoption("adcheck_baseline"), config.getoption("adcheck_update_baseline")
    if not written:  # an empty one, as from an unset variable, must not turn the gate off
        raise pytest.UsageError("adcheck needs the baseline's path: --adcheck-baseline FILE")
    path = os.path.join(config.invocation_params.dir, written)  # a test may change the working directory
    report = config.getoption("xmlpath", None)
    if report and os.path.realpath(report) == os.path.realpath(path):
        raise pytest.UsageError(f"{written} is given for two purposes, and one would overwrite the other")
    is_worker = hasattr(config, "workerinput")
    if updating and not (is_worker or typed_options(config).adcheck_update_baseline):
        raise pytest.UsageError(
            f"{UPDATE_OPTION} must be typed on the command line. In `addopts` or PYTEST_ADDOPTS "
            "it would make every run accept its regressions"
        )
    try:
        gate = Gate(path, updating=updating, update_option=UPDATE_OPTION)
        gate.require_a_known_file()
    except (UnusableFile, UnwritableFile) as error:
        raise pytest.UsageError(str(error)) from None
    census = Census(config, gate.places)
    plugins = [Seeding(config), Judging(config, gate), census]
    for plugin in plugins if is_worker else [*plugins, Conclusion(config, gate, census.counts)]:
        config.pluginmanager.register(plugin)


def _note_the_error(results: list[Result], error: BaseException) -> None:
    """It may follow from a failure that the test went past, so it is recorded with each of those."""
    for result in results:
        if result.terms and GOES_ON in result.terms:
            result.terms[THEN_RAISES] = [type(error).__name__, error_identity(error).code]


class Judging:
    """Compares each result as it comes, and has the test's report say what the baseline makes of it."""

    def __init__(self, config: pytest.Config, gate: Gate) -> None:
        self._gate, self._updating = gate, config.getoption("adcheck_update_baseline")
        self._test: pytest.Item | None = None  # the one that calls now belong to
        self._calls = 0
        self._fresh: list[Result] = []  # since the last report
        self._has_excused = False  # one of those
        self._advice = ""  # on how to get past the last failure that was raised
        self._strays = 0  # calls that belong to no test
        config.stash[RUNNER] = self._run_scenario
        asserting.supervisors.append(self._supervise)
        config.add_cleanup(lambda: asserting.supervisors.remove(self._supervise))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Iterator[None]:
        self._test, self._calls = item, 0
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        """Which test sets up a shared fixture depends on the selection, so its calls are no test's."""
        test = self._test
        if fixturedef.scope != "function":
            self._test = None
        yield
        self._test = test

    def pytest_runtest_logfinish(self) -> None:
        self._test = None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Iterator[None]:
        """This has the last word, so that neither `xfail` nor `pytest.raises` swallows a regression."""
        report = (yield).get_result()  # type: ignore[attr-defined]
        results, self._fresh = self._fresh, []
        has_excused, self._has_excused = self._has_excused, False
        raised = getattr(call.excinfo.value, "result", None) if call.excinfo else None
        has_ended_it = any(raised is each for each in results)
        is_its_failure = has_ended_it or (isinstance(item, ScenarioItem) and results)
        advice = self._advice if has_ended_it else _MEND * (has_excused and bool(call.excinfo))
        if has_excused and call.excinfo and report.failed and not has_ended_it:
            _note_the_error(results, call.excinfo.value)
        results = [
            replace(each, id=id) for each, id in zip(results, self._ids(item, len(results)), strict=True)
        ]
        regressions = [line for result in results for line in self._regressions(result)]
        if regressions and f"{id_of(item, self._gate.places)}{CALL_MARK}2" in self._gate.baseline:
            regressions.append(_BY_ORDER)
        if regressions and report.failed:
            report.sections.append(("adcheck baseline", "\n".join(regressions)))
        elif regressions:
            report.outcome, report.longrepr = "failed", "\n".join(regressions)
            vars(report).pop("wasxfail", None)
        elif has_excused or (report.failed and is_its_failure):
            report.outcome, report.wasxfail = "skipped", "no worse than in the baseline"
        # Plain data, which is all that xdist carries.
        report.adcheck = {
            "test": id_of(item, self._gate.places),
            "results": to_json(Report(results=results)) if results else "",
            "strays": self._strays,
            "advice": "" if report.failed else advice,
        }
        self._strays = 0

    def _supervise(self, check: Callable[[], Result]) -> tuple[Result, bool]:
        __tracebackhide__ = True
        if self._test is None:
            self._strays += 1
            return check(), False
        id = f"{id_of(self._test, self._gate.places)}{CALL_MARK}{self._calls + len(self._fresh) + 1}"
        self._fresh.append(result := measured_call(check, self._gate.recorded_for(id)))
        if is_excused := not result.acceptable and self._goes_on(self._test, replace(result, id=id)):
            result.terms, self._has_excused = {**(result.terms or {}), GOES_ON: True}, True
        return result, is_excused

    def _goes_on(self, test: pytest.Item, failure: Result) -> bool:
        """Past a known failure, so that the calls after it are gated too.

        Where the recorded run stopped, so does this one, or an unchanged test would have new calls.
        """
        entry = self._gate.baseline.get(failure.id)
        is_known = self._updating or bool(entry and GOES_ON in entry.terms)
        is_awaited = may_catch(test)
        self._advice = _MARK if is_awaited else _UPDATE
        return is_known and not is_awaited and not self._regressions(failure)

    def _regressions(self, result: Result) -> list[str]:
        return [
            printable(f"{change.id}: regression: {change}")
            for change in ([] if self._updating else self._gate.changes_in(result, result.id))
            if change.kind == "regression"
        ]

    def _run_scenario(self, scenario: Scenario) -> Result:
        asserting.supervisors.append(lambda check: (check(), False))  # its code's own calls are part of it
        try:
            result = measured_scenario(
                scenario,
                lambda observer: run_scenario(scenario, observer=observer),
                self._gate.recorded_for(id_of(self._test, self._gate.places) if self._test else ""),
            )
        finally:
            asserting.supervisors.pop()
        self._fresh.append(result)
        return result

    def _ids(self, item: pytest.Item, count: int) -> list[str]:
        test = id_of(item, self._gate.places)
        if isinstance(item, ScenarioItem):
            return [test] * count
        self._calls += count
        return [f"{test}{CALL_MARK}{number + 1}" for number in range(self._calls - count, self._calls)]
