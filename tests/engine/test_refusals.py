"""Code that cannot be traced is refused at its line, and other errors are those of a plain call."""

import functools
import pickle
import statistics

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse

import adcheck_engine as engine

from .support import MODES, A, X, cases, refused

OUTSIDE = A * 2
REFUSED = []
is_refused = cases(REFUSED)


@is_refused
def scalar_into_a_captured_array(x):
    """not being traced"""
    scaled = OUTSIDE
    scaled[0, 0] = x[0]  # here
    return scaled.sum()


@is_refused
def slice_into_a_captured_array(x):
    """not being traced"""
    scaled = OUTSIDE
    scaled[0, :] = x  # here
    return scaled.sum()


@is_refused
def list_into_a_captured_array(x):
    """not being traced"""
    scaled = OUTSIDE
    scaled[0, :2] = [x[0], 1.0]  # here
    return scaled.sum()


@is_refused
def addition_to_an_untraced_array_with_an_alias(x):
    """not being traced"""
    scaled = alias = OUTSIDE
    scaled += x  # here
    return alias.sum()


@is_refused
def write_that_a_library_would_miss(x):
    """still holds"""
    entries = np.ones(4)
    diagonal = scipy.sparse.csr_array((entries, range(4), range(5)))
    entries[:] = x  # here
    return diagonal.sum()


@is_refused
def addition_that_a_library_would_miss(x):
    """still holds"""
    entries = np.ones(4)
    diagonal = scipy.sparse.csr_array((entries, range(4), range(5)))
    entries += x  # here
    return diagonal.sum()


@is_refused
def addition_to_a_view_of_an_untraced_array(x):
    """not being traced"""
    scaled = OUTSIDE
    row = scaled[0]
    row += x  # here
    return scaled.sum()


@is_refused
def compiled_library(x):
    """scipy.linalg.schur has no derivative rule"""
    return scipy.linalg.schur(x.reshape(2, 2))[0].sum()  # here


@is_refused
def compiled_method(x):
    """np.random.Generator.normal has no derivative rule"""
    return np.random.default_rng(0).normal(x[0])  # here


@is_refused
def buffer(x):
    """takes real arrays only"""
    return memoryview(x)[0]  # here


@is_refused
def cache(x):
    """cache"""
    return functools.cache(lambda v: v * v)(x[0])  # here


@is_refused
def refusal_that_is_caught(x):
    """pickling"""
    try:
        return pickle.loads(pickle.dumps(x)).sum()  # here
    except Exception:
        return 0.0


@is_refused
def reinterpreted_memory(x):
    """ndarray.view has no derivative rule"""
    return x.view(np.float32).sum()  # here


@is_refused
def ufunc_without_a_rule(x):
    """has no derivative rule"""
    return np.frompyfunc(abs, 1, 1)(x).sum()  # here


@is_refused
def masked_array(x):
    """MaskedArray"""
    return np.sum(x * np.ma.masked_less(A[0], 0))  # here


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("function", REFUSED)
def test_refusals_name_the_line(function, mode):
    with refused(engine.DifferentiationError, function.__doc__):
        engine.grad(function, mode=mode)(X)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "statement",
    [
        "x[7]",
        "float(x)",
        "hash(x)",
        "len(x[0])",
        "math.sqrt(x[1])",
        "x @ np.ones(3)",
        "scipy.linalg.solve(x, x)",
        "np.zeros(3).__setitem__(slice(None), x)",
        "np.broadcast_to(x, (2, 4)).__setitem__(0, 1)",
        "(x * 1).__iadd__(1j)",
    ],
)
def test_errors_are_those_of_a_plain_call(statement, mode):
    function = eval(f"lambda x: {statement}")
    with pytest.raises(Exception) as plain:
        function(X.copy())
    with pytest.raises(next(kind for kind in plain.type.__mro__ if kind.__module__ == "builtins")):
        engine.grad(function, mode=mode)(X)


@pytest.mark.parametrize("name", ["mean", "fmean", "stdev"])
def test_the_standard_library_s_statistics_are_refused_by_name(name):
    with pytest.raises(engine.DifferentiationError, match=rf"statistics\.{name} has no .* Use np\.mean"):
        engine.grad(lambda x: getattr(statistics, name)(x))(X)
