"""When a group needs a second direction, and what the survey learns from a false accusation."""

import numpy as np
import pytest
from comparers import comparer_of

from adcheck.checking.agenda import Task
from adcheck.checking.survey import Survey

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

X = np.linspace(0.5, 1.5, 4)


def directions_taken(f, jacobian):
    survey = Survey(comparer_of(f, X, jacobian), np.arange(4))
    survey.advance()
    return len(survey.first_readings)


@pytest.mark.parametrize(("offset", "count"), [(0, 1), (1e9, 2)])
def test_one_direction_will_do_only_if_it_is_far_sharper_than_is_owed(offset, count):
    assert directions_taken(lambda x: offset + np.sin(x).sum(), np.cos) == count


@pytest.mark.parametrize(("dtype", "count"), [(np.float64, 1), (np.float32, 2)])
def test_one_direction_will_not_do_while_any_output_is_blunt(dtype, count):
    def f(x):
        return [np.sin(x).sum(), dtype(np.exp(x[0])), x.sum()]

    assert directions_taken(f, lambda x: [np.cos(x), [np.exp(x[0]), 0, 0, 0], np.ones(4)]) == count


def test_accused_groups_that_keep_proving_innocent_mark_the_claim_as_inexact():
    survey = Survey(comparer_of(lambda x: np.sin(x).sum(), X, np.cos), np.arange(4))
    for _ in range(25):
        survey.agenda.add(Task(np.arange(2), "accused"))
        survey.advance()
    assert survey.accuser.is_inexact
