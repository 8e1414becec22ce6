"""Arrays that SciPy keeps, shares or overwrites."""

import pickle

import numpy as np
import pytest
from scipy import fft, linalg, sparse, stats

import adcheck_engine as engine

from .support import MODES, assert_differentiates, cases

X, Y = np.array([0.7, 1.3, 0.4]), np.array([0.3, 0.9, 0.5])
BANDS = np.array([[0, -1, -1], [4, 4, 4], [-1, -1, 0.0]])
ALL_MODES = (*MODES, "source")
RIGHT, REFUSED = [], []


@cases(RIGHT)
def parameters_that_change_after_freezing(x):
    mean, cov, members = x * 1, np.eye(3) * x[0], []
    for k in range(3):
        mean += 0.1
        cov += x[k] * np.eye(3)
        members += [stats.multivariate_normal(mean, cov), stats.multivariate_t(mean, shape=cov, df=3)]
    return sum(np.sum(each.logpdf(Y)) for each in members)


@cases(RIGHT)
def a_solution_in_place(x):
    u = x.copy()
    for _ in range(2):
        linalg.solve_banded((1, 1), BANDS, u, overwrite_b=True)
    return u @ u


@cases(RIGHT)
def a_transform_in_place(x):
    z = x + 0j
    fft.fft(z, overwrite_x=True)
    return np.sum(np.abs(z) ** 3)


@cases(RIGHT)
def a_workspace_that_is_filled_anew(x):
    work, total = np.asfortranarray(np.outer(x, x)), 0
    for shift in (1, 2):
        work[...] = np.outer(x, x) + shift * np.diag(Y)
        total += linalg.eigvalsh(work, overwrite_a=True)[0]
    return total


@cases(REFUSED)
def a_workspace_that_is_read(x):
    work = np.asfortranarray(np.outer(x, x) + np.diag(Y))
    return linalg.eigvalsh(work, overwrite_a=True)[0] + work.sum()


@cases(REFUSED)
def an_assigned_parameter(x):
    member = stats.multivariate_normal(x, np.eye(3))
    member.mean = 2 * x
    return member.logpdf(Y)


@cases(REFUSED)
def a_constant_covariance_that_has_changed(x):
    cov = np.eye(3)
    member = stats.multivariate_normal(Y, cov)
    cov *= 1.001
    return member.logpdf(x)


@cases(REFUSED)
def a_write_to_a_stored_diagonal(x):
    matrix = sparse.diags(2 * x)
    diagonal = matrix.diagonal()
    diagonal *= 3
    return (matrix @ Y).sum()


@pytest.mark.parametrize("mode", ALL_MODES)
@pytest.mark.parametrize("function", RIGHT)
def test_right(function, mode):
    assert_differentiates(function, X, modes=[mode], second_order=mode == "reverse")


@pytest.mark.parametrize("mode", ALL_MODES)
@pytest.mark.parametrize("function", REFUSED)
def test_refused(function, mode):
    with pytest.raises(engine.DifferentiationError, match=r"overwrites|setting `.mean`|has changed|holds"):
        engine.grad(function, mode=mode)(X)


@pytest.mark.parametrize("mode", ALL_MODES)
def test_a_kept_distribution_is_pickled_as_scipys_own(mode):
    kept = []
    engine.grad(lambda x: kept.append(stats.norm(x[0], 1)) or x[0], mode=mode)(X)
    assert pickle.loads(pickle.dumps(kept[0])).mean() == X[0]
