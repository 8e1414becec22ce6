"""A formula is checked in float64, but the verdict is about the precision that the user runs."""

import numpy as np
import pytest

import adcheck


def test_a_guard_that_depends_on_the_precision_is_part_of_the_function():
    def f(x):
        return np.hypot(x, np.sqrt(np.finfo(x.dtype).eps))

    x = np.array([0.7, 8e-4, -2.0], np.float32)
    assert adcheck.check(f, x, derivative=lambda x: x / f(x)).status == "pass"
    assert [each.index for each in adcheck.check(f, x, derivative=np.sign).mismatches] == [(1,)]


def test_a_fast_path_whose_value_agrees_only_at_the_point():
    def f(x):
        return np.sum(x / (1 + np.abs(x) ** 3) * (0.9 if x.dtype == np.float32 else 1))

    result = adcheck.check(
        f, np.zeros(3, np.float32), gradient=lambda x: (1 - 2 * abs(x) ** 3) / (1 + abs(x) ** 3) ** 2
    )
    assert result.status == "fail" and result.mismatches[0].expected == pytest.approx(0.9, rel=1e-3)


def test_rounding_alone_does_not_send_every_entry_to_be_measured():
    x = np.random.default_rng(0).normal(size=3000).astype(np.float32)
    result = adcheck.check(
        lambda x: np.cumsum(x + 50) - 50 * np.arange(3000, dtype=x.dtype),
        x,
        vjp=lambda x, seed: np.cumsum(seed[::-1].astype(float))[::-1],
    )
    assert result.status == "pass" and result.checks[0].calls < 300


def test_a_small_entry_that_is_wrong_in_float32_alone():
    x = np.linspace(0.1, 1.2, 12, dtype=np.float32)
    x[4] = 1.568

    def vjp(x, seed):
        return (
            seed
            * np.cos(x)
            * np.where((np.arange(12) == 4) & (x.dtype == np.float32), 1.03, 1).astype(x.dtype)
        )

    assert [each.index for each in adcheck.check(np.sin, x, vjp=vjp).mismatches] == [(4,)]


def test_a_mean_loss_in_float32_is_split_until_it_can_be_judged():
    rng = np.random.default_rng(0)
    logits, labels = rng.normal(size=(16, 20)).astype(np.float32), np.eye(20)[rng.integers(20, size=16)]

    def softmax(z):
        scores = np.exp(z.astype(np.float32))
        return scores / scores.sum(1, keepdims=True)

    def loss(z):
        return -np.mean(np.log(softmax(z)[labels > 0]))

    assert adcheck.check(loss, logits, gradient=lambda z: (softmax(z) - labels) / 16).status == "pass"


@pytest.mark.parametrize("size", [1, 60])
def test_a_function_that_cancels_to_nothing_in_float32_is_judged_by_its_formula(size):
    x = (1e-8 * np.random.default_rng(0).normal(size=size)).astype(np.float32)

    def check(factor):
        return adcheck.check(lambda x: np.sum(np.exp(x) - 1), x, gradient=lambda x: factor * np.exp(x)).status

    assert (check(1), check(1.01)) == ("pass", "fail")


@pytest.mark.parametrize("seed", range(4))
def test_float64_does_not_vouch_for_another_function_in_float16(seed):
    x = (0.12 * np.random.default_rng(seed).normal(size=6)).astype(np.float16)

    def normalized(x):
        return x / np.sqrt(np.mean(x * x) + np.finfo(x.dtype).eps)

    def without_the_guard(x, seed):
        x, seed = x.astype(float), seed.astype(float)
        size = np.sqrt(np.mean(x * x))
        return seed / size - x * np.mean(seed * x) / size**3

    assert adcheck.check(normalized, x, vjp=without_the_guard).status in ("fail", "inconclusive")


def test_the_noise_of_many_outputs_does_not_bury_a_small_entry_of_a_pullback():
    matrix = (np.eye(120) + 1e-4 * np.eye(120, k=1)).astype(np.float32)
    wrong, x = matrix.copy(), np.linspace(1, 2, 120, dtype=np.float32)
    wrong[70, 71] = 0

    def check(claimed):
        return adcheck.check(
            lambda x: matrix @ np.sqrt(x.astype(np.float32)), x, vjp=lambda x, v: v @ claimed / 2 / np.sqrt(x)
        )

    assert check(matrix).status == "pass"
    assert [(each.output_index, each.index) for each in check(wrong).mismatches] == [((70,), (71,))]


def test_an_output_that_has_saturated_in_float32_is_no_other_function():
    def inner(x):
        return x + np.roll(x, 1) / 8

    def vjp(x, seed):
        slopes = seed * np.cosh(inner(x)) ** -2
        return slopes + np.roll(slopes, -1) / 8

    for seed in (2, 8, 9):
        x = (8 * np.random.default_rng(seed).normal(size=24)).astype(np.float32)
        assert adcheck.check(lambda x: np.tanh(inner(x)) + 1, x, vjp=vjp).status == "pass"


def test_values_that_fit_float32_spare_the_first_step():
    x = np.linspace(0.2, 1.1, 4)
    result = adcheck.check(lambda x: float(np.sum(np.sin(x.astype(np.float32)))), x, gradient=np.cos)
    assert result.status == "pass" and result.checks[0].calls <= 14


def test_outputs_that_share_a_quantum_share_their_rounding():
    def running_sum(x):
        return np.cumsum(x.astype(np.float32) + 50) - 50 * np.arange(300, dtype=np.float32)

    x = np.random.default_rng(0).normal(size=300).astype(np.float32)
    assert adcheck.check(running_sum, x, vjp=lambda x, v: np.cumsum(v[::-1])[::-1]).status == "pass"


@pytest.mark.parametrize(("dtype", "count", "size"), [(np.float32, 100, 1e-3), (np.float16, 300, 0.1)])
def test_a_jvp_that_drops_an_entry_in_low_precision_alone(dtype, count, size):
    weights = np.r_[np.ones(count - 1), size]

    def check(drops):
        def jvp(x, v):
            kept = np.arange(count) < count - (drops and x.dtype == dtype)
            return (weights * kept * np.cos(x.astype(float)) @ v).astype(x.dtype)

        x = np.linspace(-1, 1, count).astype(dtype)
        return adcheck.check(lambda x: (weights @ np.sin(x.astype(float))).astype(x.dtype), x, jvp=jvp).status

    assert (check(False), check(True)) == ("pass", "fail")


@pytest.mark.parametrize("form", ["jacobian", "vjp", "jvp"])
@pytest.mark.parametrize(("drops", "status"), [(False, "pass"), (True, "fail")])
def test_a_small_entry_that_is_dropped_in_low_precision_alone(form, drops, status):
    def jacobian(x):
        small = 0 if drops and x.dtype == np.float32 else 1e-4
        return np.array([[np.cos(x[0]), 0], [small, np.cos(x[1])]], x.dtype)

    claims = {"jacobian": jacobian, "vjp": lambda x, w: w @ jacobian(x), "jvp": lambda x, v: jacobian(x) @ v}
    result = adcheck.check(
        lambda x: np.sin(x) + np.array([0, 1e-4 * x[0]], x.dtype),
        np.float32([0.3, 0.1]),
        **{form: claims[form]},
    )
    assert result.status == status


def test_slopes_nearby_do_not_confirm_a_zero_that_departs_from_its_formula():
    def gradient(x):
        return 3e9 * x**2 + (x.dtype == float) * 1e3 / np.cosh(1e3 * x) ** 2

    result = adcheck.check(
        lambda x: np.sum((1e3 * x) ** 3 + np.tanh(1e3 * x)), np.zeros(1, "f"), gradient=gradient
    )
    assert result.status != "pass"


def test_a_claim_that_cancels_at_tiny_inputs_is_no_pass_beside_an_ordinary_one():
    def derivative(x):
        return (x * np.exp(x) - np.expm1(x)) / x**2

    result = adcheck.check(
        lambda x: np.expm1(x) / x, np.float32([1e-8, 2e-8, -1e-8, 1]), derivative=derivative
    )
    assert result.status in ("inconclusive", "fail")


def test_a_claim_that_cancels_to_zero_is_not_confirmed_by_a_function_that_does_too():
    x = (10 ** np.random.default_rng(2).uniform(-7, -2, 5)).astype("f4")
    result = adcheck.check(
        lambda x: 1 / np.tanh(x) - 1 / x, x, derivative=lambda x: 1 / x**2 - 1 / np.sinh(x) ** 2, seed=2
    )
    assert result.status != "pass"
