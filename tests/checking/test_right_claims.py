"""Right claims about awkward functions raise no alarm."""

import zlib

import numpy as np
import pytest
from scipy import special

import adcheck

X = np.array([0.7, 0.0, -1.4])


def noisy(size, offset=0.0):
    rng = np.random.default_rng(3)
    return lambda x: offset + x @ x + size * rng.normal()


def double(x):
    return 2 * x


GRID = np.linspace(-3, 3, 2000)


def table_slope(x):
    return (np.diff(np.sin(GRID)) / np.diff(GRID))[np.searchsorted(GRID, x) - 1]


RIGHT = {
    "flat between stairs": (lambda x: np.sum(np.floor(x + 0.5)), np.zeros_like, X),
    "constant": (lambda x: 2.0, np.zeros_like, X),
    "integer on this branch": (lambda x: max(0, x[2]), lambda x: np.array([0, 0, x[2] > 0]), X),
    "either end of a kink": (lambda x: np.abs(x).sum(), lambda x: np.where(x >= 0, 1.0, -1.0), X),
    "inside a kink": (lambda x: np.abs(x).sum(), lambda x: np.sign(x) + 0.3 * (x == 0), X),
    "saddle kink": (
        lambda x: abs(x[0]) - abs(x[1]),
        lambda x: np.array([1, -1]) * np.where([x[0] >= 0, x[1] > 0], 1, -1),
        np.zeros(2),
    ),
    "tie given to the first": (np.max, lambda x: np.eye(3)[x.argmax()], np.array([2.0, 2.0, 1.0])),
    "norm at the origin": (np.linalg.norm, lambda x: x / (np.linalg.norm(x) or 1), np.zeros(3)),
    "many kinks": (lambda x: np.maximum(x, 0).sum(), lambda x: 1.0 * (x > 0), np.zeros(3000)),
    "minimum at the origin": (lambda x: x @ x, double, np.zeros(3)),
    "inflection": (lambda x: np.sum(x**3), lambda x: 3 * x**2, np.zeros(3)),
    "product of zeros": (lambda x: x[0] * x[1], lambda x: x[::-1], np.zeros(2)),
    "second derivative jumps": (lambda x: np.sum(x * abs(x)), lambda x: 2 * abs(x), X),
    "fractional power at its edge": (lambda x: np.sum(x**1.5), lambda x: 1.5 * x**0.5, abs(X)),
    "cancellation near zero": (lambda x: np.sum(1 - np.cos(x)), np.sin, 1e-8 * X),
    "cancellation in single precision": (
        lambda x: np.sum(np.exp(x, dtype="f") - 1),
        np.exp,
        np.float32(1e-9 * X),
    ),
    "a table with many corners": (
        lambda x: 1e7 + np.interp(x, GRID, np.sin(GRID)).sum(),
        table_slope,
        np.linspace(0.1, 2, 60) + 1e-4,
    ),
    "a polynomial that cancels": (
        lambda x: (x[0] + 0.7) ** 2 - 0.7**2,
        lambda x: 2 * (x + 0.7),
        np.array([3e-15]),
    ),
    "noise at the origin": (lambda x: np.sin(x[0]) + 1e-17 * zlib.crc32(x.tobytes()), np.cos, np.zeros(1)),
    "slightly random": (noisy(1e-9), double, X),
    "a term too small to show": (
        lambda x: x[0] + 1e-25 * np.sin(x[2]),
        lambda x: [1, 0, 1e-25 * np.cos(x[2])],
        X,
    ),
    "half precision inside": (
        lambda x: np.sum(x.astype(np.float16), dtype=float),
        np.ones_like,
        np.array([0.7, 1.3]),
    ),
}


@pytest.mark.parametrize(("f", "gradient", "x"), RIGHT.values(), ids=RIGHT)
def test_what_is_right_passes(f, gradient, x):
    result = adcheck.check(f, x, gradient=gradient)
    assert result.status == "pass", (result.message, result.mismatches)


def test_a_kink_is_reported():
    (check,) = adcheck.check(lambda x: np.abs(x).sum(), X, gradient=np.sign).checks
    assert (check.status, check.kinks) == ("pass", 1)
    assert "kink" in check.notes[0]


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


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("total", [np.sum, np.asarray])
def test_a_spike_below_the_noise_raises_no_false_alarm(seed, total):
    claim = {"gradient" if total is np.sum else "derivative": special.digamma}
    x = np.float32([1e-5, 1, 2, 1e8])
    assert (
        adcheck.check(lambda x: total(special.gammaln(x.astype("f"))), x, **claim, seed=seed).status != "fail"
    )


def test_a_sum_in_varying_order_is_not_too_random_to_check_at_a_minimum():
    rng = np.random.default_rng(0)
    terms = rng.uniform(size=200)
    result = adcheck.check(lambda x: rng.permutation(terms).sum() + x @ x, np.zeros(3), gradient=double)
    assert result.status == "pass"


@pytest.mark.parametrize("treads", [1000, 3000])
def test_the_first_jump_of_a_fine_staircase_is_not_taken_for_the_only_one(treads):
    result = adcheck.check(lambda x: x + np.round(x * treads) / treads, 0.7312345, gradient=lambda x: 2.0)
    assert result.status == "pass"


def test_a_wave_below_the_noise_is_not_refuted_by_steps_that_leap_over_it():
    result = adcheck.check(
        lambda x: 1e12 + x + 1e-3 * np.sin(x), 1e-3, gradient=lambda x: 1 + 1e-3 * np.cos(x)
    )
    assert result.status == "pass"


def test_entries_that_are_lost_in_a_group_are_tried_alone_before_giving_up():
    x = np.float16(np.geomspace(1e-3, 100, 8))
    result = adcheck.check(lambda x: x**3, x, jvp=lambda x, v: 3 * x**2 * v)
    assert result.status == "pass"


def test_a_group_of_kinks_is_split_where_one_entry_keeps_the_steps_short():
    caps = np.append(1e-8, np.ones(6))
    result = adcheck.check(
        lambda x: 1000 + np.clip(x, 0, caps).sum(),
        np.zeros(7),
        gradient=lambda x: 1.0 * (x >= 0) * (x < caps),
    )
    assert result.status == "pass"


@pytest.mark.parametrize("size", [1e-5, 1e-7, 1e-9])
@pytest.mark.parametrize("seed", range(3))
def test_a_fine_sawtooth_is_not_refuted_by_long_steps(size, seed):
    def vjp(x, y, cotangent):
        return cotangent, -cotangent * np.round((x - np.fmod(x, y)) / y)

    x, y = np.random.default_rng(0).normal(size=(2, 5))
    assert adcheck.check(lambda x, y: np.fmod(x, y), x, size * y, vjp=vjp, seed=seed).status != "fail"


def test_an_entry_whose_length_nearly_underflows():
    def gradient(x):
        return np.array([np.exp(x[0]) * x[1], np.exp(x[0]), 1])

    x = np.array([-700.0, 0, 0])
    assert adcheck.check(lambda x: np.exp(x[0]) * x[1] + x[2], x, gradient=gradient).status == "pass"


def test_a_change_in_the_last_bit_is_not_called_random():
    bits = np.random.default_rng(0)
    result = adcheck.check(
        lambda x: 1 + 2e-16 * bits.integers(2), np.array([1.0, 2.0]), gradient=lambda x: 1e-17 * x
    )
    assert "random" not in str(result)


@pytest.mark.parametrize("seed", range(3))
def test_an_output_that_only_another_entry_lifts_out_of_saturation(seed):
    def f(x):
        shifted = np.float32(x) - np.float32(x).max()
        return np.log(np.exp(shifted) / np.exp(shifted).sum()).astype(float)

    def jacobian(x):
        p = np.exp(x - x.max()) / np.exp(x - x.max()).sum()
        return np.eye(len(x)) - p

    x = np.r_[25.0, np.random.default_rng(0).uniform(0.5, 1, 5)]
    assert adcheck.check(f, x, jacobian=jacobian, seed=seed).status == "pass"
