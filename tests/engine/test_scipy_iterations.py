"""An iteration that stops when its value has settled has the derivative of its limit, or is refused."""

import functools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse.linalg as ssl
from numpy.testing import assert_allclose
from scipy import integrate, optimize, sparse, special

import adcheck_engine as engine

from .support import SWEEPS, assert_differentiates, each_mode

X = np.array([0.4, 0.9, 1.3])
TALL = np.cos(np.arange(5.0)[:, None] * np.arange(3)) + np.eye(5, 3)
TIGHT = {"atol": 1e-14, "btol": 1e-14}
each_sweep = pytest.mark.parametrize("mode", SWEEPS)


@pytest.mark.parametrize("solver", [ssl.lsqr, functools.partial(ssl.lsmr, maxiter=20)], ids=["lsqr", "lsmr"])
@pytest.mark.parametrize(
    "problem",
    [
        lambda x: {"A": sparse.csr_array(TALL * x), "b": np.arange(5.0) + x[0]},
        lambda x: {"A": TALL.T + x[:, None], "b": x, "x0": x[1] * np.ones(5)},
        lambda x: {"A": TALL, "b": np.ones(5), "damp": x[2], "x0": x * 2},
    ],
    ids=["tall", "wide", "damped"],
)
def test_least_squares(solver, problem):
    assert_differentiates(lambda x: np.sum(solver(**problem(x), **TIGHT)[0] ** 3), X)


@each_mode
def test_least_squares_that_end_after_one_step(mode):
    def solution(b):
        return ssl.lsqr(np.diag([1.0, 2, 4]), b)[0].sum()

    assert_allclose(engine.grad(solution, mode=mode)(np.array([1.0, 0, 0])), [1, 1 / 2, 1 / 4])


@each_sweep
def test_a_vector_integral_whose_integrand_vanishes(mode):
    def moments(a):
        return integrate.quad_vec(lambda t: a * np.cos(40 * t) * t ** np.arange(2), 0, 3)[0]

    expected = [np.sin(120) / 40, 3 * np.sin(120) / 40 + (np.cos(120) - 1) / 1600]
    assert_allclose(engine.jacobian(moments, mode=mode)(0.0), expected, rtol=1e-7)


@each_sweep
def test_the_limits_of_a_vector_integral(mode):
    def tail(x):
        return integrate.quad_vec(lambda t, k: np.exp(-k * t) * np.eye(2), x[0], np.inf, args=(x[1],))[0]

    expected = engine.grad(lambda x: 2 * np.exp(-x[0] * x[1]) / x[1])(X)
    assert_allclose(engine.grad(lambda x: tail(x).sum(), mode=mode)(X), expected, rtol=1e-7)


@each_sweep
def test_a_short_pulse_between_critical_times(mode):
    def dose(a):
        def slope(y, t):
            return 1 + a * np.exp(-(((t - 50) / 0.01) ** 2))

        return integrate.odeint(slope, 0.0, [0, 50, 100], tcrit=[50.0, 100], rtol=1e-10)[-1, 0]

    assert_allclose(engine.grad(dose, mode=mode)(1.0), 0.01 * np.sqrt(np.pi), rtol=1e-4)


@each_sweep
def test_a_narrow_peak_at_a_named_point(mode):
    def area(a):
        return integrate.quad(lambda t: 1 + a * (37 < t < 37.01), 0, 100, points=[37, 37.01])[0]

    assert_allclose(engine.grad(area, mode=mode)(1.0), 0.01, rtol=1e-6)


REFUSED = {
    "lsqr, where it has not converged": lambda x: ssl.lsqr(TALL * x, np.ones(5), iter_lim=1)[0].sum(),
    "an estimate that scipy.sparse.linalg.lsqr": lambda x: ssl.lsqr(TALL * x, np.ones(5))[3] * 1,
    "lobpcg": lambda x: ssl.lobpcg(sparse.diags_array(np.tile(x, 9)), np.ones((27, 1)))[0][0],
    "tanhsinh": lambda x: integrate.tanhsinh(lambda t: np.exp(x[0] * t), 0, 1).integral,
    "quad_vec of complex": lambda x: integrate.quad_vec(lambda t: np.exp(1j * x * t), 0, 1)[0].real.sum(),
    "ends at a jump": lambda x: optimize.brentq(lambda t: t - 2 if t < x[0] else t + 2, 0, 1),
    "too singular": lambda x: integrate.quad(lambda t: abs(t - x[0]) ** -0.5, 0, 1, points=[x[0]])[0],
}


@each_sweep
@pytest.mark.parametrize("phrase", REFUSED)
def test_refused(phrase, mode):
    with pytest.raises(engine.DifferentiationError, match=phrase):
        engine.grad(REFUSED[phrase], mode=mode)(X)


def test_a_refused_iteration_still_takes_constants():
    def scaled(a):
        return a * integrate.tanhsinh(special.erf, 0, 1).integral

    assert_allclose(engine.grad(scaled)(2.0), special.erf(1) + (np.exp(-1) - 1) / np.sqrt(np.pi))


def test_simpson_on_an_even_number_of_points():
    assert_differentiates(lambda x: integrate.simpson(np.append(x, 1) ** 2, x=np.append(0, np.cumsum(x))), X)


@each_sweep
def test_a_series_is_treated_alike_on_either_side_of_an_operator(mode):
    times = pd.Series([1.0, 2.0])
    for function in (lambda x: (x[0] * times).sum(), lambda x: (times * x[0]).sum()):
        assert_allclose(engine.grad(function, mode=mode)(X), [3, 0, 0])
