"""What cannot be followed is refused at its line, and never read as a constant."""

import functools
import importlib.util
import linecache

import numpy as np
import pytest

import adcheck_engine as engine

from ..engine.support import X, cases, refused

REFUSED = []
refuses = cases(REFUSED)
HELD = []


def _entries(x):
    yield from x


def _held_entries():
    yield HELD.pop() * 2


@refuses
def generator_function(x):
    return sum(_entries(x))  # here


@refuses
def generator_kept_for_later(x):
    squares = (k * x[0] for k in range(3))
    return next(squares)  # here


@refuses
def generator_that_reads_a_global(x):
    entries = _held_entries()
    HELD.append(x[0])
    return next(entries)  # here


@refuses
def compiled_code(x):
    y = x * 1
    np.random.default_rng(0).shuffle(y)  # here
    return y[0]


@refuses
def closure_handed_to_numpy(x):
    return np.sum(np.apply_along_axis(lambda row: row * x[0], 0, x))  # here


@refuses
def closure_handed_to_compiled_code(x):
    return np.frompyfunc(lambda k: k * x[0], 1, 1)(2.0)  # here


@refuses
def cache(x):
    return functools.cache(lambda y: y * 2)(x[0])  # here


@refuses
def key_of_a_dict(x):
    return {x[0]: 1.0}[0.7]  # here


@refuses
def buffer_made_before_the_write(x):
    y = np.zeros(2)
    window = memoryview(y)
    y[0] = x[0]
    return window[0]  # here


@refuses
def write_through_another_dtype(x):
    z = x * 1j
    z.real[0] = x[1]  # here
    return np.sum(np.abs(z))


@refuses
def array_of_objects(x):
    cells = np.empty(1, object)
    cells[0] = x[0]  # here
    return cells.sum()


@refuses
def array_of_structures(x):
    cells = np.array([{"entry": x[0]}])  # here
    return cells[0]["entry"] * 2


@refuses
def iterator_from_a_method(x):
    return next(x.__iter__()) * 2  # here


@refuses
def body_of_a_class(x):
    class Holder:  # here
        value = x[0] * 2

    return Holder.value


@refuses
def evaluated_text(x):
    return eval("x[0] * 2")  # here


@refuses
def inner_derivative(x):
    return engine.grad(lambda y: y * x[0])(1.0)  # here


@refuses
def refusal_that_is_caught(x):
    try:
        return sum(_entries(x))  # here
    except Exception:
        return 0.0


class _Lazy:
    def __init__(self, y):
        self.y = y

    @functools.cached_property
    def square(self):
        return self.y**2

    def __repr__(self):
        return f"{self.square}"


@refuses
def cache_filled_by_printing(x):
    lazy = _Lazy(x[0])
    repr(lazy)  # here
    return lazy.square


@pytest.mark.parametrize("function", REFUSED)
def test_refusal(function):
    with refused(engine.SourceModeError, "Use `reverse` mode"):
        engine.grad(function, mode="source")(X)
    HELD.clear()


def test_a_function_without_source_runs_only_on_constants():
    double = eval("lambda y: 2 * y")
    assert engine.grad(lambda y: y * double(3.0), mode="source")(1.0) == 6
    with refused(engine.SourceModeError, "has no source"):
        engine.grad(lambda y: double(y), mode="source")(1.0)  # here


def test_source_that_changed_after_import(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def f(x):\n    return 2 * x\n")
    spec = importlib.util.spec_from_file_location("edited", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    path.write_text("def f(x):\n    return 3 * x\n")
    linecache.clearcache()
    with pytest.raises(engine.SourceModeError, match="is not what its source now compiles to"):
        engine.grad(module.f, mode="source")(1.0)


def test_a_result_that_hides_its_numbers():
    with pytest.raises(engine.SourceModeError, match="into the function that the function returns"):
        engine.jacobian(lambda x: (x, lambda: x), mode="source")(X)


def test_second_derivatives():
    with pytest.raises(engine.SourceModeError, match="first derivatives only"):
        engine.hessian(np.sin, mode="source")
    with pytest.raises(engine.SourceModeError, match="first derivatives only"):
        engine.grad(engine.grad(np.sin, mode="source"))(1.0)


def test_a_function_without_a_rule_is_refused_as_in_reverse_mode():
    with refused(engine.NoRuleError, "has no derivative rule"):
        engine.grad(lambda x: np.sum(np.packbits(x)), mode="source")(X)  # here
