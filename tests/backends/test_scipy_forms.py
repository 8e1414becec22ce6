"""`hessp`, `jacobian: returned` and linear operators."""

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der, rosen_hess, rosen_hess_prod
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import adcheck
from adcheck.backends import open_backend
from adcheck.problem import Argument, Problem

X = np.array([1.3, 0.7, 0.8, 1.9])


def status(function, *args, **keywords):
    return adcheck.check(function, *args, **keywords).status


def products(x):
    return x[:-1] * x[1:]


def jacobian(x):
    return np.eye(3, 4) * x[1:, None] + np.eye(3, 4, 1) * x[:-1, None]


def operator(matrix, forward=1, backward=1):
    """A factor of None leaves that product out."""
    return LinearOperator(
        matrix.shape,
        matvec=forward and (lambda v: forward * matrix @ v),
        rmatvec=backward and (lambda v: backward * matrix.conj().T @ v),
        dtype=matrix.dtype,
    )


def linearized(claim):
    problem = Problem(function=products, arguments=[Argument(name="x", value=X)], jacobian=claim)
    return open_backend("manual", problem).linearize("jacobian", [X], products(X))


@pytest.mark.parametrize("first", [{}, {"gradient": rosen_der}], ids=["alone", "with-gradient"])
def test_hessp(first):
    assert status(rosen, X, hessp=rosen_hess_prod, **first) == "pass"
    result = adcheck.check(rosen, X, hessp=lambda x, v: np.diag(rosen_hess(x)) * v, **first)
    assert [each.derivative for each in result.checks if each.status == "fail"] == ["hessp"]


def test_a_hessian_and_a_hessp_are_each_checked():
    result = adcheck.check(rosen, X, gradient=rosen_der, hessian=rosen_hess, hessp=lambda x, v: v)
    assert {each.derivative: each.status for each in result.checks} == {
        "gradient": "pass",
        "hessian": "pass",
        "hessp": "fail",
    }


@pytest.mark.parametrize(("cross", "expected"), [(1, "pass"), (0, "fail")])
def test_hessp_takes_a_vector_for_each_input(cross, expected):
    def f(a, b):
        return b**2 * (a @ a)

    def gradient(a, b):
        return 2 * b**2 * a, 2 * b * (a @ a)

    def hessp(a, b, va, vb):
        return 2 * b**2 * va + cross * 4 * b * a * vb, 4 * b * (a @ va) + 2 * (a @ a) * vb

    assert status(f, X, 0.7, gradient=gradient, hessp=hessp) == expected
    keywords = {
        "gradient": lambda p: dict(zip("ab", gradient(**p), strict=True)),
        "hessp": lambda p, v: dict(zip("ab", hessp(p["a"], p["b"], v["a"], v["b"]), strict=True)),
    }
    assert status(lambda p: f(**p), {"a": X, "b": 0.7}, **keywords) == expected


@pytest.mark.parametrize("parameters", ["x, w, p", "x, p, w"], ids=["vector-last", "scipy-args"])
def test_the_constants_of_hessp_may_follow_the_vector(project, parameters):
    result = project.result(f"""
        function: "lambda x, w: np.sum(w * x ** 3)"
        gradient: "lambda x, w: 3 * w * x ** 2"
        hessp: "lambda {parameters}: 6 * x * w[[0, 1]].clip(3, 5) * p"
        inputs: {{x: [1, 2]}}
        constants: {{w: [3.0, 5.0]}}
    """)
    assert result.status == "pass", result


def test_hessp_needs_a_scalar():
    assert "belongs to a real scalar" in adcheck.check(products, X, hessp=lambda x, v: v).message


@pytest.mark.parametrize("form", [np.asarray, operator])
def test_a_returned_jacobian(form):
    assert status(lambda x: (products(x), form(jacobian(x))), X, jacobian="returned") == "pass"
    assert status(lambda x: (products(x), form(2 * jacobian(x))), X, jacobian="returned") == "fail"
    assert "must return (value, jacobian)" in adcheck.check(products, X, jacobian="returned").message


@pytest.mark.parametrize(
    ("forward", "backward", "expected"),
    [
        (1, 1, "pass"),
        (1, None, "pass"),
        (None, 1, "pass"),
        (1, 2, "fail"),
        (2, 1, "fail"),
        (2, None, "fail"),
        (None, 2, "fail"),
    ],
)
def test_an_operator(forward, backward, expected):
    assert status(products, X, jacobian=lambda x: operator(jacobian(x), forward, backward)) == expected


def test_each_product_of_an_operator_is_kept_apart():
    both = linearized(lambda x: operator(jacobian(x), 2, 3))
    assert both.independent and not linearized(jacobian).independent
    np.testing.assert_allclose(both.push([X])[0], 2 * jacobian(X) @ X)
    np.testing.assert_allclose(both.pull([X[:3]])[0], 3 * X[:3] @ jacobian(X))
    assert linearized(lambda x: operator(jacobian(x), 1, None)).pull is None
    assert linearized(lambda x: operator(jacobian(x), None, 1)).push is None


def test_a_product_that_raises_is_not_taken_for_a_missing_one():
    def claim(x):
        return LinearOperator((3, 4), matvec=jacobian(x).dot, rmatvec=lambda v, extra: v, dtype=float)

    assert status(products, X, jacobian=claim) == "error"


def test_an_operator_is_never_made_dense():
    x, used = np.linspace(0.1, 1, 200_000), []

    def claim(x):
        def product(v):
            used.append(1)
            return np.cos(x) * v

        return LinearOperator((len(x), len(x)), matvec=product, rmatvec=product, dtype=float)

    problem = Problem(function=np.sin, arguments=[Argument(name="x", value=x)], jacobian=claim)
    derivative = open_backend("manual", problem).linearize("jacobian", [x], np.sin(x))
    np.testing.assert_allclose(derivative.push([x])[0], x * np.cos(x))
    assert len(used) == 3  # one to find each product, and the one asked for


def test_a_transposed_operator_is_named():
    (check,) = adcheck.check(products, X, jacobian=lambda x: operator(jacobian(x).T)).checks
    assert (check.status, check.reason, check.pattern) == ("fail", "invalid tangent", "transpose")


@pytest.mark.parametrize(("factor", "expected"), [(1, "pass"), (-1, "fail")])
def test_operators_for_several_inputs(factor, expected):
    def f(a, b):
        return products(a) + b * b

    def blocks(a, b):
        return jacobian(a), factor * np.diag(2 * b)

    assert status(f, X, X[:3], jacobian=lambda a, b: (operator(jacobian(a)), blocks(a, b)[1])) == expected
    assert status(f, X, X[:3], jacobian=lambda a, b: operator(np.hstack(blocks(a, b)))) == expected
    whole = lambda p: operator(np.hstack(blocks(*p)))  # noqa: E731
    assert status(lambda p: f(*p), (X, X[:3]), jacobian=whole) == expected


@pytest.mark.parametrize(("shift", "expected"), [(0, "pass"), (50, "fail")])
def test_a_hessian_as_an_operator(shift, expected):
    def hessian(x):
        return rosen_hess(x) + shift * np.eye(4)

    assert status(rosen, X, gradient=rosen_der, hessian=lambda x: operator(hessian(x), 1, None)) == expected

    def in_blocks(a, b):
        whole = hessian(np.r_[a, b])
        return [[operator(whole[:3, :3]), whole[:3, 3:]], [operator(whole[3:, :3]), whole[3:, 3:]]]

    gradient = lambda a, b: tuple(np.split(rosen_der(np.r_[a, b]), [3]))  # noqa: E731
    assert (
        status(lambda a, b: rosen(np.r_[a, b]), X[:3], X[3:], gradient=gradient, hessian=in_blocks)
        == expected
    )


def test_a_complex_operator_stands_for_its_matrix():
    z = X + 1j * X[::-1]
    assert status(lambda z: z**2, z, jacobian=lambda z: aslinearoperator(np.diag(2 * z))) == "pass"
    assert status(lambda z: abs(z) ** 2, z, jacobian=lambda z: aslinearoperator(np.diag(2 * z))) == "pass"
    assert status(lambda z: z**2, z, jacobian=lambda z: aslinearoperator(np.diag(2 * z.conj()))) == "fail"


def diagonal(x, **batched):
    """Its `matvec` cannot take a column, which SciPy's default `matmat` would give it."""
    slopes = np.cos(x)
    products = {name: lambda v, code=code: code(slopes, v) for name, code in batched.items()}
    single = {"matvec": lambda v: slopes * v, "rmatvec": lambda v: slopes * v}
    return LinearOperator((len(x), len(x)), dtype=x.dtype, **single | products)


@pytest.mark.parametrize("name", ["matmat", "rmatmat"])
@pytest.mark.parametrize("x", [X, X[:3], X.astype("float32"), X + 0j], ids=["4", "3", "float32", "complex"])
@pytest.mark.parametrize("wrap", [lambda a: a, lambda a: 0.5 * (2 * a)], ids=["alone", "scaled"])
def test_an_operators_own_batched_product(name, x, wrap):
    def check(code):
        return adcheck.check(np.sin, x, jacobian=lambda x: wrap(diagonal(x, **{name: code})))

    assert check(lambda slopes, v: slopes[:, None] * v).status == "pass"
    for wrong in (np.multiply, lambda c, v: 1.001 * c[:, None] * v, lambda c, v: c[:, None] * v[:, :1]):
        result = check(wrong)
        assert result.status == "fail" and f"`{name}`" in result.checks[0].message


@pytest.mark.parametrize(("factor", "expected"), [(1, "pass"), (2, "fail")])
def test_the_matmat_of_a_subclass(factor, expected):
    class Hessian(LinearOperator):
        def __init__(self, x):
            super().__init__(float, (4, 4))
            self.matrix = rosen_hess(x)

        def _matvec(self, v):
            return self.matrix @ v

        def _matmat(self, v):
            return factor * self.matrix @ v

    assert status(rosen, X, hessian=lambda x: Hessian(x)) == expected


@pytest.mark.parametrize(("factor", "expected"), [(1, "pass"), (2, "fail")])
def test_a_batched_product_that_has_no_single_one(factor, expected):
    def claim(x):
        matrix = jacobian(x)
        return LinearOperator((3, 4), matrix.dot, rmatmat=lambda v: factor * matrix.T @ v, dtype=float)

    assert status(products, X, jacobian=claim) == expected
