"""Ties, removable singularities and overflows: the faults there are found, and right claims pass."""

import numpy as np
import pytest
from eigenvalues import gradient_of_largest, largest

import adcheck

MATRIX = np.random.default_rng(6).normal(size=(3, 3))
VECTOR = np.random.default_rng(5).normal(size=5)


@pytest.mark.parametrize("shares", [False, True])
def test_a_repeated_eigenvalue_must_share_its_slope(shares):
    gradient = gradient_of_largest(shares, rtol=1e-12)
    result = adcheck.check(largest, MATRIX @ MATRIX.T, gradient=gradient, search=True)
    assert result.status == ("pass" if shares else "fail")


def test_a_sort_that_gives_tied_entries_one_cotangent():
    def vjp(x, g):
        return g[np.searchsorted(np.sort(x), x)]

    assert "tie" in adcheck.check(lambda x: np.sort(x), MATRIX.ravel()[:6], vjp=vjp, search=True).trigger


CANCELLING = {
    "exp": (lambda x: np.exp(x) - 1, 1, lambda x: (np.exp(x) - np.expm1(x) / x) / x, lambda x: 0.5 + x / 3),
    "cos": (
        lambda x: 1 - np.cos(x),
        0,
        lambda x: np.sin(x) / x - np.sinc(x / 2 / np.pi) ** 2 / 2,
        lambda x: 0.5 - x * x / 8,
    ),
}


def quotient(name, has_the_limit=True):
    rise, limit, far, near = CANCELLING[name]

    def function(x):
        return np.where(x == 0, limit, rise(x) / np.where(x == 0, 1, x))

    def derivative(x):
        return np.where(abs(x) < 1e-4, near(x), far(np.where(x == 0, 1, x))) * (has_the_limit | (x != 0))

    return function, derivative


@pytest.mark.parametrize("name", CANCELLING)
@pytest.mark.parametrize(("has_the_limit", "seed"), [(False, 0), (True, 0), (True, 2), (True, 3)])
def test_lost_digits_neither_hide_nor_make_a_fault_at_zero(name, has_the_limit, seed):
    function, derivative = quotient(name, has_the_limit)
    result = adcheck.check(function, VECTOR, derivative=derivative, search=True, seed=seed)
    assert result.trigger == ("" if has_the_limit else "fails when x has a zero")


@pytest.mark.parametrize("name", CANCELLING)
def test_a_tread_that_cancellation_leaves_refutes_nothing(name):
    function, derivative = quotient(name)
    assert adcheck.check(function, 1e-12 * VECTOR, derivative=derivative).status != "fail"


@pytest.mark.parametrize("term", [np.tanh, lambda x: np.clip(x, -2, 2)], ids=["smooth", "kinked"])
def test_a_term_that_acts_only_at_a_tiny_scale_is_still_missing(term):
    result = adcheck.check(lambda x: x + 1e-9 * term(x * 1e9), 1e-9 * VECTOR, derivative=np.ones_like)
    assert result.status == "fail"


def polar(a):
    left, _, right = np.linalg.svd(a)
    return left @ right


def polar_vjp(a, g):
    left, values, right = np.linalg.svd(a)
    inner = left.T @ g @ right.T
    return left @ ((inner - inner.T) / (values[:, None] + values)) @ right


@pytest.mark.parametrize("factor", [1, 1.01])
def test_what_rounding_left_of_a_zero_sets_no_step(factor):
    a = np.array([[4.8751313, 1.29241945e-16], [-5.83995218e-17, 4.8751313]])
    result = adcheck.check(polar, a, vjp=lambda a, g: factor * polar_vjp(a, g))
    assert result.status == ("pass" if factor == 1 else "fail")


def test_a_formula_that_needs_a_basis_of_eigenvectors():
    linalg = pytest.importorskip("scipy.linalg")

    def by_eigenvectors(a, g):
        values, vectors = np.linalg.eig(a.T)
        gaps, inverse = values[:, None] - values, np.linalg.inv(vectors)
        ratios = np.where(gaps.real > 0, -gaps, gaps)
        ratios = np.where(gaps == 0, 1, np.expm1(ratios) / np.where(gaps == 0, 1, ratios))
        larger = np.where(gaps.real > 0, values[:, None], values)
        return (vectors @ (np.exp(larger) * ratios * (inverse @ g @ vectors)) @ inverse).real

    def search(vjp, **keys):
        return adcheck.check(lambda a: linalg.expm(a), MATRIX, vjp=vjp, search=True, **keys)

    def frechet(a, g):
        return linalg.expm_frechet(a.T, g)[1]

    assert search(by_eigenvectors, shapes={"a": "n n"}).status == "fail"
    assert search(frechet, shapes={"a": "n n"}).status == "pass"
    assert "say so with `shapes`" in str(search(frechet))


def test_a_defective_matrix_is_tried():
    def gradient(a):
        is_defective = np.linalg.cond(np.linalg.eig(a)[1]) > 1e12 and a.diagonal().all()
        return 2 * a * (not is_defective)

    result = adcheck.check(
        lambda a: np.sum(a**2), MATRIX, gradient=gradient, search=True, shapes={"a": "3 3"}
    )
    assert "defective" in result.trigger


@pytest.mark.parametrize("wide", [False, True])
def test_the_square_of_a_divisor_overflows_float16(wide):
    torch = pytest.importorskip("torch")

    class Divide(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, y):
            ctx.save_for_backward(x, y)
            return x / y

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx, g):
            x, y = (each.double() if wide else each for each in ctx.saved_tensors)
            return (g / y).to(g.dtype), (-g * x / (y * y)).to(g.dtype)

    x, y = torch.tensor(np.random.default_rng(16).normal(size=(2, 16))).half()
    result = adcheck.check(Divide.apply, x, y.abs() + 1, against=lambda x, y: x / y, search=True)
    assert result.trigger == ("" if wide else "fails when y has entries of up to 400")


def test_a_value_that_cancels_at_a_width_of_one_is_no_finding():
    torch = pytest.importorskip("torch")

    def norm(x):
        return torch.nn.functional.layer_norm(x, x.shape[-1:])

    x = torch.tensor(np.random.default_rng(36).normal(size=(4, 32))).half()
    assert adcheck.check(norm, x, against=norm, search=True, modes="reverse").status == "pass"


def test_a_finding_is_reproduced_although_a_full_check_sees_a_pattern(tmp_path):
    def function(x, axes):
        return np.transpose(x**2, axes)

    def vjp(x, axes, g):
        return 2 * x * np.transpose(g, np.argsort(axes))

    x = np.random.default_rng(9).normal(size=(3, 3, 3))
    adcheck.check(function, x, (1, 2, 0), vjp=vjp, search=True).explain(repro=tmp_path / "repro.yaml")
    assert "(1, -1, 0)" in (tmp_path / "repro.yaml").read_text()


@pytest.mark.parametrize(("at_zero", "status"), [(1.25, "fail"), (0.625, "pass"), (0.0, "pass")])
def test_a_kink_takes_any_convention_but_both_branches_at_once(at_zero, status):
    def derivative(x):
        return np.where(x == 0, at_zero, np.where(x > 0, 1, 0.25))

    result = adcheck.check(lambda x: np.maximum(x, x / 4), VECTOR, derivative=derivative, search=True)
    assert result.status == status


@pytest.mark.parametrize("start", [VECTOR, np.random.default_rng(5).normal(size=40)])
@pytest.mark.parametrize(("at_zero", "status"), [(1.25, "fail"), (0.625, "pass")])
def test_both_branches_at_once_are_found_beside_a_slope_of_the_other_sign(start, at_zero, status):
    def gradient(x):
        return np.where(x == 0, at_zero, np.where(x > 0, 1, 0.25)) + 4 * (x - 1)

    def loss(x):
        return np.sum(np.maximum(x, x / 4) + 2 * (x - 1) ** 2)

    assert adcheck.check(loss, start, gradient=gradient, search=True).status == status


def test_a_tie_is_named_as_such_and_not_by_its_value():
    x = np.array([0.7, -1.3, 0.4, 1.9, -0.6])
    result = adcheck.check(lambda x: x.min(), x, gradient=lambda x: 1.0 * (x == x.min()), search=True)
    assert result.trigger == "fails when x has a tie for its smallest entry"


def pulled_by_the_largest(x):
    return (x.max() >= -x.min()) * np.eye(len(x))[x.argmax()] - (x.max() <= -x.min()) * np.eye(len(x))[
        x.argmin()
    ]


def pulled_by_the_radius(a):
    values, vectors = np.linalg.eigh((a + a.T) / 2)
    is_top = np.isclose(abs(values), abs(values).max(), rtol=1e-9, atol=0)
    shares = np.array([is_top[np.sign(values) == np.sign(each)].sum() for each in values])
    return vectors * (is_top * np.sign(values) / np.maximum(shares, 1)) @ vectors.T


LONG = np.random.default_rng(5).normal(size=40)
TWICE = {
    "has a zero": (lambda x: np.maximum(x, x / 5).sum(), lambda x: (x >= 0) + (x <= 0) / 5, LONG),
    "is all zero": (lambda x: np.sqrt(x @ x), lambda x: x / np.sqrt(x @ x) if x.any() else x + 1, VECTOR),
    "opposite signs": (lambda x: abs(x).max(), pulled_by_the_largest, VECTOR),
    "opposite eigenvalues": (
        lambda a: abs(np.linalg.eigvalsh(a + a.T) / 2).max(),
        pulled_by_the_radius,
        MATRIX,
    ),
}


@pytest.mark.parametrize("words", TWICE)
def test_a_claim_that_is_steeper_than_every_side(words):
    function, gradient, start = TWICE[words]
    assert words in adcheck.check(function, start, gradient=gradient, search=True).trigger
