"""Hand-written Jacobians and their products."""

import numpy as np
import pytest
from scipy import sparse

import adcheck

RNG = np.random.default_rng(0)

X, W = RNG.normal(size=4), RNG.normal(size=(3, 4))


def layer(x):
    return np.tanh(W @ x)


def layer_jacobian(x):
    return (1 - layer(x) ** 2)[:, None] * W


def spoiled(matrix, row, column, factor=1.001):
    matrix = np.array(matrix)
    matrix[row, column] *= factor
    return matrix


def cells(result):
    return [(*each.output_index, *each.index) for each in result.mismatches]


FORMS = {
    "jacobian": lambda jacobian: {"jacobian": jacobian},
    "sparse": lambda jacobian: {"jacobian": lambda x: sparse.csr_array(jacobian(x))},
    "sparse matrix": lambda jacobian: {"jacobian": lambda x: sparse.coo_matrix(jacobian(x))},
    "vjp": lambda jacobian: {"vjp": lambda x, dy: dy @ jacobian(x)},
    "jvp": lambda jacobian: {"jvp": lambda x, v: jacobian(x) @ v},
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_wrong_jacobian_entry_is_given_by_row_and_column(form):
    assert adcheck.check(layer, X, **form(layer_jacobian)).status == "pass"
    result = adcheck.check(layer, X, **form(lambda x: spoiled(layer_jacobian(x), 2, 1)))
    assert cells(result) == [(2, 1)]
    assert result.mismatches[0].expected == pytest.approx(layer_jacobian(X)[2, 1])
    assert result.mismatches[0].got == pytest.approx(1.001 * layer_jacobian(X)[2, 1])


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_one_entry_of_a_large_dense_jacobian(form):
    rng = np.random.default_rng(1)
    matrix, x = rng.uniform(1, 2, (300, 200)), rng.normal(size=200)
    result = adcheck.check(
        lambda x: matrix @ np.exp(x / 4),
        x,
        **form(lambda x: spoiled(matrix * np.exp(x / 4) / 4, 217, 31, 1.0001)),
    )
    assert cells(result) == [(217, 31)]


@pytest.mark.parametrize("key", ["derivative", "jacobian", "vjp", "jvp"])
def test_a_wide_elementwise_function_needs_no_full_jacobian(key):
    x = np.random.default_rng(2).normal(size=100_000)

    def claim(slope):
        seeded = {"derivative": slope, "jacobian": lambda x: sparse.diags_array(slope(x))}
        return {key: seeded.get(key, lambda x, seed: seed * slope(x))}

    result = adcheck.check(np.exp, x, **claim(np.exp))
    assert result.status == "pass" and result.checks[0].calls <= 30
    wrong = claim(lambda x: np.exp(x) * np.where(np.arange(len(x)) == 777, 1.001, 1))
    assert cells(adcheck.check(np.exp, x, **wrong)) == [(777, 777)]


def test_every_entry_of_a_transposed_jacobian_is_listed():
    square = W[:, :3]
    result = adcheck.check(lambda x: square @ x, X[:3], jacobian=lambda x: square.T)
    assert sorted(cells(result)) == [(i, j) for i in range(3) for j in range(3) if i != j]


def test_a_nan_in_a_jacobian_is_located():
    result = adcheck.check(layer, X, jacobian=lambda x: spoiled(layer_jacobian(x), 1, 3, np.nan))
    assert cells(result) == [(1, 3)]


def test_an_output_is_not_dwarfed_by_another_in_single_precision():
    result = adcheck.check(
        np.exp, np.float32([0, 1, 60]), derivative=lambda x: np.exp(x) * np.float32([1, 1.01, 1])
    )
    assert cells(result) == [(1, 1)]
