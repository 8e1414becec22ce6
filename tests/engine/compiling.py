"""Compares `compiled` mode with `reverse`."""

import numpy as np
from numpy.testing import assert_allclose

import adcheck_engine as engine

from .support import X


def compile_(function):
    return engine.value_and_grad(function, mode="compiled")


def assert_agrees(compiled, *args, **kwargs):
    value, gradient = compiled(*args, **kwargs)
    expected_value, expected = engine.value_and_grad(compiled.__wrapped__)(*args, **kwargs)
    assert_allclose(value, expected_value, rtol=1e-14, strict=True)
    assert_allclose(gradient, expected, rtol=1e-6 if gradient.dtype == np.float32 else 1e-13, strict=True)


POINTS = [X, X * 1.1, -X, X[::-1], X + 1, X * 1.2]
