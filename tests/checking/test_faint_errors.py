"""Errors that cancel, or that only some steps can show."""

import numpy as np
import pytest
from families import planted, poisson, relu_network

import adcheck


def located(result):
    return [mismatch.index[0] for mismatch in result.mismatches]


def test_errors_that_cancel_in_a_sum_are_found():
    x = np.ones(6)
    result = adcheck.check(lambda x: x @ x, x, gradient=lambda x: 2 * x + [0.1, -0.1, 0, 0, 0, 0])
    assert sorted(located(result)) == [0, 1]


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


@pytest.mark.parametrize("seed", range(3))
def test_a_fast_input_does_not_blunt_the_others_beyond_the_tolerance(seed):
    result = adcheck.check(
        lambda x: np.sin(1e8 * x[0]) / 1e8 + np.exp(x[1:]).sum(),
        np.linspace(0.2, 1.5, 8),
        gradient=lambda x: np.append(np.cos(1e8 * x[0]), planted(np.exp, 1 + 4e-6, 3)(x[1:])),
        seed=seed,
    )
    assert located(result) == [4]


def saturated_cross_entropy(seed, slip):
    """It runs in float32 alone, so that most probabilities are near or below its rounding."""
    rng = np.random.default_rng(seed)
    logits, targets = (
        (10 * rng.normal(size=(8, 10))).astype("f4"),
        np.eye(10, dtype="f4")[rng.integers(10, size=8)],
    )

    def log_softmax(z):
        z = z.astype("f4") - z.astype("f4").max(1, keepdims=True)
        return z - np.log(np.exp(z).sum(1, keepdims=True))

    return [
        adcheck.check(
            lambda z: -np.sum(targets * log_softmax(z)) / 8,
            logits,
            gradient=lambda z: (slip(np.exp(log_softmax(z))) - targets) / 8,
            seed=each,
        ).status
        for each in range(8)
    ]


def test_a_claim_that_is_cut_off_near_its_threshold_fails():
    assert set(saturated_cross_entropy(1, lambda p: p * (p > 1e-3))) == {"fail"}


def test_faint_entries_are_measured_without_the_strong_ones():
    assert saturated_cross_entropy(7, lambda p: np.clip(p, 1e-4, 1)).count("fail") >= 5


@pytest.mark.parametrize("seed", [1, 7])
def test_a_right_saturated_gradient_passes(seed):
    assert set(saturated_cross_entropy(seed, lambda p: p)) == {"pass"}
