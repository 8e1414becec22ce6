"""What an audit finds: wrong values, changed cotangents and broken promises."""

import linecache
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from adcheck_engine import (
    grad,
    inbounds,
    primitive,
    rrule,
    stop_gradient,
)
from adcheck_engine.extend import Audit, FaultKind, auditing

from .support import MODES, X, assert_differentiates, each_mode
from .wrong_rules import audited, with_pullback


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


def test_an_outer_promise_holds_again_after_an_inner_one():
    def f(x):
        with inbounds(unique=True):
            with inbounds():
                inner = x[[0, 0]]
            return inner.sum() + x[[1, 1]].sum()

    (fault,) = audited(grad(f), X).faults
    assert "entry [1]" in fault.message


def test_a_promise_ends_with_its_own_call_while_another_thread_is_in_the_same_function():
    inside, may_leave = threading.Event(), threading.Event()

    @inbounds()
    def promised(work):
        work()

    def start_the_other():
        other.start()
        assert inside.wait(30)

    other = threading.Thread(target=promised, args=[lambda: (inside.set(), may_leave.wait(30))])
    with inbounds(unique=True):
        promised(start_the_other)
        audit = audited(grad(lambda x: x[[1, 1]].sum()), X)
    may_leave.set()
    other.join()
    assert [fault.kind for fault in audit.faults] == [FaultKind.BROKEN_PROMISE]


def test_under_an_audit_a_broken_promise_does_not_also_spoil_the_gradient():
    with auditing(Audit()), inbounds(unique=True):
        assert grad(lambda x: x[[1, 1]].sum())(X)[1] == 2


def test_a_random_primitive_is_not_said_to_return_the_wrong_value():
    generator = np.random.default_rng(0)
    noisy = with_pullback(lambda g: (g,), body=lambda x: x + generator.normal())
    audit = audited(grad(noisy), 1.0)
    assert (len(audit.rules), audit.faults) == (1, [])


@pytest.mark.parametrize("mode", [*MODES, "source"])
def test_an_audit_notes_a_stopped_gradient_only_where_there_was_one(mode):
    assert audited(grad(lambda x: x @ stop_gradient(x), mode=mode), X).stopped_gradient
    assert not audited(grad(lambda x: x @ stop_gradient(X), mode=mode), X.copy()).stopped_gradient
