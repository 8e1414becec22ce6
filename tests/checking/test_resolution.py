"""A pass says how much it could have missed."""

import zlib

import numpy as np
import pytest
from families import planted

import adcheck

X = np.array([0.7, 0.0, -1.4])


def test_a_pass_says_what_could_have_hidden():
    sharp = adcheck.check(lambda x: np.sum(np.exp(x)), X, gradient=np.exp).checks[0]
    blunt = adcheck.check(lambda x: 1e10 + np.sum(np.exp(x)), X, gradient=np.exp).checks[0]
    assert sharp.resolution == 1e-6 < blunt.resolution < 1e-2
    assert "1e-06" in sharp.message
    just_visible = planted(np.exp, 1 + 3 * blunt.resolution, 1)
    assert adcheck.check(lambda x: 1e10 + np.sum(np.exp(x)), X, gradient=just_visible).status == "fail"


def test_entries_too_small_to_move_the_output_are_counted():
    x = np.array([0.1, -80.0, 0.3, -90.0, 0.5])
    (check,) = adcheck.check(lambda x: np.sum(np.exp(x)), x, gradient=np.exp).checks
    assert (check.status, check.too_small) == ("pass", 2)


@pytest.mark.parametrize(("dtype", "heavy"), [(np.float32, 1e9), (np.float64, 1e20)])
@pytest.mark.parametrize("factor", [1, 0, -1])
def test_entries_drowned_by_a_heavy_one_are_counted_whatever_is_claimed(dtype, heavy, factor):
    weights = np.append(np.ones(13), heavy).astype(dtype)
    claimed = np.append(np.full(13, factor), heavy).astype(dtype)
    result = adcheck.check(
        lambda x: weights @ np.tanh(x.astype(dtype)),
        np.linspace(0.2, 0.9, 14, dtype=dtype),
        gradient=lambda x: claimed / np.cosh(x) ** 2,
    )
    assert (result.status, result.checks[0].too_small) == ("pass", 13)
    assert "13 entries unresolved" in str(result)


def test_the_resolution_includes_what_atol_lets_through():
    x = np.zeros(5)
    result = adcheck.check(lambda x: np.sum(np.exp(x)), x, gradient=np.exp, tolerance={"atol": 0.003})
    assert result.checks[0].resolution == pytest.approx(0.003, rel=0.01)


def test_entries_that_atol_swallows_are_unresolved():
    slopes = np.array([50.0, 0.01, 80.0, 0.02, 60.0])
    (check,) = adcheck.check(
        slopes.dot, np.ones(5), gradient=lambda x: slopes, tolerance={"atol": 0.1}
    ).checks
    assert (check.status, check.too_small) == ("pass", 2)


def test_the_resolution_is_that_of_the_precision_that_was_given():
    (check,) = adcheck.check(lambda x: np.sum(np.exp(x)), np.float32(X), gradient=np.exp).checks
    assert "float64" in check.notes[0] and check.resolution >= 2e-4


def with_noise(level):
    def f(x):
        return np.sum(np.tanh(x)) + level * np.random.default_rng(zlib.crc32(x.tobytes())).normal()

    return f


@pytest.mark.parametrize(
    ("factor", "decided"), [(1, "pass"), (1.05, "fail"), (-1, "fail")], ids=["right", "5% off", "flipped"]
)
def test_more_noise_never_makes_a_verdict_greener(factor, decided):
    x = np.array([0.3, -0.8, 0.5, 1.1])
    statuses = [
        adcheck.check(with_noise(level), x, gradient=lambda x: factor / np.cosh(x) ** 2).status
        for level in 10.0 ** np.arange(-14, 3)
    ]
    count = statuses.count(decided)
    assert 9 <= count < len(statuses)
    assert statuses == [decided] * count + ["inconclusive"] * (len(statuses) - count)


def test_a_column_with_one_entry_that_could_not_be_seen_is_unresolved():
    (check,) = adcheck.check(
        lambda x: np.array([x[0], 1e6 + x[1] + 1e-11 * np.sin(x[0])]),
        np.ones(2),
        jacobian=lambda x: np.array([[1, 0], [1e-11 * np.cos(x[0]), 1]]),
    ).checks
    assert (check.status, check.too_small) == ("pass", 1)


def test_a_rounding_residue_in_place_of_a_zero_leaves_nothing_unresolved():
    (check,) = adcheck.check(
        lambda x: np.array([x[0] + x[1], x[1]]), np.ones(2), jacobian=lambda x: [[1, 1], [np.sin(np.pi), 1]]
    ).checks
    assert (check.status, check.too_small) == ("pass", 0)


def test_inputs_at_zero_are_each_followed_over_their_own_range():
    (check,) = adcheck.check(
        lambda x: 1 + 1e-12 * np.sin(x[0]) + np.sin(1e-20 * x[1]),
        np.zeros(2),
        gradient=lambda x: np.array([1e-12 * np.cos(x[0]), 1e-20 * np.cos(1e-20 * x[1])]),
    ).checks
    assert (check.status, check.too_small) == ("pass", 0)


def test_where_nothing_moves_no_allowance_is_made_for_errors_that_cancel():
    (check,) = adcheck.check(
        lambda x: 1e9 + np.maximum(x, 0).sum(), np.linspace(-2, -1, 50), gradient=np.zeros_like
    ).checks
    assert check.status == "pass" and check.resolution < 1e-5


def test_a_small_row_is_no_residue_of_a_large_one():
    def f(x):
        far, near = x.astype("f4")
        return np.array([far + near / 2, 1e-6 * far + 4e-7 * np.sin(near / 4e3)], "f4")

    def jacobian(x):
        return np.array([[1, 0.5], [1e-6, 1e-10 * np.cos(x[1] / 4e3)]], "f4")

    (check,) = adcheck.check(f, np.array([7e6, 4e3], "f4"), jacobian=jacobian).checks
    assert check.status == "pass" and check.too_small == 1
