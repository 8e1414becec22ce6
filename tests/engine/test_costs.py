"""The time and memory of a long trace grow in step with it."""

import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

from adcheck_engine import grad, jvp
from adcheck_engine.tracing import Trace

from .support import SWEEPS, X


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
