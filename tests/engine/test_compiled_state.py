"""`compiled` mode watches what a function captures, and declines one whose state it cannot watch."""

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
import scipy.sparse
import scipy.sparse.linalg
import scipy.stats
from numpy.random import normal
from numpy.testing import assert_allclose

import adcheck_engine as engine

from . import imported_helpers
from .compiling import POINTS, assert_agrees, compile_
from .support import X, cases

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
def constructor_that_only_a_class_method_calls(monkeypatch):
    scale = [2.0]

    class Layer:
        def __init__(self):
            self.scale = scale[0]

        @classmethod
        def fresh(cls):
            return cls()

    layer = Layer()
    return lambda x: layer.fresh().scale * x[0], lambda: scale.insert(0, 3.0)


@captures
def result_in_a_cache(monkeypatch):
    settings = functools.cache(lambda: {"scale": 2.0})
    settings()
    return lambda x: settings()["scale"] * x[0], lambda: settings().update(scale=5.0)


@captures
def result_in_a_bounded_cache(monkeypatch):
    weights = functools.lru_cache(maxsize=2)(lambda size: np.ones(size))
    weights(4)
    return lambda x: weights(4) @ x, lambda: weights(4).fill(5.0)


@captures
def cache_that_is_cleared(monkeypatch):
    scales = [2.0]
    scale = functools.cache(lambda: scales[0])
    scale()
    scales[0] = 3.0
    return lambda x: scale() * x[0], scale.cache_clear


@captures
def value_that_only_a_rule_on_numpy_reads(monkeypatch):
    scale = [2.0]
    engine.rrule(np.sin)(lambda x: (np.sin(x), lambda g: (scale[0] * g,)))
    return lambda x: np.sin(x[0]), lambda: scale.insert(0, 3.0)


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


def test_random_numbers_that_a_trusted_library_draws_on_its_own_are_noticed():
    matrix = np.cos(np.arange(100)).reshape(10, 10)
    compiled = compile_(lambda x: x[0] * scipy.sparse.linalg.onenormest(matrix))
    compiled(X)
    assert "random" in compiled.fallback_reason


def test_a_function_that_captures_too_much_to_watch_runs_in_reverse():
    table = [[k] for k in range(60_000)]
    compiled = compile_(lambda x: x[0] * table[3][0])
    assert compiled(X)[1][0] == 3
    assert "more than 50,000 objects" in compiled.fallback_reason
