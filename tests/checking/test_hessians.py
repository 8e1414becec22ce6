"""Hand-written second derivatives."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import rosen, rosen_der, rosen_hess

import adcheck

X = np.random.default_rng(0).normal(size=4)


def spoiled(matrix, row, column, factor=1.001):
    matrix = np.array(matrix)
    matrix[row, column] *= factor
    return matrix


def cells(result):
    return [(*each.output_index, *each.index) for each in result.mismatches]


@pytest.mark.parametrize("first", [{}, {"gradient": rosen_der}, {"gradient": lambda x: -rosen_der(x)}])
@pytest.mark.parametrize("x", [X, np.ones(4), np.zeros(4)])
def test_a_hessian_is_judged_whatever_the_gradient_is(first, x):
    def verdict(hessian):
        return adcheck.check(rosen, x, hessian=hessian, **first).checks[-1]

    assert verdict(rosen_hess).status == "pass"
    assert verdict(lambda x: sparse.csr_array(rosen_hess(x))).status == "pass"
    wrong = verdict(lambda x: spoiled(rosen_hess(x), 2, 2))
    assert (wrong.derivative, cells(wrong)) == ("hessian", [(2, 2)])


def test_a_gradient_and_hessian_that_are_both_doubled_fail_at_a_minimum():
    doubled = {"gradient": lambda x: 2 * rosen_der(x), "hessian": lambda x: 2 * rosen_hess(x)}
    assert adcheck.check(rosen, np.ones(4), **doubled).status == "fail"


def test_an_asymmetric_hessian_is_wrong_in_one_place():
    result = adcheck.check(rosen, X, gradient=rosen_der, hessian=lambda x: spoiled(rosen_hess(x), 1, 2))
    assert cells(result) == [(1, 2)]


def test_a_hessian_of_several_inputs_comes_whole_or_in_blocks():
    def blocks(x, s):
        return (2 * s**3 * np.eye(4), 6 * s**2 * x), (6 * s**2 * x, 6 * s * (x @ x))

    def whole(x, s):
        (a, b), (_, d) = blocks(x, s)
        return np.block([[a, b[:, None]], [b, d]])

    for hessian in (blocks, whole):
        assert adcheck.check(lambda x, s: s**3 * (x @ x), X, 0.8, hessian=hessian).status == "pass"
    result = adcheck.check(
        lambda x, s: s**3 * (x @ x), X, 0.8, hessian=lambda x, s: spoiled(whole(x, s), 1, 4)
    )
    assert [(each.output, each.output_index, each.input) for each in result.mismatches] == [("x", (1,), "s")]


def test_second_order_without_a_hessian_is_an_error():
    result = adcheck.check(rosen, X, gradient=rosen_der, order=2)
    assert result.status == "error" and "hessian" in result.message


def test_every_entry_of_a_single_precision_hessian_is_held_to_its_own_tolerance():
    x = np.ones(12, np.float32)
    for row, column in np.argwhere(rosen_hess(x)):
        wrong = spoiled(rosen_hess(x), row, column, 1.01)
        assert cells(adcheck.check(rosen, x, gradient=rosen_der, hessian=lambda x: wrong)) == [(row, column)]  # noqa: B023


def test_a_zero_hessian_is_not_excused_by_flat_neighbours():
    x = np.random.default_rng(1).standard_normal(40)
    result = adcheck.check(
        lambda x: np.abs(x).sum() + 1e-5 * x[7] ** 2,
        x,
        gradient=lambda x: np.sign(x) + 2e-5 * x * (np.arange(40) == 7),
        hessian=lambda x: np.zeros((40, 40)),
    )
    assert (result.status, result.mismatches[0].index) == ("fail", (7,))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("share", "status"), [(1, "pass"), (0.5, "fail")])
def test_a_gradient_that_is_right_only_at_the_point_does_not_vouch_for_a_faint_curvature(
    dtype, share, status
):
    weights = np.array([1e-6 if dtype is np.float64 else 1e-3, 1, 1], dtype)
    claimed = weights * np.array([share, 1, 1], dtype)
    result = adcheck.check(
        lambda x: np.sum(weights * x * x + x),
        np.array([0, 0.7, -1.2], dtype),
        gradient=lambda x: 2 * claimed * x + 1,
        hessian=lambda x: np.diag(2 * claimed),
    )
    assert result.status == status


def test_a_steep_linear_term_hides_no_curvature():
    result = adcheck.check(
        lambda x: np.sum(1e6 * x + x**2), np.zeros(3), gradient=lambda x: 1e6 + x, hessian=lambda x: np.eye(3)
    )
    assert [check.status for check in result.checks] == ["pass", "fail"]


@pytest.mark.parametrize(("dtype", "size"), [(np.float64, 1e-8), (np.float32, 1e-5)])
@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_small_outputs_second_derivative_counts_as_much_as_a_large_ones(dtype, size, is_frozen):
    @adcheck.primitive
    def exp(x):
        return np.exp(x)

    @adcheck.rrule(exp)
    def rule(x):
        return np.exp(x), lambda dy: (dy * np.exp(adcheck.stop_gradient(x) if is_frozen else x),)

    x = np.array([0.3, 1], dtype)
    result = adcheck.check(lambda x: (np.sin(x).sum(), size * exp(x).sum()), x, order=2, backends="reverse")
    assert [check.status for check in result.checks] == ["pass", "fail" if is_frozen else "pass"]


@pytest.mark.parametrize(("masks", "status"), [(True, "pass"), (False, "fail")])
def test_a_nan_input_without_effect_has_no_curvature(masks, status):
    result = adcheck.check(
        lambda x: np.nansum(x * x),
        np.array([np.nan, 1, 2]),
        gradient=lambda x: 2 * np.nan_to_num(x),
        hessp=lambda x, v: 2 * v * ~(np.isnan(x) & masks),
    )
    assert result.status == status


def test_a_wrong_product_under_a_structure_is_a_failure():
    result = adcheck.check(
        lambda a: np.sum(a**3),
        np.array([[1.0, 0.5], [0.5, 2]]),
        structure="symmetric",
        gradient=lambda a: 3 * a * a,
        hessp=lambda a, v: 6 * a * (v - np.diag(np.diag(v))),
    )
    assert result.status == "fail"


@pytest.mark.parametrize("mean", [1e-7, 1e-10])
def test_a_missing_cross_term_of_a_tiny_parameter_fails_in_float32(mean):
    n, total, squares = 500, 236.0, 625.0

    def residual(x):
        return squares - 2 * x[0] * total + n * x[0] ** 2

    def hessian(x):
        return np.diag([n / x[1] ** 2, -n / x[1] ** 2 + 3 * residual(x) / x[1] ** 4])

    def f(x):
        return n * np.log(x[1]) + residual(x) / 2 / x[1] ** 2

    assert adcheck.check(f, np.array([mean, 1.1], "f4"), hessian=hessian).status == "fail"
