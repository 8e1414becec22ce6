"""Patching, `compiled` mode and `source` mode agree on what a function can reach.

Each route hides a value somewhere, and gives a function that fetches it from there.
"""

import functools
import sys
import types

import numpy as np
import pytest

import adcheck_engine as engine

from .support import X, cases

ROUTES = []
route = cases(ROUTES)


def defined(source, **namespace):
    """A function of a module of its own, so that it can reach nothing but what it is given."""
    exec(source, namespace := {"__name__": "a_users_module", **namespace})
    return namespace["f"]


@route
def closure(value, monkeypatch):
    return lambda: value


@route
def global_variable(value, monkeypatch):
    return defined("def f(): return hidden", hidden=value)


@route
def default(value, monkeypatch):
    return lambda hidden=value: hidden


@route
def keyword_only_default(value, monkeypatch):
    return lambda *, hidden=value: hidden


@route
def function_attribute(value, monkeypatch):
    f = defined("def f(): return f.hidden")
    f.hidden = value
    return f


@route
def wrapped_function(value, monkeypatch):
    f = defined("def f(): return f.__wrapped__()")
    f.__wrapped__ = lambda: value
    return f


@route
def partial_keyword(value, monkeypatch):
    return functools.partial(lambda hidden: hidden, hidden=value)


@route
def bound_method(value, monkeypatch):
    return types.MethodType(lambda self: self.hidden, types.SimpleNamespace(hidden=value))


@route
def static_method(value, monkeypatch):
    class Holder:
        fetch = staticmethod(lambda: value)

    return lambda: Holder.fetch()


@route
def relative_import(value, monkeypatch):
    module = types.ModuleType("a_users_package.part")
    module.hidden = value
    monkeypatch.setitem(sys.modules, "a_users_package", types.ModuleType("a_users_package"))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return defined("def f():\n from .part import hidden\n return hidden", __package__="a_users_package")


each_route = pytest.mark.parametrize("hide", ROUTES)


@each_route
def test_a_helper_is_patched(hide, monkeypatch):
    fetch = hide(defined("from math import sin\ndef f(x): return sin(x)"), monkeypatch)
    assert engine.grad(lambda x: fetch()(x))(1.0) == pytest.approx(np.cos(1.0))


@each_route
def test_a_large_input_that_the_function_overwrites_by_another_name_is_copied(hide, monkeypatch):
    point = np.full(200_000, 3.0)
    fetch = hide(point, monkeypatch)

    def f(x):
        total = np.sum(x * x)
        fetch().fill(0)
        return total

    assert np.all(engine.grad(f)(point) == 6)


@each_route
def test_a_compiled_gradient_replays_until_the_value_changes(hide, monkeypatch, traces):
    scale = [2.0]
    fetch = hide(scale, monkeypatch)
    compiled = engine.grad(lambda x: fetch()[0] * x[0], mode="compiled")
    assert [compiled(X)[0], compiled(X)[0], len(traces)] == [2, 2, 1]
    scale[0] = 3.0
    assert compiled(X)[0] == 3


@each_route
def test_source_mode_refuses_to_hand_a_differentiated_value_to_code_without_source(hide, monkeypatch):
    box = []
    fetch = hide(box, monkeypatch)
    untransformable = defined("def f(fetch): return 2 * fetch()[0]")

    def f(x):
        box.append(x)
        return untransformable(fetch)

    with pytest.raises(engine.SourceModeError, match="has no source"):
        engine.grad(f, mode="source")(1.0)


def test_what_only_a_rule_can_reach_is_not_exposed_to_code_that_runs_the_body():
    box, double = [], engine.primitive(lambda x: 2 * x)
    engine.frule(double)(lambda tangents, x: (2 * x, box[0]))
    untransformable = defined("def f(double): return double(3.0)")

    def f(x):
        box.append(x)
        return x * untransformable(double)

    assert engine.grad(f, mode="source")(1.0) == 6
