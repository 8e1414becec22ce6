import pytest
from clocks import Clock

from adcheck.differences.budget import Budget, OutOfBudget, Timeout
from adcheck.differences.thresholds import CALLS_BEFORE_THE_CLOCK_COUNTS, MOST_SECONDS, SECONDS_TO_LIST


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def granted(budget, most=1000):
    for count in range(most):
        try:
            budget.spend()
        except OutOfBudget:
            return count
    return most


def test_calls_that_were_already_spent_count():
    budget = Budget(calls=5, spent=2)
    assert (granted(budget), budget.calls, str(budget)) == (3, 5, "5 calls")


def test_seconds_that_were_asked_for_count_from_the_first_call(clock):
    budget = Budget(seconds=2)
    assert granted(budget, 3) == 3
    clock.seconds = 2.1
    assert (granted(budget), str(budget)) == (0, "2 s")


def test_by_default_a_slow_function_gets_the_calls_of_an_ordinary_verdict(clock):
    budget = Budget()
    clock.seconds = MOST_SECONDS + 1
    assert granted(budget) == CALLS_BEFORE_THE_CLOCK_COUNTS


def test_calls_that_were_asked_for_are_not_taken_back_by_the_default_clock(clock):
    budget = Budget(calls=700)
    clock.seconds = MOST_SECONDS + 1
    assert granted(budget) == 700


def test_the_time_for_detail_runs_from_the_first_proof(clock):
    budget = Budget(spent=30)
    budget.wind_down()
    clock.seconds = 0.9 * SECONDS_TO_LIST
    budget.wind_down()
    assert granted(budget, 5) == 5
    clock.seconds = 1.1 * SECONDS_TO_LIST
    assert granted(budget) == 0


def test_slow_calls_get_no_time_for_detail(clock):
    budget = Budget(spent=30)
    clock.seconds = 30.0
    budget.wind_down()
    assert granted(budget) == 0


def test_a_proof_on_the_side_ends_only_its_own_question(clock):
    budget = Budget(spent=30)
    with budget.without_detail():
        budget.wind_down()
        assert granted(budget) == 0
    assert granted(budget, 5) == 5


@pytest.mark.parametrize("end", [OutOfBudget(), Timeout()], ids=repr)
def test_a_closed_budget_grants_nothing_and_keeps_a_timeout(end):
    budget = Budget()
    budget.close(end)
    assert granted(budget) == 0
    assert budget.timeout is (end if isinstance(end, Timeout) else None)


def test_only_calls_that_are_granted_are_announced(clock):
    budget, heard = Budget(calls=2), []
    budget.on_call, clock.seconds = heard.append, 4.0
    granted(budget)
    assert heard == [4, 4]
