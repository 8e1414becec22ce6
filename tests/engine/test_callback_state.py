"""A solver's callback that changes something outside itself is right, or is refused by name."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, sparse
from scipy.sparse.linalg import cg

import adcheck_engine as engine

from .support import MODES, assert_differentiates, cases

X = np.array([0.7, 1.3, 0.4])
TIGHT = {"rtol": 1e-10, "atol": 1e-12}
RIGHT, RIGHT_IF_TRACED, REFUSED = [], [], []


class Decay:
    def __init__(self, x):
        self.x, self.rate, self.calls, self.log = x, None, 0, []

    def lazy(self, t, u):
        if self.rate is None:
            self.rate = self.x[0] ** 2
        return -self.rate * u

    def counted(self, t, u):
        self.calls += 1
        self.log.append((t, u[0]))
        return -self.x[0] * u


@cases(RIGHT)
def a_counter(x):
    calls = 0

    def integrand(t):
        nonlocal calls
        calls += 1
        return x[0] * t

    return integrate.quad(integrand, 0, 1)[0] / calls


@cases(RIGHT)
def dense_output_after_its_variables_have_changed(x):
    rate, scale = x[0], 1.0
    result = integrate.solve_ivp(lambda t, u: -scale * rate * u, (0, 0.3), [1.0], dense_output=True, **TIGHT)
    rate, scale = x[1], 1.01
    return result.sol(0.2)[0] * rate


@cases(RIGHT_IF_TRACED)
def a_lazy_attribute(x):
    return integrate.solve_ivp(Decay(x).lazy, (0, 0.2), [1.0], **TIGHT).y[0, -1]


@cases(RIGHT_IF_TRACED)
def a_lazy_item(x):
    cache = {}
    return optimize.brentq(lambda z: z**3 - cache.setdefault("k", x[0] ** 2) - x[1], 0, 3, xtol=1e-14)


@cases(RIGHT_IF_TRACED)
def a_log_and_a_counter_over_two_solves(x):
    model, u = Decay(x), [1.0]
    for _ in range(2):
        u = integrate.solve_ivp(model.counted, (0, 0.01), u, **TIGHT).y[:, -1]
    return u[0] * (model.calls + len(model.log))


@cases(RIGHT_IF_TRACED)
def a_buffer_over_two_solves(x):
    slope, u = np.zeros(1), x[1:2]

    def rhs(u, t):
        slope[0] = -x[0] * u[0]
        return slope

    for _ in range(2):
        u = integrate.odeint(rhs, u, [0, 0.1], **TIGHT)[-1]
    return u[0]


@cases(REFUSED)
def fsolve_leaves_its_point(x):
    u = np.ones(3)

    def residual(z):
        u[:] = z
        return u**3 - x

    optimize.fsolve(residual, np.ones(3))
    return u.sum()


@cases(REFUSED)
def cg_leaves_its_iterates(x):
    seen = []
    cg(sparse.csr_array(np.outer(x, x) + np.eye(3)), X, callback=lambda v: seen.append(v.copy()))
    return seen[-1].sum()


@cases(REFUSED)
def solve_ivp_remembers_its_first_state(x):
    first = []

    def rhs(t, u):
        if not first:
            first.append(u[0])
        return -first[0] * u

    return integrate.solve_ivp(rhs, (0, 0.01), x[:1]).y[0, -1]


@cases(REFUSED)
def quad_reads_what_an_earlier_call_left(x):
    left = {}
    optimize.brentq(lambda z: left.update(z=z) or z - x[0], 0, 3)
    return integrate.quad(lambda t: left["z"] * t, 0, 1)[0]


@pytest.mark.parametrize("function", RIGHT)
def test_right(function):
    assert_differentiates(function, X, modes=[*MODES, "source"], second_order=False)


@pytest.mark.parametrize("function", RIGHT_IF_TRACED)
def test_right_or_refused_in_source_mode(function):
    assert_differentiates(function, X, second_order=function is a_lazy_item)
    with pytest.raises(engine.DifferentiationError, match=r"solve_ivp|brentq|odeint"):
        engine.grad(function, mode="source")(X)


@pytest.mark.parametrize("mode", [*MODES, "source"])
@pytest.mark.parametrize("function", REFUSED)
def test_refused(function, mode):
    with pytest.raises(engine.EscapeError, match=r"a function that is given to scipy\."):
        engine.grad(function, mode=mode)(X)


def test_a_log_has_the_calls_of_a_plain_solve():
    log = []

    def root(x):
        return optimize.brentq(lambda z: log.append(z) or z * z - x[0], 0, 3)

    root(X)
    plain = log.copy()
    for _ in range(2):
        assert_allclose(engine.grad(root)(X), [0.5 / X[0] ** 0.5, 0, 0])
    assert log == 3 * plain


def test_a_double_integral():
    def volume(x):
        return integrate.dblquad(lambda a, b: x[0] * a * b, 0, x[1], 0, lambda b: b * x[2])[0]

    assert_allclose(engine.grad(volume)(X), volume(X) * np.array([1, 4, 2]) / X, rtol=1e-8)
