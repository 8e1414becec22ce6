"""The hooks through which a tool follows a trace, and the data that it may decide on."""

import pickle

import numpy as np
import pytest

import adcheck_engine as engine
from adcheck_engine import extend

from .support import SWEEPS, X


class Log(extend.Observer):
    def __init__(self):
        self.events, self.lines = [], []

    def recorded(self, index, node):
        self.events.append((index, node.rule.name, node.parents))
        self.lines.append(extend.user_stack()[0].line)

    def entered(self, function):
        self.events.append(("entered", function))

    def left(self, function):
        self.events.append(("left", function))

    def decided(self, function, args, moving):
        self.events.append(("decided", function, list(moving)))

    def stopped(self):
        self.events.append("stopped")


@pytest.mark.parametrize("mode", SWEEPS)
def test_an_observer_hears_each_step_in_order(mode):
    def f(x):
        y = x * 2 if x[0] > 0 else x
        return np.dot(y, engine.stop_gradient(x))

    log = Log()
    extend.Trace(f, (X,), mode, observer=log)
    assert log.events[1:] == [
        (1, "indexing", (0, None, None)),
        ("decided", np.greater, [True, False]),
        (2, "mul", (0, None)),
        "stopped",
        ("entered", np.dot),
        (3, "np.dot", (2, None)),
        ("left", np.dot),
    ]
    assert [line - f.__code__.co_firstlineno for line in log.lines[1:]] == [1, 1, 2]


def test_an_observer_hears_of_no_decision_on_constants_and_of_nothing_after_its_trace():
    def f(x):
        if np.zeros(1)[0] < 1:
            raise KeyError

    log = Log()
    with pytest.raises(KeyError):
        extend.Trace(f, (X,), "reverse", observer=log)
    engine.grad(lambda x: np.sum(x * (x > engine.stop_gradient(x))))(X)
    assert [event[0] for event in log.events] == [0]


def test_an_observer_is_not_given_the_nodes_of_an_inner_trace():
    log = Log()
    trace = extend.Trace(engine.grad(lambda x: np.sum(np.sin(x))), (X,), "reverse", observer=log)
    assert [event[0] for event in log.events if type(event[0]) is int] == list(trace.tape.nodes)


def with_pullback(pullback):
    @engine.primitive
    def double(x):
        return 2 * x

    @engine.rrule(double)
    def rule(x):
        return 2 * x, pullback

    return lambda x: np.sum(double(x)), rule


@pytest.mark.parametrize(
    ("shape", "hint"),
    [((3, 2), extend.ShapeHint.TRANSPOSED), ((4, 2, 3), extend.ShapeHint.MISSING_SUM), ((5,), None)],
)
def test_a_wrong_shape_carries_its_likely_cause(shape, hint):
    f, _ = with_pullback(lambda dy: (np.ones(shape),))
    with pytest.raises(engine.InvalidTangentError) as caught:
        engine.grad(f)(np.ones((2, 3)))
    assert caught.value.hint is hint
    assert str(caught.value).endswith(f"(2, 3); {hint.value}" if hint else "(2, 3)")


@pytest.mark.parametrize(("pullback", "in_sweep"), [(lambda dy: {}["key"], True), (None, False)])
def test_an_error_knows_the_rule_that_it_came_from_and_still_pickles(pullback, in_sweep):
    f, rule = with_pullback(pullback)
    with pytest.raises((KeyError, engine.InvalidTangentError)) as caught:
        engine.grad(f)(X)
    origin = extend.rule_origin(caught.value)
    assert (origin.name, origin.decorator, origin.rule) == ("double", "rrule", rule)
    assert origin.stack[-1].line == f.__code__.co_firstlineno
    assert [type(note) for note in getattr(caught.value, "__notes__", [])] == [extend.CallNote] * in_sweep
    assert pickle.loads(pickle.dumps(caught.value)).args == caught.value.args


def test_an_error_of_the_function_itself_has_no_rule_origin():
    f, _ = with_pullback(lambda dy: (2 * dy,))
    with pytest.raises(KeyError) as caught:
        engine.grad(lambda x: f(x) + {}["key"])(X)
    assert extend.rule_origin(caught.value) is None


def test_an_error_belongs_to_the_innermost_rule():
    inner, inner_rule = with_pullback(lambda dy: {}["key"])
    outer, _ = with_pullback(lambda dy: (engine.grad(inner)(dy),))
    with pytest.raises(KeyError) as caught:
        engine.grad(outer)(X)
    assert extend.rule_origin(caught.value).rule is inner_rule


def test_a_refusal_that_a_rule_turns_into_another_error_still_belongs_to_that_rule():
    hidden, identity = [], engine.primitive(lambda x: x)

    @engine.rrule(identity)
    def rule(x):
        try:
            return x * hidden[0], None
        except Exception:
            raise KeyError from None

    with pytest.raises(engine.HiddenValueError) as caught:
        engine.grad(lambda x: hidden.append(x) or identity(x))(1.0)
    assert extend.rule_origin(caught.value).rule is rule
