"""A small entry is held to its own size, whatever stands beside it."""

import numpy as np
import pytest

import adcheck

FORMS = {
    "jacobian": lambda matrix: matrix,
    "vjp": lambda matrix: lambda x, dy: dy @ matrix(x),
    "jvp": lambda matrix: lambda x, v: matrix(x) @ v,
}


def cells(result):
    return [(*each.output_index, *each.index) for each in result.mismatches]


def scaled(matrix, cell, factor):
    matrix = np.array(matrix, float)
    matrix[cell] *= factor
    return matrix


@pytest.mark.parametrize("factor", [1, 0, -1, 1.05])
@pytest.mark.parametrize("form", FORMS)
def test_a_weak_coupling_in_a_row_with_a_strong_one(form, factor):
    def currents(v):
        return np.array([3e8 * v[0] + 0.7 * v[1], 2 * v[1] - v[2], v[2] ** 2])

    def jacobian(v):
        return scaled([[3e8, 0.7, 0], [0, 2, -1], [0, 0, 2 * v[2]]], (0, 1), factor)

    result = adcheck.check(currents, np.array([1.2, 0.8, -0.5]), **{form: FORMS[form](jacobian)})
    assert (result.status, cells(result)) == (("pass", []) if factor == 1 else ("fail", [(0, 1)]))


@pytest.mark.parametrize("factor", [1, 0, -1])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("trace", [1e-7, 1e-11, 0.0])
def test_the_column_of_a_species_that_is_hardly_there(trace, form, factor):
    def production(c):
        return np.array([0.3 * c[0] - 2 * c[0] * c[1], 5e6 * c[1] ** 2 + 4 * c[1]])

    def jacobian(c):
        return scaled([[0.3 - 2 * c[1], -2 * c[0]], [0, 1e7 * c[1] + 4]], (0, 1), factor)

    result = adcheck.check(production, np.array([1.5, trace]), **{form: FORMS[form](jacobian)})
    assert (result.status, cells(result)) == (("pass", []) if factor == 1 else ("fail", [(0, 1)]))


@pytest.mark.parametrize("form", ["hessian", "hessp"])
@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (0, "fail"), (2, "fail")])
def test_a_cross_term_beside_a_stiff_penalty(form, factor, status):
    def matrix(coupling):
        return np.array([[4e8, 0, coupling], [0, 6e8, 0], [coupling, 0, 9e8]])

    claims = {"hessian": lambda x: matrix(0.3 * factor), "hessp": lambda x, v: matrix(0.3 * factor) @ v}
    result = adcheck.check(
        lambda x: x @ matrix(0.3) @ x / 2,
        np.array([0.6, -1.4, 1.1]),
        gradient=lambda x: matrix(0.3) @ x,
        **{form: claims[form]},
    )
    assert [check.status for check in result.checks] == ["pass", status]


@pytest.mark.parametrize("count", [40, 250, 900])
@pytest.mark.parametrize("factor", [1, 0, -1])
def test_a_faint_argument_of_a_jvp_beside_many_others(count, factor):
    def jvp(weights, decay, d_weights, d_decay):
        return np.exp(weights) @ d_weights + factor * 6e-8 * decay**2 * d_decay

    result = adcheck.check(
        lambda weights, decay: np.exp(weights).sum() + 2e-8 * decay**3,
        np.linspace(-1, 1, count),
        2.0,
        jvp=jvp,
    )
    assert result.status == ("pass" if factor == 1 else "fail")
    assert [each.input for each in result.mismatches] == ["decay"] * (factor != 1)
