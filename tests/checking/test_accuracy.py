from functools import partial

import numpy as np
import pytest
from families import FAMILIES, cases, chain, planted, poisson, relu_network
from hypothesis import given, settings
from hypothesis import strategies as st

import adcheck

SLOW = {"relu_network_single_only", "single_precision_wide"}


def located(result):
    return [mismatch.index[0] for mismatch in result.mismatches]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_right_gradients_pass_and_planted_faults_are_located(family):
    for case in cases(family, seed=0):
        if family.__name__ in SLOW and case.fault not in ("", "fine"):
            continue
        result = adcheck.check(case.f, case.x, gradient=case.gradient)
        assert result.status == ("fail" if case.fault else "pass"), (case.fault, result.message)
        if case.entry is not None:
            assert located(result) == [case.entry], case.fault


def at_zero(rng):
    f, gradient, x = poisson(rng)
    return f, gradient, 0 * x


def with_a_residue(rng):
    f, gradient, x = poisson(rng)
    x[:3] *= 1e-15
    return f, gradient, x


def on_kinks(rng):
    x = np.append(rng.normal(size=6), [0, 0, 0])
    return lambda x: np.sum(np.exp(x) + np.maximum(x, 0)), lambda x: np.exp(x) + (x > 0), x


def with_dead_inputs(rng):
    x = np.append(rng.uniform(0.5, 1, 6), [-1, -0.3, -2])
    return lambda x: np.sum(np.maximum(x, 0) ** 3), lambda x: 3 * np.maximum(x, 0) ** 2, x


def at_a_minimum(rng):
    centre = rng.normal(size=9)
    return lambda x: np.sum(np.cosh(x - centre)), lambda x: np.sinh(x - centre), centre + 1e-3


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    make=st.sampled_from([poisson, at_zero, with_a_residue, on_kinks, with_dead_inputs, at_a_minimum]),
    factor=st.sampled_from([1.0, 0.0, -1.0, 1.01, 1 + 2e-5]),
    wrong=st.integers(0, 5),
    rescaled=st.integers(0, 8),
    input_exponent=st.floats(-30, 30),
    output_exponent=st.floats(-30, 30),
)
def test_units_never_change_a_verdict(make, factor, wrong, rescaled, input_exponent, output_exponent):
    f, right, x = make(np.random.default_rng(1))
    gradient = planted(right, factor, wrong)
    units, scale = np.ones(9), 10**output_exponent
    units[rescaled] = 10**input_exponent
    result = adcheck.check(
        lambda y: scale * f(y / units), x * units, gradient=lambda y: scale * gradient(y / units) / units
    )
    assert (result.status, located(result)) == (("pass", []) if factor == 1 else ("fail", [wrong]))


@pytest.mark.parametrize("exponent", [-30, -9, 9, 30])
def test_one_output_in_other_units_is_neither_drowned_nor_drowning(exponent):
    units = np.array([1, 10.0**exponent, 1])

    def jacobian(x, wrong_row=None):
        matrix = np.outer(units, x) + np.diag(units * np.cos(x))
        matrix[wrong_row or [], 0] *= 1.001
        return matrix

    x = np.array([0.3, 0.9, -1.2])
    assert adcheck.check(lambda x: units * (x @ x / 2 + np.sin(x)), x, jacobian=jacobian).status == "pass"
    for row in (1, 2):
        result = adcheck.check(
            lambda x: units * (x @ x / 2 + np.sin(x)), x, jacobian=partial(jacobian, wrong_row=[row])
        )
        assert [(each.output_index, each.index) for each in result.mismatches] == [((row,), (0,))]


@pytest.mark.parametrize("n", [1, 10, 1000, 300_000])
def test_a_smooth_function_passes_in_thirty_calls(n):
    f, gradient, x = chain(np.random.default_rng(n), n)
    calls = []
    result = adcheck.check(lambda x: calls.append(1) or f(x), x, gradient=gradient)
    assert result.status == "pass"
    assert len(calls) == result.checks[0].calls <= 30


@pytest.mark.parametrize("factor", [1.01, 1 + 5e-5])
def test_one_wrong_entry_among_many_is_found_in_few_calls(factor):
    f, gradient, x = chain(np.random.default_rng(0), 50_000)
    entry = int(np.argsort(gradient(x))[40_000])
    result = adcheck.check(f, x, gradient=planted(gradient, factor, entry))
    assert located(result) == [entry]
    assert result.checks[0].calls < 150
    assert result.mismatches[0].expected == pytest.approx(gradient(x)[entry], rel=1e-6)


@pytest.mark.parametrize("count", [3, 20, 200, 2500, 5000])
def test_many_wrong_entries_give_a_sample_and_a_count(count):
    f, gradient, x = chain(np.random.default_rng(0), 5000)
    wrong = np.random.default_rng(1).choice(5000, count, replace=False)
    (check,) = adcheck.check(f, x, gradient=planted(gradient, 1.5, wrong)).checks
    assert {each.index[0] for each in check.mismatches} <= set(wrong.tolist())
    assert len(check.mismatches) == min(count, 32)
    assert check.wrong_is_estimate == (32 < count < 5000)
    assert check.wrong == (pytest.approx(count, rel=0.5) if count > 32 else count)


def test_errors_that_cancel_in_a_sum_are_found():
    x = np.ones(6)
    result = adcheck.check(lambda x: x @ x, x, gradient=lambda x: 2 * x + [0.1, -0.1, 0, 0, 0, 0])
    assert sorted(located(result)) == [0, 1]


def test_the_worst_entry_comes_first():
    result = adcheck.check(np.sum, np.ones(3), gradient=lambda x: np.array([1.001, 3.0, 1.1]))
    assert located(result) == [1, 2, 0]


@pytest.mark.parametrize(("error", "status"), [(3e-7, "pass"), (4e-6, "fail")])
def test_the_default_tolerance_is_about_one_in_a_million(error, status):
    f, gradient, x = poisson(np.random.default_rng(0))
    assert adcheck.check(f, x, gradient=planted(gradient, 1 + error, None)).status == status


@pytest.mark.parametrize(
    ("tolerance", "status"), [({"rtol": 0.05}, "pass"), ({"rtol": 0.01}, "fail"), ({"atol": 10}, "pass")]
)
def test_a_given_tolerance_holds_for_each_entry(tolerance, status):
    f, gradient, x = chain(np.random.default_rng(0), 200)
    assert adcheck.check(f, x, gradient=planted(gradient, 1.02, None), tolerance=tolerance).status == status


def test_a_term_left_out_is_found_even_if_it_is_in_single_precision():
    def f(x):
        return x @ x + float(np.sum(np.sin(x.astype(np.float32))))

    assert adcheck.check(f, np.array([0.3, 1.1, -0.7]), gradient=lambda x: 2 * x).status == "fail"


def test_a_fine_ripple_left_out_is_found():
    def f(x):
        return np.sum(x + 1e-9 * np.sin(1e8 * x))

    assert adcheck.check(f, np.array([0.03, 0.011]), gradient=np.ones_like).status == "fail"


def test_a_fault_in_the_single_precision_path_alone_is_found():
    f, gradient, x = relu_network(np.random.default_rng(0), dtype=np.float32)
    entry = int(np.argmax(np.abs(gradient(x))))
    wrong = planted(gradient, 1.1, entry)
    result = adcheck.check(f, x, gradient=lambda w: (wrong if w.dtype == np.float32 else gradient)(w))
    assert located(result) == [entry]


def test_errors_in_every_entry_do_not_cancel_by_chance():
    f, gradient, x = poisson(np.random.default_rng(0))
    wrong = planted(gradient, 1 + 4e-6, None)
    assert {adcheck.check(f, x, gradient=wrong, seed=seed).status for seed in range(12)} == {"fail"}


@pytest.mark.parametrize("seed", range(12))
def test_one_noisy_sample_does_not_end_the_search_for_a_step(seed):
    def orbit(x):
        y, slope = x + np.linspace(0.1, 0.45, 15), 1.0
        for _ in range(12):
            y, slope = 3.7 * y * (1 - y), slope * 3.7 * (1 - 2 * y)
        return y.sum(), slope

    (check,) = adcheck.check(orbit, np.linspace(1, 9, 15) * 1e-15, gradient="returned", seed=seed).checks
    assert (check.status, check.too_small) == ("pass", 0)


def test_forward_mode_finds_the_few_entries_that_matter():
    x = np.random.default_rng(0).standard_normal(300)
    result = adcheck.check(lambda x: np.sum((x - x.mean()) * 3.3) + x[0], x, backends="forward")
    assert result.status == "pass"


def test_a_piecewise_linear_function_has_a_cheap_zero_hessian():
    x = np.random.default_rng(1).standard_normal(400)
    result = adcheck.check(lambda x: x.reshape(-1, 4).max(1), x, order=2, backends="reverse")
    assert result.status == "pass"
    assert result.checks[-1].calls < 2000


def test_a_zero_hessian_is_not_excused_by_flat_neighbours():
    x = np.random.default_rng(1).standard_normal(40)
    result = adcheck.check(
        lambda x: np.abs(x).sum() + 1e-5 * x[7] ** 2,
        x,
        gradient=lambda x: np.sign(x) + 2e-5 * x * (np.arange(40) == 7),
        hessian=lambda x: np.zeros((40, 40)),
    )
    assert (result.status, result.mismatches[0].index) == ("fail", (7,))


@pytest.mark.parametrize("seed", range(3))
def test_an_inflection_is_not_taken_for_a_jump(seed):
    centre = np.full(10, 1e6)
    for offset in np.linspace(0.6, 0.8, 41):
        x = centre + np.linspace(0.3, 1.2, 10)
        x[2] = 1e6 + offset
        result = adcheck.check(
            lambda x: np.sum(np.exp(-((x - centre) ** 2))),
            x,
            gradient=lambda x: (
                -2 * (x - centre) * np.exp(-((x - centre) ** 2)) * (1 + 1e-5 * (np.arange(10) == 2))
            ),
            seed=seed,
        )
        assert result.status == "fail", offset


@pytest.mark.parametrize("claimed", [0.0, np.nan])
def test_a_singularity_nearby_excuses_no_claim(claimed):
    for seed in range(150):
        p = 1 - np.random.default_rng(seed).uniform(2, 8, 2) * 1e-7
        result = adcheck.check(
            lambda p: np.sum(np.log1p(-p)),
            p,
            gradient=lambda p: np.array([claimed, -1 / (1 - p[1])]),
            seed=seed,
        )
        assert result.status == "fail", seed
