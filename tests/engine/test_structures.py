import collections
import functools
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from adcheck_engine import InvalidTangentError, NoTangent, Tangent, grad, hessian, jacobian, jvp, vjp

from .support import MODES, X

each_mode = pytest.mark.parametrize("mode", MODES)


@dataclass
class Plain:
    weights: np.ndarray
    bias: float
    power: int


@dataclass(frozen=True, slots=True)
class FrozenWithSlots:
    weights: np.ndarray
    bias: float
    power: int


class Named(NamedTuple):
    weights: np.ndarray
    bias: float
    power: int


class Validating:
    def __init__(self, weights, bias, power):
        assert type(bias) is float
        self.weights, self.bias, self.power = weights, bias, power


class Slotted:
    __slots__ = ("bias", "power", "unset", "weights")

    def __init__(self, weights, bias, power):
        self.weights, self.bias, self.power = weights, bias, power


KINDS = [Plain, FrozenWithSlots, Named, Validating, Slotted, SimpleNamespace]


def loss(model):
    return np.sum(model.weights**model.power) * model.bias


@each_mode
@pytest.mark.parametrize("kind", KINDS)
def test_an_object_has_a_tangent_of_its_class(kind, mode):
    gradient = grad(loss, mode=mode)
    for bias, power in ((3.0, 2), (5.0, 2), (5.0, 3)):
        model = kind(weights=X, bias=bias, power=power)
        tangent = gradient(model)
        assert tangent.primal_type is kind
        assert_allclose(tangent.weights, bias * power * X ** (power - 1))
        assert_allclose(tangent.bias, np.sum(X**power))
        assert tangent.power == NoTangent()
        assert model.weights is X


@each_mode
def test_containers_have_tangents_of_their_own_type(mode):
    parameters = {"layers": [(X, 2.0), Named(X, 1.0, 2)], 3: 4.0, "name": "net", "unused": np.ones(2)}
    tangent = grad(lambda p: p["layers"][0][1] * p[3] + loss(p["layers"][1]), mode=mode)(parameters)
    assert list(tangent) == list(parameters)
    assert (type(tangent["layers"]), type(tangent["layers"][0])) == (list, tuple)
    assert (tangent["layers"][0][1], tangent[3], tangent["name"]) == (4, 2, NoTangent())
    assert_allclose(tangent["layers"][1].weights, 2 * X)
    assert_array_equal(tangent["unused"], np.zeros(2))


@each_mode
@pytest.mark.parametrize("make", [collections.OrderedDict, functools.partial(collections.defaultdict, list)])
def test_kinds_of_dict(make, mode):
    def f(table):
        assert isinstance(table, type(make()))
        return table["a"] * table["b"]

    assert grad(f, mode=mode)(make({"a": 2.0, "b": 3.0})) == {"a": 3, "b": 2}


@each_mode
def test_an_array_in_two_places_gets_a_gradient_for_each(mode):
    assert_allclose(grad(lambda pair: pair[0] @ pair[1] ** 2, mode=mode)([X, X]), [X**2, 2 * X**2])


@each_mode
def test_a_function_that_adds_to_its_argument(mode):
    def f(state):
        state["history"].append(1.0)
        return state["a"] * state["b"]

    assert grad(f, mode=mode)({"history": [], "a": 2.0, "b": 3.0}) == {"history": [], "a": 3, "b": 2}


class Tree:
    def __init__(self, weight):
        self.by_method = self.scaled
        self.by_closure = lambda x: self.weight * x
        self.by_partial = functools.partial(self.scaled, 10.0)
        self.weight = weight
        self.child = SimpleNamespace(parent=self)

    def scaled(self, x):
        return self.weight * x


@each_mode
def test_references_back_into_a_structure_carry_the_derivative(mode):
    def f(tree):
        return tree.child.parent.weight + tree.by_partial() + tree.by_method(100.0) + tree.by_closure(1000.0)

    gradient = grad(f, mode=mode)
    assert [gradient(Tree(weight)).weight for weight in (2.0, 3.0)] == [1111, 1111]


@each_mode
@pytest.mark.parametrize("order", [1, -1])
def test_a_method_of_a_sibling_carries_the_derivative(order, mode):
    tree = Tree(2.0)
    parts = dict([("apply", tree.scaled), ("tree", tree)][::order])
    assert grad(lambda parts: parts["apply"](5.0), mode=mode)(parts)["tree"].weight == 5


@each_mode
def test_a_list_that_holds_itself(mode):
    loop = [3.0]
    loop.append(loop)
    assert grad(lambda items: items[0] * items[1][1][0], mode=mode)(loop) == [6, NoTangent()]


@dataclass
class Solution:
    u: list
    t: np.ndarray
    steps: int = field(default=2)


def solve(x):
    return Solution([x * 2, x**2], np.array([0.0, 1.0]))


def test_structured_results():
    value, pullback = vjp(solve, X)
    assert type(value.u[0]) is type(value.t) is np.ndarray
    assert_allclose(pullback(Tangent(Solution, u=[np.ones(4), np.ones(4)]))[0], 2 + 2 * X)
    tangent = jvp(solve, (X,), (np.ones(4),))[1]
    assert tangent == Tangent(Solution, u=[np.full(4, 2), 2 * X], t=np.zeros(2), steps=NoTangent())


@each_mode
def test_jacobians_and_hessians_of_structures(mode):
    assert_allclose(jacobian(solve, mode=mode)(X).u[1], np.diag(2 * X))
    second = hessian(loss, mode=mode)(Plain(X, 3.0, 2))
    assert_allclose(second.weights.weights, 6 * np.eye(4))
    assert_allclose([second.weights.bias, second.bias.weights], [2 * X] * 2)


def test_a_tangent_may_leave_fields_out():
    assert_allclose(jvp(loss, (Plain(X, 3.0, 2),), (Tangent(Plain, bias=1.0),))[1], X @ X)


@pytest.mark.parametrize(
    ("tangent", "message"),
    [
        (Tangent(Named, bias=1.0), r"must be Tangent\(Plain, ...\), but is a tangent of Named"),
        (Tangent(Plain, bais=1.0), "has 'bais', but the Plain has only"),
        (Tangent(Plain, weights=1.0), r"at .weights has shape \(\), but must have shape \(4,\)"),
        (Tangent(Plain, bias=None), "For a zero, give adcheck.ZeroTangent"),
    ],
)
def test_a_tangent_must_fit_its_structure(tangent, message):
    with pytest.raises(InvalidTangentError, match=message):
        jvp(loss, (Plain(X, 3.0, 2),), (tangent,))
