import math
from dataclasses import dataclass

import numpy as np
import pytest

import adcheck
from adcheck_engine.extend import registry

X = np.array([0.4, -1.3, 0.9])
MODES = ["reverse", "forward", "compiled"]


@pytest.fixture(autouse=True)
def own_rules():
    before = list(registry.registered)
    yield
    registry.install(before)


def with_rule(pullback, value=np.sin):
    sine = adcheck.primitive(lambda x: np.sin(x))
    adcheck.rrule(sine)(lambda x: (value(x), lambda dy: pullback(x, dy)))
    return sine


def statuses(result):
    return {check.backend: check.status for check in result.checks}


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(
    ("f", "args"),
    [
        (lambda x: np.sum(x[x > 0] ** 3), (X,)),
        (lambda x, s: {"a": np.sin(s * x), "b": (s**3, 7, "text")}, (X, 2.0)),
        (lambda p: p["w"] @ np.tanh(p["rows"][0] * p["rows"][1]), ({"w": X, "rows": [X, 0.5], "n": 3},)),
        (lambda z: np.sum(abs(z) ** 3), (X + 1j,)),
        (lambda x: np.sum(np.exp(x) * x), (X.astype(np.float32),)),
        (lambda x: math.exp(x) * x, (0.3,)),
        (lambda x: np.sum(np.sin(x[1:] * x[:-1])), (np.linspace(0.1, 2, 300),)),
    ],
)
def test_plain_code_passes_in_every_mode(f, args, order):
    result = adcheck.check(f, *args, backends=MODES, order=order)
    assert [check.status for check in result.checks] == ["pass"] * 3 * order, result.message


def test_a_wrong_rule_fails_in_its_own_mode_only():
    result = adcheck.check(with_rule(lambda x, dy: (-dy * np.cos(x),)), X, backends=MODES)
    assert statuses(result) == {"reverse": "fail", "forward": "pass", "compiled": "fail"}
    assert "wrong sign" in result.message


@pytest.mark.parametrize("n", [3, 500])
def test_a_wrong_forward_rule_is_located(n):
    sine = adcheck.primitive(lambda x: np.sin(x))
    adcheck.frule(sine)(lambda d, x: (np.sin(x), d[0] * np.cos(x) * np.where(np.arange(n) == 2, 1.01, 1)))
    result = adcheck.check(lambda x: np.sum(sine(x)), np.linspace(0, 1, n))
    assert statuses(result) == {"reverse": "pass", "forward": "fail"}
    assert [each.index for each in result.mismatches] == [(2,)]


def test_a_rule_right_to_first_order_only():
    sine = with_rule(lambda x, dy: (dy * np.cos(adcheck.stop_gradient(x)),))
    result = adcheck.check(lambda x: np.sum(sine(x)), X, backends="reverse", order=2)
    assert [(check.derivative, check.status) for check in result.checks] == [
        ("gradient", "pass"),
        ("hessian", "fail"),
    ]
    assert all(each.index == each.output_index for each in result.mismatches)


def scaling_in_place(x, dy):
    dy *= np.cos(x)
    return (dy,)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ((lambda x, dy: (dy * np.cos(x),), lambda x: np.sin(x) + 0.5), "wrong value"),
        ((lambda x, dy: dy * np.cos(x),), "one cotangent per argument"),
        ((lambda x, dy: (dy * np.cos(x), dy),), "one cotangent per argument"),
        ((lambda x, dy: (np.sum(dy * np.cos(x)),),), "must have shape (3,)"),
        ((scaling_in_place,), "changes the cotangent"),
        ((lambda x, dy: (adcheck.ZeroTangent(),),), "zero, though the function moves"),
    ],
)
def test_a_rule_that_breaks_its_contract_fails(rule, words):
    result = adcheck.check(with_rule(*rule), X, backends="reverse")
    assert result.status == "fail"
    assert words in result.message


def test_a_value_that_changes_under_tracing_fails():
    result = adcheck.check(lambda x: np.sum(x) + hasattr(x.sum, "__func__"), X)
    assert result.status == "fail"
    assert result.mismatches[0].derivative == "value"


def test_an_error_in_a_pullback_shows_the_forward_call():
    sine = with_rule(lambda x, dy: (dy[99],))

    def caller(x):
        return np.sum(sine(x))

    failure = adcheck.check(caller, X).checks[0].failure
    assert failure.kinds[0] == "IndexError"
    assert [frame.source for frame in failure.forward_frames] == ["return np.sum(sine(x))"]


@pytest.mark.parametrize(("index", "words"), [([0, 2, 2], "indexed 2 times"), ([0, 5], "out of bounds")])
def test_a_broken_inbounds_promise_fails_at_its_line(index, words):
    def f(x):
        with adcheck.inbounds(unique=True):
            return np.sum(x[index] ** 2)

    result = adcheck.check(f, X)
    assert result.status == "fail" and words in result.message
    assert result.checks[0].failure.frames[-1].source == "return np.sum(x[index] ** 2)"


@dataclass
class Scale:
    factor: float

    @adcheck.primitive
    def __call__(self, x):
        return self.factor * x


def test_a_callable_structure_has_its_fields_checked_unless_stopped():
    adcheck.rrule(Scale.__call__)(
        lambda self, x: (self(x), lambda dy: (adcheck.NoTangent(), self.factor * dy))
    )
    assert {each.input for each in adcheck.check(Scale(3.0), X).mismatches} == {"self.factor"}
    assert adcheck.check(adcheck.stop_gradient(Scale(3.0)), X).status == "pass"
    assert adcheck.check(Scale(3.0), X, derivative=lambda x: 3.0).status == "pass"


def test_a_reference_stands_in_for_a_gradient_that_differs_on_purpose():
    def rounded(x):
        return np.sum((x + adcheck.stop_gradient(np.round(x) - x)) * X)

    unaided = adcheck.check(rounded, X)
    assert unaided.status == "fail" and "give a `reference`" in unaided.checks[0].notes[0]
    assert adcheck.check(rounded, X, reference=lambda x: x @ X).status == "pass"
    assert adcheck.check(rounded, X, reference="none", expect={"gradient": {"x": X}}).status == "pass"
    assert adcheck.check(rounded, X, reference="none", expect={"gradient": {"x": -X}}).status == "fail"


def test_a_mode_without_a_rule_is_not_checked_unless_asked_for():
    opaque = adcheck.primitive(lambda x: np.frombuffer(np.sin(x).tobytes()))
    adcheck.rrule(opaque)(lambda x: (opaque(x), lambda dy: (dy * np.cos(x),)))
    result = adcheck.check(opaque, X)
    assert (result.status, [each.backend for each in result.not_checked]) == ("pass", ["forward"])
    assert adcheck.check(opaque, X, backends="forward").status == "error"


@pytest.mark.parametrize(
    ("expect", "status"),
    [
        ({"value": X @ X, "gradient": {"x": 2 * X}}, "pass"),
        ({"gradient": list(2 * X)}, "pass"),
        ({"value": 1.0001 * X @ X}, "fail"),
        ({"value": [X @ X] * 2}, "fail"),
        ({"gradient": {"x": 2.001 * X}}, "fail"),
        ({"gradient": {"y": 2 * X}}, "error"),
        ({"raises": ValueError}, "fail"),
        ({"rules": ["sine"]}, "fail"),
    ],
)
def test_expectations_come_on_top(expect, status):
    assert adcheck.check(lambda x: x @ x, X, expect=expect).status == status


def test_an_expected_rule_must_run():
    adcheck.rrule(Scale.__call__)(
        lambda self, x: (self(x), lambda dy: (adcheck.NoTangent(), self.factor * dy))
    )
    expect = {"rules": ["Scale.__call__"]}
    assert adcheck.check(lambda x: Scale(2.0)(x), X, expect=expect).status == "pass"
    assert adcheck.check(lambda x: 2.0 * x, X, expect=expect).status == "fail"


def test_an_expected_rule_must_run_in_some_checked_mode():
    adcheck.frule(Scale.__call__)(lambda d, self, x: (self(x), self.factor * d[1]))
    expect = {"rules": ["Scale.__call__"]}
    assert adcheck.check(lambda x: Scale(2.0)(x), X, expect=expect).status == "pass"
    assert adcheck.check(lambda x: Scale(2.0)(x), X, expect=expect, backends="reverse").status == "fail"


@pytest.mark.parametrize("args", [(), (3,), (np.arange(3),), ([1, 2], True)])
def test_a_call_with_nothing_to_differentiate_is_refused(args):
    with pytest.raises(ValueError, match="nothing to differentiate"):
        adcheck.check(np.sum, *args)


@pytest.mark.parametrize(
    "keywords",
    [
        {"gradient": X},
        {"order": 3},
        {"backends": "backward"},
        {"expect": {"grad": X}},
        {"tolerance": 1e-3},
        {"tolerance": {"rtol": -1}},
        {"reference": "none"},
        {"bounds": {"y": (0, 1)}},
        {"structure": "banded"},
    ],
)
def test_a_bad_keyword_is_refused(keywords):
    with pytest.raises((TypeError, ValueError), match=next(iter(keywords)).rstrip("s")):
        adcheck.check(lambda x: x @ x, X, **keywords)


def test_assert_gradients_raises_with_the_diff():
    assert adcheck.assert_gradients(np.sin, X).status == "pass"
    with pytest.raises(AssertionError, match=r"x\[1\]\s+-1.3\s+-2.6"):
        adcheck.assert_gradients(lambda x: x @ x, X, gradient=lambda x: x)
    with pytest.raises(AssertionError, match="jumps"):
        adcheck.assert_gradients(np.floor, 1.0)
