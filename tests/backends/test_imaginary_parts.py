"""A hand-written derivative that is complex where the true one is real."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import adcheck

X = np.array([0.3, -1.2, 2.0, 0.1, 0.7])
SKEWED = np.array([1, 2, 0.5, 3, 1.5])


def filtered(v, gains):
    return np.fft.ifft(gains * np.fft.fft(v))


def matrix(gains):
    return np.array([filtered(each, gains) for each in np.eye(len(gains))]).T


def linear(x):
    return filtered(x, SKEWED).real


def quadratic(x):
    return x @ linear(x) / 2


FORMS = {
    "gradient": (quadratic, lambda end: lambda x: end(filtered(x, SKEWED))),
    "vjp": (linear, lambda end: lambda x, v: end(filtered(v, SKEWED))),
    "jvp": (linear, lambda end: lambda x, v: end(filtered(v, SKEWED))),
    "jacobian": (linear, lambda end: lambda x: end(matrix(SKEWED))),
    "derivative": (np.sin, lambda end: lambda x: end(np.exp(1j * x))),
    "hessian": (quadratic, lambda end: lambda x: end(matrix(SKEWED))),
    "hessp": (quadratic, lambda end: lambda x, v: end(filtered(v, SKEWED))),
}


def assert_refuted(result):
    assert result.status == "fail" and "Is a `.real` missing?" in result.checks[0].message


def notes(result):
    assert result.status == "pass"
    return " ".join(note for check in result.checks for note in check.notes)


@pytest.mark.parametrize("key", FORMS)
@pytest.mark.parametrize("is_against", [False, True])
def test_each_form(key, is_against):
    function, claim = FORMS[key]
    more = {"against": function} if is_against else {}
    assert "complex" not in notes(adcheck.check(function, X, **{key: claim(np.real)}, **more))
    assert "negligible" in notes(adcheck.check(function, X, **{key: claim(lambda z: z.real + 0j)}, **more))
    for end in (np.asarray, np.real_if_close):
        assert_refuted(adcheck.check(function, X, **{key: claim(end)}, **more))


@pytest.mark.parametrize("container", [np.ndarray.tolist, sparse.csr_array, aslinearoperator])
def test_each_kind_of_matrix(container):
    assert_refuted(adcheck.check(linear, X, jacobian=lambda x: container(matrix(SKEWED))))


@pytest.mark.parametrize("container", [np.asarray, list, lambda z: z.astype(object)])
def test_a_small_leaf_of_a_structure(container):
    result = adcheck.check(
        lambda p: p["a"] ** 2 + 1e-20 * quadratic(p["b"]),
        {"a": 0.0, "b": X},
        gradient=lambda p: {"a": 2 * p["a"], "b": container(1e-20 * filtered(p["b"], SKEWED))},
    )
    assert_refuted(result)


def test_an_imaginary_part_that_is_nan():
    assert adcheck.check(np.sin, 1.0, vjp=lambda x, v: complex(v * np.cos(x), np.nan)).status == "fail"


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("size", [5, 301])
@pytest.mark.parametrize("offset", [0, 1])
def test_rounding_error_passes_at_a_minimum_too(dtype, size, offset):
    best = np.random.default_rng(0).normal(size=size).astype(dtype)
    gains = (1 + np.cos(2 * np.pi * np.arange(size) / size) ** 2).astype(dtype)
    target = filtered(best, gains).real
    result = adcheck.check(
        lambda x: np.sum((filtered(x, gains).real - target) ** 2) / 2,
        best + offset,
        gradient=lambda x: filtered(filtered(x, gains) - target, gains),
    )
    assert result.status != "fail"


def test_complex_outputs_and_inputs_have_complex_derivatives():
    def wave(x):
        return np.exp(1j * x)

    def both(x):
        return wave(x), np.sin(x)

    def jacobian(end):
        return lambda x: np.vstack([np.diag(1j * wave(x)), np.diag(end(wave(x)))])

    assert not notes(adcheck.check(wave, X, derivative=lambda x: 1j * wave(x)))
    assert not notes(adcheck.check(wave, X, jvp=lambda x, v: 1j * wave(x) * v))
    assert not notes(adcheck.check(lambda z: abs(z) ** 2, X + 1j, derivative=lambda z: 2 * z))
    assert not notes(adcheck.check(both, X, jacobian=jacobian(np.real)))
    assert_refuted(adcheck.check(both, X, jacobian=jacobian(np.asarray)))
    assert not notes(adcheck.check(wave, X, vjp=lambda x, v: (v * np.conj(1j * wave(x))).real))
    assert_refuted(adcheck.check(wave, X, vjp=lambda x, v: v * np.conj(1j * wave(x))))
    assert_refuted(adcheck.check(lambda z: abs(z) ** 2, X + 1j, jvp=lambda z, v: 2 * z.conj() * v))


def test_a_search_finds_where_it_turns_complex():
    def gradient(x):
        return 2 * x + 1j * np.minimum(x, 0)

    keywords = {"gradient": gradient, "search": {"trials": 40}}
    assert adcheck.check(lambda x: np.sum(x**2), abs(X), **keywords).status == "fail"


def test_it_is_not_called_outside_its_bounds():
    seen = []

    def gradient(x):
        seen.append(x.max())
        return 2 * x + 1j

    assert_refuted(adcheck.check(lambda x: np.sum(x**2), X, gradient=gradient, bounds=(None, 2)))
    assert max(seen) <= 2
