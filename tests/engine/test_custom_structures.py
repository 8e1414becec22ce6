"""Rules on objects that hold arrays, and on objects that are called."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adcheck_engine as engine
from adcheck_engine import (
    NoTangent,
    Tangent,
    ZeroTangent,
    frule,
    grad,
    primitive,
    rrule,
    stop_gradient,
)

from .support import X, assert_differentiates, each_mode, refused
from .wrong_rules import give_slope


@dataclass
class Solution:
    u: list
    t: np.ndarray

    @primitive
    def __getitem__(self, index):
        component, step = index
        return self.u[step][component]


@primitive
def solve(x):
    return Solution([x, 2 * x, x**2], np.arange(3.0))


class TestArrayLikeStructures:
    @pytest.fixture
    def cotangents(self):
        seen = []

        @rrule(solve)
        def _(x):
            def pullback(solution):
                seen.append(solution)
                return (solution.u[0] + 2 * solution.u[1] + 2 * x * solution.u[2],)

            return solve(x), pullback

        return seen

    def test_every_access_path_gives_the_same_tangent(self, cotangents):
        for read in (lambda s: s[1, 2], lambda s: s.u[2][1], lambda s: np.array(s.u).T[1, 2]):
            assert_allclose(grad(lambda x, read=read: read(solve(x)))(X), [0, 2 * X[1], 0, 0])
        assert cotangents == [Tangent(Solution, u=[np.zeros(4), np.zeros(4), np.eye(4)[1]])] * 3

    def test_a_rule_on_getitem_runs(self, cotangents):
        @rrule(Solution.__getitem__)
        def _(self, index):
            def pullback(g):
                return Tangent(Solution, u=[np.full(4, g), ZeroTangent(), ZeroTangent()]), NoTangent()

            return self[index], pullback

        assert_array_equal(grad(lambda x: solve(x)[1, 2])(X), np.ones(4))

    def test_a_forward_rule_with_a_structured_result(self):
        frule(solve)(lambda t, x: (solve(x), Tangent(Solution, u=[t[0], 2 * t[0], 2 * x * t[0]])))
        assert_differentiates(lambda x: solve(x)[1, 2] * solve(x * x).u[1] @ x)


@dataclass
class Scale:
    factor: float

    @primitive
    def __call__(self, x):
        self.last_input = x
        return self.factor * x


class TestCallableStructures:
    @pytest.fixture(autouse=True)
    def rules(self, rules_last_for_one_test):
        @rrule(Scale.__call__)
        def _(self, x):
            return self(x), lambda g: (Tangent(Scale, factor=np.sum(g * x)), self.factor * g)

        @frule(Scale.__call__)
        def _(tangents, self, x):
            return self(x), tangents[0].factor * x + self.factor * tangents[1]

    @each_mode
    def test_fields_get_gradients(self, mode):
        by_layer, by_x = grad(lambda layer, x: layer(x).sum(), (0, 1), mode)(Scale(3.0), X)
        assert by_layer == Tangent(Scale, factor=X.sum())
        assert_array_equal(by_x, np.full(4, 3))

    def test_a_field_that_is_computed_from_the_argument(self):
        assert_differentiates(lambda x: Scale(x.T @ x)(x) @ Scale(2.0)(x) + stop_gradient(Scale(3.0))(x[0]))

    @each_mode
    def test_without_fields(self, mode):
        class Double:
            @primitive
            def __call__(self, x):
                return 2 * x

        rrule(Double.__call__)(lambda self, x: (self(x), lambda g: (NoTangent(), 7 * g)))
        frule(Double.__call__)(lambda tangents, self, x: (self(x), 7 * tangents[1]))
        assert grad(Double(), mode=mode)(1.0) == 7

    @each_mode
    def test_a_value_that_the_rule_cannot_see_is_an_error(self, mode):
        def f(x):
            hidden = x[0]
            scale = primitive(lambda y: hidden * y)  # here
            give_slope(scale, 1.0)
            return scale(x[1])

        with refused(engine.HiddenValueError, "not among its arguments"):
            grad(f, mode=mode)(X)

    @each_mode
    def test_a_hidden_value_that_is_only_returned_or_whose_error_is_caught(self, mode):
        def returned(x):
            constant = primitive(lambda y: x)
            give_slope(constant, 0.0)
            return constant(x)

        def caught(x):
            @primitive
            def careful(y):
                try:
                    return np.sin(x) * y
                except Exception:
                    return y

            give_slope(careful, 1.0)
            return careful(x)

        for function in (returned, caught):
            with pytest.raises(engine.HiddenValueError):
                grad(function, mode=mode)(1.0)
