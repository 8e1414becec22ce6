"""What a verdict costs, in calls of the function."""

import numpy as np
import pytest
from families import chain, planted

import adcheck


def located(result):
    return [mismatch.index[0] for mismatch in result.mismatches]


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


def test_a_piecewise_linear_function_has_a_cheap_zero_hessian():
    x = np.random.default_rng(1).standard_normal(400)
    result = adcheck.check(lambda x: x.reshape(-1, 4).max(1), x, order=2, backends="reverse")
    assert result.status == "pass"
    assert result.checks[-1].calls < 2000


@pytest.mark.parametrize("stairs", [np.floor, np.ceil, np.sign])
def test_a_step_function_costs_no_more_than_plain_differences(stairs):
    x = np.random.default_rng(4).uniform(-6, 6, 500)
    (check,) = adcheck.check(lambda x: stairs(x), x, derivative=np.zeros_like).checks
    assert check.status == "pass" and check.calls <= 2 * len(x)


@pytest.mark.parametrize("n", [2, 25, 2000])
@pytest.mark.parametrize("factor", [-1, 2, 0.5])
def test_a_wholly_wrong_gradient_is_convicted_and_counted_in_forty_calls(n, factor):
    x = np.random.default_rng(n).uniform(0.2, 1.5, n)
    (check,) = adcheck.check(lambda x: np.exp(x).sum(), x, gradient=lambda x: factor * np.exp(x)).checks
    assert (check.status, check.wrong, check.wrong_is_estimate) == ("fail", n, False)
    assert check.calls <= 40


def test_a_value_read_back_from_text_is_still_measured_in_groups():
    x = np.random.default_rng(0).uniform(0.2, 1.5, 20)
    (check,) = adcheck.check(lambda x: float(f"{np.exp(x).sum():.9f}"), x, gradient=np.exp).checks
    assert (check.status, check.too_small) == ("pass", 0) and check.calls <= 200


def summed(g, slope, x, weights=1):
    return lambda x: np.sum(weights * g(x)), x, {"gradient": lambda x: weights * slope(x)}


def elementwise(g, slope, x, weights=1):
    return lambda x: weights * g(x), x, {"vjp": lambda x, dy: dy * weights * slope(x)}


def spread(count):
    return np.linspace(0.2, 1.5, count)


def first_is(value, count):
    return np.append(value, np.ones(count - 1))


# Each limit is well below what the case would cost without the shortcut that it is there for.
CHEAP = {
    "off within the tolerance everywhere": (
        summed(np.exp, lambda x: np.exp(x) * (1 + 3e-7), spread(200)),
        200,
    ),
    "a claim in single precision": (summed(np.exp, lambda x: np.float32(np.exp(x)), spread(200)), 20),
    "an output far larger than its move": (summed(np.exp, np.exp, spread(100_000)), 11),
    "every entry on a kink": (summed(lambda x: np.maximum(x, 0), lambda x: x > 0, np.zeros(100)), 400),
    "entries that no step can show": (summed(np.sin, np.cos, spread(100), first_is(1e16, 100)), 500),
    "a tiny input with a tiny range": (summed(np.log, np.reciprocal, spread(30) * first_is(1e-9, 30)), 30),
    "a tiny range in a quiet output": (
        elementwise(
            np.sqrt, lambda x: 0.5 / np.sqrt(x), spread(30) * first_is(1e-9, 30), first_is(1e-12, 30)
        ),
        100,
    ),
    "bounded outputs beside an offset": (
        elementwise(
            lambda x: 1e9 + first_is(1e-10, 70) * np.cos(x),
            lambda x: -first_is(1e-10, 70) * np.sin(x),
            spread(70),
        ),
        200,
    ),
}


@pytest.mark.parametrize(("case", "most"), CHEAP.values(), ids=CHEAP)
def test_an_awkward_right_claim_is_not_measured_entry_by_entry(case, most):
    f, x, claim = case
    (check,) = adcheck.check(f, x, **claim).checks
    assert check.status == "pass" and check.calls <= most


def test_two_directions_through_a_pullback_point_at_its_wrong_entry():
    f, x, claim = elementwise(np.exp, lambda x: np.exp(x) * (1 + (np.arange(2000) == 77)), spread(2000))
    result = adcheck.check(f, x, **claim)
    assert located(result) == [77] and result.checks[0].calls <= 250


def test_a_tangent_is_scaled_so_that_half_precision_holds_its_products():
    x = np.float16(np.linspace(2e4, 4e4, 300))
    (check,) = adcheck.check(lambda x: np.float16(x) / 8, x, jvp=lambda x, v: v * 4 / 32).checks
    assert check.status != "fail" and check.calls <= 1500


def test_a_jvp_is_asked_for_all_its_columns_as_soon_as_a_sample_will_not_do():
    (check,) = adcheck.check(
        lambda x: np.sum(3 * x), 1e-6 * spread(20), jvp=lambda x, v: 3 * (1 + 3e-7) * v.sum()
    ).checks
    assert check.status == "pass" and check.calls <= 250


def test_an_entry_that_is_claimed_to_be_zero_is_followed_apart_from_the_rest():
    (check,) = adcheck.check(
        lambda x: np.exp(-(x**2)),
        np.float32(np.geomspace(1e-12, 2, 70)),
        jacobian=lambda x: np.diag(-2 * x * np.exp(-(x**2)) * (np.arange(70) > 0)),
    ).checks
    assert check.status == "fail" and check.calls <= 1200  # over 3,000 otherwise


def test_a_wholly_random_function_is_given_up_on_at_once():
    rng = np.random.default_rng(0)
    (check,) = adcheck.check(lambda x: x @ (rng.random(100) < 0.5), spread(100), gradient=np.ones_like).checks
    assert check.reason == "random" and check.calls <= 60


def test_entries_that_have_been_followed_far_without_a_move_are_not_tried_again():
    f, x, claim = summed(np.square, lambda x: 2 * x, np.geomspace(1e-12, 2, 8), np.geomspace(1, 1e-12, 8))
    (check,) = adcheck.check(lambda x: 1e9 + f(x), x, **claim).checks
    assert check.status == "inconclusive" and check.calls <= 25


def test_no_column_of_a_jvp_is_asked_for_twice():
    asked = []

    def jvp(x, tangent):
        if np.count_nonzero(tangent) == 1:
            asked.append(int(np.flatnonzero(tangent)[0]))
        return np.cos(x) * tangent

    assert adcheck.check(np.sin, np.linspace(0.1, 1, 20), jvp=jvp).status == "pass"
    assert sorted(asked) == list(range(20))
