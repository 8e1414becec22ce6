"""A product must be linear in its tangent or cotangent."""

import numpy as np
import pytest

import adcheck

X = np.array([0.7, 0.0, -1.4])


@pytest.mark.parametrize(
    "vjp",
    [
        lambda x, dy: 2 * x,
        lambda x, dy: 2 * x * abs(dy),
        lambda x, dy: 2 * x * max(dy, 0),
        lambda x, dy: 2 * x * dy**2,
    ],
)
@pytest.mark.parametrize("seed", range(4))
def test_a_pullback_that_is_right_only_for_some_cotangents_fails(vjp, seed):
    assert adcheck.check(lambda x: x @ x, X, vjp=vjp, seed=seed).status == "fail"


@pytest.mark.parametrize("jvp", [lambda x, v: np.cos(x), lambda x, v: np.cos(x) * abs(v)])
@pytest.mark.parametrize("seed", range(4))
def test_a_jvp_that_is_right_only_for_some_tangents_fails(jvp, seed):
    assert adcheck.check(np.sin, 0.4, jvp=jvp, seed=seed).status == "fail"


def test_a_pullback_that_ignores_its_cotangent_is_named():
    assert "ignores its cotangent" in adcheck.check(np.exp, X, vjp=lambda x, dy: np.exp(x)).message


def test_a_pullback_that_is_right_for_one_output_at_a_time_only_fails():
    def keeps_the_largest(x, dy):
        return np.exp(x) * dy * (np.abs(dy) == np.abs(dy).max())

    assert adcheck.check(np.exp, X, vjp=keeps_the_largest).checks[0].reason == "not linear"


def test_a_pullback_that_accumulates_is_said_to_differ_between_runs():
    total = np.zeros(3)
    result = adcheck.check(np.exp, X, vjp=lambda x, dy: np.add(total, np.exp(x) * dy, out=total))
    assert result.status == "fail" and "differs between two runs" in result.message


def test_a_jvp_may_be_anything_in_an_output_that_is_left_out():
    result = adcheck.check(
        lambda x: np.append(np.exp(x), -np.inf), X, jvp=lambda x, v: np.append(np.exp(x) * v, 1.0)
    )
    assert result.status == "pass"


@pytest.mark.parametrize("seed", range(4))
def test_products_that_underflow_are_still_linear(seed):
    x = np.array([-740.0, -738.0, -742.0, -741.0, 0.5])
    assert adcheck.check(np.exp, x, vjp=lambda x, dy: np.exp(x) * dy, seed=seed).status == "pass"


@pytest.mark.parametrize("seed", range(4))
def test_products_whose_terms_cancel_are_still_linear(seed):
    def vjp(x, dy):
        return np.array([dy @ [1, 2, 3], (dy[0] + dy[1] + dy[2]) - dy[0] - dy[1] - dy[2], 0])

    assert adcheck.check(lambda x: x[0] * np.arange(1, 4), X, vjp=vjp, seed=seed).status == "pass"


@pytest.mark.parametrize("size", [2, 3, 8])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_gradient_that_is_all_rounding_is_not_taken_for_a_nonlinear_one(size, dtype):
    rng = np.random.default_rng(0)
    matrix, x = dtype(rng.normal(size=(size, size)) + 3 * np.eye(size)), dtype(rng.normal(size=size))
    constants = (
        lambda x: np.sum(np.exp(x) / np.exp(x).sum()),
        lambda x: matrix @ np.linalg.solve(matrix, x) - x,
    )
    assert "fail" not in [adcheck.check(function, x).status for function in constants]


def test_a_constant_term_is_named():
    result = adcheck.check(lambda x: np.sum(x) + 2, np.array([0.5, 1.0]), jvp=lambda x, v: np.sum(v) + 2)
    assert result.message == "the jvp is not zero for a tangent of zero"


def test_a_tangent_that_cancels_in_small_units_may_swamp_the_others():
    units = np.float32([2.0**-18, 2.0**14, 2.0**14])

    def f(x):
        shift, *gaps = np.float32(x) / units
        return (shift + np.array(gaps)) - shift

    def status(jvp):
        return adcheck.check(f, units * np.float32([0.5, 0.2, 0.3]), jvp=jvp).status

    assert status(lambda x, tangent: f(tangent)) == "pass"
    assert status(lambda x, tangent: f(tangent) * np.count_nonzero(tangent)) == "fail"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_jvp_that_keeps_only_its_larger_term_fails_in_any_units(dtype, seed):
    units = dtype(2.0 ** np.array([-17, 0, 0, 17, 17]))

    def status(combine):
        def jvp(x, tangent):
            v, t = x / units, tangent / units
            return combine(np.cos(v) * t * np.roll(v, 1), np.sin(v) * np.roll(t, 1))

        x = dtype(np.random.default_rng(seed).normal(size=5)) * units
        return adcheck.check(
            lambda x: np.sin(x / units) * np.roll(x / units, 1), x, jvp=jvp, seed=seed
        ).status

    assert status(np.add) == "pass"
    assert status(lambda a, b: np.where(abs(a) > abs(b), a, b)) == "fail"


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("limit", [0.1, 5, 1000])
def test_a_pullback_that_clips_large_cotangents(dtype, limit):
    result = adcheck.check(np.square, dtype([1, 2, 3]), vjp=lambda x, g: 2 * x * np.clip(g, -limit, limit))
    assert result.status == "fail" and result.checks[0].reason == "not linear"


def test_a_pullback_that_overflows_for_large_cotangents_is_still_judged():
    x = np.float32([80, 81, 82])
    assert adcheck.check(np.exp, x, vjp=lambda x, g: np.exp(x) * np.float32(g)).status == "pass"
    assert adcheck.check(np.exp, x, vjp=lambda x, g: np.exp(x) * np.float32(abs(g))).status == "fail"
