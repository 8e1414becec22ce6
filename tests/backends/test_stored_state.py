"""A hand-written derivative may use, and use up, what the function stored."""

import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator

import adcheck
from adcheck.backends import open_backend
from adcheck.problem import Argument, Problem

X = np.array([0.3, -1.0, 2.0])


class Layer:
    """Its derivatives ignore their own argument, and each raises unless `forward` has just run."""

    def __init__(self, factor):
        self.factor, self.cache = factor, {}

    def forward(self, x):
        self.cache = {"x": x}
        return np.sin(x)

    def total(self, x):
        return self.forward(x).sum()

    def slope(self, _=None):
        x = self.cache.pop("x")
        self.cache["after slope"] = x
        return self.factor * np.cos(x)

    def product(self, _, seed):
        return self.slope() * seed

    def matrix(self, _):
        return np.diag(self.slope())

    def lazy_operator(self, _):
        times = lambda v: self.slope() * v  # noqa: E731
        return LinearOperator((3, 3), matvec=times, rmatvec=times, dtype=float)

    def operator_for_one_use(self, _):
        slopes = [self.slope()]
        times = lambda v: slopes.pop() * v  # noqa: E731
        return LinearOperator((3, 3), matvec=times, rmatvec=times, dtype=float)


@pytest.mark.parametrize(("factor", "expected"), [(1, "pass"), (1.1, "fail")])
@pytest.mark.parametrize(
    ("function", "key", "claim"),
    [
        ("total", "gradient", "slope"),
        ("forward", "derivative", "slope"),
        ("forward", "vjp", "product"),
        ("forward", "jvp", "product"),
        ("forward", "jacobian", "matrix"),
        ("forward", "jacobian", "lazy_operator"),
        ("forward", "jacobian", "operator_for_one_use"),
    ],
)
def test_a_first_derivative(function, key, claim, factor, expected):
    layer = Layer(factor)
    result = adcheck.check(getattr(layer, function), X, **{key: getattr(layer, claim)})
    assert result.status == expected, result


@pytest.mark.parametrize(("factor", "expected"), [(1, "pass"), (1.1, "fail")])
@pytest.mark.parametrize("first", ["gradient", "vjp", "jvp"])
@pytest.mark.parametrize("second", ["hessian", "hessp"])
def test_a_second_derivative_follows_the_first(first, second, factor, expected):
    layer = Layer(1)

    def curvature():
        return -factor * np.sin(layer.cache.pop("after slope"))

    claims = {
        "gradient": layer.slope,
        "vjp": layer.product,
        "jvp": lambda x, v: layer.slope() @ v,
        "hessian": lambda x: np.diag(curvature()),
        "hessp": lambda x, v: curvature() * v,
    }
    result = adcheck.check(layer.total, X, **{key: claims[key] for key in (first, second)})
    assert [each.status for each in result.checks] == ["pass", expected], result


def test_it_is_the_function_that_runs_first_and_not_the_reference():
    layer = Layer(1)

    def reference(x):
        layer.cache = {}
        return np.sin(x)

    assert adcheck.check(layer.forward, X, vjp=layer.product, reference=reference).status == "pass"


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        (lambda backend: None, ["f", "gradient"]),
        (lambda backend: backend.function(2 * X), ["f", "f", "f", "gradient"]),
        (lambda backend: backend.reference(X), ["f", "reference", "f", "gradient"]),
    ],
)
def test_a_call_is_spared_only_straight_after_one_at_the_same_point(between, expected):
    log = []
    f, reference, gradient = (
        lambda x, name=name, result=result: (log.append(name), result)[1]
        for name, result in (("f", 1.0), ("reference", 1.0), ("gradient", X))
    )
    arguments = [Argument(name="x", value=X)]
    backend = open_backend(
        "manual", Problem(function=f, arguments=arguments, gradient=gradient, reference=reference)
    )
    backend.function(X.copy())
    between(backend)
    backend.linearize("gradient", [X], np.float64(1))
    assert log == expected


def test_a_call_at_another_point_spares_none():
    layer = Layer(1)
    problem = Problem(function=layer.total, arguments=[Argument(name="x", value=X)], gradient=layer.slope)
    backend = open_backend("manual", problem)
    backend.function(2 * X)
    (gradient,) = backend.linearize("gradient", [X], np.float64(1)).pull([np.float64(1)])
    assert gradient.tolist() == np.cos(X).tolist()
