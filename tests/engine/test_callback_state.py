"""A solver's callback that changes something outside itself is right, or is refused by name."""

import io
import itertools
import logging
import queue
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, sparse
from scipy.sparse.linalg import LinearOperator, cg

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


SOLVERS = {
    "quad": lambda x, effect: integrate.quad(lambda t: effect() + x[0] * t, 0, 1)[0],
    "brentq": lambda x, effect: optimize.brentq(lambda z: effect() + 2 * z - x[0], 0, 3),
    "solve_ivp": lambda x, effect: integrate.solve_ivp(lambda t, u: [effect() + x[0]], (0, 0.5), [0.0]).y[
        0, -1
    ],
    "cg": lambda x, effect: cg(LinearOperator((1, 1), lambda v: (2 + effect()) * v, dtype=float), x[:1])[0][
        0
    ],
}


def endless():
    step = 0
    while True:
        yield (step := step + 1)


MARKS = {
    "count": (itertools.count, next),
    "generator": (endless, next),
    "list_iterator": (lambda: iter([0] * 10_000), next),
    "cycle": (lambda: itertools.cycle("ab"), next),
    "StringIO": (io.StringIO, lambda file: file.write("called")),
    "Queue": (queue.Queue, lambda line: line.put(1)),
}


@pytest.mark.parametrize("mode", [*MODES, "source"])
@pytest.mark.parametrize(
    ("solver", "kind"), [*(("brentq", each) for each in MARKS), *((each, "count") for each in SOLVERS)]
)
def test_a_mark_that_cannot_be_taken_back(solver, kind, mode):
    make, change = MARKS[kind]

    def function(x):
        thing = make()
        return SOLVERS[solver](x, lambda: 0 * bool(change(thing)))

    with pytest.raises(engine.EscapeError, match=f"changes a {kind}"):
        engine.grad(function, mode=mode)(X)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_random_generator_is_left_as_in_a_plain_call(make, solver):
    def function(x, noise=0):
        generator = make(1)
        return SOLVERS[solver](x, lambda: noise * generator.random()) * generator.random()

    value, gradient = engine.value_and_grad(function)(X)
    assert value == function(X)
    assert_allclose(gradient, [value / X[0], 0, 0])
    with pytest.raises(engine.DifferentiationError, match=r"depends on what an earlier call|not linear"):
        engine.grad(function)(X, 1e-7)


def test_messages_are_those_of_a_plain_call(capsys, caplog):
    def function(x):
        return SOLVERS["brentq"](
            x, lambda: print("called") or logging.getLogger("solver").warning("called") or 0
        )

    function(X)
    printed, logged = capsys.readouterr().out, len(caplog.records)
    assert_allclose(engine.grad(function)(X), [0.5, 0, 0])
    assert (capsys.readouterr().out, len(caplog.records)) == (printed, 2 * logged)


def test_a_file_is_not_written_again(tmp_path):
    def append():
        with open(tmp_path / "log", "a") as file:
            return 0 * file.write("called")

    SOLVERS["brentq"](X, append)
    plain = (tmp_path / "log").read_text()
    with pytest.raises(engine.EscapeError, match="writes a file"):
        engine.grad(SOLVERS["brentq"])(X, append)
    assert (tmp_path / "log").read_text() == 2 * plain


@pytest.mark.parametrize("mode", [*MODES, "source"])
def test_an_operator_that_drifts_or_bends(mode):
    def drifting(x):
        calls = []
        operator = LinearOperator(
            (3, 3), lambda v: calls.append(1) or (X + 1e-5 * len(calls)) * v, dtype=float
        )
        return cg(operator, x)[0].sum()

    def bending(x):
        return cg(LinearOperator((3, 3), lambda v: 2 * v + 1e-4 * v**2, dtype=float), x)[0].sum()

    with pytest.raises(engine.EscapeError, match="depends on what an earlier call"):
        engine.grad(drifting, mode=mode)(X)
    with pytest.raises(engine.NoRuleError, match="not linear"):
        engine.grad(bending, mode=mode)(X)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("make", "add"), [(set, set.add), (dict, dict.setdefault)])
def test_numbers_in_a_set_or_as_keys(make, add, mode):
    def function(x, summary):
        seen = make()
        return cg(np.diag([1.0, 2, 3]), x, callback=lambda v: add(seen, float(v[0])))[0].sum() * summary(seen)

    assert_allclose(engine.grad(function, mode=mode)(X, len), [3, 3 / 2, 1])
    with pytest.raises(engine.EscapeError, match="leaves a number behind"):
        engine.grad(function, mode=mode)(X, max)
