"""A limit may cost a pass or some detail, and never a proved failure."""

import json

import numpy as np
import pytest
from clocks import Clock
from families import relu_network
from isolated_runs import posix

import adcheck

X = np.linspace(0.2, 1.5, 30)


def test_what_the_budget_leaves_unchecked_does_not_pass():
    f, gradient, x = relu_network(np.random.default_rng(0), dtype=np.float32)
    result = adcheck.check(lambda w: f(w.astype(np.float32)), x, gradient=gradient, budget={"calls": 200})
    assert result.status == "inconclusive"
    assert "unchecked" in result.message
    assert result.checks[0].calls == 200


def total(x):
    return np.sum(np.exp(x))


def uneven(x):
    """Wrong by another factor in each entry, so that each must be convicted alone."""
    return np.exp(x) * np.linspace(2, 3, len(x))


@pytest.mark.parametrize(
    ("f", "right"),
    [
        (total, np.exp),
        (lambda x: round(total(x), 7), np.exp),
        (lambda x: np.abs(x - X).sum(), lambda x: np.sign(x - X)),
    ],
    ids=["smooth", "rounded", "kinked"],
)
def test_no_budget_is_exceeded_or_turns_into_the_wrong_verdict(f, right):
    seen = []
    for calls in [*range(1, 40), *range(40, 400, 15)]:
        for gradient, forbidden in [(right, "fail"), (lambda x: right(x) + 2 * (X[11] == X), "pass")]:
            seen.clear()
            result = adcheck.check(
                lambda x: seen.append(x) or f(x), X, gradient=gradient, budget={"calls": calls}
            )
            assert len(seen) <= calls
            assert result.status not in (forbidden, "error"), calls


def test_a_budget_that_ends_before_the_sides_of_a_kink_are_checked_gives_no_pass():
    statuses = {
        adcheck.check(np.abs, 0.0, gradient=lambda x: 0.0, budget={"calls": calls}).status
        for calls in range(1, 150)
    }
    assert statuses == {"inconclusive", "fail"}


def test_a_failure_stands_when_the_budget_cuts_its_list_short():
    (check,) = adcheck.check(total, X, gradient=uneven, budget={"calls": 60}).checks
    assert (check.status, check.calls, check.wrong_is_estimate) == ("fail", 60, True)
    assert 0 < len(check.mismatches) < len(X)


def test_a_budget_in_seconds_is_named_when_it_runs_out(monkeypatch):
    result = adcheck.check(Clock(monkeypatch).slowed(total, 1), X, gradient=np.exp, budget={"seconds": 3})
    assert result.status == "inconclusive" and "budget of 3 s" in result.message


@pytest.mark.parametrize(("seconds", "listed"), [(0, 30), (0.5, 1)])
def test_more_wrong_entries_are_listed_only_if_calls_are_quick(monkeypatch, seconds, listed):
    result = adcheck.check(Clock(monkeypatch).slowed(total, seconds), X, gradient=uneven)
    assert (result.status, len(result.mismatches)) == ("fail", listed)


# The function stalls while further wrong entries are looked for, well after the first was proved.
STALLS = """
code: |
  import itertools, time
  from adcheck.differences.budget import Timeout
  count = itertools.count()
  def stall():
      {stall}
  def total(x):
      return stall() if next(count) == 300 else np.sum(np.exp(x))
function: total
gradient: "lambda x: np.exp(x) * np.linspace(2, 3, 30)"
inputs: {{x: {{random: uniform, shape: [30]}}}}
timeout: 1
"""


def test_a_timeout_during_the_listing_keeps_all_that_was_listed(project):
    result = project.result(STALLS.format(stall="raise Timeout"))
    assert result.status == "fail" and len(result.mismatches) > 1


@posix
def test_a_hang_that_cannot_be_interrupted_keeps_the_first_wrong_entry(project):
    project.write("a.yaml", STALLS.format(stall="sum(range(10**14))"))
    (result,) = json.loads(project.adcheck("run", "a.yaml", "--json", "-").out)["results"]
    assert result["status"] == "fail" and len(result["checks"][0]["mismatches"]) == 1
