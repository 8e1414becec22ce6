"""What becomes of traced values after their trace."""

import json
import math
import pickle

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import adcheck_engine as engine

from .support import MODES, SWEEPS, X


@pytest.mark.parametrize("mode", MODES)
def test_values_that_outlive_a_trace_are_constants(mode):
    kept = {}

    def f(x):
        table = np.zeros(4)
        kept.update(table=table, tail=table[1:], squares=x**2, constant=np.ones(4), number=float(x[0]))
        table[:] = x
        return np.sum(x)

    engine.grad(f, mode=mode)(X)
    assert_array_equal(kept["tail"], X[1:])
    assert_array_equal(np.sqrt(kept["squares"]) + kept["constant"], abs(X) + 1)
    assert math.sin(kept["number"]) == math.sin(X[0])
    assert_allclose(scipy.linalg.norm(kept["table"]), np.linalg.norm(X))
    kept["squares"][0] = 5.0
    assert_array_equal(pickle.loads(pickle.dumps(kept["squares"])), [5, *X[1:] ** 2])
    for later in SWEEPS:
        assert_allclose(engine.grad(lambda x: x @ (kept["table"] * kept["constant"]), mode=later)(X), X)


def test_what_a_later_trace_makes_of_a_kept_value_can_be_written_to():
    kept = []
    engine.grad(lambda x: kept.append(x * x) or x[0])(X)

    def f(x):
        scaled = kept[0] * X
        scaled[0] = x[1]
        return scaled.sum()

    assert_array_equal(engine.grad(f)(X), [0, 1, 0, 0])


@pytest.mark.parametrize("mode", [*MODES, "source"])
def test_a_log_of_numbers_can_be_saved_as_json(mode):
    log = []

    def f(x):
        log.append({"loss": float(x @ x), "x": x.tolist(), "ends": (x[0], x[-1])})
        return x @ x

    gradient = engine.grad(f, mode=mode)
    for _ in range(3):
        gradient(X)
    assert json.loads(json.dumps(log)) == 3 * [{"loss": X @ X, "x": X.tolist(), "ends": [X[0], X[-1]]}]
