"""Exact derivatives where the textbook formula divides by zero, cancels or overflows."""

import itertools
import math

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose

import adcheck_engine as engine

from . import differences
from .programs import Program

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ROTATION = np.linalg.qr(np.array([[1.0, 2, 3], [2, -1, 1], [0, 4, -2]])).Q
# Two of its eigenvalues are equal only up to rounding.
REPEATED = ROTATION @ np.diag([1.0, 1, 3]) @ ROTATION.T


def rows(*table):
    return pytest.mark.parametrize(("source", "point", "expected"), table, ids=[row[0] for row in table])


def summed(source):
    """The sum of an expression in `x`, which may have any shape."""
    function = Program(source).function
    return lambda x: np.sum(function(x))


@pytest.mark.parametrize("mode", ["reverse", "forward", "compiled"])
@rows(
    # Products
    ("np.prod(x)", [2, 0, 3], [0, 6, 0]),
    ("np.prod(x)", [2, 0, 0], [0, 0, 0]),
    ("np.prod(x)", [0], [1]),
    ("np.prod(x)", [1e-200, 1e-200, 5], [5e-200, 5e-200, 0]),
    ("np.prod(x, 0)", [[0, 2], [3, 4]], [[3, 4], [0, 2]]),
    ("np.nanprod(x)", [2, nan, 0], [0, 0, 2]),
    ("np.cumprod(x)", [2, 0, 3, 0, 5], [1, 8, 0, 0, 0]),
    ("np.cumprod(x)", [0, 2, 3], [9, 0, 0]),
    ("np.multiply.accumulate(x)", [2, 0, 3], [1, 8, 0]),
    # Powers
    ("x ** 0 + x ** 1 + x ** 2 + x ** 1.5", [0], [1]),
    ("x ** np.arange(4)", [0], [1]),
    ("x ** 0.5", [0], [inf]),
    ("0.0 ** x", [0.5, 2], [0, 0]),
    ("x[0] ** x[1]", [0, 2], [0, 0]),
    ("np.float32(3) ** x", [1], [3 * math.log(3)]),
    ("np.vander(x, 3)", [0], [1]),
    ("np.polyval([4, 3, 2], x)", [0], [3]),
    # Determinants
    ("la.det(x)", [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
    ("la.det(x)", [[0, 1], [0, 0]], [[0, 0], [-1, 0]]),
    ("la.det(x)", np.zeros((3, 3)), np.zeros((3, 3))),
    ("la.det(x)", np.ones((3, 3)), np.zeros((3, 3))),
    ("la.det(x)", np.arange(1, 10).reshape(3, 3), [[-3, 6, -3], [6, -12, 6], [-3, 6, -3]]),
    ("la.det(x)", [[[1, 2], [2, 4]], [[1, 2], [3, 4]]], [[[4, -2], [-2, 1]], [[4, -3], [-2, 1]]]),
    ("la.det(x) * 1e200", np.eye(2) * 1e-200, np.eye(2)),
    ("la.det(x * 1j).real", [[1, 2], [2, 4]], [[-4, 2], [2, -1]]),
    # Removable singularities and tails
    ("np.sinc(x)", [0], [0]),
    ("np.sinc(x) * 1e9", [1e-9], [-(math.pi**2) / 3]),
    ("special.exprel(x)", [0], [0.5]),
    ("special.boxcox(np.e, x)", [0], [0.5]),
    ("special.rgamma(x)", [0, -1, -2], [1, -1, 2]),
    ("special.j1(x) + special.i1(x) + special.jv(0, x) + np.i0(x)", [0], [1]),
    ("special.xlogy(0, x) + special.xlog1py(0, x - 1) + special.rel_entr(0, x)", [0], [0]),
    ("special.gammainc(1, x) + special.betainc(1, 2, x)", [0], [3]),
    ("np.tanh(x) * np.exp(60)", [30, -30, 1000], [4, 4, 0]),
    ("special.expit(x) * np.exp(50)", [50, -50, -1000], [1, 1, 0]),
    ("np.expm1(x) * np.exp(50)", [-50], [1]),
    ("special.log_ndtr(x) / 1e8", [-1e8, 1000], [1, 0]),
    ("np.arcsinh(x) * 1e200", [1e200], [1]),
    ("np.hypot(x[0], x[1]) + np.arctan2(x[0], x[1]) * 25e200", [3e200, 4e200], [4.6, -2.2]),
    ("np.logaddexp(x, [-np.inf, 1e300, 1e18])", [1, 1, 1e18], [1, 0, 0.5]),
    ("special.logsumexp(x)", [-inf, 1000, 1000], [0, 0.5, 0.5]),
    ("np.logaddexp.reduce(x)", [-inf, -inf, 2], [0, 0, 1]),
    # Kinks and ties
    ("np.abs(x) + np.abs(x * 1j) + np.hypot(x, 0)", [0], [0]),
    *((f"la.norm(x, {order})", [0, 0], [0, 0]) for order in (None, 1, 1.5, 3, "np.inf")),
    *((f"la.norm(x, {order!r})", np.zeros((2, 2)), np.zeros((2, 2))) for order in ("fro", "nuc", 1, 2)),
    ("la.norm(x, axis=1)", [[0, 0], [3, 4]], [[0, 0], [0.6, 0.8]]),
    ("la.norm(x, 1.5)", [0, 2], [0, 1]),
    ("np.std(x)", [2, 2, 2], [0, 0, 0]),
    ("np.std(x)", [0.1, 0.1, 0.1], [0, 0, 0]),
    ("np.nanstd(x)", [2, nan, 2], [0, 0, 0]),
    ("np.max(x)", [1, 3, 3], [0, 0.5, 0.5]),
    ("np.max(x, 1)", [[3, 3], [-inf, 0]], [[0.5, 0.5], [0, 1]]),
    ("np.max(x)", [1, nan], [0, 1]),
    ("np.maximum(x, x) + np.minimum(x, x)", [1], [2]),
    ("np.clip(x, 0, 1)", [-1, 0, 0.5, 1], [0, 0.5, 1, 0.5]),
    ("np.sort(x) * [1, 2, 3]", [5, 5, 1], [2, 3, 1]),
    ("np.median(x)", [4, 1, 3, 2], [0, 0, 0.5, 0.5]),
    ("np.interp(x, [0, 1, 2], [0, 3, 4])", [-1, 0, 1, 2, 3], [0, 3, 1, 1, 0]),
    ("np.interp([0, 1, 2], [0, 1, 1, 2], x)", [5, 6, 7, 8], [1, 0, 1, 1]),
    # Only one triangle is read
    ("la.cholesky(x)", [[4, nan], [2, 2]], [[0.25, 0], [0, 0.5]]),
    ("la.cholesky(x, upper=True)", [[4, 2], [nan, 2]], [[0.25, 0], [0, 0.5]]),
    ("la.eigvalsh(x) ** 2", [[1, nan], [2, 3]], [[2, 0], [8, 6]]),
    ("la.eigvalsh(x, 'U') ** 2", [[1, 2], [inf, 3]], [[2, 8], [0, 6]]),
    # Repeated values, where what is used is still smooth
    ("la.eigvalsh(x) ** 2", np.eye(2), 2 * np.eye(2)),
    ("la.eigvals(x).real ** 2", np.eye(2), 2 * np.eye(2)),
    ("la.eigh(x + x.T)[0] ** 2", REPEATED, 8 * REPEATED),
    ("la.svd(x).S ** 2", REPEATED, 2 * REPEATED),
    ("la.svdvals(x) ** 2", [[1, 2, 0], [2, 4, 0]], [[2, 4, 0], [4, 8, 0]]),
    ("la.norm(x, 'nuc')", np.eye(3, 2), np.eye(3, 2)),
    ("np.prod(la.eigh(x)[1][1:, 2])", np.diag([1, 1, 3]), [[0, 0, 0], [0, 0, 0], [0, 0.5, 0]]),
    ("la.pinv(x)", np.eye(2), -np.ones((2, 2))),
    ("la.lstsq(x, np.ones(3))[0]", np.eye(3, 2), [[-1, -1], [-1, -1], [1, 1]]),
    # Unused entries
    ("np.sqrt(np.array([0, 4.0]) / x)", [1, 1], [0, -1]),
    ("stats.truncnorm.logpdf(x[0], 0, np.inf / x[1])", [0.5, 2], [-0.5, 0]),
    ("np.nansum(np.sqrt(x))", [-1, 4], [0, 0.25]),
    ("np.nanmean(np.log(x), 1)[1]", [[-1, -1], [-1, 2]], [[0, 0], [0, 0.5]]),
    ("np.nanmax(np.sqrt(x)) + np.nanmedian(np.sqrt(x))", [-1, 4], [0, 0.5]),
    ("np.nanvar(np.sqrt(x))", [-1, 1, 9], [0, -0.5, 1 / 6]),
    ("np.nancumsum(np.sqrt(x)) + np.nancumprod(np.sqrt(x))", [-1, 4], [0, 0.5]),
    ("np.nan_to_num(1 / x, posinf=0)", [0, 2], [0, -0.25]),
    ("np.sum(np.log(x), where=x > 0) + np.prod(np.sqrt(x), where=x > 0)", [0, -1, 4], [0, 0, 0.5]),
    ("np.max(np.log(x))", [0, 2], [0, 0.5]),
    ("np.max(np.log(x) + 1)", [0, 1], [0, 1]),
    ("np.max(x) + np.sqrt(x)[0] * 0", [1, inf, -1], [0, 1, 0]),
    ("np.min(1 / x, 0)", [[0, 1], [1, 0]], [[0, -1], [-1, 0]]),
    ("np.clip(np.log(x), -5, 5) + np.fmax(np.sqrt(x - 1), 0)", [0, 2], [0, 1]),
    ("np.sort(np.sqrt(x))[1] + np.median(np.sqrt(x))", [0, 4, inf], [0, 0.5, 0]),
    ("np.cumsum(np.sqrt(x))[0] + np.cumprod(np.sqrt(x))[1]", [4, 1, -1], [0.5, 1, 0]),
    ("np.cumprod(x)[:2]", [2, 3, inf, nan], [4, 2, 0, 0]),
    ("np.prod(x, 1)[0] + np.std(x, 1)[0]", [[1, 3], [inf, nan]], [[2.5, 1.5], [0, 0]]),
    ("np.trace(np.sqrt(x)) + np.einsum('ii', np.sqrt(x))", [[4, 0], [-1, 1]], [[0.5, 0], [0, 1]]),
    ("np.triu(np.log(x))", [[1, 2], [0, 4]], [[1, 0.5], [0, 0.25]]),
    ("np.sqrt(np.diag(x)) + np.sqrt(np.pad(x, 1))[:2]", [4, 1], [0.75, 0.5]),
    ("np.select([x > 0], [np.log(x)], x) + np.choose(x > 0, [x, np.log(x)])", [0, 2], [2, 1]),
    ("np.delete(np.sqrt(x), 0) + np.take(np.sqrt(x), 1)", [0, 4], [0, 0.5]),
    ("np.interp(0.5, [0, 1, 2], np.sqrt(x))", [1, 4, 0], [0.25, 0.125, 0]),
    ("np.diff(np.sqrt(x))[0] + np.convolve(np.sqrt(x), [1, 2])[1]", [1, 4, 0], [0.5, 0.5, 0]),
    ("np.convolve(x[:2], x[2:])[0]", [2, inf, 3, nan], [3, 0, 2, 0]),
    ("np.dot(x, x[0])[0] + np.einsum('ij,j', x, x[0])[0]", [[1, 2], [inf, nan]], [[4, 8], [0, 0]]),
    ("np.fft.fft(np.sqrt(x), 2).real", [1, 4, 0], [1, 0, 0]),
    ("la.slogdet(x)[1][0]", [[[2]], [[0]]], [[[0.5]], [[0]]]),
    ("la.det(x)[0]", [np.eye(2), np.full((2, 2), nan)], [np.eye(2), np.zeros((2, 2))]),
    (
        "la.inv(x)[0] + la.solve(x, [1, 0])[0]",
        [np.eye(2), np.full((2, 2), nan)],
        [[[-3, -1], [-3, -1]], np.zeros((2, 2))],
    ),
    ("np.sqrt(la.cholesky(x))[[0, 1], [0, 1]] + np.sqrt(la.cholesky(x))[0, 1]", np.eye(2), np.eye(2) / 4),
)
def test_gradient(source, point, expected, mode):
    gradient = engine.grad(summed(source), mode=mode)(np.array(point, float))
    assert_allclose(gradient, np.array(expected, float), rtol=1e-12, atol=1e-13, equal_nan=False, strict=True)


@pytest.mark.parametrize("mode", ["reverse", "forward"])
@pytest.mark.parametrize(
    ("source", "point"),
    [
        ("np.sqrt(x) ** 2", [0]),
        ("np.prod([np.sqrt(x), np.sqrt(x)])", [0]),
        ("np.dot(np.sqrt(x), np.sqrt(x))", [0]),
        ("np.exp(la.slogdet(x)[1])", [[1, 2], [2, 4]]),
        ("la.cond(x, 1)", [[1, 2], [2, 4]]),
        ("la.eigvals(x).real", np.eye(3, k=1)),
        ("np.angle(x[0] + 1j * x[1])", [0, 0]),
        ("np.median(x)", [1, 2, nan]),
        ("(x > 0) * np.sqrt(x)", [0]),
        ("values, vectors = la.eigh(x); (vectors * np.log(values)) @ vectors.T", np.eye(3)),
        ("values, vectors = la.eigh(x); (vectors * values ** 2) @ vectors.T", REPEATED),
        ("values, vectors = la.eig(x); ((vectors * values) @ la.inv(vectors)).real", np.eye(2)),
        ("left, _, right = la.svd(x); left @ right", REPEATED),
        ("la.eigvals(x).real ** 2", [[1, 1], [0, 1]]),
        ("la.svd(x).U[:, 2]", np.eye(4, 2) * [1, 2]),
        ("la.qr(x).Q", [[1, 2], [2, 4], [3, 6]]),
        ("np.roots(x).real", [1, -2, 1]),
    ],
)
def test_no_finite_gradient_is_claimed_through_a_singular_step(source, point, mode):
    assert np.isnan(engine.grad(summed(source), mode=mode)(np.array(point, float))).any()


def permutation_hessian(a):
    """The determinant's second derivatives, from its expansion over permutations."""
    size = len(a)
    hessian = np.zeros((size,) * 4)
    for columns in itertools.permutations(range(size)):
        sign = (-1) ** sum(i > j for i, j in itertools.combinations(columns, 2))
        for i, j in itertools.permutations(range(size), 2):
            others = math.prod(a[k][columns[k]] for k in range(size) if k not in (i, j))
            hessian[i, columns[i], j, columns[j]] += sign * others
    return hessian


SINGULAR = [
    np.zeros((2, 2)),
    np.ones((3, 3)),
    np.arange(9.0).reshape(3, 3),
    np.arange(9.0).reshape(3, 3) + 1e-9 * np.eye(3),
    np.arange(16.0).reshape(4, 4),
]


@pytest.mark.parametrize("mode", ["reverse", "forward"])
@rows(
    ("np.prod(x)", [0, 2, 3], [[0, 3, 2], [3, 0, 0], [2, 0, 0]]),
    ("np.prod(x)", [0, 0, 3], [[0, 3, 0], [3, 0, 0], [0, 0, 0]]),
    ("np.prod(x)", [0, 0, 0], np.zeros((3, 3))),
    ("np.cumprod(x)", [0, 0, 3], [[0, 4, 0], [4, 0, 0], [0, 0, 0]]),
    ("x ** np.arange(4) + x ** 2", [0], [[10]]),
    ("np.sinc(x)", [0], [[-(math.pi**2) / 3]]),
    ("np.tanh(x)", [1000], [[0]]),
    ("np.logaddexp(x, 0)", [0], [[0.25]]),
    ("np.var(x)", [1, 1], [[0.5, -0.5], [-0.5, 0.5]]),
    ("np.var(x * 1j)", [1, 1], [[0.5, -0.5], [-0.5, 0.5]]),
    ("np.where(x > 0, np.sqrt(x), x * x)", [-1, 1], [[2, 0], [0, -0.25]]),
    ("np.nansum(np.log(x))", [-1, 2], [[0, 0], [0, -0.25]]),
    ("la.norm((x[:, None] - x)[..., None], axis=-1)[0, 1] ** 2", [1, 3], [[2, -2], [-2, 2]]),
    ("np.sqrt(np.array([0, 4.0]) / x)", [1, 1], [[0, 0], [0, 1.5]]),
    *(("la.det(x)", a, permutation_hessian(a)) for a in SINGULAR),
    *(("-la.det(x * 1j).imag", a, permutation_hessian(a)) for a in SINGULAR if len(a) == 3),
)
def test_hessian(source, point, expected, mode):
    hessian = engine.hessian(summed(source), mode=mode)(np.array(point, float))
    assert_allclose(hessian, expected, rtol=1e-12, atol=1e-12, equal_nan=False)


@pytest.mark.parametrize("mode", ["reverse", "forward"])
@pytest.mark.parametrize(
    ("source", "point"),
    [
        ("la.norm(x) ** 2", [0, 0]),
        ("la.norm(x, 3) ** 2", [0, 0]),
        ("np.std(x) ** 2", [1, 1]),
        ("np.abs(x * 1j) ** 2", [0]),
        ("la.eigvalsh(x) ** 2", np.eye(2)),
        ("la.svdvals(x) ** 2", np.eye(2)),
    ],
)
def test_no_finite_hessian_is_claimed_through_a_singular_step(source, point, mode):
    assert np.isnan(engine.hessian(summed(source), mode=mode)(np.array(point, float))).any()


def test_the_third_derivative_of_a_singular_determinant_is_not_claimed():
    assert np.isnan(engine.jacobian(engine.hessian(np.linalg.det))(np.ones((3, 3)))).any()


@pytest.mark.parametrize("source", ["la.pinv(np.outer(u, v), 1e-5)", "la.pinv(A[[0, 1, 1]])"])
def test_pseudo_inverse_at_constant_low_rank(source):
    program = Program(source)
    differences.check_first_derivatives(program.function, program.point())
