"""A pushforward may pass on the evidence for a pullback only if it is that pullback's transpose."""

import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator

import adcheck

X = np.linspace(0.2, 1.5, 6)


def checked(f, x, slope, push, seed=0):
    """`f` is elementwise, and the pullback is right."""

    def operator(x):
        return LinearOperator(
            (len(x), len(x)), matvec=lambda v: push(x, v), rmatvec=lambda dy: slope(x) * dy, dtype=float
        )

    return adcheck.check(f, x, jacobian=operator, seed=seed).checks[0]


def test_the_transpose_of_what_passed_needs_no_differences_of_its_own():
    alone = adcheck.check(np.exp, X, vjp=lambda x, dy: np.exp(x) * dy).checks[0]
    both = checked(np.exp, X, np.exp, lambda x, v: np.exp(x) * v)
    assert both.status == "pass" and both.calls < alone.calls + 6


def test_a_pushforward_that_is_slightly_off_is_measured():
    strict = {"tolerance": {"rtol": 1e-11}}

    def operator(x):
        return LinearOperator((6, 6), matvec=lambda v: 3 * (1 + 1e-10) * v, rmatvec=lambda dy: 3 * dy)

    assert adcheck.check(lambda x: 3 * x, X, jacobian=operator, **strict).status == "fail"


@pytest.mark.parametrize("seed", range(6))
def test_a_pushforward_that_is_right_for_one_sign_only_fails(seed):
    assert checked(np.exp, X[:1], np.exp, lambda x, v: np.exp(x) * np.abs(v), seed).status == "fail"


def test_an_input_in_other_units_is_pushed_as_far_as_it_was_measured():
    slopes, x = np.array([1, 1e-20]), np.array([1, 1e20])

    def operator(x):
        return LinearOperator(
            (1, 2), matvec=lambda v: (slopes * [1, -1]) @ v, rmatvec=lambda dy: slopes * dy, dtype=float
        )

    result = adcheck.check(lambda x: (slopes @ x)[None], x, jacobian=operator)
    assert [each.index for each in result.mismatches] == [(1,)]


def test_agreement_at_a_kink_says_nothing_of_its_sides():
    assert checked(np.abs, np.array([0.0]), np.sign, lambda x, v: np.sign(x) * v).status == "pass"
    assert checked(np.abs, np.array([0.0]), np.sign, lambda x, v: 0 * v).status == "fail"
