import gc
import itertools
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adcheck_engine as engine
from adcheck_engine import grad, hessian, jacobian, jvp, stop_gradient, value_and_grad, vjp
from adcheck_engine.tracing import Trace

from .support import MODES, SWEEPS, X

each_mode = pytest.mark.parametrize("mode", MODES)
each_pair = pytest.mark.parametrize(("outer", "inner"), list(itertools.product(MODES, repeat=2)))


@each_mode
def test_arguments_are_chosen_by_position(mode):
    def f(x, n, y, *, scale):
        return scale * np.sum(x**n * y)

    value, (by_y, by_x) = value_and_grad(f, (-1, 0), mode)(X, 2, 3.0, scale=0.5)
    assert_allclose([value, by_y], [1.5 * X @ X, 0.5 * X @ X])
    assert_allclose(by_x, 3 * X)


@each_mode
@pytest.mark.parametrize("x", [2.0, np.float32(2), np.array(2.0), np.full((1, 1), 2, np.float32)], ids=repr)
def test_a_gradient_has_the_shape_and_dtype_of_its_argument(x, mode):
    value, gradient = value_and_grad(lambda x: x * x * np.float64(3), mode=mode)(x)
    assert (value, gradient) == (12, 12)
    assert (gradient.shape, gradient.dtype) == (np.shape(x), np.result_type(x))


@each_mode
def test_a_result_that_ignores_the_argument_has_a_zero_gradient(mode):
    for function in (lambda x: 3.0, lambda x: 3, lambda x: np.sum(x > 0), lambda x: np.sum(x[:0])):
        assert_array_equal(grad(function, mode=mode)(X), np.zeros(4), strict=True)


@each_mode
def test_results_share_no_memory(mode):
    x, y = X.copy(), X.copy()
    gradient = value_and_grad(lambda x, y: np.sum(x + y), (0, 1), mode)
    for _ in range(3):
        _, (by_x, by_y) = gradient(x, y)
        by_x += 1
        assert_array_equal(by_y, np.ones(4))
        by_y += 1


@each_mode
def test_the_arguments_are_left_as_they_were(mode):
    def f(x):
        x *= x
        return np.sum(x)

    x = X.copy()
    grad(f, mode=mode)(x)
    assert_array_equal(x, X)


@each_mode
def test_the_same_array_twice_is_two_arguments(mode):
    def f(a, b):
        total = np.sum(a * a * b)
        b[:] = 0
        return total

    assert_allclose(grad(f, (0, 1), mode)(*[X.copy()] * 2), [2 * X * X, X * X])
    assert_allclose(grad(f, 0, mode)(*[X.copy()] * 2), 2 * X * X)


@each_mode
def test_a_jacobian_has_the_output_axes_first(mode):
    matrix = np.arange(6.0).reshape(2, 3)
    by_matrix, by_vector = jacobian(lambda a, v: a @ v, (0, 1), mode)(matrix, X[:3])
    assert_array_equal(by_vector, matrix)
    assert_array_equal(by_matrix, np.eye(2)[:, :, None] * X[:3])
    assert jacobian(lambda x: x[:0], mode=mode)(X).shape == (0, 4)


@each_mode
def test_hessian_blocks(mode):
    (xx, xy), (yx, yy) = hessian(lambda x, y: np.sum(x**3) * y**2, (0, 1), mode)(X, 2.0)
    assert_allclose(xx, np.diag(24 * X))
    assert_allclose([xy, yx], [12 * X**2] * 2)
    assert_allclose(yy, 2 * np.sum(X**3))


@each_mode
def test_complex_gradients_follow_pytorch(mode):
    z = np.array([1 + 2j, -3j])
    assert_allclose(grad(lambda z: np.sum(np.abs(z) ** 2), mode=mode)(z), 2 * z)
    assert_allclose(jacobian(lambda x: np.exp(1j * x), mode=mode)(0.5), 1j * np.exp(0.5j))


def test_a_pullback_survives_changes_to_the_arguments_and_the_value():
    x = X.copy()
    value, pullback = vjp(lambda x: [np.exp(x), x * x], x)
    x[:] = value[0][:] = 0
    value.pop()
    for scale in (1.0, 2.0):
        assert_allclose(pullback([np.full(4, scale), np.ones(4)])[0], scale * np.exp(X) + 2 * X)


def test_jvp_takes_symbolic_zeros_and_constants():
    def f(x, y, n):
        y[0] = x[0]
        return x * y**n

    y = np.full(4, 2.0)
    value, tangent = jvp(f, (X, y, 2), (np.ones(4), engine.ZeroTangent(), engine.NoTangent()))
    assert_allclose(value, [X[0] ** 3, *(4 * X[1:])])
    assert_allclose(tangent, [3 * X[0] ** 2, 4, 4, 4])
    assert_array_equal(y, np.full(4, 2.0))


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: grad(np.sin)(X), TypeError, r"real scalar, but np.sin returns float64 of shape \(4,\)"),
        (lambda: grad(lambda x: None)(X), TypeError, "returns a NoneType"),
        (lambda: grad(lambda x: x * 1j)(1.0), TypeError, "real scalar"),
        (lambda: grad(np.sum)(np.arange(3)), TypeError, "array of int64 and holds nothing to differentiate"),
        (lambda: grad(np.sum, 1)(X), TypeError, "has 1 positional"),
        (lambda: grad(np.dot, (1, -1))(X, X), ValueError, "twice"),
        (lambda: grad(np.sum, mode="backward"), ValueError, "reverse, forward, compiled"),
        (lambda: grad(3), TypeError, "expected a function"),
        (lambda: jvp(np.sin, X, X), TypeError, "tuple of arguments"),
        (lambda: jvp(np.sin, (X,), (1.0,)), engine.InvalidTangentError, r"must have shape \(4,\)"),
        (lambda: vjp(np.sin, X)[1](X[:1]), engine.InvalidTangentError, r"has shape \(1,\)"),
        (lambda: vjp(lambda x: (v for v in x), X), engine.EscapeError, "returns a generator"),
        (lambda: jacobian(np.conj)(1j), TypeError, "no single Jacobian"),
    ],
)
def test_wrong_use_is_explained(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


@pytest.mark.parametrize("modes", list(itertools.product(MODES, repeat=3)), ids="-".join)
def test_third_derivatives(modes):
    def f(x):
        powers = np.zeros(2)
        powers[0] = x**5
        powers[1:] += np.sin(x) if x > 0 else x
        return float(np.sum(powers))

    for mode in modes:
        f = grad(f, mode=mode)
    for x in (0.5, 0.8):
        assert_allclose(f(x), 60 * x**2 - np.cos(x))


@each_pair
def test_perturbations_are_not_confused(outer, inner):
    assert grad(lambda x: x * grad(lambda y: x + y, mode=inner)(1.0), mode=outer)(1.0) == 1
    assert grad(lambda x: x * grad(lambda y: x * y, mode=inner)(2.0), mode=outer)(3.0) == 6
    assert grad(lambda x: x * grad(lambda y: x * y, mode=inner)(x), mode=outer)(3.0) == 6
    assert grad(lambda x: x * grad(lambda y: x, mode=inner)(x), mode=outer)(3.0) == 0
    assert grad(lambda x: value_and_grad(lambda y: x * x, mode=inner)(1.0)[0], mode=outer)(3.0) == 6


@each_pair
def test_an_inner_value_that_is_kept_still_has_its_outer_derivative(outer, inner):
    def f(x):
        kept, buffer = [], np.zeros(2)

        def g(y):
            buffer[0] = x * y
            kept.append(y * y)
            return buffer[0] * y

        return grad(g, mode=inner)(x) + kept[0] + np.sum(buffer)

    assert grad(f, mode=outer)(3.0) == 24


@each_pair
def test_python_floats_nest_without_raising(outer, inner):
    assert grad(grad(lambda x: x**1.5, mode=inner), mode=outer)(0.0) == np.inf


@each_pair
def test_an_inner_gradient_can_be_written_to(outer, inner):
    def f(x):
        gradient = grad(lambda y: np.sum(2 * y), mode=inner)(np.ones(4))
        gradient[0] = x[0]
        return gradient @ x

    assert_allclose(grad(f, mode=outer)(X), [2 * X[0], 2, 2, 2])


@each_mode
def test_derivatives_with_respect_to_tangents(mode):
    assert_allclose(jacobian(lambda v: jvp(np.sin, (X,), (v,))[1], mode=mode)(X), np.diag(np.cos(X)))
    assert_allclose(jacobian(lambda v: vjp(np.sin, X)[1](v)[0], mode=mode)(X), np.diag(np.cos(X)))


@each_pair
def test_stop_gradient_holds_at_every_level(outer, inner):
    def f(x):
        return x**2 * stop_gradient({"cube": [x**3]})["cube"][0]

    second = grad(grad(f, mode=inner), mode=outer)
    assert (second(2.0), second(3.0)) == (16, 54)


@pytest.mark.parametrize("mode", SWEEPS)
def test_stop_gradient_gives_a_real_array_of_its_own(mode):
    def f(x):
        y = x * 2
        stopped = stop_gradient(y)
        y[0] = 0
        return np.frombuffer(stopped) @ x

    assert_allclose(grad(f, mode=mode)(X), 2 * X)


def test_a_long_tape_neither_recurses_nor_needs_the_collector():
    def f(x):
        view = x
        for _ in range(3 * sys.getrecursionlimit()):
            view = view[:]
            x = x + view[0] * 1e-3
        x[0] = 1.0
        return np.sum(x[1:] * view[1:])

    gc.disable()
    try:
        for mode in SWEEPS:
            trace = Trace(f, (X,), mode)
            (result,) = trace.pull([np.float64(1)]) if mode == "reverse" else trace.push([np.eye(4)[0]])
            assert_allclose(result.flat[0], 3e-3 * sys.getrecursionlimit() * X[1:].sum())
            tape = weakref.ref(trace.tape)
            del trace
            assert tape() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("mode", SWEEPS)
@pytest.mark.parametrize("through", [lambda y: y, lambda y: y[1:]], ids=["array", "view"])
def test_a_loop_over_entries_does_not_copy_the_array_each_time(through, mode):
    def f(x):
        y = through(x * 2)
        for i in range(1, 200):
            y[i] += y[i - 1] * x[i]
        return y[199]

    x = np.full(20_000, 0.5)
    tracemalloc.start()
    try:
        slope = grad(f)(x).sum() if mode == "reverse" else jvp(f, (x,), (np.ones_like(x),))[1]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert_allclose(slope, 8)
    assert peak < 20 * x.nbytes
