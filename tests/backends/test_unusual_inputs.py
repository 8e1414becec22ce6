"""An input reaches the function as it was given, or is refused. Nothing is left out in silence."""

import array
import collections
import dataclasses

import numpy as np
import pytest

import adcheck
from adcheck.backends import registry

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")

X = np.array([1.0, 2.0, 3.0])
MASKED = np.ma.array(X, mask=[0, 1, 0])


class Quantity(np.ndarray):
    def __array_finalize__(self, source):
        self.unit = getattr(source, "unit", None)


def quantity(values, unit):
    result = np.array(values).view(Quantity)
    result.unit = unit
    return result


class WrappedQuantity:
    __array_ufunc__ = None

    def __init__(self, magnitude):
        self.magnitude, self.units = magnitude, {"metre": 1.0}


class Degrees(float):
    def __new__(cls, value, turn):
        self = super().__new__(cls, value)
        self.turn = turn
        return self


def statuses(function, x, right, wrong, key="gradient"):
    return [adcheck.check(function, x, **{key: claim}).status for claim in (right, wrong)]


def test_a_masked_array_keeps_its_mask():
    assert statuses(np.mean, MASKED, lambda x: [0.5, 0, 0.5], lambda x: np.full(3, 1 / 3)) == ["pass", "fail"]
    assert MASKED.mask.tolist() == [False, True, False]


def test_a_masked_claim_is_zero_whatever_lies_under_the_mask():
    right, wrong = (lambda x: 2 * x), (lambda x: 2 * x.data)
    assert statuses(lambda x: x.data[::2] @ x.data[::2] + 0 * x.data[1], MASKED, right, right)[0] == "pass"
    assert statuses(lambda x: x.data @ x.data, MASKED, wrong, right) == ["pass", "fail"]


def test_a_masked_output_is_left_out_and_named():
    def f(x):
        return np.ma.array(np.sin(x) + [0, 1, 0] * x, mask=[0, 1, 0])

    assert statuses(f, X, np.cos, np.sin, "derivative") == ["pass", "fail"]
    assert "left out 1 of the outputs, which are masked" in str(adcheck.check(f, X, derivative=np.cos))


def test_a_step_that_masks_an_output_has_left_the_domain():
    x = np.array([0.0, 1.0])
    edge = lambda x: np.ma.array(np.where(x < 0, 99.0, 2 * x), mask=x < 0)  # noqa: E731
    assert statuses(edge, x, lambda x: 2.0, lambda x: -2.0, "derivative") == ["pass", "fail"]


def test_a_matrix_multiplies_as_one():
    def right(a):
        return np.add.outer(a.A.sum(axis=0), a.A.sum(axis=1)).T

    a = np.matrix([[1.0, 2.0], [3.0, 5.0]])
    assert statuses(lambda a: (a * a).sum(), a, lambda a: right(a).T, lambda a: 2 * a) == ["pass", "fail"]


def test_a_unit_reaches_the_function():
    def in_metres(x):
        return np.asarray(x) * {"km": 1000}[x.unit]

    x = quantity(X, "km")
    assert statuses(in_metres, x, lambda x: 1000.0, lambda x: 1.0, "derivative") == ["pass", "fail"]


def test_a_value_whose_unit_changes_is_not_read_by_its_number():
    def f(x):
        return quantity(x, "m" if x[0] == 1 else "km")

    assert adcheck.check(f, X, derivative=np.ones_like).status in ("error", "inconclusive")


def test_attributes_that_a_subclass_does_not_hand_on_are_kept():
    x = X.view(type("Tagged", (np.ndarray,), {}))
    x.scale = 3.0
    keywords = {"derivative": lambda x, w: x.scale * w.scale, "constants": {"w": x}}
    assert adcheck.check(lambda x, w: x.scale * w.scale * x, x, **keywords).status == "pass"


def test_a_float_subclass_keeps_its_class_and_fields():
    right, wrong = (lambda x: 1 / 360), (lambda x: 1.0)
    assert statuses(lambda x: x / x.turn, Degrees(30, 360), right, wrong) == ["pass", "fail"]
    assert (
        adcheck.check(lambda x: x[0] / x[0].turn, [Degrees(30, 4)], gradient=lambda x: [0.25]).status
        == "pass"
    )


@pytest.mark.parametrize(
    ("function", "x", "keywords", "words"),
    [
        (np.sin, X, {"derivative": lambda x: quantity(np.cos(x), "km")}, "in units of km"),
        (np.sin, X, {"jacobian": lambda x: quantity(np.diag(np.cos(x)), "km")}, "in units of km"),
        (np.sin, X, {"expect": {"value": quantity(np.sin(X), "km")}}, "in units of km"),
        (WrappedQuantity, X, {"derivative": np.ones_like}, "the value is a WrappedQuantity with units"),
        (lambda q: q.magnitude, WrappedQuantity(X), {}, "q is a WrappedQuantity with units"),
    ],
)
def test_units_that_could_be_misread_are_refused(function, x, keywords, words):
    result = adcheck.check(function, x, **keywords)
    assert result.status == "error" and words in result.message


@pytest.mark.parametrize("backend", ["reverse", "forward", "compiled", "source", "torch", "jax", "autograd"])
@pytest.mark.parametrize("x", [MASKED, quantity(X, "km"), Degrees(30, 360)], ids=lambda x: type(x).__name__)
def test_a_backend_that_traces_refuses_a_subclass(backend, x):
    for package in registry.get(backend).packages:
        pytest.importorskip(package)
    (check,) = adcheck.check(lambda p: p["x"] * 2, {"x": x}, backends=backend).checks
    assert (check.status, check.reason) == ("error", "invalid problem")
    assert f"p.x is a {type(x).__name__}" in check.message


@pytest.mark.parametrize("backend", ["reverse", "torch", "jax", "autograd"])
def test_a_masked_constant_keeps_its_mask(backend):
    for package in registry.get(backend).packages:
        pytest.importorskip(package)
    result = adcheck.check(
        lambda x, w: x * float(w.sum()), 1.0, constants={"w": MASKED}, backends=backend, expect={"value": 4.0}
    )
    assert result.status == "pass", result


def test_a_memory_map_is_a_plain_array(tmp_path):
    np.save(tmp_path / "x.npy", X)
    assert adcheck.check(np.sin, np.load(tmp_path / "x.npy", mmap_mode="r")).status == "pass"


def test_a_scenario_keeps_a_subclass_through_dtype(project):
    result = project.result("""
        function: np.mean
        gradient: "lambda x: [0.5, 0, 0.5]"
        inputs: {x: {expr: "np.ma.array([1, 2, 3], mask=[0, 1, 0])"}}
    """)
    assert result.status == "pass", result


@dataclasses.dataclass
class Model:
    w: np.ndarray
    n: object


@pytest.mark.parametrize(
    "keywords",
    [
        {"gradient": lambda m: {"w": 2 * m.w, "n": 99.0}},
        {"gradient": lambda m: Model(2 * m.w, np.array([99.0]))},
        {"vjp": lambda m, seed: adcheck.Tangent(Model, w=2 * m.w * seed, n=0.0)},
        {"jacobian": lambda m: {"w": 2 * m.w, "n": [99.0]}},
    ],
)
@pytest.mark.parametrize("n", [3, np.array([3])], ids=["int", "array"])
def test_a_claim_for_an_integer_is_named(keywords, n):
    result = adcheck.check(lambda m: m.w @ m.w, Model(X, n), **keywords)
    assert result.status == "pass" and "the claim for m.n is not checked" in str(result)
    assert len(result.left_out) == 1


@pytest.mark.parametrize("nothing", [{}, {"n": None}, {"n": adcheck.NoTangent()}])
def test_an_integer_with_no_claim_needs_no_note(nothing):
    result = adcheck.check(lambda m: m.w @ m.w, Model(X, 3), gradient=lambda m: {"w": 2 * m.w, **nothing})
    assert (result.status, result.left_out) == ("pass", [])


@pytest.mark.parametrize("backend", ["reverse", "autograd"])
@pytest.mark.parametrize(
    "hidden",
    [
        collections.deque([[1.0]]),
        collections.UserDict(a=1.0),
        frozenset({1.0}),
        array.array("d", [1.0]),
        np.array([1.0], object),
        np.ones(1, [("a", float)]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_floats_that_cannot_be_reached_are_named(hidden, backend):
    pytest.importorskip(registry.get(backend).array_module)
    inside = adcheck.check(lambda m: (m.w * m.w).sum(), Model(X, hidden), backends=backend)
    assert (
        inside.status == "pass" and inside.left_out[0].endswith(": m.n") and inside.left_out[0] in str(inside)
    )
    beside = adcheck.check(lambda x, other: 2 * x, X, hidden, backends=backend)
    assert beside.left_out[0].endswith(": other")
    stated = adcheck.check(lambda x, other: 2 * x, X, constants={"other": hidden}, backends=backend)
    assert stated.left_out == []


def test_a_symbolic_zero_is_neither_a_quantity_nor_an_operator():
    claim = lambda x, m: (np.eye(3), adcheck.ZeroTangent())  # noqa: E731
    assert adcheck.check(lambda x, m: x, X, Model(X, 3), jacobian=claim).status == "pass"


def test_a_series_within_a_structure_is_named():
    series = pytest.importorskip("pandas").Series([1.0])
    assert "a Series: m.n" in str(adcheck.check(lambda m: m.w @ m.w, Model(X, series)))


def test_looking_for_floats_uses_up_no_iterator():
    numbers = iter([1.0])
    result = adcheck.check(lambda m: m.w @ m.w, Model(X, [numbers, collections.deque([1]), "1.0"]))
    assert (result.left_out, list(numbers)) == ([], [1.0])


def test_floats_that_cannot_be_reached_in_the_output_are_named():
    assert "a deque: the value[1]" in str(adcheck.check(lambda x: (2 * x, collections.deque([1.0])), X))


def test_a_claim_that_no_check_looks_at_is_named():
    result = adcheck.check(np.sin, X, derivative=np.tan, backends="reverse")
    assert [each.backend for each in result.not_checked] == ["manual"]
    keywords = {"reference": "none", "expect": {"gradient": 2 * X}, "gradient": lambda x: 2 * x}
    result = adcheck.check(lambda x: x @ x, X, hessian=lambda x: np.eye(3), **keywords)
    assert "the second derivative is not checked" in str(result)
