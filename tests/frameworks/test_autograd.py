import numpy as np
import pytest

import adcheck

autograd = pytest.importorskip("autograd")
extend = pytest.importorskip("autograd.extend")
anp = pytest.importorskip("autograd.numpy")

X = np.array([0.3, -1.2, 2.0])


def with_vjp(function, backward):
    custom = extend.primitive(function)
    extend.defvjp(custom, lambda result, x: lambda cotangent: backward(x, cotangent))
    return custom


def check(function, *args, **keywords):
    return adcheck.check(function, *args, backends="autograd", **keywords)


def test_a_primitive_with_a_vjp_only():
    result = check(with_vjp(np.sin, lambda x, g: g * anp.cos(x)), X, order=2)
    assert (result.status, [each.backend for each in result.not_checked]) == ("pass", ["autograd jvp"])


def test_a_wrong_entry():
    result = check(with_vjp(np.sin, lambda x, g: g * anp.cos(x) * np.array([1, 1.01, 1])), X)
    assert {each.index for each in result.mismatches} == {(1,)}


def test_a_wrong_shape_is_not_broadcast_away():
    result = check(with_vjp(np.sum, lambda x, g: g), X)
    assert (result.status, "shape" in result.message) == ("fail", True)


def test_a_primitive_without_any_rule_is_an_error():
    assert check(extend.primitive(np.sin), X).status == "error"


def test_its_own_containers_as_outputs():
    result = check(lambda x: autograd.builtins.dict(a=anp.sin(x), b=autograd.builtins.tuple((x, 2.0))), X)
    assert (result.status, result.checks[0].outputs) == ("pass", 7)


def test_a_complex_gradient_for_a_real_input():
    result = check(with_vjp(np.sin, lambda x, g: g * anp.exp(1j * x)), X)
    assert result.status == "fail" and "take its real part" in result.message
