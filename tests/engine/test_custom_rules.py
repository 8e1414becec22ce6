"""The rule system. Many rules here are wrong on purpose, so that the result shows whether they ran."""

import linecache
import math
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import adcheck_engine as engine
from adcheck_engine import (
    NoTangent,
    Tangent,
    Thunk,
    ZeroTangent,
    frule,
    grad,
    inbounds,
    jacobian,
    not_implemented,
    primitive,
    rrule,
    stop_gradient,
)
from adcheck_engine.core.context import Audit, auditing

from .support import MODES, SWEEPS, X, assert_differentiates, refused

each_mode = pytest.mark.parametrize("mode", MODES)


def with_pullback(pullback, body=lambda x: 2 * x):
    function = primitive(body)
    rrule(function)(lambda *args: (body(*args), pullback))
    return function


def give_slope(target, slope):
    """Claims that the result changes by `slope` times the first argument's change."""
    rrule(target)(lambda x, *rest: (target(x, *rest), lambda g: (g * slope, *[ZeroTangent()] * len(rest))))
    frule(target)(lambda tangents, x, *rest: (target(x, *rest), tangents[0] * slope))


def audited(function, *args):
    audit = Audit()
    with auditing(audit):
        function(*args)
    return audit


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
        return scipy.linalg.norm(x)  # here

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


def test_a_cotangent_takes_its_argument_s_dtype():
    gradient = grad(with_pullback(lambda g: (g * (2 + 1j),)))(np.float32(1))
    assert (gradient, gradient.dtype) == (2, np.float32)


def test_complex_cotangents_follow_pytorch():
    square = primitive(lambda z: z * z)
    rrule(square)(lambda z: (z * z, lambda g: (g * np.conj(2 * z),)))
    assert_differentiates(lambda x: np.imag(square(x[0] + 1j * x[1]) * (x[2] + 2j)))


@pytest.mark.parametrize(
    ("pullback", "message"),
    [
        (lambda g: g, r"one cotangent per argument \(1\), but returned a ndarray"),
        (lambda g: (g, g), r"one cotangent per argument \(1\), but returned 2"),
        (lambda g: (g.sum(),), r"has shape \(\), but must have shape \(4,\)"),
        (lambda g: (g[None],), r"has shape \(1, 4\), but must have shape \(4,\)"),
        (lambda g: (None,), "give adcheck.ZeroTangent"),
        (None, r"must return \(value, pullback\)"),
    ],
)
def test_a_wrong_count_or_shape_names_the_rule(pullback, message):
    function = with_pullback(pullback)
    with pytest.raises(engine.InvalidTangentError, match=message) as caught:
        grad(lambda x: function(x).sum())(X)
    assert "the rrule for" in str(caught.value)


def test_a_forward_rule_s_tangent_is_never_broadcast():
    double = primitive(lambda x: 2 * x)
    frule(double)(lambda tangents, x: (2 * x, 2 * tangents[0].sum()))
    with pytest.raises(engine.InvalidTangentError, match=r"the frule for .* must have shape \(4,\)"):
        jacobian(double, mode="forward")(X)


def test_an_audit_checks_the_value_and_the_cotangent():
    def overwrites(g):
        g *= 2
        return (g,)

    double = primitive(lambda x: 2 * x)
    rrule(double)(lambda x: (3 * x, overwrites))
    audit = audited(grad(lambda x: double(x).sum()), X)
    assert len(audit.rules) == 1
    assert "returns the wrong value" in audit.faults[0].message
    assert "changes the cotangent" in audit.faults[1].message


class TestMaskIndexing:
    @pytest.mark.parametrize("rank", [0, 1, 2, 3])
    def test_masks_of_any_rank_on_a_rule_s_result(self, rank):
        cube = primitive(lambda x: x**3)
        rrule(cube)(lambda x: (cube(x), lambda g: (3 * x**2 * g,)))
        x = np.cos(np.arange(12.0)).reshape(2, 3, 2)
        mask = x[(slice(None),) * rank + (0,) * (3 - rank)] > 0
        assert_differentiates(lambda x: np.sum(cube(x)[mask] ** 2), x)

    def test_the_positive_definite_bijector(self):
        def link(x):
            factor = np.linalg.cholesky(x @ x.T + np.eye(3))
            factor[np.diag_indices(3)] = np.log(np.diag(factor))
            return factor[np.tri(3, dtype=bool)] @ np.arange(6.0)

        assert_differentiates(link, np.cos(np.arange(9.0)).reshape(3, 3))

    @pytest.mark.parametrize("mode", ["reverse", "compiled"])
    def test_an_error_in_a_pullback_shows_the_forward_call(self, mode):
        pick = with_pullback(lambda g: (g[[0, 9]],))

        def f(x):
            return pick(x).sum()  # here

        with pytest.raises(IndexError) as caught:
            grad(f, mode=mode)(X)
        site = caught.value.forward_frames[-1]
        assert "# here" in linecache.getline(site.file, site.line)
        assert str(site) in caught.value.__notes__[0]


class TestSymbolicCotangents:
    @each_mode
    @pytest.mark.parametrize("zero", [ZeroTangent(), NoTangent(), [ZeroTangent(), NoTangent()]], ids=repr)
    def test_zeros_pass_through_indexing(self, zero, mode):
        flat = primitive(lambda x: x * 0)
        rrule(flat)(lambda x: (x * 0, lambda g: (zero,)))
        frule(flat)(lambda tangents, x: (x * 0, zero))
        assert_array_equal(grad(lambda x: flat(x[[0, 2]])[1] + x[1], mode=mode)(X), [0, 1, 0, 0])

    @each_mode
    def test_a_missing_derivative_is_harmless_until_it_is_needed(self, mode):
        bessel = primitive(lambda order, x: order * x)
        missing = not_implemented("by the order")  # here
        rrule(bessel)(lambda order, x: (order * x, lambda g: (missing, g * order)))
        frule(bessel)(lambda t, order, x: (order * x, missing * t[0] + t[1] * order))
        assert grad(bessel, 1, mode)(2.0, 3.0) == 2
        assert grad(lambda x: bessel(stop_gradient(x), x), mode=mode)(2.0) == 2
        assert grad(lambda x: [bessel(x, x), x][1], mode=mode)(2.0) == 1
        with refused(engine.MissingDerivativeError, "by the order"):
            grad(lambda x: bessel(np.sin(x[[0, 1]])[0], x[2]), mode=mode)(X)

    @pytest.mark.parametrize("mode", ["reverse", "compiled"])
    @pytest.mark.parametrize("container", [list, lambda items: np.array(items, object)])
    def test_a_mixed_list_keeps_each_entry_s_meaning(self, container, mode):
        missing = not_implemented("the third")  # here
        total = with_pullback(lambda g: (container([2.0, NoTangent(), missing]),), lambda x: x.sum())

        def partly_constant(x):
            gathered = np.array([x[0], x[1], 5.0])
            gathered[0] *= 3
            return total(gathered)

        assert_array_equal(grad(partly_constant, mode=mode)(X), [6, 0, 0, 0])
        with refused(engine.MissingDerivativeError, "the third"):
            grad(lambda x: total(x[1:]), mode=mode)(X)

    def test_a_missing_entry_of_a_tangent(self):
        double = primitive(lambda x: 2 * x)
        missing = not_implemented("the second")  # here
        frule(double)(lambda tangents, x: (2 * x, [2 * tangents[0][0], missing]))
        assert_array_equal(grad(lambda x: double(x[:2])[0], mode="forward")(X), [2, 0, 0, 0])
        with refused(engine.MissingDerivativeError, "the second"):
            grad(lambda x: double(x[:2]).sum(), mode="forward")(X)

    @each_mode
    def test_missing_never_reads_as_zero_even_when_multiplied_by_one(self, mode):
        unknown = primitive(lambda x: 2 * x)
        rrule(unknown)(lambda x: (2 * x, lambda g: (not_implemented("why"),)))  # here
        frule(unknown)(lambda tangents, x: (2 * x, not_implemented("why")))  # here
        with refused(engine.MissingDerivativeError):
            grad(lambda x: np.sum(0 * unknown(0 * x)), mode=mode)(X)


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


class TestInbounds:
    def test_early_returns_and_dead_code(self):
        @inbounds()
        def decorated(x):
            for i in range(4):
                try:
                    if x[i] > 1:
                        return x[i] ** 2
                finally:
                    x = x * 2
            return x[0]

        def f(x):
            with inbounds(unique=True):
                return decorated(x) * np.sum(x[[0, 2]] ** 2)
            return 0.0

        assert_differentiates(f)

    def test_the_promise_ends_with_its_block(self):
        def first(x):
            with inbounds(unique=True):
                return x[[0]].sum()

        assert_array_equal(grad(lambda x: first(x) + x[[1, 1]].sum())(X), [1, 2, 0, 0])

    @each_mode
    def test_an_audit_finds_a_repeated_index(self, mode):
        @inbounds(unique=True)
        def f(x):
            return x[[1, 1]].sum()  # here

        (fault,) = audited(grad(f, mode=mode), X).faults
        assert "entry [1] is indexed 2 times" in fault.message
        assert "# here" in linecache.getline(fault.stack[-1].file, fault.stack[-1].line)

    def test_the_decorator_needs_its_parentheses(self):
        with pytest.raises(TypeError, match="parentheses"):
            inbounds(np.sum)
