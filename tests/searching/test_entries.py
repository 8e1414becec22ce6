"""The one entry that matters is tried, whatever the others may not be."""

import numpy as np
import pytest

import adcheck

SEEDS = range(3)


def searched(function, gradient, x, seed=0, **keywords):
    shapes = {"p": str(len(x))}
    return adcheck.check(function, x, gradient=gradient, search=True, seed=seed, shapes=shapes, **keywords)


@pytest.mark.parametrize("count", [3, 12, 300])
@pytest.mark.parametrize("size", [np.positive, np.abs])
def test_a_sign_is_flipped_beside_an_entry_that_must_stay_positive(count, size):
    def function(p):
        return np.sum(np.sin(p[:-2])) + abs(p[-2]) ** 3 + np.log(p[-1])

    def gradient(p):
        return np.r_[np.cos(p[:-2]), 3 * p[-2] * size(p[-2]), 1 / p[-1]]

    result = searched(function, gradient, np.linspace(0.2, 0.9, count))
    if size is np.abs:
        assert result.status == "pass"
    else:
        assert f"p[{count - 2}] is -" in result.trigger or f"p[{count - 2}] = -" in str(result)
        assert " and " not in result.trigger


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("count", [3, 40])
@pytest.mark.parametrize("value", [1, -1, 2, 0.5])
def test_an_entry_gets_a_value_that_its_neighbour_may_not_have(value, count, seed):
    def function(p):
        return 1 / (p[0] - value) + np.sum(np.sin(p[1:]))

    def gradient(p):
        return np.r_[-1 / (p[0] - value) ** 2, np.cos(p[1]) * (p[1] != value), np.cos(p[2:])]

    result = searched(function, gradient, np.linspace(0.11, 0.37, count), seed)
    assert f"p[1] is {value}" in result.trigger or f"p[1] = {value}" in str(result)


def test_a_part_of_a_refused_change_meets_the_options():
    def function(p, cubed=False):
        return abs(p[0]) ** (3 if cubed else 2) + np.sum(np.log(p[1:]))

    def gradient(p, cubed=False):
        return np.r_[3 * p[0] ** 2 if cubed else 2 * p[0], 1 / p[1:]]

    trigger = searched(function, gradient, np.linspace(0.2, 0.9, 20)).trigger
    assert trigger.startswith("fails when cubed=True and p")


def winners(p):
    return np.array([k + np.argmax(p[k : k + 3]) for k in range(0, len(p) - 2, 2)])


def pooled(p):
    return np.sum(p[winners(p)] ** 2)


def overwriting(p):
    found = np.zeros_like(p)
    found[winners(p)] = 2 * p[winners(p)]
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_an_entry_that_wins_two_windows_is_found_and_no_size_is_blamed(seed):
    x = np.array([0.1, 0.9, 0.3, 1.4, 0.2])
    assert searched(pooled, overwriting, x, seed).status == "fail"
    trigger = adcheck.check(pooled, x, gradient=overwriting, search=True, seed=seed).trigger
    assert trigger and "length" not in trigger


def test_a_size_that_needs_certain_values_too_says_so():
    def gradient(p):
        return np.cos(p) * (len(p) < 8 or p[0] < p[-1])

    result = adcheck.check(lambda p: np.sum(np.sin(p)), np.linspace(2, 1, 5), gradient=gradient, search=True)
    assert result.trigger.endswith(", but only for some values")


def test_a_coincidence_is_not_blamed_for_a_small_size():
    def function(x, eps=1e-6):
        return np.sqrt(np.mean(x * x) + eps)

    def gradient(x, eps=1e-6):
        return x / x.size / np.sqrt(np.mean(x * x) + 1e-8)

    result = adcheck.check(
        function, 3 * np.random.default_rng(0).normal(size=5), gradient=gradient, search=True
    )
    assert result.status == "fail" and "eps" not in result.trigger
