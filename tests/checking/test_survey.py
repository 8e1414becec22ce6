"""The choices that a survey makes between one measurement and the next."""

import itertools

import numpy as np
import pytest
from comparers import comparer_of

from adcheck.checking.agenda import Task
from adcheck.checking.inquiry import Watcher, inquire
from adcheck.checking.survey import Survey
from adcheck.differences.budget import Budget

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


def test_small_errors_that_add_up_in_a_group_call_for_smaller_groups_and_not_longer_steps():
    slopes = np.geomspace(1, 1e-6, 40)
    survey = Survey(comparer_of(slopes.dot, np.ones(40), lambda x: slopes * (1 + 5e-7)), np.arange(40))
    survey.accuser.slack = 1e-6
    survey.advance()
    assert {task.kind for task in survey.agenda.tasks} == {"owed"}


def test_scatter_in_the_last_bits_is_not_too_random_for_a_claim_of_zero():
    wobble = itertools.cycle([0, 2e-16])
    comparer = comparer_of(lambda x: 1 + x @ x + next(wobble), np.zeros(2), lambda x: 2 * x)
    assert comparer.probe.repeat(1)
    assert not inquire(comparer, Budget(), Watcher()).is_random
