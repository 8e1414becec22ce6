import zlib

import numpy as np
import pytest
from families import chain, planted, relu_network

import adcheck

X = np.array([0.7, 0.0, -1.4])


def noisy(size, offset=0.0):
    rng = np.random.default_rng(3)
    return lambda x: offset + x @ x + size * rng.normal()


def sometimes_off():
    rng = np.random.default_rng(5)
    return lambda x: x @ x * (rng.random() > 0.2)


def double(x):
    return 2 * x


UNDECIDABLE = {
    "random": (noisy(0.5), double, "random"),
    "random beside an offset": (noisy(0.5, 1e9), double, "random"),
    "random now and then": (sometimes_off(), double, "random"),
    "jump": (lambda x: x @ x + np.sign(x[1]), double, "jumps at x[1]"),
    "small jump": (lambda x: x @ x + 0.01 * (x[0] >= 0.7), double, "jumps at x[0]"),
    "jump beside an offset": (lambda x: 1e8 + x @ x + (x[1] > 0), double, "jumps at x[1]"),
    "one special value": (lambda x: x @ x + (x[1] == 0), double, "jumps at x[1]"),
    "drowned": (lambda x: 1e25 + x @ x, double, "moves too little"),
    "drowned and bounded": (lambda x: 1e25 + np.sum(np.sin(x)), np.cos, "moves too little"),
    "nan": (lambda x: np.log(x[2]), lambda x: x * np.nan, "value is nan"),
    "infinite": (lambda x: np.log(x[1]), lambda x: 0 * x, "value is -inf"),
    "infinite slope": (lambda x: np.sqrt(x[1]), lambda x: np.array([0, np.inf, 0]), "not finite at x[1]"),
    "isolated point": (lambda x: np.sqrt(-(x[1] ** 2) - abs(x[1])), lambda x: 0 * x, "no step in x[1]"),
}


@pytest.mark.parametrize(("f", "gradient", "reason"), UNDECIDABLE.values(), ids=UNDECIDABLE)
def test_what_cannot_be_decided_is_inconclusive_and_says_why(f, gradient, reason):
    result = adcheck.check(f, X, gradient=gradient)
    assert result.status == "inconclusive"
    assert reason in result.message


def tied(x):
    return (x == x.max()) * 1.0


WRONG = {
    "never moves": (lambda x: 2.0, lambda x: np.full(3, 1e-8), X),
    "beyond a kink's slopes": (lambda x: np.abs(x).sum(), lambda x: np.sign(x) + 1.2 * (x == 0), X),
    "right at a kink only": (lambda x: np.abs(x[1]), lambda x: 0 * x, X),
    "nan at a kink": (lambda x: np.abs(x).sum(), lambda x: x / np.abs(x), X),
    "tie counted twice": (np.max, tied, np.array([2.0, 2.0, 1.0])),
    "tie not counted": (np.max, lambda x: tied(x) * (tied(x).sum() == 1), np.array([2.0, 2.0, 1.0])),
    "wide tie counted many times": (np.max, tied, np.ones(60)),
    "one kink of many": (
        lambda x: np.abs(x).sum(),
        lambda x: np.sign(x) + 1.2 * (np.arange(99) == 7),
        np.zeros(99),
    ),
    "off at a minimum": (lambda x: 1 + x @ x, lambda x: 2 * x + 1e-7, np.zeros(3)),
    "straight through": (lambda x: np.sum(np.round(x)), np.ones_like, X),
    "straight through a fine grid": (lambda x: np.sum(np.round(x * 64) / 64), np.ones_like, X + 0.1),
    "straight through into a curve": (lambda x: np.sum(np.sin(np.round(x * 200) / 200)), np.cos, X + 0.101),
    "dropped in a cancellation": (lambda x: np.sum(np.exp(x) - 1), np.zeros_like, 1e-19 * X[:1]),
    "dropped far down a parabola": (lambda x: 1 + (1e25 * x[0] + 1) ** 2, np.zeros_like, np.zeros(1)),
    "dropped from a random function": (noisy(1e-9), np.zeros_like, X[:1]),
    "dropped at a noisy edge": (
        lambda x: float(np.float32(np.exp(x[0]))) + 0 * np.sqrt(x[0] - 0.6999999),
        np.zeros_like,
        X[:1],
    ),
    "wrong at one special value": (lambda x: np.sum(np.exp(x)), lambda x: np.exp(x) * (x != 0), X),
    "hidden by a huge slope": (lambda x: 1e6 * x[0] + x[2], lambda x: np.array([1e6, 0, 1.01]), X),
}


@pytest.mark.parametrize(("f", "gradient", "x"), WRONG.values(), ids=WRONG)
def test_what_is_wrong_fails(f, gradient, x):
    assert adcheck.check(f, x, gradient=gradient).status == "fail"


GRID = np.linspace(-3, 3, 2000)


def table_slope(x):
    return (np.diff(np.sin(GRID)) / np.diff(GRID))[np.searchsorted(GRID, x) - 1]


RIGHT = {
    "flat between stairs": (lambda x: np.sum(np.floor(x + 0.5)), np.zeros_like, X),
    "constant": (lambda x: 2.0, np.zeros_like, X),
    "integer on this branch": (lambda x: max(0, x[2]), lambda x: np.array([0, 0, x[2] > 0]), X),
    "either end of a kink": (lambda x: np.abs(x).sum(), lambda x: np.where(x >= 0, 1.0, -1.0), X),
    "inside a kink": (lambda x: np.abs(x).sum(), lambda x: np.sign(x) + 0.3 * (x == 0), X),
    "saddle kink": (
        lambda x: abs(x[0]) - abs(x[1]),
        lambda x: np.array([1, -1]) * np.where([x[0] >= 0, x[1] > 0], 1, -1),
        np.zeros(2),
    ),
    "tie given to the first": (np.max, lambda x: np.eye(3)[x.argmax()], np.array([2.0, 2.0, 1.0])),
    "norm at the origin": (np.linalg.norm, lambda x: x / (np.linalg.norm(x) or 1), np.zeros(3)),
    "many kinks": (lambda x: np.maximum(x, 0).sum(), lambda x: 1.0 * (x > 0), np.zeros(3000)),
    "minimum at the origin": (lambda x: x @ x, double, np.zeros(3)),
    "inflection": (lambda x: np.sum(x**3), lambda x: 3 * x**2, np.zeros(3)),
    "product of zeros": (lambda x: x[0] * x[1], lambda x: x[::-1], np.zeros(2)),
    "second derivative jumps": (lambda x: np.sum(x * abs(x)), lambda x: 2 * abs(x), X),
    "fractional power at its edge": (lambda x: np.sum(x**1.5), lambda x: 1.5 * x**0.5, abs(X)),
    "cancellation near zero": (lambda x: np.sum(1 - np.cos(x)), np.sin, 1e-8 * X),
    "cancellation in single precision": (
        lambda x: np.sum(np.exp(x, dtype="f") - 1),
        np.exp,
        np.float32(1e-9 * X),
    ),
    "a table with many corners": (
        lambda x: 1e7 + np.interp(x, GRID, np.sin(GRID)).sum(),
        table_slope,
        np.linspace(0.1, 2, 60) + 1e-4,
    ),
    "a polynomial that cancels": (
        lambda x: (x[0] + 0.7) ** 2 - 0.7**2,
        lambda x: 2 * (x + 0.7),
        np.array([3e-15]),
    ),
    "noise at the origin": (lambda x: np.sin(x[0]) + 1e-17 * zlib.crc32(x.tobytes()), np.cos, np.zeros(1)),
    "slightly random": (noisy(1e-9), double, X),
    "a term too small to show": (
        lambda x: x[0] + 1e-25 * np.sin(x[2]),
        lambda x: [1, 0, 1e-25 * np.cos(x[2])],
        X,
    ),
    "half precision inside": (
        lambda x: np.sum(x.astype(np.float16), dtype=float),
        np.ones_like,
        np.array([0.7, 1.3]),
    ),
}


@pytest.mark.parametrize(("f", "gradient", "x"), RIGHT.values(), ids=RIGHT)
def test_what_is_right_passes(f, gradient, x):
    result = adcheck.check(f, x, gradient=gradient)
    assert result.status == "pass", (result.message, result.mismatches)


def test_a_pass_says_what_could_have_hidden():
    sharp = adcheck.check(lambda x: np.sum(np.exp(x)), X, gradient=np.exp).checks[0]
    blunt = adcheck.check(lambda x: 1e10 + np.sum(np.exp(x)), X, gradient=np.exp).checks[0]
    assert sharp.resolution == 1e-6 < blunt.resolution < 1e-2
    assert "1e-06" in sharp.message
    just_visible = planted(np.exp, 1 + 3 * blunt.resolution, 1)
    assert adcheck.check(lambda x: 1e10 + np.sum(np.exp(x)), X, gradient=just_visible).status == "fail"


def test_entries_too_small_to_move_the_output_are_counted():
    x = np.array([0.1, -80.0, 0.3, -90.0, 0.5])
    (check,) = adcheck.check(lambda x: np.sum(np.exp(x)), x, gradient=np.exp).checks
    assert (check.status, check.too_small) == ("pass", 2)


def test_a_kink_is_reported():
    (check,) = adcheck.check(lambda x: np.abs(x).sum(), X, gradient=np.sign).checks
    assert (check.status, check.kinks) == ("pass", 1)
    assert "kink" in check.notes[0]


def test_what_the_budget_leaves_unchecked_does_not_pass():
    f, gradient, x = relu_network(np.random.default_rng(0), dtype=np.float32)
    result = adcheck.check(lambda w: f(w.astype(np.float32)), x, gradient=gradient, budget={"calls": 200})
    assert result.status == "inconclusive"
    assert "unchecked" in result.message
    assert result.checks[0].calls == 200


def test_the_same_seed_gives_the_same_result():
    f, gradient, x = chain(np.random.default_rng(0), 500)
    first, again, other = (
        adcheck.check(f, x, gradient=planted(gradient, 2, None), seed=seed) for seed in (4, 4, 5)
    )
    assert first == again != other


@pytest.mark.parametrize(
    "vjp",
    [
        lambda x, dy: 2 * x,
        lambda x, dy: 2 * x * abs(dy),
        lambda x, dy: 2 * x * max(dy, 0),
        lambda x, dy: 2 * x * dy**2,
    ],
)
@pytest.mark.parametrize("seed", range(4))
def test_a_pullback_that_is_right_only_for_some_cotangents_fails(vjp, seed):
    assert adcheck.check(lambda x: x @ x, X, vjp=vjp, seed=seed).status == "fail"


@pytest.mark.parametrize("jvp", [lambda x, v: np.cos(x), lambda x, v: np.cos(x) * abs(v)])
@pytest.mark.parametrize("seed", range(4))
def test_a_jvp_that_is_right_only_for_some_tangents_fails(jvp, seed):
    assert adcheck.check(np.sin, 0.4, jvp=jvp, seed=seed).status == "fail"


def test_user_code_gets_copies_and_its_results_are_copied():
    value, slope = np.zeros(3), np.zeros((3, 3))

    def f(x, shift):
        shift += 1
        x += shift
        return np.exp(x, out=value)

    def jacobian(x, shift):
        slope[...] = np.diag(f(x, shift))
        return slope

    x, shift = X.copy(), np.ones(3)
    assert adcheck.check(f, x, constants={"shift": shift}, jacobian=jacobian).status == "pass"
    assert np.array_equal(x, X) and np.array_equal(shift, np.ones(3))


@pytest.mark.parametrize("x", [[0.0, 0.5, 1.0], [1e-12, 0.5, 1 - 1e-12], [0.2, 0.4, 0.6]])
@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1.001, "fail"), (0, "fail")])
def test_bounds_are_never_crossed(x, factor, status):
    seen = []

    def exp(x):
        seen.append(x.copy())
        return np.exp(x)

    result = adcheck.check(lambda x: exp(x).sum(), x, gradient=planted(exp, factor, 0), bounds=(0, 1))
    assert result.status == status
    assert np.min(seen) >= 0 and np.max(seen) <= 1


def test_an_input_outside_its_bounds_is_an_error():
    result = adcheck.check(np.sum, X, gradient=np.ones_like, bounds=(0, None))
    assert result.status == "error"
    assert "x[2] is -1.4, outside its bounds" in result.message.replace("a[", "x[")


def test_outputs_that_stay_infinite_are_left_out_and_nan_ones_are_not():
    def masked(fill):
        return lambda x: np.where([True, False, True], np.exp(x), fill)

    (check, _) = adcheck.check(masked(-np.inf), X).checks
    assert check.status == "pass" and "infinite" in check.notes[0]
    assert adcheck.check(masked(np.nan), X).status == "inconclusive"


def test_inputs_that_are_not_finite_are_left_out():
    result = adcheck.check(lambda x: np.sum(np.exp(x)), np.array([0.5, -np.inf]))
    assert result.status == "pass" and "not finite" in result.checks[0].notes[0]


def test_constant_containers_are_copied_too():
    def f(x, log):
        log["seen"].append(1)
        log["weights"] *= 2
        return np.sum(log["weights"] * x) * len(log["seen"])

    assert adcheck.check(f, X, constants={"log": {"seen": [], "weights": np.ones(3)}}).status == "pass"
