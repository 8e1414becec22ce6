"""What `grad`, `jacobian`, `vjp` and `jvp` take and give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adcheck_engine as engine
from adcheck_engine import grad, hessian, jacobian, jvp, stop_gradient, value_and_grad, vjp

from .support import SWEEPS, X, each_mode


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


@pytest.mark.parametrize("mode", SWEEPS)
def test_stop_gradient_gives_a_real_array_of_its_own(mode):
    def f(x):
        y = x * 2
        stopped = stop_gradient(y)
        y[0] = 0
        return np.frombuffer(stopped) @ x

    assert_allclose(grad(f, mode=mode)(X), 2 * X)


@each_mode
def test_writing_to_what_stop_gradient_gave_leaves_the_tape_alone(mode):
    def f(x):
        y = 2 * x
        total = y @ y
        stop_gradient(y)[:] = 0
        return total + y[0]

    assert_allclose(value_and_grad(f, mode=mode)(X)[1], 8 * X + [2, 0, 0, 0])
