"""Compares the engine with plain NumPy and with finite differences."""

import contextlib
import linecache
import re

import numpy as np
import pytest
from hypothesis import settings
from numpy.testing import assert_allclose

import adcheck_engine as engine

from ..rules.differences import assert_same_value, slope

X = np.array([0.7, -1.3, 2.1, 0.4])
X.flags.writeable = False
SWEEPS = ("reverse", "forward")
MODES = (*SWEEPS, "compiled")


def differenced(function, x):
    def results(point):
        return [function(point)]

    units = np.eye(x.size).reshape(x.size, *x.shape)
    columns = [slope(results, [x], [unit])[0] for unit in units]
    return np.moveaxis(np.array(columns), 0, -1).reshape(np.shape(columns[0]) + x.shape)


def assert_differentiates(function, x=X, modes=MODES, second_order=True):
    """The value is plain NumPy's exactly, and the derivatives are right, after a recording elsewhere too."""
    with np.errstate(all="ignore"):
        value, expected = function(x.copy()), differenced(function, x)
        tolerance = {"rtol": 1e-6, "atol": 1e-7 * max(1, np.abs(expected).max(initial=0), abs(value))}
        for mode in modes:
            transformed = engine.value_and_grad(function, mode=mode)
            if mode == "compiled":
                transformed(x * 1.01)
            got_value, got = transformed(x.copy())
            assert_same_value(got_value, value)
            assert type(got) is np.ndarray
            assert_allclose(got, expected, err_msg=mode, **tolerance)
        if second_order:
            direction = np.cos(np.arange(x.size)).reshape(x.shape)
            gradient = engine.grad(function)
            (curved,) = slope(lambda point: [gradient(point)], [x], [direction])
            by_forward = engine.jvp(gradient, (x,), (direction,))[1]
            by_reverse = engine.grad(lambda point: engine.jvp(function, (point,), (direction,))[1])(x)
            tolerance["atol"] += 1e-7 * np.abs(curved).max(initial=0)
            assert_allclose(by_forward, curved, **tolerance)
            assert_allclose(by_reverse, curved, **tolerance)


@contextlib.contextmanager
def refused(kind, *phrases):
    """The error says each phrase, and points at the line that is marked `# here`."""
    with pytest.raises(kind) as caught:
        yield
    message = str(caught.value)
    for phrase in phrases:
        assert phrase in message
    lines = [linecache.getline(file, int(line)) for file, line in re.findall(r"([^\s(]+\.py):(\d+)", message)]
    assert any("# here" in line for line in lines), message


def cases(registered):
    """A decorator that collects functions, for one test to run them all."""

    def add(function):
        registered.append(pytest.param(function, id=function.__name__))
        return function

    return add


A = np.cos(np.arange(12.0)).reshape(3, 4)


each_mode = pytest.mark.parametrize("mode", MODES)


quick = settings(derandomize=True, deadline=None, database=None, max_examples=100)
