"""A right claim has rounding and solver errors of its own. They are no fault, and excuse none."""

import zlib

import numpy as np
import pytest

import adcheck
from adcheck.differences.vectors import random_weights

SLOPES = np.array([3.0, -2.0, 2.5, 4.0, -3.5, 1.5, 2e-5, -4e-5])
RESIDUAL = 1e-8 * np.array([1.0, -0.8, 1.2, -1.1, 0.9, 1.0, -1.0, 1.1])


def wrong_entries(slopes, claimed):
    result = adcheck.check(slopes.dot, np.linspace(0.6, 1.4, len(slopes)), gradient=lambda x: claimed)
    assert result.status == ("fail" if result.mismatches else "pass")
    return sorted(each.index[0] for each in result.mismatches)


def test_a_solvers_error_of_one_size_in_every_entry_is_allowed():
    assert wrong_entries(SLOPES, SLOPES + RESIDUAL) == []


def test_the_same_error_in_the_small_entries_alone_is_a_fault():
    assert wrong_entries(SLOPES, SLOPES + RESIDUAL * (np.abs(SLOPES) < 1)) == [6, 7]


def test_a_solvers_error_is_allowed_only_up_to_a_share_of_the_norm():
    assert wrong_entries(SLOPES, SLOPES + 100 * RESIDUAL) == [6, 7]


def test_a_solvers_error_does_not_excuse_a_claim_of_zero():
    slopes, large = np.append(SLOPES[:4], 1e-7), (SLOPES + RESIDUAL)[:4]
    assert wrong_entries(slopes, np.append(large, 1e-9)) == []
    assert wrong_entries(slopes, np.append(large, 0)) == [4]


@pytest.mark.parametrize("seed", range(4))
def test_an_adjoint_that_is_iterated_to_a_tolerance(seed):
    rng = np.random.default_rng(seed)
    coupling, sensor = rng.normal(size=(30, 30)) / 12, np.geomspace(1, 1e-5, 30)
    load = (np.eye(30) - coupling).T @ sensor

    def fixed_point(matrix, source):
        state = source
        while np.linalg.norm((better := source + matrix @ state) - state) > 1e-8 * np.linalg.norm(state):
            state = better
        return better

    def verdict(factor):
        return adcheck.check(
            lambda x: load @ fixed_point(coupling, np.sin(x)),
            np.linspace(0.1, 1, 30),
            gradient=lambda x: factor * np.cos(x) * fixed_point(coupling.T, load),
        ).status

    assert (verdict(1), verdict(1.001)) == ("pass", "fail")


@pytest.mark.parametrize("x", [0.35, 2.9])
def test_a_claim_that_loses_digits_to_cancellation_is_held_to_those_it_keeps(x):
    def checked(factor):
        def gradient(x):
            return factor * np.cos(x) + 1e11 * ((x + 1) * (x + 1) - x * x - 2 * x - 1)

        return adcheck.check(np.sin, x, gradient=gradient).checks[0]

    assert checked(1).status == "pass" and checked(1).resolution > 1e-6
    assert checked(1.1).status == "fail"


@pytest.mark.parametrize("seed", range(10))
def test_single_precision_hidden_in_both_the_function_and_the_claim(seed):
    rng = np.random.default_rng(seed)
    mixing, x = np.float32(rng.normal(size=(14, 14)) / 3), np.float32(rng.normal(size=14))

    def f(x):
        return np.sin(mixing @ np.float32(x)).astype(x.dtype)

    def vjp(x, dy):
        return ((np.float32(dy) * np.cos(mixing @ np.float32(x))) @ mixing).astype(x.dtype)

    assert adcheck.check(f, x, vjp=vjp).status == "pass"
    assert adcheck.check(f, x, vjp=lambda x, dy: 1.03 * vjp(x, dy)).status == "fail"


def test_a_claim_may_flush_to_zero_where_floats_lose_their_precision():
    def status(exponent):
        return adcheck.check(
            np.exp, np.array([exponent, 1]), derivative=lambda x: np.exp(x) * (x > -500)
        ).status

    assert (status(-720.0), status(-600.0)) == ("pass", "fail")


@pytest.mark.parametrize(("claimed", "status"), [(0.1 + 0.2 - 0.3, "pass"), (1e-12, "fail")])
def test_a_slope_of_zero_may_be_claimed_with_the_rounding_of_the_others(claimed, status):
    result = adcheck.check(lambda x: np.sin(x[0]), [0.5, 1.0], gradient=lambda x: [np.cos(x[0]), claimed])
    assert result.status == status


def test_a_tiny_slope_is_not_refuted_by_an_output_that_has_rounded_to_a_constant():
    result = adcheck.check(
        lambda x: np.log(1 / (1 + np.exp(-x))), np.array([50.0, 1]), derivative=lambda x: 1 / (1 + np.exp(x))
    )
    assert (result.status, result.checks[0].too_small) == ("pass", 1)


def test_a_solvers_error_does_not_excuse_a_slip_in_a_saturated_entry():
    def mismatches(slip):
        return adcheck.check(
            lambda x: SLOPES[:6] @ x[:6] + np.exp(8 * (x[6] - 10)),
            np.array([*np.linspace(0.6, 1.4, 6), 8.0]),
            gradient=lambda x: np.append(SLOPES[:6], slip(x[6]) * 8 * np.exp(8 * (x[6] - 10))) + RESIDUAL[:7],
        ).mismatches

    assert not mismatches(lambda x: 1)
    assert [each.index for each in mismatches(lambda x: x / 7.8)] == [(6,)]


@pytest.mark.parametrize("xtol", [2e-12, 1e-8])
def test_a_root_that_moves_a_little_with_its_bracket_has_no_slope_there(xtol):
    brentq = pytest.importorskip("scipy.optimize").brentq

    def root(p):
        return brentq(lambda y: y * y - float(p[0]), 0, float(p[1]), xtol=xtol)

    for p in np.random.default_rng(0).uniform([0.3, 4], [3, 9], (10, 2)):
        assert adcheck.check(root, p, gradient=lambda p: np.array([0.5 / root(p), 0])).status == "pass"


def test_a_solver_may_change_its_steps_only_with_another_input():
    brentq = pytest.importorskip("scipy.optimize").brentq

    def root(p):
        return brentq(lambda y: np.expm1(y) - float(p[0]), 0, float(p[1]), xtol=1e-8)

    for p in np.random.default_rng(2).uniform([0.3, 4], [3, 9], (15, 2)):
        assert adcheck.check(root, p, gradient=lambda p: np.array([np.exp(-root(p)), 0])).status == "pass"


def test_noise_that_another_entry_shows_during_a_hearing_counts():
    brentq = pytest.importorskip("scipy.optimize").brentq

    def root(p):
        return brentq(lambda y: y**3 + y - float(p[0]), 0, float(p[1]), xtol=1e-8)

    p = np.random.default_rng(1).uniform([0.3, 4], [3, 9], (70, 2))[69]
    assert (
        adcheck.check(root, p, gradient=lambda p: np.array([1 / (3 * root(p) ** 2 + 1), 0])).status == "pass"
    )


def test_a_smooth_term_as_faint_as_a_brackets_pull_is_still_missing():
    result = adcheck.check(
        lambda p: np.sqrt(p[0]) + 1e-10 * np.sin(p[1]),
        np.array([2.0, 5.0]),
        gradient=lambda p: np.array([0.5 / np.sqrt(p[0]), 0]),
    )
    assert [each.index for each in result.mismatches] == [(1,)]


def test_a_solver_may_be_far_more_wrong_in_small_entries_than_in_large_ones():
    sizes = np.geomspace(1, 1e-6, 20)
    errors = np.where(sizes < 1e-4, 3e-9, 2e-11) * np.cos(np.arange(20) / 30)

    def gradient(x):
        return sizes * np.cos(x) + errors * np.cos(3 * x.sum())

    x = np.linspace(0.9, 1.1, 20)
    assert adcheck.check(lambda x: sizes @ np.sin(x), x, gradient=gradient).status == "pass"


@pytest.mark.parametrize("seed", range(3))
def test_one_of_many_outputs_may_show_little_of_its_rounding_by_chance(seed):
    def jacobian(x):
        rng = np.random.default_rng([seed, zlib.crc32(x.tobytes())])
        residues = rng.integers(-1, 2, 200) + 0.03 * rng.choice([-1, 1], 200) * rng.uniform(0.5, 1, 200)
        return np.r_[np.cos(x), 1e-12 * residues][:, None]

    result = adcheck.check(lambda x: np.r_[np.sin(x), np.zeros(200)], np.array([0.7]), jacobian=jacobian)
    assert result.status == "pass"


def test_a_column_that_cancels_for_one_cotangent_is_judged_by_its_own_entries():
    matrix, weights = 1e8 * np.eye(12), random_weights(np.random.default_rng(0), 12)
    matrix[1:3] = matrix[:, 1:3] = 0
    matrix[1:3, 1] = 1.01e-6 * weights[2], -1e-6 * weights[1]

    def vjp(x, cotangent):
        # The large term leaves its rounding in the small ones, as in a running sum.
        rounding = 2e-9 * np.random.default_rng(zlib.crc32(cotangent.tobytes())).uniform(-1, 1)
        return cotangent @ matrix + rounding * cotangent[0] * (np.arange(12) == 1)

    assert adcheck.check(lambda x: matrix @ x, np.linspace(1, 2, 12), vjp=vjp).status != "fail"


@pytest.mark.parametrize("rtol", [1e-6, 1e-5])
def test_a_solver_in_single_precision_may_stop_sooner(rtol):
    cg = pytest.importorskip("scipy.sparse.linalg").cg
    rng, count = np.random.default_rng(0), 60
    stiffness = np.float32(2 * np.eye(count) - np.eye(count, k=1) - np.eye(count, k=-1))
    load, x = np.float32(rng.normal(size=count)), np.float32(rng.uniform(0.05, 1, count))
    sensor = np.float32(np.arange(count) // 5 == 4)

    def solve(x, source):
        return cg(stiffness + np.diag(x), source, rtol=rtol)[0]

    def status(kept):
        def gradient(x):
            state = solve(x, load)
            return -solve(x, 2 * sensor * state) * state * kept

        return adcheck.check(lambda x: np.sum(sensor * solve(x, load) ** 2), x, gradient=gradient).status

    assert status(np.ones_like(x)) != "fail"
    assert status(np.arange(count) != 17) == "fail"


def test_rounding_in_single_precision_is_no_solvers_error():
    slopes = np.array([1.1, 2.3, 0.7, 1.9, 1.3, 1e-5])

    def gradient(x):
        return np.float32(np.append(slopes[:5], 1.7e-5 * x[5]))

    result = adcheck.check(lambda x: slopes @ x, np.ones(6, np.float32), gradient=gradient)
    assert [each.index for each in result.mismatches] == [(5,)]


@pytest.mark.parametrize("form", ["jacobian", "vjp"])
@pytest.mark.parametrize(
    ("factors", "status"),
    [([1, 1, 1], "pass"), ([1.02, 1.02, 1.02], "pass"), ([1, 1.05, 1], "fail"), ([-1, -1, -1], "fail")],
)
def test_a_solvers_error_in_one_output_excuses_no_slip_in_a_small_one(form, factors, status):
    slopes = np.array([[3.0, -2.0, 2.5], [4e-9, -7e-9, 5e-9]])
    claimed = np.array([slopes[0] + RESIDUAL[:3], slopes[1] * factors])
    claim = (lambda x: claimed) if form == "jacobian" else (lambda x, v: v @ claimed)
    result = adcheck.check(slopes.dot, np.array([0.6, 1, 1.4]), **{form: claim})
    assert result.status == status
    assert factors[0] != 1.02 or result.checks[0].too_small == 3


def test_the_rounding_of_an_output_that_grows_is_no_solvers_jump():
    def softmax(x):
        return np.exp(np.float32(x)) / np.exp(np.float32(x)).sum()

    def jacobian(x):
        found = np.diag(softmax(x)) - np.outer(softmax(x), softmax(x))
        found[4, 3] *= 1.05
        return found

    assert adcheck.check(softmax, np.float32([3, 2.5, 0, -4, -6, 1]), jacobian=jacobian).status == "fail"


@pytest.mark.parametrize("factor", [-1, 0])
@pytest.mark.parametrize("unit", [1e-8, 1e-10, 1e-12])
def test_a_kink_that_turns_a_faint_slope_over_is_no_solvers_jump(unit, factor):
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=(15, 3)) * [1, 1, unit], rng.normal(size=15)
    result = adcheck.check(
        lambda x: np.abs(features @ x - targets).sum(),
        np.array([0.5, -0.3, 0.8]),
        gradient=lambda x: np.sign(features @ x - targets) @ features * [1, 1, factor],
    )
    assert [each.index for each in result.mismatches] == [(2,)]


@pytest.mark.parametrize("factor", [-1, 1.05, 0])
@pytest.mark.parametrize(("row", "column"), [(1e-9, 1), (1e-7, 1e-9)])
def test_the_jumps_of_an_output_in_small_units_are_no_solvers(row, column, factor):
    rng = np.random.default_rng(1)
    features, targets = rng.normal(size=(9, 3)) * [1, 1, column], rng.normal(size=9)
    mixture = rng.normal(size=(2, 9)) * [[1], [row]]

    def kept(x):
        return (features @ x - targets) * (np.abs(features @ x - targets) < 1)

    def status(factor):
        factors = np.array([[1, 1, 1], [1, 1, factor]])
        return adcheck.check(
            lambda x: mixture @ kept(x) ** 2,
            np.array([0.5, -0.3, 0.8]),
            jacobian=lambda x: 2 * (mixture * kept(x)) @ features * factors,
        ).status

    assert (status(1), status(factor)) == ("pass", "fail")


@pytest.mark.parametrize("tol", [2e-9, 1e-11, 1e-13])
def test_a_root_of_zero_is_nothing_but_a_solvers_error(tol):
    def root(p):
        return optimize.brentq(lambda x: p[0] * x**3 + p[1] * np.sinh(x), -1.3, p[2], xtol=tol)

    def jacobian(p):
        x = root(p)
        return [-np.array([x**3, np.sinh(x), 0]) / (3 * p[0] * x**2 + p[1] * np.cosh(x)), [p[1], p[0], 0]]

    optimize = pytest.importorskip("scipy.optimize")
    x = np.array([1.4, 0.4, 3.1])
    assert adcheck.check(lambda p: np.array([root(p), p[0] * p[1]]), x, jacobian=jacobian).status != "fail"
