"""What a trace changes in the process, that no other code can tell, and that all of it is put back."""

import itertools
import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from math import sin
from types import ModuleType

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import adcheck_engine as engine
from adcheck_engine.core.context import context

from . import imported_helpers
from .support import MODES, A, X, each_mode

SPARSE = scipy.sparse.csr_array(A)


def _closure_over_import():
    from math import tanh

    return lambda x: tanh(x[0])


in_a_closure = _closure_over_import()


class Scale:
    def __init__(self, logarithm):
        self.logarithm = logarithm

    @property
    def value(self):
        return math.exp(self.logarithm)


@engine.primitive
def doubled(x):
    return 2 * x


def needs_everything(x):
    squares = np.vectorize(lambda v: v * v)(np.r_[x, 1.0])
    with engine.inbounds():
        products = A.dot(doubled(x)).sum() + (SPARSE @ x)[0] + np.std(x)
    return imported_helpers.rotate(x).sum() + in_a_closure(x) + products + squares.sum() + Scale(x[0]).value


FUNCTIONS = [needs_everything, imported_helpers.rotate, in_a_closure, Scale.value.fget]
CODES = [function.__code__ for function in FUNCTIONS]


def instrumented():
    return [function.__code__ is not code for function, code in zip(FUNCTIONS, CODES, strict=True)]


@each_mode
@pytest.mark.parametrize("ending", [None, ValueError, KeyboardInterrupt])
def test_code_is_instrumented_during_a_trace_and_restored_however_it_ends(mode, ending):
    during = []

    def f(x):
        during[:] = instrumented()
        result = needs_everything(x)
        if ending:
            raise ending
        return result

    if ending:
        with pytest.raises(ending):
            engine.grad(f, mode=mode)(X)
    else:
        engine.grad(f, mode=mode)(X)
    assert all(during) and during
    assert not any(instrumented())


def test_it_stays_so_until_the_outermost_trace_ends():
    def f(x):
        engine.grad(needs_everything)(X)
        return Scale(x[0]).value

    assert engine.grad(f)(X)[0] == math.exp(X[0])
    assert not any(instrumented())


def test_code_that_the_function_replaces_stays_replaced():
    def helper(x):
        return x

    def other(x):
        return 2 * x

    code = other.__code__

    def f(x):
        helper.__code__ = code
        return helper(x)

    assert engine.grad(f)(1.0) == 2
    assert helper.__code__ is code


def test_a_module_that_is_first_imported_during_a_trace_is_followed(tmp_path, monkeypatch):
    (tmp_path / "imported_late.py").write_text("from math import sin\ndef wave(x): return sin(x)\n")
    monkeypatch.syspath_prepend(tmp_path)

    def f(x):
        import imported_late

        return imported_late.wave(x)

    assert engine.grad(f)(1.0) == math.cos(1.0)
    assert sys.modules.pop("imported_late").sin is math.sin


def test_a_function_that_python_has_specialised_is_followed():
    def f(x):
        return math.sin(x) + np.array([x, x]).sum() + float(x)

    for _ in range(5000):
        f(0.5)
    assert engine.grad(f)(0.5) == math.cos(0.5) + 3


REAL = {"tanh": np.tanh, "array": np.array, "sin": math.sin, "float": float, "dot": np.ndarray.dot}


def _identities():
    """All true in a plain call."""
    names = {
        "tanh": np.tanh,
        "array": np.array,
        "sin": sin,
        "float": float,
        "dot": vars(np.ndarray)["dot"],
    }
    kinds = [
        type(np) is ModuleType,
        type(math) is ModuleType,
        type(sin(1)) is float,
        "float" not in globals(),
    ]
    return [names[key] is REAL[key] for key in REAL] + kinds


@pytest.mark.parametrize("mode", [*MODES, "source"])
def test_the_function_itself_sees_the_real_names(mode):
    def f(x):
        default, convert = np.tanh, float
        return (2 if default is REAL["tanh"] and convert is REAL["float"] else 3) * convert(sin(x))

    assert engine.grad(f, mode=mode)(0.0) == 2


def test_another_thread_sees_the_real_names_and_real_arrays():
    seen = []

    def look():
        seen.extend([*_identities(), type(np.zeros(1)) is type(A @ A.T) is type(A.copy()) is np.ndarray])

    def f(x):
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
        return needs_everything(x) + float(sin(x[0]))

    engine.grad(f)(X)
    assert seen and all(seen)


def test_several_threads_can_trace_at_once():
    together = threading.Barrier(4, timeout=30)

    def f(x):
        together.wait()
        return needs_everything(x)

    points = [X * (1 + k / 50) for k in range(40)]
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(engine.grad(f), points))
    assert_array_equal(got, list(map(engine.grad(needs_everything), points)))
    assert not any(instrumented())


def _interrupted(call, moment):
    """Raises at one of the places where a signal can arrive. Returns how many of them the call passed."""
    events = itertools.count()

    def profile(frame, event, argument):
        if event in ("call", "c_return") and next(events) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        call()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return next(events)


def _without_vectorize(x):
    return doubled(x)[0] * Scale(x[1]).value + np.std(x) + imported_helpers.rotate(x).sum()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("mode", [*MODES, "source"])
def test_an_interrupt_at_any_moment_leaves_nothing_behind(mode):
    engine.rrule(doubled)(lambda x: (2 * x, lambda g: (2 * g,)))
    function = _without_vectorize if mode == "source" else needs_everything

    def differentiate():
        return engine.grad(function, mode=mode)(X)

    def state():
        return instrumented(), dict(vars(context)), np.geterr()

    expected, before = differentiate(), state()
    count = _interrupted(differentiate, -1)
    for moment in {*range(0, count, count // 150 + 1), *range(count - 40, count)}:
        _interrupted(differentiate, moment)
        assert state() == before, moment
    assert_allclose(differentiate(), expected)


def test_a_property_whose_getter_cannot_be_hashed():
    class Getter:
        __hash__ = None  # like those of compiled classes

        def __call__(self, owner):
            return 3.0

    class Model:
        scale = property(Getter())

    model = Model()
    assert engine.grad(lambda x: model.scale * x)(2.0) == 3
