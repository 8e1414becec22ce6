from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse, special
from scipy.optimize import rosen, rosen_der, rosen_hess

import adcheck

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=4), RNG.normal(size=(3, 4))
Z = X + 1j * RNG.normal(size=4)


def layer(x):
    return np.tanh(W @ x)


def layer_jacobian(x):
    return (1 - layer(x) ** 2)[:, None] * W


def spoiled(matrix, row, column, factor=1.001):
    matrix = np.array(matrix)
    matrix[row, column] *= factor
    return matrix


def cells(result):
    return [(*each.output_index, *each.index) for each in result.mismatches]


FORMS = {
    "jacobian": lambda jacobian: {"jacobian": jacobian},
    "sparse": lambda jacobian: {"jacobian": lambda x: sparse.csr_array(jacobian(x))},
    "sparse matrix": lambda jacobian: {"jacobian": lambda x: sparse.coo_matrix(jacobian(x))},
    "vjp": lambda jacobian: {"vjp": lambda x, dy: dy @ jacobian(x)},
    "jvp": lambda jacobian: {"jvp": lambda x, v: jacobian(x) @ v},
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_wrong_jacobian_entry_is_given_by_row_and_column(form):
    assert adcheck.check(layer, X, **form(layer_jacobian)).status == "pass"
    result = adcheck.check(layer, X, **form(lambda x: spoiled(layer_jacobian(x), 2, 1)))
    assert cells(result) == [(2, 1)]
    assert result.mismatches[0].expected == pytest.approx(layer_jacobian(X)[2, 1])
    assert result.mismatches[0].got == pytest.approx(1.001 * layer_jacobian(X)[2, 1])


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_one_entry_of_a_large_dense_jacobian(form):
    rng = np.random.default_rng(1)
    matrix, x = rng.uniform(1, 2, (300, 200)), rng.normal(size=200)
    result = adcheck.check(
        lambda x: matrix @ np.exp(x / 4),
        x,
        **form(lambda x: spoiled(matrix * np.exp(x / 4) / 4, 217, 31, 1.0001)),
    )
    assert cells(result) == [(217, 31)]


@pytest.mark.parametrize("key", ["derivative", "jacobian", "vjp", "jvp"])
def test_a_wide_elementwise_function_needs_no_full_jacobian(key):
    x = np.random.default_rng(2).normal(size=100_000)

    def claim(slope):
        seeded = {"derivative": slope, "jacobian": lambda x: sparse.diags_array(slope(x))}
        return {key: seeded.get(key, lambda x, seed: seed * slope(x))}

    result = adcheck.check(np.exp, x, **claim(np.exp))
    assert result.status == "pass" and result.checks[0].calls <= 30
    wrong = claim(lambda x: np.exp(x) * np.where(np.arange(len(x)) == 777, 1.001, 1))
    assert cells(adcheck.check(np.exp, x, **wrong)) == [(777, 777)]


def test_every_entry_of_a_transposed_jacobian_is_listed():
    square = W[:, :3]
    result = adcheck.check(lambda x: square @ x, X[:3], jacobian=lambda x: square.T)
    assert sorted(cells(result)) == [(i, j) for i in range(3) for j in range(3) if i != j]


def test_a_nan_in_a_jacobian_is_located():
    result = adcheck.check(layer, X, jacobian=lambda x: spoiled(layer_jacobian(x), 1, 3, np.nan))
    assert cells(result) == [(1, 3)]


@pytest.mark.parametrize("first", [{}, {"gradient": rosen_der}, {"gradient": lambda x: -rosen_der(x)}])
@pytest.mark.parametrize("x", [X, np.ones(4), np.zeros(4)])
def test_a_hessian_is_judged_whatever_the_gradient_is(first, x):
    def verdict(hessian):
        return adcheck.check(rosen, x, hessian=hessian, **first).checks[-1]

    assert verdict(rosen_hess).status == "pass"
    assert verdict(lambda x: sparse.csr_array(rosen_hess(x))).status == "pass"
    wrong = verdict(lambda x: spoiled(rosen_hess(x), 2, 2))
    assert (wrong.derivative, cells(wrong)) == ("hessian", [(2, 2)])


def test_a_gradient_and_hessian_that_are_both_doubled_fail_at_a_minimum():
    doubled = {"gradient": lambda x: 2 * rosen_der(x), "hessian": lambda x: 2 * rosen_hess(x)}
    assert adcheck.check(rosen, np.ones(4), **doubled).status == "fail"


def test_an_asymmetric_hessian_is_wrong_in_one_place():
    result = adcheck.check(rosen, X, gradient=rosen_der, hessian=lambda x: spoiled(rosen_hess(x), 1, 2))
    assert cells(result) == [(1, 2)]


def test_a_hessian_of_several_inputs_comes_whole_or_in_blocks():
    def blocks(x, s):
        return (2 * s**3 * np.eye(4), 6 * s**2 * x), (6 * s**2 * x, 6 * s * (x @ x))

    def whole(x, s):
        (a, b), (_, d) = blocks(x, s)
        return np.block([[a, b[:, None]], [b, d]])

    for hessian in (blocks, whole):
        assert adcheck.check(lambda x, s: s**3 * (x @ x), X, 0.8, hessian=hessian).status == "pass"
    result = adcheck.check(
        lambda x, s: s**3 * (x @ x), X, 0.8, hessian=lambda x, s: spoiled(whole(x, s), 1, 4)
    )
    assert [(each.output, each.output_index, each.input) for each in result.mismatches] == [("x", (1,), "s")]


def test_second_order_without_a_hessian_is_an_error():
    result = adcheck.check(rosen, X, gradient=rosen_der, order=2)
    assert result.status == "error" and "hessian" in result.message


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


def test_an_output_is_not_dwarfed_by_another_in_single_precision():
    result = adcheck.check(
        np.exp, np.float32([0, 1, 60]), derivative=lambda x: np.exp(x) * np.float32([1, 1.01, 1])
    )
    assert cells(result) == [(1, 1)]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("total", [np.sum, np.asarray])
def test_a_spike_below_the_noise_raises_no_false_alarm(seed, total):
    claim = {"gradient" if total is np.sum else "derivative": special.digamma}
    x = np.float32([1e-5, 1, 2, 1e8])
    assert (
        adcheck.check(lambda x: total(special.gammaln(x.astype("f"))), x, **claim, seed=seed).status != "fail"
    )


def test_every_entry_of_a_single_precision_hessian_is_held_to_its_own_tolerance():
    x = np.ones(12, np.float32)
    for row, column in np.argwhere(rosen_hess(x)):
        wrong = spoiled(rosen_hess(x), row, column, 1.01)
        assert cells(adcheck.check(rosen, x, gradient=rosen_der, hessian=lambda x: wrong)) == [(row, column)]  # noqa: B023


def test_a_nearly_right_derivative_gets_advice_on_tolerance():
    result = adcheck.check(np.exp, X, derivative=lambda x: (np.exp(x + 1e-5) - np.exp(x)) / 1e-5)
    assert result.status == "fail" and "tolerance" in result.checks[0].notes[0]


def test_a_pullback_that_ignores_its_cotangent_is_named():
    assert "ignores its cotangent" in adcheck.check(np.exp, X, vjp=lambda x, dy: np.exp(x)).message


def test_a_problem_that_cannot_be_checked_never_counts_as_the_expected_error():
    result = adcheck.check(rosen, X, gradient=rosen_der, bounds=(5, 6), expect={"raises": Exception})
    assert result.status == "error"
