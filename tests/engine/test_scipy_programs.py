"""Models as people write them with SciPy. Each has a plain call's value, and its gradient, in every mode."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats
from scipy.integrate import odeint, solve_ivp
from scipy.linalg import cho_factor, cho_solve, cholesky, expm, solve, solve_triangular
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import multivariate_normal, norm

import adcheck_engine as engine

from .support import MODES, assert_differentiates, cases, differenced

THETA = np.array([0.6, 1.3, 0.4, 0.9])
RANDOM = np.random.default_rng(3)
INPUTS, TARGETS = RANDOM.normal(size=(12, 2)), RANDOM.normal(size=12)
COUNTS, WAITS = RANDOM.poisson(3, 12), RANDOM.gamma(2, size=12)
TIMES = np.linspace(0, 2, 6)
TABLE = pd.DataFrame({"dose": WAITS, "response": TARGETS})
TIGHT = {"rtol": 1e-11, "atol": 1e-12}

PROGRAMS = []
program = cases(PROGRAMS)


# Gaussian processes


@program
def gp_by_cho_factor(theta):
    K = theta[0] ** 2 * np.exp(-0.5 * cdist(INPUTS / theta[1], INPUTS / theta[1], "sqeuclidean"))
    K[np.diag_indices_from(K)] += theta[2]
    factor, lower = cho_factor(K, lower=True, check_finite=False)
    return 0.5 * TARGETS @ cho_solve((factor, lower), TARGETS) + np.log(np.diag(factor)).sum()


@program
def gp_with_a_matern_kernel(theta):
    r = squareform(pdist(INPUTS / theta[:2])) * math.sqrt(3)
    L = cholesky((1 + r) * np.exp(-r) + theta[2] * np.eye(12), lower=True, overwrite_a=True)
    alpha = solve_triangular(L.T, solve_triangular(L, TARGETS - theta[3], lower=True))
    return -0.5 * np.dot(TARGETS, alpha) - np.sum(np.log(L.diagonal()))


@program
def gp_prediction(theta):
    gram = INPUTS @ INPUTS.T
    for i in range(len(gram)):
        gram[i, i] += np.exp(theta[i % 4])
    weights = solve(gram, TARGETS, assume_a="pos")
    return np.sum((INPUTS[:3] @ INPUTS.T @ weights) ** 2) + np.log(scipy.linalg.det(gram))


@program
def stationary_process(theta):
    covariance = scipy.linalg.toeplitz(theta[1] * theta[0] ** np.arange(12))
    return multivariate_normal(mean=np.full(12, theta[2]), cov=covariance).logpdf(TARGETS)


# State-space models


@program
def kalman_filter(theta):
    F, H = expm(np.array([[0, 1], [-theta[0], -theta[1]]]) * 0.1), np.array([[1.0, 0.0]])
    Q, R = scipy.linalg.block_diag(theta[2], [[theta[2] / 2]]), np.atleast_2d(theta[3])
    mean, P, total = np.zeros(2), scipy.linalg.solve_discrete_lyapunov(F, Q), 0.0
    for y in TARGETS:
        mean, P = F @ mean, F @ P @ F.T + Q
        S = H @ P @ H.T + R
        total += multivariate_normal.logpdf(y, H @ mean, S)
        gain = solve(S, H @ P).T
        mean, P = mean + gain @ (y - H @ mean), (np.eye(2) - gain @ H) @ P
    return total


@program
def square_root_filter(theta):
    root = np.diag(theta[:2])
    for row in INPUTS[:4]:
        root = scipy.linalg.qr(np.vstack([root * theta[2], row * theta[3]]), mode="economic")[1]
    return scipy.linalg.norm(scipy.linalg.inv(root), "fro")


@program
def regulator(theta):
    A, B = np.array([[1, theta[0]], [0, theta[3]]]), np.array([[0.0], [1.0]])
    P = scipy.linalg.solve_discrete_are(A, B, np.diag(theta[1:3]), np.eye(1))
    gain = scipy.linalg.inv(1 + B.T @ P @ B) @ B.T @ P @ A
    return np.trace(P) + np.abs(scipy.linalg.eigvals(A - B @ gain)).sum()


@program
def markov_chain(theta):
    rates = np.zeros((3, 3))
    rates[0, 1], rates[1, 2], rates[2, 0], rates[1, 0] = theta
    np.fill_diagonal(rates, -rates.sum(axis=1))
    return sum(np.log(expm(rates * wait)[k % 3, (k + 1) % 3]) for k, wait in enumerate(WAITS[:4]))


@program
def hidden_markov_model(theta):
    log_moves = special.log_softmax(theta.reshape(2, 2), axis=1)
    emitted = norm.logpdf(TARGETS[:, None], loc=[-theta[0], theta[1]], scale=theta[2:])
    forward = emitted[0]
    for row in emitted[1:]:
        forward = special.logsumexp(forward[:, None] + log_moves, axis=0) + row
    return special.logsumexp(forward)


# Likelihoods


@program
def gaussian_mixture(theta):
    weights, density = special.softmax(theta[:2]), np.zeros((12, 2))
    for k in range(2):
        density[:, k] = weights[k] * multivariate_normal.pdf(INPUTS, mean=theta[k : k + 2], cov=theta[k + 2])
    return -np.log(density.sum(axis=1)).sum()


@program
def mixture_of_frozen_components(theta):
    components = [
        stats.gamma(theta[1] + 1, scale=theta[0]),
        stats.lognorm(s=theta[2]),
        stats.expon(0, theta[3]),
    ]
    return np.sum(np.log(sum(each.pdf(WAITS) for each in components)))


@program
def censored_survival(theta):
    observed, shape, scale = COUNTS > 2, theta[1], np.exp(INPUTS @ theta[2:])
    density = stats.weibull_min.logpdf(WAITS[observed], shape, scale=scale[observed])
    return density.sum() + stats.gamma.logsf(WAITS[~observed], theta[0] + 1, scale=scale[~observed]).sum()


@program
def probit_with_priors(theta):
    chance = norm.cdf(INPUTS @ theta[:2])
    prior = (
        stats.t(df=3).logpdf(theta[:2]).sum()
        + stats.halfcauchy.logpdf(theta[2])
        + stats.beta.logpdf(theta[3], 2, 5)
    )
    return stats.bernoulli.logpmf(TARGETS > 0, chance).sum() + prior


@program
def count_regression(theta):
    mean, size = np.exp(INPUTS @ theta[:2]), theta[2]
    inflated = np.where(COUNTS == 0, theta[3], 0) + (1 - theta[3]) * stats.poisson.pmf(COUNTS, mean)
    return stats.nbinom.logpmf(COUNTS, size, size / (size + mean)).sum() + np.log(inflated).sum()


@program
def ordered_logit(theta):
    cuts = np.concatenate([[-np.inf], np.cumsum(theta[1:]), [np.inf]])
    level, score = np.minimum(COUNTS, 3), INPUTS[:, 0] * theta[0]
    return np.log(stats.logistic.cdf(cuts[level + 1], score) - stats.logistic.cdf(cuts[level], score)).sum()


@program
def copula(theta):
    scores = norm.ppf(stats.t.cdf(INPUTS, df=theta[1] + 2))
    correlation = [[1, theta[2]], [theta[2], 1]]
    return np.sum(multivariate_normal.logpdf(scores, cov=correlation) - norm.logpdf(scores).sum(axis=1))


@program
def option_price(theta):
    spot, strike, volatility, years = theta
    d1 = (math.log(spot / strike) + (0.03 + volatility**2 / 2) * years) / (volatility * math.sqrt(years))
    return spot * norm.cdf(d1) - strike * math.exp(-0.03 * years) * norm.cdf(d1 - volatility * years**0.5)


@program
def columns_of_a_table(theta):
    dose, table = TABLE["dose"].to_numpy(), TABLE.copy()
    table["scaled"] = dose * 2
    fitted = theta[0] * dose / (theta[1] + table["scaled"].values)
    return stats.laplace.logpdf(table["response"].values, fitted, theta[2]).sum()


@program
def variable_projection(theta):
    design = np.column_stack([np.exp(-rate * WAITS) for rate in theta[:2]])
    coefficients, *_ = scipy.linalg.lstsq(design, TARGETS)
    return scipy.linalg.norm(design @ coefficients - TARGETS) ** 2 + scipy.linalg.svdvals(design)[-1]


# Differential equations


def predation(t, state, growth, hunting, death):
    prey, predators = state
    return [growth * prey - hunting * prey * predators, prey * predators - death * predators]


@program
def lotka_volterra(theta):
    solution = solve_ivp(predation, (0, 2), [1.0, theta[3]], args=tuple(theta[:3]), t_eval=TIMES, **TIGHT)
    return np.sum((solution.y - INPUTS[:6].T) ** 2) if solution.success else np.inf


@program
def epidemic(theta):
    def slopes(y, t):
        change = np.zeros_like(y)
        change[0] = -theta[1] * y[0] * y[1]
        change[1] = -change[0] - theta[2] * y[1]
        return change

    infected = odeint(slopes, [0.9, 0.1 * theta[0]], TIMES, **TIGHT)[:, 1]
    return stats.poisson.logpmf(COUNTS[:6], 30 * infected).sum()


@dataclass
class Reactor:
    fast: float
    slow: float

    def __call__(self, t, y):
        return np.array([-self.fast * (y[0] - math.cos(t)), self.slow * (y[0] - y[1])])


@program
def stiff_kinetics(theta):
    return solve_ivp(Reactor(2000 * theta[0], theta[1]), [0, 1], theta[2:], method="LSODA", **TIGHT).y[1, -1]


@program
def one_solve_for_each_experiment(theta):
    total = 0
    for rate in theta[:2]:
        total += solve_ivp(lambda t, y: -rate * y, (0, theta[3]), [theta[2]], "DOP853", **TIGHT).y[0, -1]  # noqa: B023
    return total


@program
def started_at_an_equilibrium(theta):
    """The solver crosses the interval in a few long steps, which say nothing of the sensitivities."""
    return solve_ivp(lambda t, y: np.array([y[1], -9 * (y[0] - theta[0])]), (0, 5), [0.2 * 3, 0], **TIGHT).y[
        0, -1
    ]


@program
def flight_with_drag(theta):
    def height(t, state):
        return state[1] - 0.1 * theta[3]

    def slopes(t, state):
        return [*state[2:], -theta[2] * state[2], -1 - theta[2] * state[3]]

    height.terminal, height.direction = True, -1
    flight = solve_ivp(
        slopes, (0, 9), [0, 0, *theta[:2]], "DOP853", events=[height, lambda t, state: state[3]], **TIGHT
    )
    return flight.y[0, -1] * flight.t[-1] + flight.t_events[1][0] + flight.y_events[1][0, 1]


LAPLACIAN = sp.diags([1.0, -2.0, 1.0], [-1, 0, 1], shape=(12, 12), format="csr")


@program
def method_of_lines(theta):
    diffusion = theta[0] * LAPLACIAN
    return (
        solve_ivp(lambda t, u: diffusion @ u + theta[1] * u * (1 - u), (0, 1), WAITS / 9, **TIGHT)
        .y[:, -1]
        .sum()
    )


@program
def normalising_constant(theta):
    mass, _ = integrate.quad(
        lambda t: math.exp(-theta[0] * t**2 - theta[2] * t**4), -np.inf, np.inf, epsabs=1e-13
    )
    return math.log(mass) + integrate.simpson(np.sin(theta[1] * TIMES), x=TIMES)


@program
def steady_state(theta):
    state = optimize.fsolve(
        lambda y: [y[0] ** 3 + y[1] - theta[0], y[0] - theta[1] * y[1]], [0.5, 0.5], xtol=1e-12
    )
    return state @ state + optimize.brentq(
        lambda rate: np.sum(theta / (1 + rate) ** np.arange(4)) - 2, 0, 9, xtol=1e-15
    )


# Finite elements and differences

ELEMENT = np.array([[1.0, -1.0], [-1.0, 1.0]])


@program
def bar_from_triplets(theta):
    rows, columns, values = [], [], []
    for e, modulus in enumerate(np.repeat(theta, 3)):
        for a in range(2):
            for b in range(2):
                rows.append(e + a)
                columns.append(e + b)
                values.append(modulus**3 * ELEMENT[a, b])
    K = sp.coo_matrix((values, (rows, columns)), shape=(13, 13)).tocsc()
    free, u = np.arange(1, 13), np.zeros(13)
    u[free] = spla.spsolve(K[free, :][:, free], WAITS)
    return u @ (K @ u)


@program
def bar_in_a_list_of_lists(theta):
    K, load = sp.lil_matrix((9, 9)), np.ones(9)
    for e in range(8):
        for a in range(2):
            for b in range(2):
                K[e + a, e + b] += theta[e // 2] * ELEMENT[a, b]
    K[0, :] = 0
    K[0, 0] = 1
    load[0] = theta[0]
    return spla.spsolve(K.tocsr(), load)[-1]


@program
def dense_truss(theta):
    K, M = np.zeros((5, 5)), np.diag(WAITS[:5])
    for e in range(4):
        K[np.ix_([e, e + 1], [e, e + 1])] += theta[e] * ELEMENT
    squares, modes = scipy.linalg.eigh(K[1:, 1:], M[1:, 1:])
    return (
        np.sqrt(squares[0])
        + modes[-1, 1] ** 2
        + scipy.linalg.lu_solve(scipy.linalg.lu_factor(K[1:, 1:]), theta)[0]
    )


@program
def poisson_by_conjugate_gradients(theta):
    second = sp.diags([-theta[0], 2 * theta[0] + theta[2], -theta[0]], [-1, 0, 1], shape=(4, 4))
    A = (sp.kron(second, sp.identity(3)) - theta[1] * sp.kron(sp.eye(4), LAPLACIAN[:3, :3])).tocsr()
    u, info = spla.cg(A, TARGETS * theta[3], rtol=1e-14, M=sp.diags(1 / A.diagonal()))
    return u @ u + info


@program
def implicit_heat_steps(theta):
    step, u = spla.splu((sp.eye(12) - theta[0] * LAPLACIAN).tocsc()), TARGETS
    for _ in range(5):
        u = step.solve(u + theta[1] * np.sin(u))
    return np.sum(u**2)


@program
def tridiagonal_steps(theta):
    bands = np.zeros((3, 12))
    bands[0, 1:] = bands[2, :-1] = -theta[0]
    bands[1] = 1 + 2 * theta[0] + theta[1] * WAITS
    return scipy.linalg.solve_banded((1, 1), bands, TARGETS) @ WAITS


@program
def graph_smoothing(theta):
    W = sp.csr_matrix((np.tile(theta, 3), (np.arange(12), (np.arange(12) + 1) % 12)), shape=(12, 12))
    W = W + W.T
    L = sp.diags(np.asarray(W.sum(axis=1)).ravel()) - W
    total = sp.csr_matrix((12, 12))
    total += L
    return TARGETS @ spla.spsolve(sp.eye(12, format="csr") + total, TARGETS)


@pytest.mark.parametrize("function", PROGRAMS)
def test_program(function):
    value, expected = function(THETA.copy()), differenced(function, THETA)
    for mode in (*MODES, "source"):
        transformed = engine.value_and_grad(function, mode=mode)
        if mode == "compiled":
            transformed(THETA * 1.01)
        got_value, got = transformed(THETA.copy())
        assert got_value == value, mode
        assert_allclose(got, expected, rtol=1e-5, atol=1e-6 * np.abs(expected).max(), err_msg=mode)


POINTS = np.array([[0.0, 1], [1, 0.5], [0, 1], [2, 2]])  # one of them is there twice


@pytest.mark.parametrize(
    "distances",
    [
        lambda x: cdist(*[x.reshape(2, 2)] * 2),
        lambda x: cdist(POINTS / x[:2], POINTS[:3] / x[:2]),
        lambda x: cdist(POINTS * x[0], POINTS * x[0], "minkowski"),
        lambda x: squareform(pdist(POINTS / x[:2])),
    ],
)
def test_second_derivatives_between_points_that_stay_together(distances):
    def kernel(x):
        r = distances(x)
        return np.sum((1 + r) * np.exp(-r) + r**2)

    x = np.array([0.7, 1.3, 2.1, 0.4])
    assert_differentiates(kernel, x)
    assert_allclose(engine.hessian(kernel)(x), engine.hessian(kernel, mode="forward")(x))


@pytest.mark.parametrize("outer", ["reverse", "forward"])
@pytest.mark.parametrize("inner", ["reverse", "forward"])
def test_points_that_part_have_no_second_derivative(inner, outer):
    slope = engine.grad(lambda x: np.sum(cdist([x], POINTS) ** 2), mode=inner)
    assert np.isnan(np.diag(engine.jacobian(slope, mode=outer)(POINTS[0]))).all()
