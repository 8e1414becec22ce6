"""What SciPy's rules cannot follow is refused by name, and what a refusal suggests does work."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse.linalg as ssl
from numpy.testing import assert_allclose
from scipy import fft, integrate, interpolate, linalg, ndimage, optimize, signal, sparse, stats
from scipy.optimize import elementwise
from scipy.spatial import distance

import adcheck_engine as engine

from .support import MODES, assert_differentiates

X = np.array([0.4, 0.9, 1.3, 2.1])
T = np.arange(4.0)
P = np.cos(T[:, None] * T) + 4 * np.eye(4)
S = sparse.csr_array(P)
NEUMANN = sparse.csr_array(np.diag([1.0, 2, 2, 1]) - np.eye(4, k=1) - np.eye(4, k=-1))


def shared_with_its_transpose(x):
    matrix = S.copy()
    transpose = matrix.T
    matrix *= x[0]
    return transpose @ T


def shared_with_an_array(x):
    entries = x * 1
    matrix = sparse.csr_array((entries, range(4), range(5)))
    entries *= 2
    return matrix @ T


def written_through_its_data(x):
    matrix = S * x[0]
    matrix.data[0] = 2
    return matrix @ T


def written_after_its_data_was_read(x):
    matrix = S * x[0]
    data = matrix.data
    matrix *= 2
    return data


def from_a_global(x):
    global RATE
    RATE = x[0]
    return optimize.golden(lambda w: (w - RATE) ** 2)


REFUSED = {
    "golden": from_a_global,
    "scipy.optimize.minimize": lambda x: optimize.minimize(lambda w: (w - x) @ (w - x), T, method="Powell").x,
    "find_root": lambda x: elementwise.find_root(lambda w: w - x[0], (-3, 3)).x,
    "scipy.optimize.curve_fit": lambda x: optimize.curve_fit(lambda t, a: a * t, T, x)[0],
    "singular or not square": lambda x: optimize.brentq(lambda w: np.sign(w - x[0]), -3, 3),
    "jumps": lambda x: integrate.solve_ivp(lambda t, y: -y if t < x[0] else y, (0, 1), [1.0]).y,
    "another solution": lambda x: (
        integrate.solve_ivp(lambda t, y: [y[1], -x[0] * y[0]], (0, 300), [1, 0], "RK23", rtol=0.1).y
    ),
    "has not converged": lambda x: ssl.cg(S, x, maxiter=1)[0],
    "singular matrix": lambda x: ssl.cg(NEUMANN * 0.1, x - x.mean())[0],
    "overwrite_A= or overwrite_b=": lambda x: ssl.spsolve_triangular(
        sparse.tril(S, format="csr"), x, overwrite_b=True
    ),
    "with zi=": lambda x: signal.lfilter([1], [1, 0.5], x, zi=[1.0])[0],
    "with output=": lambda x: ndimage.laplace(x, output=int),
    "differentiated sigma": lambda x: ndimage.gaussian_filter(P, x[0]),
    "more than 16,384 entries": lambda x: fft.dct(np.tile(x, 5000)),
    "subset_by_value=": lambda x: linalg.eigh(P + np.diag(x), subset_by_value=(0, 9))[0],
    "whole number": lambda x: stats.poisson.pmf(x[0] * 0 + 2, 1),
    "singular covariance": lambda x: stats.multivariate_normal.pdf(
        x * 0, cov=np.diag(x * (T > 0)), allow_singular=True
    ),
    "shares its memory": shared_with_its_transpose,
    "a sparse matrix that shares": written_after_its_data_was_read,
    "`r` of scipy.optimize.root": lambda x: optimize.root(lambda w: w**3 - x[0], [1.0]).r,
    "`r` of scipy.optimize.fsolve": lambda x: optimize.fsolve(lambda w: w**3 - x[0], 1, full_output=True)[1][
        "r"
    ],
    "`rlist` of": lambda x: integrate.quad(lambda t: x[0] * t, 0, 1, full_output=1)[2]["rlist"][0],
    "cdist with the metric 'mahalanobis' and VI=": lambda x: distance.cdist(
        P, P, "mahalanobis", VI=np.diag(x)
    ),
    "expm_multiply of a LinearOperator": lambda x: ssl.expm_multiply(ssl.aslinearoperator(P), x),
    "holds": shared_with_an_array,
    "holds|sparse matrix": written_through_its_data,
    "`.max` of a differentiated csr_array": lambda x: (S * x[0]).max(),
    "differentiated matrix": lambda x: sparse.csr_matrix(P * x).todense() * P,
}


@pytest.mark.parametrize("mode", [*MODES, "source"])
@pytest.mark.parametrize("phrase", REFUSED)
def test_refused(phrase, mode):
    function = REFUSED[phrase]
    with pytest.raises(engine.DifferentiationError, match=phrase):
        engine.grad(lambda x: np.sum(function(x)), mode=mode)(X)


# The call, its name, and what its refusal suggests.
EQUIVALENTS = [
    (
        lambda x: interpolate.PPoly(x[:, None], [0, 2]).integrate(0, 2),
        "scipy.interpolate.PPoly.integrate",
        lambda x: integrate.quad(interpolate.PPoly(x[:, None], [0, 2]), 0, 2)[0],
    ),
    (
        lambda x: interpolate.make_interp_spline(T, x)(1.5),
        "scipy.interpolate.make_interp_spline",
        lambda x: interpolate.make_interp_spline(T, np.eye(4))(1.5) @ x,
    ),
    (
        lambda x: ndimage.median_filter(x, 3, mode="wrap"),
        "scipy.ndimage.median_filter",
        lambda x: np.median(np.lib.stride_tricks.sliding_window_view(np.pad(x, 1, "wrap"), 3), 1),
    ),
    (lambda x: stats.linregress(T, x).slope, "scipy.stats.linregress", lambda x: np.polyfit(T, x, 1)[0]),
    (
        lambda x: ssl.norm(S * x[0]),
        "scipy.sparse.linalg.norm",
        lambda x: np.linalg.norm((S * x[0]).toarray()),
    ),
    (
        lambda x: np.random.default_rng(0).normal(x[0], x[1], 3),
        "np.random.Generator.normal",
        lambda x: x[0] + x[1] * np.random.default_rng(0).normal(size=3),
    ),
]


@pytest.mark.parametrize(("call", "name", "equivalent"), EQUIVALENTS, ids=[each[1] for each in EQUIVALENTS])
def test_a_refusal_names_the_call_and_its_equivalent_works(call, name, equivalent):
    with pytest.raises(engine.DifferentiationError) as caught:
        engine.vjp(lambda x: call(x), X)
    assert str(caught.value).startswith(f"{name} has no derivative rule")
    assert "adcheck.primitive" not in str(caught.value)
    assert_allclose(equivalent(X), call(X), atol=1e-12)
    assert_differentiates(lambda x: np.sum(np.sin(equivalent(x))), X)


def test_a_spline_is_fitted_to_differentiated_data_except_in_source_mode():
    def f(x):
        return np.sum(np.sin(interpolate.CubicSpline(T, P * x, axis=1)(x.reshape(2, 2))))

    assert_differentiates(f, X)
    with pytest.raises(engine.NoRuleError, match="overwrites"):
        engine.grad(f, mode="source")(X)


def test_a_solver_that_fails_plainly_fails_alike():
    with pytest.raises(np.linalg.LinAlgError):
        engine.vjp(lambda x: linalg.cho_factor(-np.diag(x)), X)
    with pytest.raises(ValueError, match="different signs"):
        engine.vjp(lambda x: optimize.brentq(lambda w: w - x[0], 1, 2), X)


def test_invalid_parameters_have_no_finite_derivative():
    assert np.isnan(engine.grad(lambda scale: stats.norm.logpdf(1, 0, scale))(-1.0))


def test_an_entry_that_is_zero_keeps_its_derivative():
    assert_differentiates(
        lambda x: np.sum((sparse.csr_array(np.diag(x - 0.4)) @ S @ T) ** 2) + x[0] * x[1], X
    )


def test_a_sparse_matrix_may_be_the_result_or_be_stopped():
    _, tangent = engine.jvp(lambda x: sparse.diags_array(x).tocsr() * 2, (X,), (T,))
    assert_allclose(tangent.data, 2 * T)
    for mode in (*MODES, "source"):
        assert_allclose(
            engine.grad(lambda x: (engine.stop_gradient(S * x[0]) @ x)[0], mode=mode)(X), 0.4 * P[0]
        )


def test_scipy_is_not_imported_for_code_that_does_not_use_it():
    script = "import sys, numpy, adcheck; adcheck.grad(numpy.linalg.det)(numpy.eye(2))"
    script += "; print('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize("mode", [*MODES, "source"])
def test_a_matrix_from_outside_can_be_assembled_into_again_and_again(mode):
    matrix = sparse.lil_array(P)

    def f(x):
        for k in range(4):
            matrix[k, k] = x[k] + 4
        return ssl.spsolve(matrix.tocsr(), T).sum()

    assert_differentiates(f, X, modes=[mode], second_order=False)
    assert_differentiates(f, 2 * X, modes=[mode], second_order=False)
