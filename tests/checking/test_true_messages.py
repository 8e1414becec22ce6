"""A message says only what was shown."""

import numpy as np

import adcheck


def check(function, x, **claim):
    return adcheck.check(function, x, **claim).checks[0]


def test_a_diagonal_is_not_called_transposed():
    x = np.array([1.0, -2.0, 3.0, -4.0])
    result = check(lambda x: np.maximum(x, 0), x, derivative=lambda x: np.where(x > 0, 1, 1e-7 * x))
    assert result.status == "fail" and result.pattern != "transpose"


def test_a_check_in_float64_does_not_advise_float64():
    result = check(lambda x: 1e15 + np.sin(x).sum(), np.array([0.3, 0.7]), gradient=np.cos)
    assert result.reason == "noise" and "float64" not in result.message


def test_an_error_beside_a_kink_is_said_to_lie_there():
    result = check(lambda x: np.abs(x).sum(), np.array([0.5, 0.0]), gradient=np.ones_like)
    assert result.status == "fail" and "wrong sign beside a kink" in result.message


def test_a_budget_that_ends_at_the_kinks_leaves_no_entry_unchecked():
    x = np.array([0.5, 0.0, -1.0])
    calls = check(lambda x: np.abs(x).sum(), x, gradient=np.sign).calls
    result = check(lambda x: np.abs(x).sum(), x, gradient=np.sign, budget={"calls": calls - 1})
    assert result.reason == "out of budget" and "after every entry was measured" in result.message


def test_a_peak_too_narrow_for_any_step_is_not_said_to_be_a_jump():
    def peak(x):
        return np.exp(-(((x - 1) / 1e-15) ** 2))

    result = check(peak, np.array([1 + 7e-16]), derivative=lambda x: -2e30 * (x - 1) * peak(x))
    assert result.reason == "jump" and "or changes too sharply" in result.message


def test_a_hessian_is_said_to_be_measured_in_float64_only_if_the_function_runs_in_it():
    def words(cast):
        x = np.float32([0.5, -0.3])
        return str(check(lambda x: np.exp(cast(x)).sum(), x, hessian=lambda x: np.diag(np.exp(x))))

    assert "ran in float64" in words(np.asarray) and "ran in float64" not in words(np.float32)
