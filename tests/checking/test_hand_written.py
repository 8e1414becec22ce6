"""The arguments, structures and shapes of hand-written derivatives."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

import adcheck

RNG = np.random.default_rng(0)

X, W = RNG.normal(size=4), RNG.normal(size=(3, 4))

Z = X + 1j * RNG.normal(size=4)


def layer(x):
    return np.tanh(W @ x)


def layer_jacobian(x):
    return (1 - layer(x) ** 2)[:, None] * W


def cells(result):
    return [(*each.output_index, *each.index) for each in result.mismatches]


def test_a_returned_gradient():
    assert adcheck.check(lambda x: (rosen(x), rosen_der(x)), X, gradient="returned").status == "pass"
    assert adcheck.check(lambda x: (rosen(x), -rosen_der(x)), X, gradient="returned").status == "fail"


def test_several_inputs_skip_the_constants():
    def f(x, power, scale):
        return scale * np.sum(x**power)

    result = adcheck.check(
        f, X, 2, 1.5, gradient=lambda x, power, scale: (scale * power * x, 2 * np.sum(x**power))
    )
    assert [(each.input, each.index) for each in result.mismatches] == [("scale", ())]
    assert result.mismatches[0].expected == pytest.approx(X @ X)


def test_results_follow_the_parameters_when_inputs_are_named():
    def f(a, b, shift=0.0):
        return a * b**2 + shift

    arguments = {"inputs": {"b": 3.0, "a": 2.0}, "constants": {"shift": 1.0}}
    assert adcheck.check(f, **arguments, gradient=lambda p, q, r: (q**2, 2 * p * q)).status == "pass"
    assert (
        adcheck.check(f, **arguments, vjp=lambda a, b, shift, dy: (dy * b**2, dy * 2 * a * b)).status
        == "pass"
    )
    assert (
        adcheck.check(f, **arguments, jvp=lambda a, b, shift, da, db: da * b**2 + db * 2 * a * b).status
        == "pass"
    )


def test_elementwise_derivatives_broadcast():
    claim = lambda x, p: (p * np.exp(p * x), x * np.exp(p * x))  # noqa: E731
    assert adcheck.check(lambda x, p: np.exp(p * x), X, 0.7, derivative=claim).status == "pass"


@dataclass
class Line:
    slope: np.ndarray
    offset: float
    label: str = "fit"


@pytest.mark.parametrize(
    "build", [Line, lambda *parts: adcheck.Tangent(Line, slope=parts[0], offset=parts[1])]
)
def test_a_structure_is_reported_by_field(build):
    result = adcheck.check(
        lambda line: line.slope @ X + 2 * line.offset, Line(X, 1.0), gradient=lambda line: build(X, 1.0)
    )
    assert [(each.input, each.got) for each in result.mismatches] == [("line.offset", pytest.approx(1))]


def test_complex_gradients_follow_pytorch():
    assert adcheck.check(lambda z: np.sum(abs(z) ** 2), Z, gradient=lambda z: 2 * z).status == "pass"
    result = adcheck.check(lambda z: np.sum(abs(z) ** 2), Z, gradient=lambda z: 2 * z.conj())
    assert {each.part for each in result.mismatches} == {"imag"}


@pytest.mark.parametrize(
    ("f", "x", "claim"),
    [
        (np.sin, Z, {"derivative": np.cos}),
        (np.sin, Z, {"jacobian": lambda z: np.diag(np.cos(z))}),
        (np.sin, Z, {"vjp": lambda z, dy: dy * np.cos(z).conj()}),
        (np.sin, Z, {"jvp": lambda z, v: v * np.cos(z)}),
        (lambda z: abs(z) ** 2, Z, {"derivative": lambda z: 2 * z}),
        (lambda z: abs(z) ** 2, Z, {"jacobian": lambda z: np.diag(2 * z)}),
        (lambda x: np.exp(1j * x), X, {"derivative": lambda x: 1j * np.exp(1j * x)}),
        (lambda x: np.exp(1j * x), X, {"jacobian": lambda x: np.diag(1j * np.exp(1j * x))}),
    ],
)
def test_complex_claims_pass_and_their_conjugates_fail(f, x, claim):
    assert adcheck.check(f, x, **claim).status == "pass"
    ((key, function),) = claim.items()
    assert adcheck.check(f, x, **{key: lambda *args: np.conj(function(*args))}).status == "fail"


SPD = W @ W.T + np.eye(3)


def log_determinant(a):
    assert np.array_equal(a, a.T)
    return 2 * np.sum(np.log(np.diag(np.linalg.cholesky(a))))


def test_a_symmetric_input_stays_symmetric():
    assert adcheck.check(log_determinant, SPD, gradient=np.linalg.inv, structure="symmetric").status == "pass"
    result = adcheck.check(
        log_determinant, SPD, gradient=lambda a: np.tril(np.linalg.inv(a)), structure="symmetric"
    )
    assert sorted(cells(result)) == [(1, 0), (2, 0), (2, 1)]


@pytest.mark.parametrize(
    ("structure", "keep"),
    [("lower", np.tril), ("upper", np.triu), ("diagonal", lambda a: np.diag(np.diag(a)))],
)
def test_steps_stay_within_a_structure(structure, keep):
    def f(a):
        assert np.array_equal(a, keep(a))
        return np.sum(np.exp(a))

    assert (
        adcheck.check(f, keep(SPD), gradient=lambda a: keep(np.exp(a)), structure=structure).status == "pass"
    )


@pytest.mark.parametrize(
    ("f", "claim", "words"),
    [
        (rosen, {"gradient": lambda x: rosen_der(x)[:, None]}, "has shape (4, 1), but must have shape (4,)"),
        (rosen, {"gradient": lambda x: 1.0}, "has shape ()"),
        (rosen, {"gradient": lambda x: None}, "None"),
        (layer, {"gradient": lambda x: x}, "real scalar"),
        (layer, {"jacobian": lambda x: layer_jacobian(x).T}, "transposed"),
        (layer, {"derivative": lambda x: x}, "elementwise"),
        (rosen, {"hessian": rosen_der}, "must have shape (4, 4)"),
    ],
)
def test_a_wrong_shape_fails_and_is_never_broadcast(f, claim, words):
    result = adcheck.check(f, X, **claim)
    assert result.status == "fail"
    assert words in result.message


def test_a_problem_that_cannot_be_checked_never_counts_as_the_expected_error():
    result = adcheck.check(rosen, X, gradient=rosen_der, bounds=(5, 6), expect={"raises": Exception})
    assert result.status == "error"
