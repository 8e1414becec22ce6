"""Derivatives of derivatives, in every pair of modes."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from adcheck_engine import grad, jacobian, jvp, stop_gradient, value_and_grad, vjp

from .support import MODES, X, each_mode

each_pair = pytest.mark.parametrize(("outer", "inner"), list(itertools.product(MODES, repeat=2)))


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
