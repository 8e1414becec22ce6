"""Arrays that share memory: inputs, overlapping assignments, and the cotangents of a reverse sweep."""

import numpy as np
import pytest

import adcheck_engine as engine
from adcheck_engine.extend import Trace

from .support import X, assert_differentiates, refused


@pytest.mark.parametrize("size", [10, 200_000])
def test_an_input_that_is_overwritten_by_another_name_keeps_its_gradient(size):
    state = {"buffer": np.full(size + 1, 3.0)}

    def f(x):
        total = np.sum(x * x)
        state["buffer"][:] = 0
        return total

    assert np.array_equal(engine.grad(f)(state["buffer"][1:]), np.full(size, 6.0))


def assigning(target, source):
    def f(x):
        y = x * 1
        y[target] = y[source]  # here
        return y

    return f


def test_an_assignment_that_overtakes_its_source_is_refused():
    with refused(engine.NoRuleError, "Assign a copy"):
        engine.vjp(assigning(slice(None, None, 2), slice(5)), np.arange(9.0))


@pytest.mark.parametrize(
    ("target", "source"),
    [(np.s_[1:], np.s_[:-1]), (np.s_[:], np.s_[::-1]), (np.s_[:2], np.s_[4::3]), (np.s_[:2], np.s_[::5])],
)
def test_other_overlaps_give_numpys_value(target, source):
    f, x = assigning(target, source), np.arange(9.0)
    assert np.array_equal(engine.vjp(f, x)[0], f(x))


def test_a_cotangent_that_two_values_share_is_copied_before_an_entry_is_added_to_one():
    def f(x):
        a, b = np.sin(x), np.cos(x)
        first = a[0]
        # The sum hands one array to both `a` and `b`, and only then is `first` added to that of `a`.
        return np.sum((a + b) * X) + 10 * first

    assert_differentiates(f)


def test_a_cotangent_that_is_a_view_of_another_is_copied_too():
    def f(x):
        a, b = np.sin(x).reshape(2, 2), np.cos(x)
        first = a[0, 0]
        return np.sum((a.reshape(4) + b) * X) + 10 * first

    assert_differentiates(f)


def test_a_sweep_leaves_the_cotangent_that_it_is_given_alone():
    def f(x):
        y = x * 2
        y[0] = 0
        return y

    cotangent = np.ones(4)
    assert Trace(f, (X,), "reverse").pull([cotangent])[0].tolist() == [0, 2, 2, 2]
    assert cotangent.tolist() == [1, 1, 1, 1]
