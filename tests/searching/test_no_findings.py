"""What fails a plain check at some input, and is still no fault of the derivative."""

import math

import numpy as np
import pytest

import adcheck
from adcheck.checking import check_problem

rng = np.random.default_rng(0)
X, A = rng.normal(size=5), rng.normal(size=(5, 5))
POSITIVE, SPD = 1 + abs(X), A @ A.T + np.eye(5)


def assert_passes(function, *args, **keywords):
    result = adcheck.check(function, *args, search=True, **keywords)
    assert result.status == "pass", str(result)
    return result


@pytest.mark.parametrize(
    ("function", "gradient", "x"),
    [
        (lambda x: np.linalg.norm(x), lambda x: x / np.linalg.norm(x), X),
        (lambda x: np.sum(abs(x)), lambda x: x / abs(x), X),
        (lambda x: np.std(x), lambda x: (x - x.mean()) / np.std(x) / x.size, X),
        (lambda x: np.sum(np.sqrt(x)), lambda x: 0.5 / np.sqrt(x), POSITIVE),
        (lambda x: np.sum(np.cbrt(x)), lambda x: np.cbrt(x) / x / 3, X),
        (lambda x: np.sum(np.log(x)), lambda x: 1 / x, POSITIVE),
        (lambda x: np.max(x), lambda x: 1.0 * (np.arange(x.size) == x.argmax()).reshape(x.shape), X),
        (lambda x: np.sum(np.floor(x) * x), lambda x: np.floor(x), X),
        (lambda x: np.sum(np.logaddexp(0, x)), lambda x: 1 - 1 / (1 + np.exp(x)), X),
        (lambda x: x[0] * x[1], lambda x: np.array([x[1], x[0]]), X[:2]),
    ],
    ids=["norm", "abs", "std", "sqrt", "cbrt", "log", "max", "jump", "saturation", "fixed-length"],
)
def test_kinks_edges_and_accidental_shapes(function, gradient, x):
    assert_passes(function, x, gradient=gradient)


def test_a_symmetric_constant_stays_symmetric():
    assert_passes(lambda x, a: x @ a @ x, X, gradient=lambda x, a: 2 * a @ x, constants={"a": SPD})


def test_targets_that_sum_to_one_still_do():
    def loss(x, target):
        return -np.sum(target * (x - np.logaddexp.reduce(x, -1, keepdims=True)))

    def gradient(x, target):
        return np.exp(x - np.logaddexp.reduce(x, -1, keepdims=True)) - target

    target = np.array([[0.1, 0.2, 0.7], [0.5, 0.3, 0.2]])
    assert_passes(loss, A[:2, :3], gradient=gradient, constants={"target": target})


def test_a_constant_that_was_computed_from_another_is_kept():
    constants = {"a": A, "gram": A.T @ A}
    result = assert_passes(
        lambda x, a, gram: np.sum((a @ x) ** 2),
        X,
        gradient=lambda x, a, gram: 2 * gram @ x,
        constants=constants,
    )
    assert "only the derivative reads gram" in result.left_out[0]


def test_bounds_and_structure_hold_in_every_call():
    calls = []

    def f(p, s):
        calls.append(((p >= 0.5) & (p <= 4)).all() and np.array_equal(s, s.mT))
        return np.sum(p**2) + np.sum(s**2)

    keywords = {"bounds": {"p": (0.5, 4)}, "structure": {"s": "symmetric"}}
    assert_passes(f, POSITIVE, SPD, gradient=lambda p, s: (2 * p, 2 * s), **keywords)
    assert len(calls) > 100 and all(calls)


def test_a_backward_that_says_it_is_once_differentiable():
    torch = pytest.importorskip("torch")

    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx, seed):
            return 3 * seed * ctx.saved_tensors[0] ** 2

    assert_passes(lambda x: Cube.apply(x.sin()), torch.tensor(X))


def test_the_plain_versions_choice_at_a_kink_binds_nobody():
    assert_passes(
        lambda x: abs(x), X, derivative=lambda x: np.where(x >= 0, 1.0, -1), against=lambda x: abs(x)
    )


def test_a_size_at_which_the_function_is_constant():
    optimize = pytest.importorskip("scipy.optimize")
    assert_passes(optimize.rosen, X, gradient=optimize.rosen_der)


def test_a_fine_sawtooth():
    def vjp(x, y, seed):
        return seed, -seed * np.round((x - np.fmod(x, y)) / y)

    assert_passes(lambda x, y: np.fmod(x[:5], y[:5]), X, A[0], vjp=vjp, shapes={"x": "5"})


def test_a_large_input_is_not_made_much_larger():
    sizes = []

    def f(x):
        sizes.append(x.size)
        return np.sum(np.sin(x))

    assert_passes(f, np.linspace(1, 2, 5000), gradient=np.cos)
    assert 5000 < max(sizes) < 5 * 5000


def test_noise_where_terms_cancel_in_half_precision():
    torch = pytest.importorskip("torch")

    def normed(x):
        return torch.nn.functional.layer_norm(x.float(), x.shape[-1:]).to(x.dtype)

    assert_passes(
        normed, torch.tensor(rng.normal(size=(4, 16))).bfloat16(), against=lambda x: normed(x.float())
    )


def test_indices_stay_in_range_where_nothing_refuses_them():
    pytest.importorskip("jax")
    assert_passes(
        lambda x, index, k: x[index] * x[k], X, np.array([4, 1, 2]), 3, backends="jax", modes="reverse"
    )


@pytest.mark.parametrize("seed", range(4))
def test_rounding_beside_a_large_entry_in_single_precision(seed):
    def f(x, y):
        if x.dtype != np.float32:
            raise TypeError("built for float32")
        return np.sin(x)

    def derivative(x, y):
        return np.cos(x + y - y), 0 * y

    assert_passes(f, X.astype("f"), A[0].astype("f"), derivative=derivative, seed=seed)


def test_an_error_of_the_checker_is_not_the_users(monkeypatch):
    def breaking(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr("adcheck.checking.examination.inquire", math.floor)
            return check_problem(*arguments)

    monkeypatch.setattr("adcheck.searching.trials.check_problem", breaking)
    assert_passes(lambda x: np.sum(x * x), X, gradient=lambda x: 2 * x, shapes={"x": "n"})


@pytest.mark.parametrize("matrix", [np.eye(5), np.diag(POSITIVE), SPD + 1j * (A - A.T)])
def test_a_constant_that_equals_its_adjoint_still_does(matrix):
    def f(x, a):
        return (x.conj() @ a @ x).real

    x = X + 1j * A[0] if np.iscomplexobj(matrix) else X
    assert_passes(f, x, gradient=lambda x, a: 2 * a @ x, constants={"a": matrix})


def test_an_objective_may_count_its_data_with_len():
    def loss(w, a, y):
        return np.mean((a @ w - y) ** 2)

    def gradient(w, a, y):
        return 2 * a.T @ (a @ w - y) / len(y)

    assert_passes(loss, X[:3], gradient=gradient, constants={"a": A[:, :3], "y": A[4]})
    assert_passes(lambda x: np.mean(x**2), X, gradient=lambda x: 2 * x / len(x))


def test_a_pass_names_what_only_the_derivative_refuses():
    result = assert_passes(lambda a, b: a * b, X, A[0], vjp=lambda a, b, seed: (seed * b, seed * a))
    assert "when a is broadcast from one entry, but its derivative has the wrong shape" in str(
        result.left_out
    )


def test_a_width_of_zero_is_degenerate_but_a_masked_zero_is_not():
    def jacobian(p):
        bell = np.exp(-((POSITIVE / p[1]) ** 2))
        return np.stack([bell, 2 * p[0] * bell * POSITIVE**2 / p[1] ** 3, np.ones(5)], 1)

    for seed in range(3):
        assert_passes(
            lambda p: p[0] * np.exp(-((POSITIVE / p[1]) ** 2)) + p[2],
            np.array([1.5, 1.2, 0.3]),
            jacobian=jacobian,
            seed=seed,
        )
    masked = adcheck.check(
        lambda p, q: np.log(p) + np.where(False, np.log(q), 0),
        1.5,
        2.0,
        gradient=lambda p, q: (1 / p, np.divide(0, q)),
        search=True,
    )
    assert masked.trigger == "fails when q is 0"


def test_bounds_may_be_open_in_some_entries():
    assert_passes(lambda x: x @ x, POSITIVE[:2], gradient=lambda x: 2 * x, bounds=([None, 1e-3], None))


@pytest.mark.parametrize("seed", range(3))
def test_a_kernel_need_do_no_better_than_the_plain_version_at_extreme_values(seed):
    torch = pytest.importorskip("torch")

    def plain(x, w):
        return torch.nn.functional.cross_entropy(x @ w.T, torch.tensor([0, 3, 1]))

    x, w = torch.tensor(np.random.default_rng(seed).normal(size=(7, 2))).bfloat16().split([3, 4])
    assert_passes(lambda x, w: plain(x, w), x, w, against=plain, shapes={"x": "3 2"}, seed=seed)


def test_every_pair_of_changes_can_be_made():
    result = adcheck.check(
        lambda x, k: x * 2.0**k, X, np.array([1, 2, 3, 4, 0]), backends="reverse", search={"trials": 1000}
    )
    assert result.status == "pass" and sum(result.checks[0].searched.passed.values()) > 300


def test_an_array_in_options_does_not_follow_an_axis():
    def f(x, w, bias=None):
        return np.tanh(x @ w + (0 if bias is None else bias))

    def vjp(x, w, seed, bias=None):
        inner = seed * (1 - f(x, w, bias) ** 2)
        return inner @ w.T, x.T @ inner

    assert_passes(f, A[:3, :4], A[1:, :2], vjp=vjp, options={"bias": [None, X[:2]]})


def test_a_quantile_may_take_any_face_where_all_entries_tie():
    torch = pytest.importorskip("torch")
    assert_passes(lambda x: x.quantile(0.3), torch.tensor(X), modes="reverse")
