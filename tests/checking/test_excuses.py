"""What excuses one gap must not hide another."""

import zlib

import numpy as np
import pytest

import adcheck


def test_a_penalty_off_by_a_factor_is_not_taken_for_a_solvers_error():
    rng = np.random.default_rng(3)
    data, x = 300 * rng.normal(size=(40, 12)), rng.normal(size=12)
    data[:, 7] = 0

    def check(factor):
        return adcheck.check(
            lambda x: np.sum((data @ x) ** 2) + 0.02 * x @ x,
            x,
            gradient=lambda x: 2 * data.T @ (data @ x) + factor * 0.02 * x,
        )

    assert check(2).status == "pass"
    assert [each.index for each in check(1).mismatches] == [(7,)]


@pytest.mark.parametrize("seed", range(6))
def test_a_tolerated_gap_in_large_entries_does_not_hide_a_wrong_small_one(seed):
    rng = np.random.default_rng(1)
    matrix, x = rng.uniform(1, 2, (12, 12)), rng.uniform(0.5, 1, 12)
    matrix[3, 8] = 1e-7
    claimed = matrix * (1 + 3e-7)
    claimed[3, 8] *= -1
    result = adcheck.check(lambda x: matrix @ np.sin(x), x, jacobian=lambda x: claimed * np.cos(x), seed=seed)
    assert [(each.output_index, each.index) for each in result.mismatches] == [((3,), (8,))]


def test_a_polynomial_is_stepped_far_enough_to_show_its_faintest_terms():
    matrix = np.eye(20) + np.eye(20, k=1)
    matrix[2, 11] = 1e-12
    x = np.linspace(1, 2, 20)
    assert adcheck.check(lambda x: matrix @ x, x, vjp=lambda x, seed: seed @ matrix).status == "pass"
    wrong = np.where(matrix == 1e-12, -5e-12, matrix)
    assert adcheck.check(lambda x: matrix @ x, x, vjp=lambda x, seed: seed @ wrong).status == "fail"


def test_a_random_claim_is_not_excused_as_rounding():
    rng = np.random.default_rng(0)
    result = adcheck.check(
        lambda x: np.sum(np.sin(x)),
        np.linspace(0, 1, 5),
        gradient=lambda x: np.cos(x) * rng.normal(1, 0.05, 5),
    )
    assert result.status == "fail" and "differs between two runs" in result.checks[0].message


def test_a_large_atol_is_named():
    result = adcheck.check(
        lambda x: 1e-7 * x @ x, np.linspace(1, 2, 4), gradient=np.zeros_like, tolerance={"atol": 1e-4}
    )
    assert result.status == "inconclusive" and "`atol`" in result.checks[0].message


def test_one_flat_entry_that_is_lost_in_the_noise_is_counted():
    x = np.r_[np.linspace(0.5, 2, 9), 1e-4]
    result = adcheck.check(lambda x: 1e9 + np.sum(x**3), x, gradient=lambda x: 3 * x**2)
    assert (result.status, result.checks[0].too_small) == ("pass", 1)


def test_a_claim_is_not_blamed_for_a_mask_that_the_function_draws():
    def status(seed):
        rng, drawn = np.random.default_rng(seed), []

        def dropout(x):
            drawn.append(rng.random(4) > 0.1)
            return x * drawn[-1]

        return adcheck.check(dropout, np.linspace(1, 2, 4), vjp=lambda x, v: v * drawn[-1]).status

    assert {status(seed) for seed in range(25)} == {"inconclusive"}


@pytest.mark.parametrize("seed", range(4))
def test_a_claim_of_zero_is_examined_when_its_group_is_split_for_other_entries(seed):
    slopes = np.r_[np.linspace(1, 4, 8) * (-1) ** np.arange(8), 3e-5, 3e-7]
    claimed = np.r_[slopes[:-1] + 1e-8 * np.cos(np.arange(9)), 0]
    result = adcheck.check(slopes.dot, np.linspace(1, 2, 10), gradient=lambda x: claimed, seed=seed)
    assert [each.index for each in result.mismatches] == [(9,)]


def test_a_residue_that_differs_with_the_cotangent_is_no_sign_of_a_random_claim():
    def vjp(x, seed):
        return np.r_[seed @ [1, 2, 3], np.sum(seed - seed.mean())]

    for seed in range(4):
        assert (
            adcheck.check(lambda x: x[0] * np.arange(1, 4), np.ones(2), vjp=vjp, seed=seed).status == "pass"
        )


def test_a_claim_that_cancels_is_allowed_its_rounding_and_no_more():
    def status(factor):
        return adcheck.check(
            lambda x: -1 / (1 + np.exp(2 * x)), 14.0, gradient=lambda x: factor * (1 - np.tanh(x) ** 2)
        ).status

    assert (status(0.5), status(0.505)) == ("pass", "fail")


def test_a_ripple_below_the_noise_is_not_refuted_by_one_lucky_sample():
    for seed in range(8):
        result = adcheck.check(
            lambda x: 1e4 + x + 1e-9 * np.sin(1e8 * x),
            0.7,
            gradient=lambda x: 1 + 0.1 * np.cos(1e8 * x),
            seed=seed,
        )
        assert result.status != "fail"


def test_a_steep_kink_nearby_does_not_excuse_a_missing_slope():
    result = adcheck.check(
        lambda x: 1e6 + np.sin(x) + 1e3 * np.maximum(x - 0.50001, 0),
        0.5,
        gradient=lambda x: 1e3 * (x > 0.50001),
    )
    assert result.status == "fail"


def test_an_output_that_curls_needs_no_longer_step():
    (check,) = adcheck.check(np.exp, np.linspace(0.1, 0.3, 3), jacobian=lambda x: np.diag(np.exp(x))).checks
    assert (check.status, check.calls) == ("pass", 10)


def test_a_residue_of_large_terms_is_no_nonlinearity():
    def vjp(x, weights):
        # The first entry is zero, but for a residue that rounds differently with each cotangent.
        return np.array([(1e3 * weights / 3).sum() - 1e3 * weights.sum() / 3, weights @ [1, 2, 3]])

    for seed in range(6):
        (check,) = adcheck.check(lambda x: x[1] * np.arange(1, 4), np.ones(2), vjp=vjp, seed=seed).checks
        assert check.reason != "not linear"


@pytest.mark.parametrize("at", [0.0, 1.0, 2.5])
@pytest.mark.parametrize("rise", [np.expm1, lambda k: np.exp(k) - 1], ids=["expm1", "exp"])
@pytest.mark.parametrize("limit", [0.5, 0.0, 1.0, 0.501])
def test_a_singular_formula_does_not_excuse_the_case_that_replaces_it(at, rise, limit):
    def function(p):
        k = p[0] - at
        return p[1] ** 2 * (1.0 if k == 0 else rise(k) / k)

    def gradient(p):
        k = p[0] - at
        slope = limit if k == 0 else np.exp(k) / k - rise(k) / k**2
        return np.array([p[1] ** 2 * slope, 2 * function(p) / p[1]])

    status = adcheck.check(function, np.array([at, 1.3]), gradient=gradient).status
    assert (status == "pass") == (limit == 0.5)


def test_a_branch_at_a_singular_point_fails_in_the_engine():
    c = np.array([0.5, 2.0, 3.0])

    def utility(p):
        return p[1] * np.sum(np.log(c) if p[0] == 1 else (c ** (1 - p[0]) - 1) / (1 - p[0]))

    assert {each.index for each in adcheck.check(utility, np.ones(2)).mismatches} == {(0,)}


@pytest.mark.parametrize("seed", range(4))
def test_a_fast_wave_far_up_a_parabola_is_no_noise_at_the_point(seed):
    units = np.array([2.0**-10, 2.0**18])

    def function(x):
        square = np.sum(x / units) ** 2
        return 100 + square + np.sin(square) / 20

    def gradient(x):
        total = np.sum(x / units)
        return 2 * total * (1 + np.cos(total**2) / 20) / units

    x = np.array([0.0, -27020.0])
    assert adcheck.check(function, x, gradient=gradient, seed=seed).status == "pass"
    assert adcheck.check(function, x, gradient=lambda x: gradient(x) * [1, 0], seed=seed).status == "fail"


def test_a_second_look_that_is_blunt_by_chance_does_not_acquit():
    def function(x):
        noise = np.random.default_rng(zlib.crc32(x.tobytes())).uniform(-1, 1, 2)
        return (100 + np.array([0, 2048 * x[0] + x[1]])) * (1 + 1e-11 * noise)

    x = np.array([-5.999772574607926e-12, -2.060255394356047])
    assert adcheck.check(function, x, jvp=lambda x, v: v * [0, 1]).status == "fail"


@pytest.mark.parametrize("size", [1e-4, 1.0])
def test_the_flat_side_of_a_kink_is_not_rounding_in_small_units(size):
    x = np.array([1.7, -0.4 * size, -size], np.float32)
    result = adcheck.check(
        lambda x: np.maximum(x, 0), x, vjp=lambda x, seed: np.where(x > 0, seed, seed / 100)
    )
    assert {each.index for each in result.mismatches} == {(1,), (2,)}


@pytest.mark.parametrize("count", [60, 200])
def test_the_curvature_of_some_entries_does_not_make_the_others_stationary(count):
    rng = np.random.default_rng(2)
    units, v = 2.0 ** rng.integers(-20, 21, count), rng.normal(size=count) * (rng.random(count) > 0.3)
    data, seen = rng.normal(size=count), np.arange(count) >= count // 3

    def function(x):
        return float(f"{100 + np.sum(seen * ((x / units) ** 2 - data) ** 2):.9e}")

    def gradient(x):
        return seen * 4 * ((x / units) ** 2 - data) * x / units**2

    assert adcheck.check(function, v * units, gradient=gradient).status == "pass"
    assert adcheck.check(function, v * units, gradient=lambda x: gradient(x) * np.sign(x)).status == "fail"


def test_a_tiny_slope_under_the_residue_of_other_outputs_is_not_missing():
    def f(x):
        return np.append(np.sin(x[:12]), 1e-18 * x[12])

    def vjp(x, seed):
        residue = (
            np.sum(seed[:12] / 3) * 3 - np.sum(seed[:12]) + np.sum(seed[:12] / 7) * 7 - np.sum(seed[:12])
        )
        return np.append(np.cos(x[:12]) * seed[:12], residue + 1e-18 * seed[12])

    assert {adcheck.check(f, np.linspace(1, 2, 13), vjp=vjp, seed=seed).status for seed in range(6)} == {
        "pass"
    }


@pytest.mark.parametrize(("dtype", "small", "status"), [("f8", 2e-7, "fail"), ("f4", 3e-3, "inconclusive")])
def test_a_claim_that_cancels_does_not_excuse_itself(dtype, small, status):
    def f(x):
        return np.sin(x[0]) + np.log1p(x[1]) / x[1]

    def gradient(x):
        a = x[1]
        return np.array([np.cos(x[0]), 1 / (a + a * a) - (np.log(1 / a + 1) - np.log(1 / a)) / a**2], x.dtype)

    points = [np.array([0.7, each], dtype) for each in small * np.geomspace(0.1, 1, 30)]
    statuses = {
        adcheck.check(f, x, gradient=gradient).status for x in points if abs(gradient(x)[1] + 0.5) > 0.02
    }
    assert status in statuses and "pass" not in statuses


@pytest.mark.parametrize("leak", [1e-7, 1e-6])
def test_a_faint_solvers_noise_excuses_no_entry_that_should_be_zero(leak):
    def f(x):
        return np.tanh(x) * (1 + 1e-11 * np.random.default_rng(zlib.crc32(x.tobytes())).uniform(-1, 1, 4))

    def jacobian(x):
        return np.diag(np.cosh(x) ** -2) + leak * np.eye(4, k=3)

    assert adcheck.check(f, np.array([0.3, -0.7, 0.5, 0.9]), jacobian=jacobian).status == "fail"


def test_a_kink_further_off_is_no_switch_of_a_solver():
    units = np.array([2.0**-18, 2.0**-15, 4])

    def jacobian(x):
        return 2.0**-19 * np.diag(np.where(x > 0, 1, [0, 0, 3e-9]) / units)

    x = np.array([-0.85, 0.32, -0.6]) * units
    result = adcheck.check(lambda x: 2.0**-19 * (np.maximum(x / units, 0) + 100), x, jacobian=jacobian)
    assert result.status == "fail"


def test_a_leak_into_one_of_many_outputs_that_are_exactly_zero_is_found():
    x = 2.0**30 * np.where(np.arange(40) % 2, 0.8, -0.8)

    def vjp(x, cotangent):
        return cotangent * (x > 0) + 1e-3 * cotangent[38] * (np.arange(40) == 9)

    assert adcheck.check(lambda x: np.maximum(x, 0), x, vjp=vjp).status == "fail"


def test_a_tiny_input_that_ranges_far_has_no_pull_of_a_start():
    units, x = np.array([1e-6, 1.0, 1e3, 1.0]), np.array([0.4e-6, 0.9, 7e-6, -0.3])

    def f(x):
        return float(f"{np.sum(np.sin(x / units)):.9e}")

    def gradient(x):
        return np.cos(x / units) / units * [1, 1, 1.02, 1]

    assert adcheck.check(f, x, gradient=gradient).status == "fail"


def test_a_constant_output_excuses_no_claim_that_would_move_it():
    units = np.array([2.0**-14, 2.0**14])

    def f(x):
        return (x.astype("f4") / units.astype("f4") * np.float32([1, 0]) + 100).astype(x.dtype)

    def jacobian(x):
        return (np.diag([1, 0.1]) / units).astype(x.dtype)

    assert adcheck.check(f, np.float32([0.29, 0] * units), jacobian=jacobian).status == "fail"
