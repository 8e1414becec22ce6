"""The units of an input or an output change no verdict."""

from functools import partial

import numpy as np
import pytest
from families import planted, poisson
from hypothesis import given, settings
from hypothesis import strategies as st

import adcheck


def located(result):
    return [mismatch.index[0] for mismatch in result.mismatches]


def at_zero(rng):
    f, gradient, x = poisson(rng)
    return f, gradient, 0 * x


def with_a_residue(rng):
    f, gradient, x = poisson(rng)
    x[:3] *= 1e-15
    return f, gradient, x


def on_kinks(rng):
    x = np.append(rng.normal(size=6), [0, 0, 0])
    return lambda x: np.sum(np.exp(x) + np.maximum(x, 0)), lambda x: np.exp(x) + (x > 0), x


def with_dead_inputs(rng):
    x = np.append(rng.uniform(0.5, 1, 6), [-1, -0.3, -2])
    return lambda x: np.sum(np.maximum(x, 0) ** 3), lambda x: 3 * np.maximum(x, 0) ** 2, x


def at_a_minimum(rng):
    centre = rng.normal(size=9)
    return lambda x: np.sum(np.cosh(x - centre)), lambda x: np.sinh(x - centre), centre + 1e-3


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    make=st.sampled_from([poisson, at_zero, with_a_residue, on_kinks, with_dead_inputs, at_a_minimum]),
    factor=st.sampled_from([1.0, 0.0, -1.0, 1.01, 1 + 2e-5]),
    wrong=st.integers(0, 5),
    rescaled=st.integers(0, 8),
    input_exponent=st.floats(-30, 30),
    output_exponent=st.floats(-30, 30),
)
def test_units_never_change_a_verdict(make, factor, wrong, rescaled, input_exponent, output_exponent):
    f, right, x = make(np.random.default_rng(1))
    gradient = planted(right, factor, wrong)
    units, scale = np.ones(9), 10**output_exponent
    units[rescaled] = 10**input_exponent
    result = adcheck.check(
        lambda y: scale * f(y / units), x * units, gradient=lambda y: scale * gradient(y / units) / units
    )
    assert (result.status, located(result)) == (("pass", []) if factor == 1 else ("fail", [wrong]))


@pytest.mark.parametrize("exponent", [-30, -9, 9, 30])
def test_one_output_in_other_units_is_neither_drowned_nor_drowning(exponent):
    units = np.array([1, 10.0**exponent, 1])

    def jacobian(x, wrong_row=None):
        matrix = np.outer(units, x) + np.diag(units * np.cos(x))
        matrix[wrong_row or [], 0] *= 1.001
        return matrix

    x = np.array([0.3, 0.9, -1.2])
    assert adcheck.check(lambda x: units * (x @ x / 2 + np.sin(x)), x, jacobian=jacobian).status == "pass"
    for row in (1, 2):
        result = adcheck.check(
            lambda x: units * (x @ x / 2 + np.sin(x)), x, jacobian=partial(jacobian, wrong_row=[row])
        )
        assert [(each.output_index, each.index) for each in result.mismatches] == [((row,), (0,))]


@pytest.mark.parametrize(("centre", "width"), [(4.6e14, 300.0), (2.46e6, 4e-6), (1.0, 1e-11)])
@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1.05, "fail")])
def test_a_peak_that_is_few_floats_wide(centre, width, factor, status):
    def lorentzian(x):
        return 1 / (1 + ((x - centre) / width) ** 2)

    def slope(x):
        return -2 * factor * (x - centre) / width**2 * lorentzian(x) ** 2

    assert adcheck.check(lorentzian, centre + 0.7 * width, gradient=slope).status == status


@pytest.mark.parametrize("seed", range(12))
def test_a_small_entry_in_the_column_of_a_tiny_input_is_checked(seed):
    rng = np.random.default_rng(seed)
    units, matrix = 2.0 ** rng.integers(-20, 21, 20), rng.normal(size=(20, 20))
    x = rng.normal(size=20) * np.where(np.arange(20) % 2, 1, 1e-7) * units
    column = 2 * int(np.argmax(units[::2] * (units[::2] < 2**14)))
    matrix[3, column] = 1e-3
    slipped = matrix.copy()
    slipped[3, column] *= 1.02

    def vjp(x, cotangent):
        return (cotangent * np.cos(matrix @ (x / units))) @ slipped / units

    assert adcheck.check(lambda x: np.sin(matrix @ (x / units)) + 100, x, vjp=vjp).status == "fail"
