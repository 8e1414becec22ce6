"""`compiled` mode never returns a stale value or gradient."""

import collections
import datetime
import functools
import itertools
import os
import random
import time
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg
import scipy.special
import scipy.stats
from numpy.random import normal
from numpy.testing import assert_allclose, assert_array_equal

import adcheck_engine as engine
from adcheck_engine import tracing
from adcheck_engine.compiled import compiled_vjp
from adcheck_engine.core.context import Audit, auditing

from . import imported_helpers
from .support import X, cases

POINTS = [X, X * 1.1, -X, X[::-1], X + 1, X * 1.2]


@pytest.fixture
def traces(monkeypatch):
    """Grows each time that a function is run rather than replayed."""
    runs, start = [], tracing.Trace.__init__
    monkeypatch.setattr(tracing.Trace, "__init__", lambda *args: runs.append(1) or start(*args))
    return runs


def compile_(function):
    return engine.value_and_grad(function, mode="compiled")


def assert_agrees(compiled, *args, **kwargs):
    value, gradient = compiled(*args, **kwargs)
    expected_value, expected = engine.value_and_grad(compiled.__wrapped__)(*args, **kwargs)
    assert_allclose(value, expected_value, rtol=1e-14, strict=True)
    assert_allclose(gradient, expected, rtol=1e-6 if gradient.dtype == np.float32 else 1e-13, strict=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.sum(np.where(x > 0, x**2, -x)),
        lambda x: np.max(x) * np.sum(np.abs(x) * (x > 0)),
        lambda x: np.sum(x * np.floor(x) * engine.stop_gradient(x)) * np.mean(x > 0),
        lambda x: np.sum(scipy.special.expit(np.array([float(x[0]), x[1]]))),
    ],
)
def test_selections_stay_variable_within_one_recording(function, traces):
    compiled = compile_(function)
    for point in POINTS:
        compiled(point.copy())
    assert len(traces) == 1
    for point in POINTS:
        assert_agrees(compiled, point.copy())


def _caught_failure(x):
    try:
        np.linalg.cholesky(np.diag(x[:1]))
    except np.linalg.LinAlgError:
        return np.sum(x**3)
    return x @ x


def _caught_division(x):
    try:
        1 / max(float(x[0]), 0.0)
    except ZeroDivisionError:
        return np.sum(x**3)
    return x @ x


def _caught_invalid_value(x):
    with np.errstate(invalid="raise"):
        try:
            return np.log(x[0])
        except FloatingPointError:
            return x @ x


def _loop(x):
    while np.sum(x**2) > 1:
        x = x * 0.8
    return x @ x


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[0] ** 2 if x[0] > 0 else x[1],
        lambda x: np.sum(x[x > 0] ** 2),
        lambda x: x[np.argmax(x)] ** 2 + [1, 2, 3, 4][np.argmin(x)],
        lambda x: x[0] * len(np.flatnonzero(x > 0)) * int(x[2]) * round(x[1]),
        lambda x: np.sort(x) @ np.arange(4),
        lambda x: x @ np.arange(4.0)[np.argsort(x)] + np.sum(x[: np.count_nonzero(x > 0)]),
        lambda x: x[0] * scipy.linalg.norm(engine.stop_gradient(x)),
        lambda x: np.real(float(x[0]) ** 0.5),
        lambda x: np.sum(np.where(x > 0, np.sqrt(x), x)),
        lambda x: np.sum(np.where(x > -1, np.sqrt(x + 1), x)[:1]),
        _caught_failure,
        _caught_division,
        _caught_invalid_value,
        _loop,
    ],
)
def test_decisions_are_guarded(function, order):
    compiled = compile_(function)
    with np.errstate(invalid="ignore"):
        for point in (*POINTS[::order], -abs(X), *POINTS):
            assert_agrees(compiled, point.copy())


def test_both_sides_of_a_branch_are_kept(traces):
    compiled = compile_(lambda x: x[0] ** 2 if x[0] > 0 else x[1])
    for point in (X, -X) * 20:
        compiled(point)
    assert (len(traces), compiled.fallback_reason) == (2, "")


def test_it_settles_on_reverse_when_it_keeps_recording():
    compiled = compile_(lambda x: np.sum(x**2))
    for size in range(1, 30):
        assert_agrees(compiled, np.ones(size))
    assert "new recording" in compiled.fallback_reason


def test_arguments_are_guarded():
    def f(x, picks=slice(None), *, power=2, options=None):
        return np.sum(x[picks] ** power) * (1 if options is None else options.scale)

    compiled, picks, options = compile_(f), np.array([0, 1]), SimpleNamespace(scale=2.0)
    for point in (X, X[:3], X.reshape(2, 2), X.reshape(2, 2).T, X.astype(np.float32)):
        assert_agrees(compiled, point)
    for power in (3, True):
        assert_agrees(compiled, X, power=power)
    for _ in range(2):
        assert_agrees(compiled, X, picks, options=options)
        picks[0] += 1
        assert_agrees(compiled, X, picks, options=options)
        options.scale += 1
    assert not compiled.fallback_reason


def test_floating_point_data_may_change_without_a_new_recording(traces):
    compiled = compile_(lambda x, batch, rate: rate * np.sum((batch["inputs"] @ x) ** 2))
    for k in range(5):
        inputs = np.cos(k + np.arange(8.0)).reshape(2, 4)
        assert_allclose(compiled(X, {"inputs": inputs}, k / 2)[1], k * inputs.T @ inputs @ X)
    assert len(traces) == 1


def test_an_argument_that_a_decision_rests_on_may_be_changed_in_place():
    compiled, data = compile_(lambda x, data: x[0] * scipy.linalg.norm(data)), np.zeros(2)
    for k in (2, 3, 4):
        data[0] = k
        assert (compiled(X, data)[1][0], compiled.fallback_reason) == (k, "")


def test_a_new_object_is_not_mistaken_for_one_that_was_freed():
    compiled = compile_(lambda x, part: np.sum(x[part]))
    for k in range(4):
        assert_array_equal(compiled(X, slice(k, k + 1))[1], np.eye(4)[k])


def test_a_write_to_a_constant_argument_reaches_the_caller():
    def f(x, counts):
        counts += 1
        return x @ counts

    compiled, counts = compile_(f), np.zeros(4)
    for k in (1, 2, 3):
        assert_array_equal([compiled(X, counts)[1], counts], np.full((2, 4), k))


CAPTURES = []
captures = cases(CAPTURES)


@captures
def closure_cell(monkeypatch):
    scale = 2.0

    def change():
        nonlocal scale
        scale += 1

    return lambda x: scale * x[0], change


@captures
def global_of_a_helper(monkeypatch):
    return lambda x: imported_helpers.scaled(x[0]), lambda: monkeypatch.setattr(
        imported_helpers, "SCALE", 5.0
    )


@captures
def replaced_helper(monkeypatch):
    return lambda x: imported_helpers.scaled(x[0]), lambda: monkeypatch.setattr(
        imported_helpers, "scaled", np.sin
    )


@captures
def module_passed_to_a_helper(monkeypatch):
    def helper(settings, x):
        return settings.SCALE * x[0]

    return lambda x: helper(imported_helpers, x), lambda: monkeypatch.setattr(imported_helpers, "SCALE", 5.0)


@captures
def array_contents(monkeypatch):
    table = {"rows": [np.ones((2, 4))[1]]}
    return lambda x: (2 * table["rows"][0]) @ x, lambda: table["rows"][0].base.fill(3)


@captures
def length_of_a_list(monkeypatch):
    terms = collections.deque([1.0])
    return lambda x: sum(x[0] * term for term in terms), lambda: terms.append(2.0)


@captures
def default_argument(monkeypatch):
    weights = np.ones(4)
    return functools.partial(lambda x, w=weights, *, k: k * w @ x, k=2), lambda: weights.fill(2)


@captures
def attribute_behind_a_property(monkeypatch):
    class Model:
        def __init__(self):
            self.rng = np.random.default_rng()
            self._inner = SimpleNamespace(input=2.0)

        @property
        def scale(self):
            return self._inner.input

        def __call__(self, x):
            return self.scale * x[0]

    model = Model()
    return model, lambda: setattr(model._inner, "input", 3.0)


@captures
def class_attribute_that_is_then_shadowed(monkeypatch):
    class Model:
        scale = 2.0

        def loss(self, x):
            return self.scale * x[0]

    model = Model()
    return model.loss, lambda: setattr(model, "scale", 3.0)


@captures
def slot_read_by_name(monkeypatch):
    @dataclass(slots=True)
    class Options:
        scale: float

    options, name = Options(2.0), "scale"
    return lambda x: getattr(options, name) * x[0], lambda: setattr(options, name, 3.0)


@captures
def global_of_a_class_in_no_module(monkeypatch):
    namespace = {"scale": 2.0}
    exec("class Model:\n def __call__(self, x): return scale * x[0]", namespace)
    return namespace["Model"](), lambda: namespace.update(scale=3.0)


@captures
def method_that_only_a_library_names(monkeypatch):
    scale = [2.0]

    class Operator(scipy.sparse.linalg.LinearOperator):
        def _matvec(self, v):
            return scale[0] * v

    operator = Operator(float, (4, 4))
    return lambda x: x @ operator.matvec(X), lambda: scale.insert(0, 3.0)


@captures
def sparse_matrix(monkeypatch):
    matrix = scipy.sparse.eye_array(4, format="csr")
    return lambda x: x @ (matrix @ x), lambda: matrix.data.fill(2)


@captures
def vectorized_function(monkeypatch):
    scale = [2.0]
    scaled = np.vectorize(lambda v: scale[0] * v)
    return lambda x: scaled(x).sum(), lambda: scale.insert(0, 3.0)


@captures
def new_rule(monkeypatch):
    return lambda x: np.sin(x[0]), lambda: engine.rrule(np.sin)(lambda x: (np.sin(x), lambda g: (7 * g,)))


@captures
def value_that_only_a_pullback_reads(monkeypatch):
    slope, same = np.array(2.0), engine.primitive(lambda x: x)
    engine.rrule(same)(lambda x: (x, lambda g: (2 * slope * g,)))
    return lambda x: same(x[0]), lambda: slope.fill(3)


@pytest.mark.parametrize("make", CAPTURES)
def test_what_the_function_captured_is_guarded(make, monkeypatch, traces):
    function, change = make(monkeypatch)
    compiled = compile_(function)
    compiled(X)
    _, before = compiled(X)
    traces.clear()
    compiled(X)
    assert (len(traces), compiled.fallback_reason) == (0, "")
    change()
    assert not np.array_equal(compiled(X)[1], before)
    assert_agrees(compiled, X)
    assert not compiled.fallback_reason


def _imports_time(x):
    from time import perf_counter_ns

    return x[0] * perf_counter_ns()


def _counts(x):
    _counts.calls += 1
    return x[0] * _counts.calls


_counts.calls = 0
_generator, _legacy, _python = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
_counter, _stream, _log = itertools.count(), (k for k in itertools.count()), []


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x[0] * np.random.rand(), "random"),
        (lambda x: x[0] * normal(), "random"),
        (lambda x: x[0] * random.random(), "random"),
        (lambda x: x[0] * np.random.default_rng().normal(), "random"),
        (lambda x: x[0] * _generator.normal(), "random"),
        (lambda x: x[0] * _legacy.normal(), "random"),
        (lambda x: x[0] * _python.gauss(), "random"),
        (lambda x: x[0] * scipy.stats.norm.rvs(), "random"),
        (lambda x: x[0] * int.from_bytes(os.urandom(6)), "outside state"),
        (lambda x: x[0] * time.perf_counter_ns(), "time"),
        (_imports_time, "time"),
        (lambda x: x[0] * next(_counter), "count"),
        (lambda x: x[0] * next(_stream), "generator"),
        (_counts, "changes state"),
        (lambda x: x[0] * len(_log.append(0) or _log), "changes state"),
    ],
)
def test_a_function_with_other_state_runs_in_reverse(function, reason):
    compiled = compile_(function)
    assert len({compiled(X)[1][0] for _ in range(4)}) == 4
    assert reason in compiled.fallback_reason


def test_a_function_with_state_runs_once_for_each_call():
    calls = []
    compiled = compile_(lambda x: calls.append(0) or x[0])
    for _ in range(4):
        compiled(X)
    assert len(calls) == 4


def test_files_and_clocks_are_read_at_every_call(tmp_path):
    path = tmp_path / "scale.txt"
    name = str(path)
    readers = [lambda: float(path.read_text()), lambda: np.loadtxt(name)]
    for compiled in [compile_(lambda x, read=read: x[0] * read()) for read in readers]:
        for scale in (2, 3):
            path.write_text(str(scale))
            assert compiled(X)[1][0] == scale
    dated = compile_(lambda x: x[0] * datetime.date.today().year)
    assert_agrees(dated, X)
    assert "datetime" in dated.fallback_reason


def test_a_cache_that_is_filled_once_does_not_prevent_replays(traces):
    class Model:
        @functools.cached_property
        def weights(self):
            return np.arange(4.0)

        def __call__(self, x):
            return self.weights @ x**2

    compiled = compile_(Model())
    for point in POINTS[:3] * 2:
        assert_allclose(compiled(point)[1], 2 * np.arange(4) * point)
    assert (len(traces), compiled.fallback_reason) == (2, "")


def test_an_error_at_a_new_point_comes_from_the_function():
    def f(x):
        return np.linalg.cholesky(np.diag(x**3)[:1, :1]).sum()

    compiled = compile_(f)
    compiled(X)
    with pytest.raises(np.linalg.LinAlgError) as caught:
        compiled(-X)
    assert "f" in [entry.name for entry in caught.traceback]
    assert_agrees(compiled, X * 2)
    assert not compiled.fallback_reason


def test_large_arrays_are_reused_only_when_nothing_else_needs_them():
    def f(x):
        y = np.exp(x) + 1
        view, z = y[::-1], -y
        w = y * 2
        w[1:] += view[:-1]
        return np.sum(np.sin(w) * z + view), w, x

    x = np.linspace(0, 1, 5000)
    pull, cotangents = compiled_vjp(f), [np.float64(1), x[::-1].copy(), x.copy()]
    earlier = pull((x,), cotangents)
    value, (gradient,) = pull((x / 2,), cotangents)
    for got, point in ((earlier, x), ((value, [gradient]), x / 2)):
        trace = tracing.Trace(f, (point,), "reverse")
        assert_array_equal(got[0][1:], trace.value[1:])
        assert_allclose(got[1], trace.pull(cotangents), rtol=1e-13)
    assert_array_equal(cotangents[2], np.linspace(0, 1, 5000))


def test_a_replay_reports_the_rules_that_ran_when_it_was_recorded(traces):
    @engine.primitive
    def double(x):
        return 2 * x

    engine.rrule(double)(lambda x: (2 * x, lambda g: (2 * g,)))
    pull = compiled_vjp(lambda x, y: (double(x), 1.0, y))
    for point in POINTS[:3]:
        audit = Audit()
        with auditing(audit):
            value, cotangents = pull((point, 5.0), [np.ones(4), None, None])
        assert_array_equal([value[0], cotangents[0]], [2 * point, np.full(4, 2)])
        assert (audit.rules, cotangents[1], pull.fallback_reason) == (["double"], None, "")
    assert len(traces) == 1
