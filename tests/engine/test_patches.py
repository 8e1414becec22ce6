"""What a trace patches, who sees that, and that all of it is put back.

An earlier trace may have leaked, so no test here compares with a snapshot. Each patch is known by its form.
"""

import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import BuiltinFunctionType, MethodDescriptorType, ModuleType

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from numpy.testing import assert_array_equal

import adcheck_engine as engine

from . import imported_helpers
from .support import A, X, each_mode


def _closure_over_import():
    from math import tanh

    return lambda x: tanh(x[0])


in_a_closure = _closure_over_import()
CELL = in_a_closure.__closure__[0]


def _is_wrapped(cls, name):
    return getattr(cls, name).__code__.co_filename.startswith(engine.__path__[0])


def _is_stand_in(function):
    # `type` may itself be patched, and a stand-in's `__class__` is that of its original.
    return object.__getattribute__(function, "__reduce__").__class__ is not BuiltinFunctionType


IS_PATCHED = {
    "numpy": lambda: np.__class__ is not ModuleType,
    "numpy.linalg": lambda: np.linalg.__class__ is not ModuleType,
    "math": lambda: math.__class__ is not ModuleType,
    "scipy.special": lambda: scipy.special.__class__ is not ModuleType,
    "an imported name": lambda: _is_stand_in(vars(imported_helpers)["sin"]),
    "a builtin": lambda: "float" in vars(imported_helpers),
    "a closure": lambda: _is_stand_in(CELL.cell_contents),
    "an array method": lambda: vars(np.ndarray)["dot"].__class__ is not MethodDescriptorType,
    "np.vectorize": lambda: _is_wrapped(np.vectorize, "__call__"),
    "np.r_": lambda: _is_wrapped(np.r_.__class__, "__getitem__"),
    "sparse products": lambda: _is_wrapped(scipy.sparse.csr_array, "_matmul_dispatch"),
}


def patched():
    return {name for name, is_patched in IS_PATCHED.items() if is_patched()}


def needs_every_patch(x):
    squares = np.vectorize(lambda v: v * v)(np.r_[x, 1.0])
    return imported_helpers.rotate(x).sum() + in_a_closure(x) + A.dot(x).sum() + squares.sum()


@each_mode
@pytest.mark.parametrize("ending", [None, ValueError, KeyboardInterrupt])
def test_everything_is_patched_during_a_trace_and_restored_however_it_ends(mode, ending):
    during = set()

    def f(x):
        during.update(patched())
        result = needs_every_patch(x)
        if ending:
            raise ending
        return result

    if ending:
        with pytest.raises(ending):
            engine.grad(f, mode=mode)(X)
    else:
        engine.grad(f, mode=mode)(X)
    assert during == set(IS_PATCHED)
    assert not patched()


def test_the_patches_last_until_the_outermost_trace_ends():
    after_the_inner_one = set()

    def f(x):
        engine.grad(np.sum)(X)
        after_the_inner_one.update(patched())
        return needs_every_patch(x)

    engine.grad(f)(X)
    assert after_the_inner_one == set(IS_PATCHED)
    assert not patched()


def test_a_name_that_the_function_rebinds_keeps_its_new_value(monkeypatch):
    monkeypatch.setattr(imported_helpers, "root", imported_helpers.root)

    def f(x):
        result = imported_helpers.rotate(x).sum()
        imported_helpers.root = abs
        return result

    engine.grad(f)(X)
    assert imported_helpers.root is abs


def test_a_variable_of_a_closure_that_the_function_rebinds_keeps_its_new_value():
    activation = math.sin

    def f(x):
        nonlocal activation
        result, activation = activation(x), abs
        return result

    assert engine.grad(f)(1.0) == math.cos(1.0)
    assert activation is abs


def test_a_module_that_is_first_imported_during_a_trace_keeps_no_stand_in(tmp_path, monkeypatch):
    (tmp_path / "imported_late.py").write_text("import math\nfrom math import sin\ncos = math.cos\n")
    monkeypatch.syspath_prepend(tmp_path)

    def f(x):
        import imported_late

        return imported_late.sin(x)

    assert engine.grad(f)(1.0) == math.cos(1.0)
    module = sys.modules.pop("imported_late")
    assert module.sin is math.sin and module.cos is math.cos


def _everything_intercepted():
    methods = [np.ndarray.dot, np.ndarray.copy, A.dot, type(A.copy()), type(np.zeros(1))]
    return [np.array, np.sin, np.float64, np.linalg.solve, math.sin, *methods]


def test_other_threads_see_the_real_numpy():
    seen = []

    def f(x):
        thread = threading.Thread(target=lambda: seen.extend(_everything_intercepted()))
        thread.start()
        thread.join()
        return A.dot(x).sum()

    engine.grad(f)(X)
    expected = _everything_intercepted()
    assert seen == expected
    assert list(map(type, seen)) == list(map(type, expected))


def test_several_threads_can_trace_at_once():
    together = threading.Barrier(4, timeout=30)

    def f(x):
        together.wait()
        return needs_every_patch(x)

    points = [X * (1 + k / 50) for k in range(40)]
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(engine.grad(f), points))
    assert_array_equal(got, list(map(engine.grad(needs_every_patch), points)))
    assert not patched()
