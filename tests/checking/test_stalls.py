"""A function that never returns far from the point, as a solver that blows up there."""

import signal

import numpy as np
import pytest

import adcheck
from adcheck.differences import alarms

X = np.array([1.5, 2.0, 0.7])


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(alarms, "STALLED_SECONDS", (0.05, 0.05))


@pytest.fixture
def stalls():
    return []


@pytest.fixture
def function(stalls):
    def endless(x):
        if not (x > 0).all():
            stalls.append(x)
            while True:
                try:
                    sum(range(100))
                except Exception:
                    continue
        return np.sum(np.sin(x[:2]))

    return endless


@pytest.mark.parametrize(("ignored", "status"), [(0, "pass"), (1, "fail")])
def test_a_step_that_stalls_marks_the_edge_of_the_domain(function, stalls, ignored, status):
    result = adcheck.check(function, X, gradient=lambda x: np.r_[np.cos(x[:2]), ignored])
    assert result.status == status and stalls
    assert signal.getitimer(signal.ITIMER_VIRTUAL) == (0, 0)
    assert signal.getsignal(signal.SIGVTALRM) == signal.SIG_DFL


def test_a_trial_that_stalls_is_refused(function, stalls):
    result = adcheck.check(function, X[:2], gradient=np.cos, search={"trials": 30}, shapes={"x": "2"})
    assert result.status == "pass" and result.checks[0].searched.refused and stalls
