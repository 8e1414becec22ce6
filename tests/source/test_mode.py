"""What source mode shares with the other modes, and what it shows of itself."""

import ast
import linecache
import subprocess
import sys
import traceback
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adcheck_engine as engine
from adcheck_engine.core.context import Audit, auditing, context
from adcheck_engine.source import Linearization, adjoint_listing

from ..engine.support import X, refused


def gradient(function, *args, **options):
    return engine.grad(function, mode="source", **options)(*args)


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


@dataclass
class Scale:
    factor: float

    @engine.primitive
    def __call__(self, x):
        return self.factor * x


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


def test_a_rule_runs_and_is_audited():
    @engine.rrule(Scale.__call__)
    def rule(self, x):
        def pullback(dy):
            dy *= 10
            return engine.Tangent(Scale, factor=np.sum(dy * x)), engine.ZeroTangent()

        return self(x) + 1, pullback

    with auditing(audit := Audit()):
        assert_allclose(gradient(lambda x: np.sum(Scale(x[0])(x)), X), [10 * X.sum(), 0, 0, 0])
    assert audit.rules == ["Scale.__call__"]
    value, cotangent = (fault.message for fault in audit.faults)
    assert "returns the wrong value" in value and "changes the cotangent" in cotangent


def test_a_rule_that_returns_its_argument_or_a_literal():
    halved, one = engine.primitive(lambda y: y), engine.primitive(lambda y: 1.0)
    engine.rrule(halved)(lambda y: (y, lambda dy: (dy / 2,)))
    engine.rrule(one)(lambda y: (1.0, lambda dy: (dy * 100,)))
    assert gradient(lambda y: halved(y) + y + one(y) + one(2.0), 3.0) == 101.5


def test_a_value_hidden_from_a_rule():
    apply = engine.primitive(lambda function, y: function(y))
    engine.rrule(apply)(lambda function, y: (function(y), lambda dy: (engine.NoTangent(), dy)))
    with refused(engine.HiddenValueError, "not among its arguments"):
        gradient(lambda x: apply(lambda y: y * x[0], x[1]), X)  # here


def test_a_missing_derivative_matters_only_where_it_is_used():
    pair = engine.primitive(lambda x: x[0] * 2)
    engine.rrule(pair)(lambda x: (pair(x), lambda dy: ([2 * dy, engine.not_implemented("not yet")],)))
    assert gradient(lambda y: pair(np.array([y, 1.0])), 3.0) == 2
    with pytest.raises(engine.MissingDerivativeError, match="not yet"):
        gradient(lambda y: pair(np.array([1.0, y])), 3.0)


def test_a_broken_promise_is_found_at_its_line():
    @engine.inbounds(unique=True)
    def f(x):
        return np.sum(x[[0, 0]])

    with auditing(audit := Audit()):
        assert_array_equal(gradient(f, X), [2, 0, 0, 0])
    assert audit.faults[0].stack[-1].line == f.__wrapped__.__code__.co_firstlineno + 2


def own_frames(error):
    frames = traceback.extract_tb(error.__traceback__)
    return [(each.name, each.line) for each in frames if each.filename == __file__][2:]


def test_tracebacks_show_the_users_lines():
    def inner(y):
        z = y * 2
        return z[7]

    def outer(x):
        for _ in range(2):
            x = inner(x)

    with pytest.raises(IndexError) as caught:
        gradient(outer, X)
    assert own_frames(caught.value) == [("outer", "x = inner(x)"), ("inner", "return z[7]")]


def test_an_error_in_a_pullback_shows_the_forward_call():
    crashes = engine.primitive(lambda y: y)
    engine.rrule(crashes)(lambda y: (y, lambda dy: 1 / 0))

    def f(y):
        z = crashes(y)
        return z * 2

    with pytest.raises(ZeroDivisionError) as caught:
        gradient(f, 1.0)
    assert caught.value.forward_frames[-1][:2] == (__file__, f.__code__.co_firstlineno + 1)
    assert own_frames(caught.value)[0] == ("f", "z = crashes(y)")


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


def test_the_listing():
    def wave(angle):
        return np.sin(angle)

    def f(x):
        with engine.inbounds():
            energy = x[0] * wave(x[1])
            return energy
        leftover = np.tan(x)
        return leftover

    def g(x):
        if x[0] > 0:
            return f(x)
        else:
            return -x[0]
        return np.cosh(x)

    text = adjoint_listing(g, (X,))
    first = f.__code__.co_firstlineno
    assert f"# line {first + 2}: energy = x[0] * wave(x[1])" in text
    assert "dx[1] += " in text and "denergy" in text and "by the adjoint of wave" in text
    assert "* np.cos(angle)" in text
    assert [line for line in text.splitlines() if "cosh" in line] == [
        f"# removed as unreachable: line {g.__code__.co_firstlineno + 5}: return np.cosh(x)"
    ]
    defined = {}
    exec(text, defined)
    assert {f"{name}_{part}" for name in ("f", "g", "wave") for part in ("forward", "adjoint")} < set(defined)
