"""The tangents that a user's rule may return: their dtypes, shapes and symbolic forms."""

import linecache

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import adcheck_engine as engine
from adcheck_engine import (
    NoTangent,
    ZeroTangent,
    frule,
    grad,
    jacobian,
    not_implemented,
    primitive,
    rrule,
    stop_gradient,
)

from .support import X, assert_differentiates, each_mode, refused
from .wrong_rules import with_pullback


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
