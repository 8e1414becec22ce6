"""Integrals and differential equations near rest, and with a kink or a jump that moves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate

import adcheck_engine as engine

from .support import SWEEPS

pytestmark = pytest.mark.filterwarnings("ignore:lsoda")

TIGHT = {"rtol": 1e-10, "atol": 1e-12}
each_method = pytest.mark.parametrize("method", ["RK45", "LSODA"])


def payoff(k, power=1):
    return integrate.quad(lambda x: max(x - k, 0) ** power * np.exp(-x * x), -4, 4, epsabs=1e-12)[0]


def overflow(k):
    def slope(t, u):
        return [1 - np.maximum(u[0] - k, 0), np.maximum(u[0] - k, 0)]

    return integrate.solve_ivp(slope, (0, 2), [0.0, 0.0], **TIGHT).y[1, -1]


@pytest.mark.parametrize(("mode", "k"), [("reverse", 0.7), ("forward", 1e-3), ("reverse", 1e-7)])
@pytest.mark.parametrize("function", [payoff, overflow])
def test_a_kink_that_moves_has_a_first_derivative_and_refuses_a_second(function, mode, k):
    slope = (function(k + 1e-3) - function(k)) / 1e-3
    assert_allclose(engine.grad(function, mode=mode)(k), slope, rtol=3e-3)
    with pytest.raises(engine.NoRuleError, match="kink"):
        engine.hessian(function, mode=mode)(k)


def test_a_kink_in_the_slope_alone_has_a_second_derivative():
    expected = 2 * integrate.quad(lambda x: np.exp(-x * x), 0.7, 4)[0]
    assert_allclose(engine.hessian(payoff)(0.7, 2), expected, rtol=1e-6)


@pytest.mark.parametrize("k", [1e-5, -1e-12])
def test_a_jump_that_moves_is_refused_near_zero_too(k):
    with pytest.raises(engine.NoRuleError, match="jumps"):
        engine.grad(lambda k: integrate.quad(lambda x: np.exp(x) * (x > k), -1, 2)[0])(k)


@each_method
@pytest.mark.parametrize("height", [0, 1e-300, 1e-16, 1e-12, 1e-8])
def test_a_faint_pulse(height, method):
    def pulse(t):
        return np.exp(-(((t - 3) / 0.1) ** 2))

    def end(a):
        return integrate.solve_ivp(lambda t, u: a * pulse(t) - u + 1, (0, 5), [1.0], method, **TIGHT).y[0, -1]

    expected = integrate.quad(lambda t: pulse(t) * np.exp(t - 5), 0, 5, points=[3])[0]
    assert_allclose(engine.grad(end)(float(height)), expected, rtol=1e-7)


@pytest.mark.parametrize("mode", SWEEPS)
def test_a_faint_wave_in_an_integral(mode):
    def area(a):
        return integrate.quad(lambda t: 1 + (a + a * a) * np.cos(60 * t), 0, 3)[0]

    assert_allclose(engine.grad(area, mode=mode)(1e-15), np.sin(180) / 60, rtol=1e-7)
    assert_allclose(engine.hessian(area, mode=mode)(1e-15), np.sin(180) / 30, rtol=1e-6)


NEAR_REST = [[0, 0, 0], [1e-11, 0, 0], [0, 1e-7, 0], [1e-20, 1, -1e-9]]


@each_method
@pytest.mark.parametrize("controls", NEAR_REST, ids=str)
def test_piecewise_controls_near_rest(controls, method):
    def end(p):
        return integrate.solve_ivp(lambda t, u: p[min(int(t), 2)] - u, (0, 2.5), [0.0], method, **TIGHT).y[
            0, -1
        ]

    expected = np.diff(np.exp(np.array([0, 1, 2, 2.5]) - 2.5))
    assert_allclose(engine.grad(end)(np.array(controls, float)), expected, rtol=1e-7)


@pytest.mark.parametrize("controls", NEAR_REST, ids=str)
def test_interpolated_controls_near_rest(controls):
    def total(p):
        times = np.linspace(0, 2, 6)
        return integrate.odeint(lambda u, t: np.interp(t, [0, 1, 2], p) - u, 0.0, times, **TIGHT).sum()

    assert_allclose(engine.grad(total)(np.array(controls, float)), list(map(total, np.eye(3))), rtol=1e-7)


@each_method
def test_a_rate_that_is_small_only_by_its_units(method):
    def end(k):
        return integrate.solve_ivp(lambda t, u: -k * u, (0, 2e12), [1.0], method, **TIGHT).y[0, -1]

    assert_allclose(engine.grad(end)(1e-12), -2e12 * np.exp(-2), rtol=1e-7)
    assert_allclose(engine.hessian(end)(1e-12), 4e24 * np.exp(-2), rtol=1e-7)


def test_a_singular_sensitivity_is_not_taken_for_a_jump():
    def end(a):
        return integrate.solve_ivp(lambda t, u: a / (abs(t - 0.7) + 1e-300) - u, (0, 1), [1.0]).y[0, -1]

    with pytest.raises(engine.NoRuleError, match="cannot be integrated"):
        engine.grad(end)(0.0)


def test_a_solve_that_chatters_ends():
    def end(k):
        return integrate.solve_ivp(lambda t, u: -k * np.sign(u), (0, 2), [1.0], atol=1e-3).y[0, -1]

    with pytest.raises(engine.NoRuleError, match="cannot be integrated"):
        engine.grad(end)(1.0)


@pytest.mark.parametrize("height", [1e-3, 2e-5])
def test_a_small_jump_that_moves_is_refused(height):
    def area(k):
        return integrate.quad(lambda x: np.exp(k * x) + height * (x > k), 0, 1)[0]

    def end(k):
        return integrate.solve_ivp(lambda t, u: height * (t > k) - k * u, (0, 1), [1.0], **TIGHT).y[0, -1]

    for function in (area, end):
        with pytest.raises(engine.NoRuleError, match="jumps"):
            engine.grad(function)(0.6)


def test_a_small_jump_is_refused_where_the_input_is_worth_little():
    with pytest.raises(engine.NoRuleError, match="jumps"):
        engine.grad(lambda k: integrate.quad(lambda x: np.exp(k * x) + 1e-4 * (x > k), -1, 2)[0])(0.01)


def test_a_slight_kink_that_moves_refuses_a_second_derivative():
    def area(k):
        return integrate.quad(lambda x: np.exp(k * x) + 1e-4 * max(x - k, 0), 0, 1)[0]

    with pytest.raises(engine.NoRuleError, match="kink"):
        engine.hessian(area)(0.6)


@pytest.mark.parametrize("mode", SWEEPS)
def test_a_limit_may_move_beyond_a_fixed_kink(mode):
    def area(ends):
        return integrate.quad(lambda x: abs(x - 0.3) * x, *ends)[0]

    def end(t):
        return integrate.solve_ivp(lambda t, u: abs(t - 0.3) * t, (0, t), [0.0], **TIGHT).y[0, -1]

    assert_allclose(engine.hessian(area, mode=mode)(np.array([0.1, 1])), np.diag([-0.1, 1.7]), atol=1e-7)
    assert_allclose(engine.hessian(end, mode=mode)(1.0), 1.7, rtol=1e-7)


def test_a_limit_may_move_beyond_a_fixed_jump():
    gradient = engine.grad(lambda b: integrate.quad(lambda x: b * (x > 0.3), 0, b)[0])
    assert_allclose(gradient(1.0), 1.7, rtol=1e-7)


PULSES = {
    "box": (lambda t: 1.0 * (3.31 < t < 3.33), 0.02),
    "bell": (lambda t: np.exp(-(((t - 6.1) / 0.004) ** 2)), 0.004 * np.sqrt(np.pi)),
    "train": (lambda t: 1.0 * (0.5 < t % 2 < 0.52), 0.1),
}


@each_method
@pytest.mark.parametrize("height", [0.0, 0.5])
@pytest.mark.parametrize("name", PULSES)
def test_a_short_pulse(name, height, method):
    pulse, area = PULSES[name]

    def end(a):
        return integrate.solve_ivp(lambda t, u: [a * pulse(t) + np.cos(t)], (0, 10), [1.0], method).y[0, -1]

    assert_allclose(engine.grad(end)(height), area, rtol=1e-6)


@pytest.mark.parametrize("name", PULSES)
def test_a_narrow_peak_in_an_integral(name):
    pulse, area = PULSES[name]
    gradient = engine.grad(lambda a: integrate.quad(lambda t: 1 + a * pulse(t / 3 + 3.2), 0, 9)[0])
    assert_allclose(gradient(0.0), 3 * (0.02 if name == "train" else area), rtol=1e-6)


def test_a_pulse_of_any_length_counts_if_the_call_meets_it():
    times = []
    integrate.solve_ivp(lambda t, u: times.append(t) or [0.0], (0, 10), [1.0])
    middle = times[-4]

    def end(a):
        return integrate.solve_ivp(lambda t, u: [a * (abs(t - middle) < 1e-4)], (0, 10), [1.0]).y[0, -1]

    assert_allclose(engine.grad(end)(0.0), 2e-4, rtol=1e-4)
