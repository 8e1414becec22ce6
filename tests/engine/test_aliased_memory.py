"""Arrays that share memory: inputs, overlapping assignments, and the cotangents of a reverse sweep."""

import numpy as np
import pytest

import adcheck_engine as engine
from adcheck_engine.extend import Trace

from .support import MODES, X, assert_differentiates, refused

ALL_MODES = (*MODES, "source")


@pytest.mark.parametrize("mode", ["reverse", "compiled", "source"])
@pytest.mark.parametrize("size", [10, 200_000])
def test_an_input_that_is_overwritten_by_another_name_keeps_its_gradient(size, mode):
    point = np.full(size + 1, 3.0)[1:]
    hidden = memoryview(point)

    def f(x):
        total = np.sum(x * x)
        np.asarray(hidden)[:] = 0
        return total

    assert np.array_equal(engine.grad(f, mode=mode)(point), np.full(size, 6.0))
    assert not point.any()


@pytest.mark.parametrize("mode", ALL_MODES)
def test_an_input_that_is_read_after_a_write_by_another_name_is_refused(mode):
    point = X.copy()

    def f(x):
        point[0] = 0
        return np.sum(x * x)

    with pytest.raises(engine.EscapeError, match="by one name and reads it by another"):
        engine.grad(f, mode=mode)(point)


@pytest.mark.parametrize("mode", ALL_MODES)
def test_a_write_to_an_input_that_is_also_passed_as_a_constant_is_refused(mode):
    def f(x, other):
        x *= 2
        return x @ other

    gradient, point = engine.grad(f, mode=mode), X.copy()
    assert np.array_equal(gradient(point, X.copy()), 2 * X)
    with pytest.raises(engine.EscapeError, match="by one name and reads it by another"):
        gradient(point, point)
    assert np.array_equal(point, X)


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
