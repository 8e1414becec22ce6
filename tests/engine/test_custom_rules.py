"""When a user's rule runs, and what it is given. Many are wrong on purpose, so that the result shows it."""

import math

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import adcheck_engine as engine
from adcheck_engine import (
    NoTangent,
    Thunk,
    frule,
    grad,
    jacobian,
    primitive,
    rrule,
)

from .support import SWEEPS, X, assert_differentiates, each_mode, refused
from .wrong_rules import give_slope, with_pullback


@each_mode
def test_a_rule_replaces_the_body(mode):
    function = primitive(lambda x: x**2)
    assert grad(function, mode=mode)(3.0) == 6
    give_slope(function, 7)
    assert engine.value_and_grad(function, mode=mode)(3.0) == (9, 7)


def _in_place(x):
    y = np.array([x])
    y *= 2.0
    return y[0]


@each_mode
@pytest.mark.parametrize(
    ("target", "use"),
    [
        (np.sin, lambda x: np.sin(x)),
        (np.round, lambda x: x.round()),
        (np.multiply, lambda x: x * 2.0),
        (np.multiply, _in_place),
        (np.power, lambda x: x**2),
        (np.negative, lambda x: -x),
        (np.abs, abs),
        (np.floor_divide, lambda x: x // 2),
        (np.sum, lambda x: x.sum()),
        (np.transpose, lambda x: x.T),
        (np.i0, lambda x: np.i0(x)),
    ],
)
def test_a_rule_on_numpy_runs_however_it_is_reached(target, use, mode):
    give_slope(target, 7)
    assert grad(use, mode=mode)(np.float64(3)) == 7


def test_a_rule_for_anything_else_is_refused_at_once():
    class Layer:
        def __call__(self, x):
            return x

    for target in (lambda x: x, math.sin, np.array, Layer, Layer(), Layer.__call__, Layer().__call__):
        with pytest.raises(TypeError, match="is not a primitive"):
            rrule(target)


def test_rules_nest_and_may_use_math():
    from math import cos

    sine = primitive(math.sin)
    rrule(sine)(lambda x: (sine(x), lambda g: (g * np.cos(x),)))
    frule(sine)(lambda tangents, x: (sine(x), tangents[0] * cos(x)))
    assert_differentiates(lambda x: sine(x[0] * x[1]) * x[2])


def test_a_mode_without_a_rule_differentiates_the_body_or_says_why_not():
    assert grad(with_pullback(lambda g: (7 * g,)), mode="forward")(1.0) == 2

    def opaque(x):
        return scipy.linalg.blas.dnrm2(x)  # here

    with refused(engine.MissingRuleError, "opaque has no frule"):
        grad(with_pullback(lambda g: (g * X,), opaque), mode="forward")(X)


def test_an_error_that_the_body_raises_anyway_stays_as_it_is():
    factor = with_pullback(lambda g: (g,), lambda x: np.linalg.cholesky(x))

    def f(x):
        try:
            return factor(-np.diag(x * x)).sum()
        except np.linalg.LinAlgError:
            return x @ x

    assert_differentiates(f)


@each_mode
def test_arguments_may_be_passed_by_keyword(mode):
    @primitive
    def power(x, exponent=2, *, scale=1.0):
        return scale * x**exponent

    @rrule(power)
    def _(x, exponent=2, *, scale=1.0):
        return power(x, exponent, scale=scale), lambda g: (g * exponent * scale, NoTangent())

    @frule(power)
    def _(tangents, x, exponent=2, *, scale=1.0):
        return power(x, exponent, scale=scale), tangents[0] * exponent * scale

    assert grad(lambda x: power(x) + power(exponent=3, x=x, scale=10.0), mode=mode)(5.0) == 32
    with refused(engine.HiddenValueError, "by keyword only"):
        grad(lambda x: power(x, scale=x), mode=mode)(5.0)  # here


@each_mode
def test_opt_out(mode):
    square = primitive(lambda x: x**2)
    rrule(square)(lambda x: engine.opt_out if x < 0 else (square(x), lambda g: (7 * g,)))
    frule(square)(lambda tangents, x: engine.opt_out if x < 0 else (square(x), 7 * tangents[0]))
    gradient = grad(square, mode=mode)
    assert (gradient(3.0), gradient(-3.0), gradient(4.0)) == (7, -6, 7)


def test_a_thunk_is_forced_only_if_needed():
    forced = []

    def pullback(g):
        return Thunk(lambda: forced.append("x") or g), Thunk(lambda: forced.append("y") or 2 * g)

    add = with_pullback(pullback, lambda x, y: x + 2 * y)
    assert grad(add, 1)(1.0, 1.0) == 2
    assert forced == ["y"]


def test_the_pullback_of_an_unused_result_does_not_run():
    broken = with_pullback(lambda g: 1 / 0)
    assert grad(lambda x: [broken(x), 3 * x][1])(1.0) == 3


@pytest.mark.parametrize("mode", SWEEPS)
def test_a_rule_keeps_what_it_saw(mode):
    product = primitive(lambda a, pair: a * pair[0])
    rrule(product)(lambda a, pair: (product(a, pair), lambda g: (g * pair[0], NoTangent())))
    frule(product)(lambda tangents, a, pair: (product(a, pair), tangents[0] * pair[0]))

    def f(x):
        scale = X * 2
        y = product(x, [scale])
        scale[:] = 0
        y[0] = 0
        return np.sum(y)

    assert_allclose(grad(f, mode=mode)(X), [0, *(2 * X[1:])])


def test_a_rule_may_write_to_a_constant_but_not_to_a_differentiated_argument():
    def body(x, out):
        out[:] = 5
        return 2 * x

    fill = with_pullback(lambda g: (2 * g, NoTangent()), body)

    def f(x):
        out = np.zeros(4)
        return fill(x, out) @ out

    assert_differentiates(f, second_order=False)
    with refused(engine.NoRuleError, "writes to its argument"):
        grad(lambda x: fill(x, x * 1).sum())(X)  # here


def test_a_forward_rule_gets_arrays_for_arguments_that_are_not_moving_yet():
    join = primitive(lambda a, b: np.concatenate([a, b]))
    frule(join)(lambda tangents, a, b: (join(a, b), np.concatenate(tangents)))
    assert_array_equal(np.hstack(jacobian(join, (0, 1), "forward")(X[:1], X[1:])), np.eye(4))


def test_a_forward_rule_may_write_to_the_tangent_that_it_is_given():
    double = primitive(lambda x: 2 * x)

    @frule(double)
    def rule(tangents, x):
        (tangent,) = tangents
        tangent *= 2
        return 2 * x, tangent

    assert_array_equal(engine.jvp(lambda x: double(x) + x, (X,), (X,))[1], 3 * X)


def test_a_rule_that_opts_out_is_not_reported_as_missing():
    exponential = primitive(lambda x: scipy.linalg.signm(np.diag(x)).sum())
    rrule(exponential)(lambda x: engine.opt_out)
    with pytest.raises(engine.EscapeError):
        grad(exponential)(X)


def test_a_recording_keeps_a_rule_s_write_that_happened_to_change_nothing():
    double = primitive(lambda x, scratch: 2 * x)

    @rrule(double)
    def rule(x, scratch):
        scratch[0] = 0
        return 2 * x, lambda g: (2 * g, NoTangent())

    def f(x, weights):
        scratch = weights * 1
        return double(x, scratch) @ scratch

    compiled = grad(f, mode="compiled")
    compiled(X, np.array([0.0, 1, 1, 1]))
    assert_array_equal(compiled(X, np.ones(4)), [0, 2, 2, 2])
    assert not compiled.fallback_reason
