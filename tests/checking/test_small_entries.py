"""A small entry is held to its own size, whatever stands beside it."""

import zlib

import numpy as np
import pytest

import adcheck

FORMS = {
    "jacobian": lambda matrix: matrix,
    "vjp": lambda matrix: lambda x, dy: dy @ matrix(x),
    "jvp": lambda matrix: lambda x, v: matrix(x) @ v,
}


def cells(result):
    return [(*each.output_index, *each.index) for each in result.mismatches]


def scaled(matrix, cell, factor):
    matrix = np.array(matrix, float)
    matrix[cell] *= factor
    return matrix


@pytest.mark.parametrize("factor", [1, 0, -1, 1.05])
@pytest.mark.parametrize("form", FORMS)
def test_a_weak_coupling_in_a_row_with_a_strong_one(form, factor):
    def currents(v):
        return np.array([3e8 * v[0] + 0.7 * v[1], 2 * v[1] - v[2], v[2] ** 2])

    def jacobian(v):
        return scaled([[3e8, 0.7, 0], [0, 2, -1], [0, 0, 2 * v[2]]], (0, 1), factor)

    result = adcheck.check(currents, np.array([1.2, 0.8, -0.5]), **{form: FORMS[form](jacobian)})
    assert (result.status, cells(result)) == (("pass", []) if factor == 1 else ("fail", [(0, 1)]))


@pytest.mark.parametrize("factor", [1, 0, -1])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("trace", [1e-7, 1e-11, 0.0])
def test_the_column_of_a_species_that_is_hardly_there(trace, form, factor):
    def production(c):
        return np.array([0.3 * c[0] - 2 * c[0] * c[1], 5e6 * c[1] ** 2 + 4 * c[1]])

    def jacobian(c):
        return scaled([[0.3 - 2 * c[1], -2 * c[0]], [0, 1e7 * c[1] + 4]], (0, 1), factor)

    result = adcheck.check(production, np.array([1.5, trace]), **{form: FORMS[form](jacobian)})
    assert (result.status, cells(result)) == (("pass", []) if factor == 1 else ("fail", [(0, 1)]))


@pytest.mark.parametrize("form", ["hessian", "hessp"])
@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (0, "fail"), (2, "fail")])
def test_a_cross_term_beside_a_stiff_penalty(form, factor, status):
    def matrix(coupling):
        return np.array([[4e8, 0, coupling], [0, 6e8, 0], [coupling, 0, 9e8]])

    claims = {"hessian": lambda x: matrix(0.3 * factor), "hessp": lambda x, v: matrix(0.3 * factor) @ v}
    result = adcheck.check(
        lambda x: x @ matrix(0.3) @ x / 2,
        np.array([0.6, -1.4, 1.1]),
        gradient=lambda x: matrix(0.3) @ x,
        **{form: claims[form]},
    )
    assert [check.status for check in result.checks] == ["pass", status]


@pytest.mark.parametrize("count", [40, 250, 900])
@pytest.mark.parametrize("factor", [1, 0, -1])
def test_a_faint_argument_of_a_jvp_beside_many_others(count, factor):
    def jvp(weights, decay, d_weights, d_decay):
        return np.exp(weights) @ d_weights + factor * 6e-8 * decay**2 * d_decay

    result = adcheck.check(
        lambda weights, decay: np.exp(weights).sum() + 2e-8 * decay**3,
        np.linspace(-1, 1, count),
        2.0,
        jvp=jvp,
    )
    assert result.status == ("pass" if factor == 1 else "fail")
    assert [each.input for each in result.mismatches] == ["decay"] * (factor != 1)


def test_a_fast_input_does_not_hide_a_missing_entry_in_a_column_that_is_otherwise_resolved():
    result = adcheck.check(
        lambda x: np.array([x[1], 1 + 1e-6 * np.sin(1e6 * x[0]) + 1e-8 * np.sin(x[1])]),
        np.array([0.5, 1.0]),
        jacobian=lambda x: np.array([[0, 1], [np.cos(1e6 * x[0]), 0]]),
    )
    assert cells(result) == [(1, 1)]


def test_inputs_that_are_all_tiny_take_long_steps_to_show_a_missing_entry():
    result = adcheck.check(
        lambda x: np.array([x[0], 1 + 1e-5 * x[0] + 1e9 * x[1]]),
        np.array([1e-9, 2e-9]),
        jacobian=lambda x: np.diag([1, 1e9]),
    )
    assert cells(result) == [(1, 0)]


@pytest.mark.parametrize("seed", range(3))
def test_a_faint_entry_of_a_jvp_is_not_taken_to_be_like_those_that_were_sampled(seed):
    result = adcheck.check(
        lambda x: np.exp(x[:-1]).sum() + 1e-9 * x[-1],
        np.linspace(2e-7, 1.5e-6, 400),
        jvp=lambda x, v: np.exp(x[:-1]) @ v[:-1] - 1e-9 * v[-1],
        seed=seed,
    )
    assert cells(result) == [(399,)]


@pytest.mark.parametrize("seed", range(4))
def test_a_faint_entry_goes_on_alone_where_anothers_kink_stops_the_group(seed):
    result = adcheck.check(
        lambda x: 1 + x[0] + 1e-13 * abs(x[1]) + 1e-14 * x[2],
        np.ones(3),
        gradient=lambda x: np.array([1, 1e-13 * np.sign(x[1]), 2e-14]),
        seed=seed,
    )
    assert cells(result) == [(2,)]


def test_an_input_at_zero_takes_long_steps_to_show_a_missing_entry_in_a_coarse_output():
    result = adcheck.check(
        lambda x: np.array([x[0] + x[1], np.round(1 + x[0] + 1e-10 * x[1], 7)]),
        np.array([1.0, 0.0]),
        jacobian=lambda x: [[1, 1], [1, 0]],
    )
    assert cells(result) == [(1, 1)]


def test_a_small_column_goes_further_than_the_group_that_it_was_in():
    mixing, weights = np.cos(np.outer(np.arange(1, 9), np.arange(8))), np.geomspace(1, 1e-12, 8)
    (check,) = adcheck.check(
        lambda x: mixing @ (weights * np.log(1 + np.exp(x))),
        np.linspace(2e-7, 1.5e-6, 8),
        vjp=lambda x, dy: (dy @ mixing) * weights / (1 + np.exp(-x)),
    ).checks
    assert (check.status, check.too_small) == ("pass", 0)


def test_a_few_faint_entries_start_from_longer_steps_than_their_group():
    weights = np.append(1e-10, np.ones(19))
    (check,) = adcheck.check(
        lambda x: np.sum(weights * np.maximum(x, 0)),
        np.linspace(2e-7, 1.5e-6, 20),
        gradient=lambda x: weights * (x > 0),
    ).checks
    assert (check.status, check.too_small) == ("pass", 0)


def with_a_faint_last_entry(count, sign, **keywords):
    return adcheck.check(
        lambda x: np.exp(x[:-1]).sum() + 1e-12 * x[-1],
        np.random.default_rng(0).normal(size=count),
        jvp=lambda x, v: np.exp(x[:-1]) @ v[:-1] + sign * 1e-12 * v[-1],
        **keywords,
    )


@pytest.mark.parametrize("count", [200, 1000])
def test_a_faint_entry_of_a_jvp_that_no_sample_holds(count):
    right, wrong = (with_a_faint_last_entry(count, sign) for sign in (1, -1))
    assert (right.status, wrong.status) == ("pass", "fail")
    assert "from a sample" not in str(right)


def test_a_pass_says_when_it_rests_on_a_sample():
    result = with_a_faint_last_entry(1000, 1, budget={"calls": 100})
    assert result.status == "pass" and "from a sample" in str(result)


def test_the_engines_own_rules_are_not_asked_for_every_column():
    (check,) = adcheck.check(lambda x: np.exp(x).sum(), np.linspace(1, 2, 1000), backends="forward").checks
    assert check.status == "pass" and check.calls < 50


@pytest.mark.parametrize("place", [0.0, 0.5])
def test_a_slope_that_a_large_constant_buries(place):
    def verdict(claimed):
        return adcheck.check(
            lambda x: np.array([x[0] + x[1], 1e6 + x[0] + 1e-9 * x[1]]),
            np.array([1.0, place]),
            jacobian=lambda x: np.array([[1, 1], [1, claimed]]),
        ).status

    assert (verdict(1e-9), verdict(0.0)) == ("pass", "fail")


@pytest.mark.parametrize("seed", [24, 43, 59, 71, 91, 109])
def test_a_tiny_input_among_stationary_ones_is_followed_over_its_own_range(seed):
    point = np.array([-1.043, 1.4e-8, 1.139, 5.8e-10, -1.689, -1.945, 0.3038, 6.1e-9])
    mask, target = np.arange(8) > 1, np.linspace(-0.6, 0.8, 8) * (np.arange(8) != 2)

    def misfit(x):
        noise = 1e-11 * np.random.default_rng(zlib.crc32(x.tobytes())).uniform(-1, 1)
        return (100 + np.sum(mask * (x * np.roll(x, -1) - target) ** 2) / 2) * (1 + noise)

    def status(weights):
        def gradient(x):
            residual = weights * (x * np.roll(x, -1) - target)
            return residual * np.roll(x, -1) + np.roll(residual * x, 1)

        return adcheck.check(misfit, point, gradient=gradient, seed=seed).status

    assert (status(mask), status(1)) == ("pass", "fail")


@pytest.mark.parametrize("seed", [5, 17, 21, 25, 32])
def test_long_steps_do_not_clear_a_tiny_input_while_the_others_bury_it(seed):
    """Single precision rounds the others' move too, however long the step."""
    rng = np.random.default_rng(seed)
    units = 2.0 ** rng.integers(-20, 21, 200)
    x = (rng.normal(size=200) * np.where(rng.random(200) < 0.3, 1e-9, 1) * units).astype("f4")
    is_linked = np.eye(200) + (rng.random((200, 200)) < 0.01)
    matrix = (is_linked * 10 ** rng.uniform(-4, 1, (200, 200)) / units).astype("f4")
    tiny, usual = np.abs(x / units).argmin(), np.abs(matrix @ x).argmax()
    claim = matrix.astype("f8")
    claim[usual, tiny] += 0.01 / units[tiny]
    result = adcheck.check(
        lambda x: (matrix @ x.astype("f4")).astype(x.dtype), x, jacobian=lambda x: claim, seed=seed
    )
    assert cells(result) == [(usual, tiny)]


@pytest.mark.parametrize("seed", range(4))
def test_a_column_that_alone_is_unresolved_gets_steps_of_its_own(seed):
    def jacobian(x):
        return np.diag(np.cos(x)) + np.array([[0, 0], [4e-4, 0]])

    x = np.array([0.01, 0.9], "f4")
    assert adcheck.check(lambda x: np.sin(x.astype("f4")), x, jacobian=jacobian, seed=seed).status == "fail"


@pytest.mark.parametrize("seed", [11, 20, 28])
def test_a_small_input_in_large_units_is_measured_over_its_range(seed):
    rng = np.random.default_rng(seed)
    units, matrix = 2.0 ** rng.integers(-20, 21, 60), rng.normal(size=(60, 60)) / 8
    x, slipped, column = rng.normal(size=60), matrix.copy(), np.argsort(units, kind="stable")[-5]
    x[column], slipped[44, column] = 2e-3, matrix[44, column] + 1.4e-3

    def f(x):
        return matrix.astype("f4") @ (x.astype("f4") / units.astype("f4"))

    result = adcheck.check(f, (x * units).astype("f4"), jacobian=lambda x: (slipped / units).astype("f4"))
    assert result.status == "fail"


@pytest.mark.parametrize("form", ["jacobian", "vjp"])
@pytest.mark.parametrize("factor", [1, 1.05, 0, -1])
def test_an_entry_that_is_negligible_in_a_large_output(form, factor):
    waves = np.geomspace(1e-7, 1e-4, 14)

    def spectrum(x):
        return x[0] * 1.19e-16 / waves**5 / (np.exp(1.4388e-2 / (waves * x[1])) - 1) + x[2]

    def jacobian(x):
        matrix = np.array([spectrum(x + 1e-30j * step).imag for step in np.eye(3)]).T / 1e-30
        matrix[3, 2] *= factor
        return matrix

    claim = jacobian if form == "jacobian" else lambda x, seed: seed @ jacobian(x)
    result = adcheck.check(spectrum, np.array([0.7, 5000, 2.5]), **{form: claim})
    assert result.status == ("pass" if factor == 1 else "fail")


@pytest.mark.parametrize("factor", [-1, 0.5, 0])
@pytest.mark.parametrize("entry", [(2, 1), (0, 2)])
def test_a_small_entry_of_a_single_precision_hessian_is_heard_at_long_steps(entry, factor):
    rng = np.random.default_rng(5)
    features, labels = np.float32(rng.normal(size=(15, 3))), np.float32(rng.normal(size=15) > 0)

    def loss(x):
        scores = features @ np.float32(x)
        return np.sum(np.log(1 + np.exp(scores)) - labels * scores)

    def hessian(x):
        chances = 1 / (1 + np.exp(-features @ x))
        found = features.T @ ((chances * (1 - chances))[:, None] * features)
        found[entry] *= factor
        return found

    assert adcheck.check(loss, np.float32([0.5, -0.3, 0.2]), hessian=hessian).status == "fail"


def test_many_faint_entries_of_a_single_precision_jacobian_are_each_measured():
    rng = np.random.default_rng(0)
    weights = np.float32(np.eye(12) + 3e-6 * rng.choice([-1, 1], (12, 12)))

    def status(factor):
        claimed = weights.copy()
        claimed[10, 9] *= factor
        x = np.float32(np.linspace(0.5, 1.5, 12))
        return adcheck.check(lambda x: weights @ np.float32(x), x, jacobian=lambda x: claimed).status

    assert (status(1), status(0.5)) == ("pass", "fail")
