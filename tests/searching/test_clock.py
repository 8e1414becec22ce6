"""Time limits the detail of a finding, and never loses one. Here only the function's calls take time."""

import sys
import time
from itertools import groupby
from types import SimpleNamespace

import pytest

from adcheck.differences.budget import Timeout
from adcheck.scenarios.running import run_scenario, salvage
from adcheck.tracebacks import describe

TIMEOUT = 1000
SCENARIO = f"""
    code: |
      from fake_clock import tick

      def f(x):
          tick()
          return %s
    function: f
    gradient: "lambda x: %s"
    inputs: {{x: [0.5, -1.5, 2.0]}}
    search: {{trials: 30}}
    budget: {{seconds: {TIMEOUT}}}
    timeout: {TIMEOUT}
"""
AT_A_ZERO = SCENARIO % ("np.prod(x)", "np.prod(x) / x")
AT_A_SIZE = SCENARIO % ("np.mean(np.sin(x))", "np.cos(x) / 3")
RIGHT_AT_A_CUSP = SCENARIO % ("np.sum(np.sqrt(abs(x)))", "0.5 * np.sqrt(abs(x)) / x")


@pytest.fixture
def run(project, monkeypatch):
    """`calls` fill the timeout. With `hangs`, all but the last of them take no time."""

    def run(scenario, calls, hangs=False):
        made = []

        def tick():
            made.append(None)
            if len(made) > calls:
                raise Timeout("it took too long")

        monkeypatch.setitem(sys.modules, "fake_clock", SimpleNamespace(tick=tick))
        monkeypatch.setattr(time, "monotonic", lambda: 0 if hangs else TIMEOUT * len(made) / calls)
        return project.result(scenario)

    return run


def stages(results):
    return [status for status, _ in groupby(result.status for result in results)]


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [(AT_A_ZERO, ["inconclusive", "fail"]), (AT_A_SIZE, ["pass", "fail"])],
    ids=["zero", "size"],
)
def test_a_finding_needs_few_calls_and_more_never_lose_it(run, scenario, expected):
    results = [run(scenario, calls) for calls in (60, *range(200, 500, 30))]
    assert stages(results) == expected and results[1].status == "fail"
    assert "ran out" in str(results[0]) and all(each.trigger for each in results[1:])
    assert not any(each.not_checked for each in results)


def test_a_suspect_that_was_not_vetted_is_no_finding(run):
    results = [run(RIGHT_AT_A_CUSP, calls) for calls in (40, 60, 100, 150, 250)]
    assert set(stages(results)) <= {"pass", "inconclusive"}


def test_a_timeout_after_the_proof_keeps_the_finding(run):
    results = [run(AT_A_SIZE, calls, hangs=True) for calls in (30, *range(100, 1000, 150))]
    assert stages(results) == ["error", "fail"]
    assert all("length of x" in each.trigger for each in results[1:])


def test_a_worker_that_is_killed_while_it_shrinks_has_sent_its_finding(project, monkeypatch):
    sent, sent_by_each_call = [], []
    clock = SimpleNamespace(tick=lambda: sent_by_each_call.append(len(sent)))
    monkeypatch.setitem(sys.modules, "fake_clock", clock)
    (scenario,) = project.load(AT_A_SIZE)
    run_scenario(scenario, observer=lambda scene: None, send=sent.append)
    result = salvage(scenario, (), sent[: sent_by_each_call[-1]], describe(Timeout("it took too long")))
    assert result.status == "fail" and "length of x" in result.trigger
