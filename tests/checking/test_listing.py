"""Which wrong entries a failure lists, and in what order."""

import numpy as np
import pytest
from families import chain, planted

import adcheck


def located(result):
    return [mismatch.index[0] for mismatch in result.mismatches]


@pytest.mark.parametrize("count", [3, 20, 200, 2500, 5000])
def test_many_wrong_entries_give_a_sample_and_a_count(count):
    f, gradient, x = chain(np.random.default_rng(0), 5000)
    wrong = np.random.default_rng(1).choice(5000, count, replace=False)
    (check,) = adcheck.check(f, x, gradient=planted(gradient, 1.5, wrong)).checks
    assert {each.index[0] for each in check.mismatches} <= set(wrong.tolist())
    assert len(check.mismatches) == min(count, 32)
    assert check.wrong_is_estimate == (32 < count < 5000)
    assert check.wrong == (pytest.approx(count, rel=0.5) if count > 32 else count)


def test_the_worst_entry_comes_first():
    result = adcheck.check(np.sum, np.ones(3), gradient=lambda x: np.array([1.001, 3.0, 1.1]))
    assert located(result) == [1, 2, 0]


def test_the_same_seed_gives_the_same_result():
    f, gradient, x = chain(np.random.default_rng(0), 500)
    first, again, other = (
        adcheck.check(f, x, gradient=planted(gradient, 2, None), seed=seed) for seed in (4, 4, 5)
    )
    assert first == again != other


def with_factors(factors, seed=0):
    x = np.linspace(0.2, 1.5, len(factors))
    return adcheck.check(lambda x: np.exp(x).sum(), x, gradient=lambda x: factors * np.exp(x), seed=seed)


@pytest.mark.parametrize("seed", range(4))
def test_one_right_entry_is_not_listed_with_the_flipped_ones(seed):
    assert sorted(located(with_factors(np.append(1, -np.ones(11)), seed))) == list(range(1, 12))


@pytest.mark.parametrize("seed", range(4))
def test_a_common_factor_is_not_inferred_from_one_entry_that_outweighs_the_rest(seed):
    weights = np.append(1, np.full(7, 1e-14))
    result = adcheck.check(
        lambda x: weights @ np.exp(x),
        np.linspace(0.2, 1.5, 8),
        gradient=lambda x: weights * np.exp(x) * [2, 1, 1, 1, 1, 1, 1, 3],
        seed=seed,
    )
    assert sorted(located(result)) == [0, 7]


def test_small_wrong_entries_are_still_looked_for_where_a_common_factor_cannot_show_them():
    slopes = np.append(np.full(7, 1e-10), 1)
    result = adcheck.check(slopes.dot, np.ones(8), gradient=lambda x: -slopes)
    assert sorted(located(result)) == list(range(8))
