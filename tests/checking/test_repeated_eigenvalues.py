"""A function of a matrix is smooth at a repeated eigenvalue, where its usual derivative is 0/0."""

import numpy as np
import pytest
from eigenvalues import gradient_of_largest, largest

import adcheck


def logarithm(size, tie, takes_the_limit):
    """A weighted sum of log(A), and its gradient. Eigenvalues within a share `tie` count as equal."""
    weights = np.random.default_rng(1).normal(size=(size, size))
    weights += weights.T

    def function(matrix):
        values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
        return np.sum(weights * (vectors * np.log(values) @ vectors.T))

    def gradient(matrix):
        values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
        gaps, means = values[:, None] - values, (values[:, None] + values) / 2
        is_tied = np.abs(gaps) <= tie * means
        quotients = (np.log(values)[:, None] - np.log(values)) / np.where(is_tied, 1, gaps)
        quotients = np.where(is_tied, takes_the_limit / means, quotients)
        np.fill_diagonal(quotients, 1 / values)
        return vectors @ (quotients * (vectors.T @ weights @ vectors)) @ vectors.T

    return function, gradient


def tied(size, seed):
    """Diagonal for seed 0. Of size 2, the others are too, but for what rounding leaves."""
    values = np.array([1.3, *np.arange(size - 1) + 1.3])
    rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=(size, size)))[0]
    return rotation * values @ rotation.T if seed else np.diag(values)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("size", [2, 3, 6])
@pytest.mark.parametrize(
    ("tie", "takes_the_limit", "status"),
    [(1e-13, False, "fail"), (1e-8, False, "fail"), (1e-6, True, "pass")],
)
def test_the_limit_at_a_tie_is_needed(size, seed, tie, takes_the_limit, status):
    function, gradient = logarithm(size, tie, takes_the_limit)
    assert adcheck.check(function, tied(size, seed), gradient=gradient).status == status


@pytest.mark.parametrize(("tie", "status"), [(0.0, "fail"), (1e-13, "fail"), (1e-6, "pass")])
def test_the_search_finds_the_tie(tie, status):
    function, gradient = logarithm(3, tie, takes_the_limit=status == "pass")
    factor = np.random.default_rng(2).normal(size=(3, 3))
    result = adcheck.check(function, factor @ factor.T + np.eye(3), gradient=gradient, search=True)
    assert result.status == status


def test_a_broadened_gap_is_no_kink():
    def function(matrix):
        values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
        return vectors * np.exp(values) @ vectors.T

    def vjp(matrix, g):
        values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
        gaps, powers = values[:, None] - values, np.exp(values)
        quotients = (powers[:, None] - powers) * gaps / (gaps**2 + 1e-12) + np.diag(powers)
        return vectors @ (quotients * (vectors.T @ (g + g.T) / 2 @ vectors)) @ vectors.T

    assert adcheck.check(function, np.eye(3), vjp=vjp).status == "fail"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shares", [False, True])
@pytest.mark.parametrize("size", [2, 4])
def test_the_largest_eigenvalue_is_not_counted_twice(size, shares, seed):
    gradient = gradient_of_largest(shares, rtol=1e-9)
    result = adcheck.check(largest, -tied(size, seed % 2), gradient=gradient, seed=seed)
    assert result.status == ("pass" if shares else "fail")
