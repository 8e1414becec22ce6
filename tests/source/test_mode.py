"""What source mode shares with the other modes."""

import ast
import linecache
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adcheck_engine as engine
from adcheck_engine.core.context import context
from adcheck_engine.source import Linearization

from ..engine.support import X
from .support import Scale, gradient


def test_it_is_imported_only_when_used():
    script = "import sys, adcheck; sys.exit('adcheck_engine.source' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_function_sees_plain_values_and_no_tape():
    seen = []

    def f(x):
        y = np.cumsum(x) * 2
        seen.extend([type(x), type(y), type(y[0]), len(context.tapes)])
        return y[-1]

    assert_array_equal(gradient(f, X), [2, 2, 2, 2])
    assert seen == [np.ndarray, np.ndarray, np.float64, 0]


def test_structures_argnums_and_keywords():
    def f(scale, n, parts, *, power):
        return np.sum(scale(parts["x"]) ** power) * n

    by_scale, by_parts = engine.grad(f, (0, 2), "source")(Scale(3.0), 2, {"x": X}, power=2)
    assert by_scale.primal_type is Scale
    assert_allclose(by_scale.factor, 12 * X @ X)
    assert_allclose(by_parts["x"], 36 * X)


def test_a_jacobian_pulls_many_times_and_leaves_the_callers_arrays_alone():
    buffer, point = np.ones(4), X.copy()

    def f(x):
        x *= x
        buffer[1:] = x[:3]
        return buffer * x

    expected = np.diag(2 * X * np.r_[1, X[:3] ** 2]) + np.diag(2 * X[:3] * X[1:] ** 2, -1)
    assert_allclose(engine.jacobian(f, mode="source")(point), expected)
    assert_array_equal(point, X)
    assert_array_equal(buffer, np.r_[1, X[:3] ** 2])
    linear = Linearization(f, (X,))
    buffer[:] = 7
    assert_allclose(linear.pull([np.ones(4)])[0], expected.sum(0))
    assert_array_equal(buffer, 7)


def test_an_argument_that_is_also_a_constant():
    half = 0.5
    assert gradient(lambda y: y * half, half) == 0.5
    assert_array_equal(gradient(lambda x: np.sum(x * X), X), X)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_other_dtypes_agree_with_reverse_mode(dtype):
    def f(z):
        return np.sum(np.abs(z[0] * z * 0.5 - np.exp(z) / 3 + X) ** 2)

    point = (X + 1j * X[::-1] if dtype is np.complex128 else X).astype(dtype)
    assert_allclose(gradient(f, point), engine.grad(f)(point), rtol=1e-5, strict=True)


def test_a_computed_zero_does_not_hide_an_infinity():
    assert np.isnan(gradient(lambda y: np.sqrt(y) ** 2, 0.0))


def test_a_variable_that_only_dead_code_assigns_is_still_local():
    def f(y):
        return y * X  # noqa: F823
        X = 2  # noqa: F841

    with pytest.raises(UnboundLocalError):
        gradient(f, 1.0)


def test_a_notebook_cell_whose_statements_are_compiled_one_by_one(monkeypatch):
    cell, scope = "import math\ndef f(y):\n    return math.exp(2 * y)\n", {"__name__": "__main__"}
    monkeypatch.setitem(linecache.cache, "<cell>", (len(cell), None, cell.splitlines(True), "<cell>"))
    for statement in ast.parse(cell).body:
        exec(compile(ast.Module([statement], []), "<cell>", "exec"), scope)
    assert gradient(scope["f"], 0.0) == 2


def test_a_factor_of_zero_keeps_its_sign():
    def f(x):
        return x * 0.0, x * -0.0

    signs = np.signbit(Linearization(f, (np.ones(1),)).value)
    assert signs.tolist() == [[False], [True]]
