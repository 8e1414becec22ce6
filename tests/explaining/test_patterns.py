import re

import numpy as np
import pytest

import adcheck

RNG = np.random.default_rng(0)
X, A, WIDE = RNG.normal(size=6), RNG.normal(size=(3, 3)), RNG.normal(size=(2, 4))
PICKS = np.array([0, 3, 3, 1, 0, 3])


def last_wins(x, picks):
    gradient = np.zeros_like(x)
    gradient[picks] = np.exp(x[picks])
    return gradient


@pytest.mark.parametrize(
    ("x", "spoil", "pattern", "words"),
    [
        (X, lambda g, x: -g, "sign", "wrong sign"),
        (X, lambda g, x: g * [1, -1, 1, 1, -1, 1], "sign", "wrong sign in some entries"),
        (X, lambda g, x: g * 0.37, "factor", "0.37 times"),
        (X, lambda g, x: g * 1.0001, "factor", "1.0001 times"),
        (0.3, lambda g, x: g / 2, "factor", "0.5 times"),
        (X, lambda g, x: g + 0.25, "term", "extra constant term of 0.25"),
        (X, lambda g, x: g - 1, "term", "missing a constant term of 1"),
        (X, lambda g, x: g - 0.02 * x, "term", "missing a term 0.02 * x"),
        (X, lambda g, x: 0 * g, "all zero", "all zero"),
        (X, lambda g, x: g * (x > 0), "missing", "zero where the function moves"),
        (A, lambda g, x: g.T, "transpose", "transposed"),
        (WIDE, lambda g, x: g.T.reshape(g.shape), "transpose", "transposed"),
        (X, lambda g, x: np.roll(g, -1), "shift", "shifted by 1"),
        (X, lambda g, x: np.append(0, g[:-1]), "shift", "shifted by 1"),
        (WIDE, lambda g, x: np.roll(g, 1, axis=1), "shift", "along axis 1"),
        (X, lambda g, x: g[::-1], "shift", "reverse order"),
        (X, lambda g, x: g[[3, 0, 1, 5, 2, 4]], "misplaced", "wrong entries"),
        (np.linspace(0, 1, 5000), lambda g, x: 3 * g, "factor", "3 times"),
        (RNG.normal(size=5000), lambda g, x: np.roll(g, 1), "shift", "shifted"),
        (X.astype("f"), lambda g, x: 3 * g, "factor", "3 times"),
    ],
)
def test_a_pattern_is_named(x, spoil, pattern, words):
    (check,) = adcheck.check(lambda x: np.sum(np.exp(x)), x, gradient=lambda x: spoil(np.exp(x), x)).checks
    assert check.pattern == pattern
    assert words in check.message


def test_a_conjugate_is_not_called_a_wrong_sign():
    result = adcheck.check(lambda z: np.sum(abs(z) ** 2), X[:3] + 1j * X[3:], gradient=lambda z: 2 * z.conj())
    assert result.checks[0].pattern == "conjugate"


def test_repeated_indices_are_named_from_a_gradient_alone():
    result = adcheck.check(lambda x, picks: np.sum(np.exp(x[picks])), X, PICKS, gradient=last_wins)
    assert result.checks[0].pattern == "not accumulated"


def test_a_transposed_square_jacobian():
    assert adcheck.check(lambda x: A @ x, X[:3], jacobian=lambda x: A.T).checks[0].pattern == "transpose"


def test_a_cotangent_with_a_broadcast_shape_is_named_a_missing_sum():
    result = adcheck.check(lambda row: WIDE + row, WIDE[0], vjp=lambda row, dy: dy)
    assert (result.status, result.checks[0].pattern) == ("fail", "missing sum")
    assert "sum over" in result.message


@pytest.mark.parametrize("shape", [(), (1,), (2,), (3,), (7,), (2, 2), (3, 4)])
@pytest.mark.parametrize("seed", range(12))
def test_no_pattern_is_read_into_random_errors(shape, seed):
    rng = np.random.default_rng(seed)
    x, errors = rng.normal(size=shape), rng.normal(size=shape) * 10.0 ** -rng.integers(4)
    summed = adcheck.check(lambda x: np.sum(np.exp(x)), x, gradient=lambda x: np.exp(x) + errors)
    elementwise = adcheck.check(np.exp, x, derivative=lambda x: np.exp(x) + errors)
    assert [(each.status, each.checks[0].pattern) for each in (summed, elementwise)] == [("fail", "")] * 2


def test_a_printed_result_names_a_penalty_missing_from_a_hessian():
    result = adcheck.check(
        lambda x: np.exp(x.sum()) + np.sum(x**3) + 0.05 * x @ x,
        np.array([0.1, 0.2, 0.3]),
        gradient=lambda x: np.exp(x.sum()) + 3 * x**2 + 0.1 * x,
        hessian=lambda x: np.exp(x.sum()) + np.diag(6 * x),
    )
    assert "is missing a constant term of 0.1 on the diagonal" in str(result)


@pytest.mark.parametrize("kept", [2, 4, 6])
def test_a_complement_is_not_read_as_a_mask_used_as_positions(kept):
    """As in torch's `as_strided_scatter`, whose backward keeps the overwritten entries and not the others."""
    is_overwritten = np.arange(9).reshape(3, 3) < kept
    result = adcheck.check(lambda a: np.where(is_overwritten, 0, a), A, vjp=lambda a, dy: dy * is_overwritten)
    assert (result.status, result.checks[0].pattern) == ("fail", "")


@pytest.mark.parametrize("adds_up", [True, False])
def test_a_mask_used_as_positions_is_named(adds_up):
    mask = np.array([True, False, True, True, False, True])

    def gradient(x):
        dx, slopes = np.zeros(6), np.exp(x) * mask
        np.add.at(dx, 1 * mask, slopes) if adds_up else dx.put(1 * mask, slopes)
        return dx

    result = adcheck.check(lambda x: np.exp(x[mask]).sum(), X, gradient=gradient)
    assert result.checks[0].pattern == "mask as positions"


def test_entries_that_are_all_alike_prove_no_factor_or_term():
    result = adcheck.check(lambda x: 1.5 * x, X, derivative=lambda x: 1.87 + 0 * x)
    assert (result.status, result.checks[0].pattern) == ("fail", "")


def test_a_factor_has_no_more_digits_than_were_measured():
    x = np.array([0.7, -1.3, 0.4, 1.9], np.float32)
    result = adcheck.check(
        lambda x: np.sum(np.sin(x.astype(np.float32))) + np.float32(100), x, gradient=lambda x: np.cos(x) / 3
    )
    assert re.search(r"is 0\.3{2,4} times", str(result))
