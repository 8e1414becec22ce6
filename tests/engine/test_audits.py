"""What an audit finds: wrong values, changed cotangents and broken promises."""

import linecache

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from adcheck_engine import (
    grad,
    inbounds,
    primitive,
    rrule,
)
from adcheck_engine.extend import FaultKind

from .support import X, assert_differentiates, each_mode
from .wrong_rules import audited


def test_an_audit_checks_the_value_and_the_cotangent():
    def overwrites(g):
        g *= 2
        return (g,)

    double = primitive(lambda x: 2 * x)
    rrule(double)(lambda x: (3 * x, overwrites))
    audit = audited(grad(lambda x: double(x).sum()), X)
    assert len(audit.rules) == 1
    assert [fault.kind for fault in audit.faults] == [FaultKind.WRONG_VALUE, FaultKind.CHANGED_COTANGENT]
    assert "returns the wrong value" in audit.faults[0].message
    assert "changes the cotangent" in audit.faults[1].message


class TestInbounds:
    def test_early_returns_and_dead_code(self):
        @inbounds()
        def decorated(x):
            for i in range(4):
                try:
                    if x[i] > 1:
                        return x[i] ** 2
                finally:
                    x = x * 2
            return x[0]

        def f(x):
            with inbounds(unique=True):
                return decorated(x) * np.sum(x[[0, 2]] ** 2)
            return 0.0

        assert_differentiates(f)

    def test_the_promise_ends_with_its_block(self):
        def first(x):
            with inbounds(unique=True):
                return x[[0]].sum()

        assert_array_equal(grad(lambda x: first(x) + x[[1, 1]].sum())(X), [1, 2, 0, 0])

    @each_mode
    def test_an_audit_finds_a_repeated_index(self, mode):
        @inbounds(unique=True)
        def f(x):
            return x[[1, 1]].sum()  # here

        (fault,) = audited(grad(f, mode=mode), X).faults
        assert fault.kind is FaultKind.BROKEN_PROMISE
        assert "entry [1] is indexed 2 times" in fault.message
        assert "# here" in linecache.getline(fault.stack[-1].file, fault.stack[-1].line)

    def test_the_decorator_needs_its_parentheses(self):
        with pytest.raises(TypeError, match="parentheses"):
            inbounds(np.sum)
