import numpy as np
import pytest
from scipy import integrate

import adcheck


@pytest.mark.parametrize("size", [7.3, 2500.3, 81234.3])
@pytest.mark.parametrize("stairs", [np.floor, np.round])
def test_whole_steps_are_meant_however_fine_they_are(stairs, size):
    x = np.array([size, -size])
    assert adcheck.check(stairs, x, derivative=np.zeros_like).status == "pass"
    assert adcheck.check(stairs, x, derivative=np.ones_like).status == "fail"


def test_printed_digits_are_rounding():
    def printed(x):
        return round(float(np.sum(np.exp(x))), 7)

    x = np.array([0.3, -0.8, 1.1])
    assert adcheck.check(printed, x, gradient=np.exp).status == "pass"
    assert adcheck.check(printed, x, gradient=np.zeros_like).status == "fail"


def test_a_kink_very_near_the_point_is_no_jump():
    rng = np.random.default_rng(0)
    x = np.r_[1e-9 * rng.normal(size=5), rng.random(30)]
    result = adcheck.check(lambda x: np.clip(x, 0, 1).sum(), x, gradient=lambda x: 1.0 * ((x > 0) & (x < 1)))
    assert result.status == "pass"


@pytest.mark.parametrize("stairs", [lambda x: np.round(x, 2), lambda x: 0.3 * np.floor(40 * x)])
def test_jumps_that_may_be_meant_do_not_refute_the_slope_between_them(stairs):
    (check,) = adcheck.check(stairs, np.array([123.4567]), derivative=np.zeros_like).checks
    assert (check.status, check.reason) == ("inconclusive", "staircase")
    assert adcheck.check(stairs, np.array([123.4567]), derivative=lambda x: x * 0 - 1).status == "fail"


def test_a_term_in_half_precision_is_not_excused_as_a_staircase():
    def f(x):
        return float(np.sum((x.astype(np.float16) ** 2).astype(np.float64)))

    assert adcheck.check(f, np.linspace(1, 2, 30), gradient=np.zeros_like).status == "fail"


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_the_corners_of_a_table_beside_a_large_constant(seed):
    grid = np.linspace(-3, 3, 2000)
    slopes = np.diff(np.sin(grid)) / np.diff(grid)
    result = adcheck.check(
        lambda x: 1e7 + np.interp(x, grid, np.sin(grid)).sum(),
        np.linspace(0.1, 2, 60) + 1e-4,
        gradient=lambda x: slopes[np.searchsorted(grid, x) - 1],
        seed=seed,
    )
    assert result.status == "pass"


def test_the_rounding_of_large_terms_that_cancel_refutes_nothing():
    def running_sum(x):
        return np.cumsum(np.float32(x) + np.float32(50)) - 50 * np.arange(len(x), dtype=np.float32)

    def verdict(factor):
        x = np.float32(np.random.default_rng(1).normal(size=1000))
        return adcheck.check(running_sum, x, vjp=lambda x, seed: factor * np.cumsum(seed[::-1])[::-1]).status

    assert (verdict(1), verdict(1.1)) == ("pass", "fail")


@pytest.mark.parametrize("seed", [13, 15, 26])
def test_a_saturated_output_is_printed_to_the_same_digits_as_the_others(seed):
    rng = np.random.default_rng(seed)
    weights, x = rng.normal(size=(6, 6)) * 8 / 6**0.5, rng.normal(size=6)

    def printed(x):
        return np.array([float(f"{y:.8e}") for y in np.tanh(weights @ x)])

    result = adcheck.check(printed, x, jacobian=lambda x: weights / np.cosh(weights @ x)[:, None] ** 2)
    assert result.status != "fail"


def moment(p):
    return integrate.quad(lambda x: x ** p[0] * np.exp(-x), 0, np.inf)[0]


def after_a_pulse(p):
    def slope(t, u):
        return p[0] * np.exp(-(((t - 3) / 0.3) ** 2)) - u + 1

    return integrate.solve_ivp(slope, (0, 5), [1.0], rtol=1e-10, atol=1e-12).y[0, -1]


@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1.01, "fail")])
@pytest.mark.parametrize(
    ("function", "slope"),
    [(moment, -np.euler_gamma), (after_a_pulse, 0.3 * np.sqrt(np.pi) * np.exp(-1.9775))],
)
def test_a_solvers_error_before_it_first_changes_its_steps_is_noise(function, slope, factor, status):
    claim = np.array([factor * slope])
    assert adcheck.check(function, np.zeros(1), gradient=lambda p: claim).status == status


@pytest.mark.parametrize("width", [1e-8, 1e-7, 1e-6])
@pytest.mark.parametrize("shape", [np.sin, np.tanh, lambda u: np.clip(u, -1, 1)], ids=["sin", "tanh", "clip"])
def test_a_feature_as_small_that_has_no_jump_is_meant(shape, width):
    def function(x):
        return np.exp(x) + width * shape(x / width)

    assert adcheck.check(function, np.zeros(1), derivative=np.exp).status == "fail"


@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1.01, "fail")])
def test_a_control_that_starts_below_the_solvers_tolerance(factor, status):
    def final(p):
        solution = integrate.solve_ivp(lambda t, u: p[int(t)] - u, (0, 2.5), [0.0], rtol=1e-10, atol=1e-12)
        return solution.y[0, -1]

    claim = factor * np.diff(np.exp([-2.5, -1.5, -0.5, 0]))
    assert adcheck.check(final, np.zeros(3), gradient=lambda p: claim, seed=4).status == status


@pytest.mark.parametrize("unit", [1.0, 2.0**18])
def test_rounding_that_large_units_make_whole_is_no_count(unit):
    scales = np.where(np.arange(60) % 3 == 0, unit, 1.0)

    def f(x):
        return scales * np.diff(np.cumsum(np.float32([40, *x]))).astype(float)

    x = np.random.default_rng(0).uniform(0.01, 0.05, 60)
    assert adcheck.check(f, x, jvp=lambda x, t: scales * t).status == "pass"


# Each loses its digits near zero. The derivative is the start of its series.
CANCELLING = {
    "cosine": (lambda x: (1 - np.cos(x)) / x**2, lambda x: -x / 12),
    "sine": (lambda x: (x - np.sin(x)) / x**3, lambda x: -x / 60),
    "root": (lambda x: (np.sqrt(1 + x * x) - 1) / x**2, lambda x: -x / 4),
    "exponential": (lambda x: (np.exp(x) - 1 - x) / x**2, lambda x: 1 / 6 + x / 12),
    "Bernoulli": (lambda x: 1 / (np.exp(x) - 1) - 1 / x, lambda x: 1 / 12 - x**2 / 240),
}


@pytest.mark.parametrize("size", [1e-6, 1e-7, 1e-8, 1e-10])
@pytest.mark.parametrize("name", CANCELLING)
def test_the_slope_of_one_tread_refutes_nothing_where_the_digits_are_lost(name, size):
    function, derivative = CANCELLING[name]
    for seed in range(3):
        x = size * np.random.default_rng(seed).uniform(0.3, 2, 3)
        assert adcheck.check(function, x, derivative=derivative, seed=seed).status != "fail"


def test_a_tiny_entry_among_usual_ones_may_have_lost_its_digits():
    def derivative(x):
        return np.where(x < 1e-3, -x / 12, np.sin(x) / x**2 - 4 * np.sin(x / 2) ** 2 / x**3)

    function, x = CANCELLING["cosine"][0], np.array([1.4, 0.8, 3.3e-8, 1.7])
    assert adcheck.check(function, x, derivative=derivative).status == "inconclusive"
    assert adcheck.check(function, x, derivative=lambda x: derivative(x) + (x < 1e-3) * 1e9).status == "fail"


def test_single_precision_in_large_units_is_not_taken_for_a_count():
    def total(x):
        return np.float64((np.sin(x.astype("f4")).sum() + np.float32(40)) - np.float32(40)) * 2.0**18

    x = np.array([0.3, 0.8, 1.1, -0.4], "f4")
    assert adcheck.check(total, x, gradient=lambda x: np.cos(x) * 2**18).status != "fail"
    assert adcheck.check(total, x, gradient=lambda x: np.cos(x) * 2**19).status != "pass"


@pytest.mark.parametrize("seed", [7, 12, 24, 25, 36])
def test_a_sharp_softmax_beside_a_constant_is_no_jump(seed):
    rng = np.random.default_rng(seed)
    x, matrix = rng.normal(size=40), 8 * rng.normal(size=(40, 40))
    units = 2.0 ** rng.integers(-20, 21, 40)

    def softmax(x):
        powers = np.exp((logits := matrix @ (x / units)) - logits.max())
        return powers / powers.sum()

    def jvp(x, tangent):
        p, moved = softmax(x), matrix @ (tangent / units)
        return p * (moved - p @ moved)

    assert adcheck.check(lambda x: softmax(x) + 100, x * units, jvp=jvp, seed=seed).status != "fail"
