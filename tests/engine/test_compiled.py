"""`compiled` mode guards its arguments and its decisions, so that it never replays a stale path."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import adcheck_engine as engine
from adcheck_engine import tracing
from adcheck_engine.compiled import compiled_vjp
from adcheck_engine.core.context import Audit, auditing

from .compiling import POINTS, assert_agrees, compile_
from .support import X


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


def test_a_recording_made_under_a_promise_is_not_replayed_without_it():
    compiled = compile_(lambda x: x[[1, 1]].sum())
    with engine.inbounds(unique=True):
        compiled(X)
    assert compiled(X)[1][1] == 2


def test_a_recording_made_without_an_audit_is_not_replayed_under_one():
    compiled = compile_(engine.inbounds(unique=True)(lambda x: x[[1, 1]].sum()))
    compiled(X)
    with auditing(audit := Audit()):
        compiled(X)
    assert len(audit.faults) == 1


def test_a_shape_that_the_numbers_decide_is_guarded():
    compiled = compile_(lambda x: x[0] * len(np.flatnonzero(x > 0)))
    for point in POINTS:
        assert_agrees(compiled, point)
    assert not compiled.fallback_reason


def test_the_memory_order_of_an_argument_is_guarded():
    compiled = compile_(lambda x: x.ravel("K") @ X)
    for order in "CF":
        assert_agrees(compiled, np.array(X.reshape(2, 2), order=order))
