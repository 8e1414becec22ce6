"""Rules, audits and promises in source mode."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adcheck_engine as engine
from adcheck_engine.core.context import Audit, auditing

from ..engine.support import X, refused
from .support import Scale, gradient


def test_a_rule_runs_and_is_audited():
    @engine.rrule(Scale.__call__)
    def rule(self, x):
        def pullback(dy):
            dy *= 10
            return engine.Tangent(Scale, factor=np.sum(dy * x)), engine.ZeroTangent()

        return self(x) + 1, pullback

    with auditing(audit := Audit()):
        assert_allclose(gradient(lambda x: np.sum(Scale(x[0])(x)), X), [10 * X.sum(), 0, 0, 0])
    assert audit.rules == ["Scale.__call__"]
    value, cotangent = (fault.message for fault in audit.faults)
    assert "returns the wrong value" in value and "changes the cotangent" in cotangent


def test_a_rule_that_returns_its_argument_or_a_literal():
    halved, one = engine.primitive(lambda y: y), engine.primitive(lambda y: 1.0)
    engine.rrule(halved)(lambda y: (y, lambda dy: (dy / 2,)))
    engine.rrule(one)(lambda y: (1.0, lambda dy: (dy * 100,)))
    assert gradient(lambda y: halved(y) + y + one(y) + one(2.0), 3.0) == 101.5


def test_a_value_hidden_from_a_rule():
    apply = engine.primitive(lambda function, y: function(y))
    engine.rrule(apply)(lambda function, y: (function(y), lambda dy: (engine.NoTangent(), dy)))
    with refused(engine.HiddenValueError, "not among its arguments"):
        gradient(lambda x: apply(lambda y: y * x[0], x[1]), X)  # here


def test_a_missing_derivative_matters_only_where_it_is_used():
    pair = engine.primitive(lambda x: x[0] * 2)
    engine.rrule(pair)(lambda x: (pair(x), lambda dy: ([2 * dy, engine.not_implemented("not yet")],)))
    assert gradient(lambda y: pair(np.array([y, 1.0])), 3.0) == 2
    with pytest.raises(engine.MissingDerivativeError, match="not yet"):
        gradient(lambda y: pair(np.array([1.0, y])), 3.0)


def test_a_broken_promise_is_found_at_its_line():
    @engine.inbounds(unique=True)
    def f(x):
        return np.sum(x[[0, 0]])

    with auditing(audit := Audit()):
        assert_array_equal(gradient(f, X), [2, 0, 0, 0])
    assert audit.faults[0].stack[-1].line == f.__wrapped__.__code__.co_firstlineno + 2
