"""A feature far narrower than the usual steps, which leaves them no trace."""

import numpy as np
import pytest

import adcheck


def status(f, x, gradient):
    return adcheck.check(lambda x: f(np.asarray(x, float)), np.array(x, float), gradient=gradient).status


@pytest.mark.parametrize("others", [0, 2, 300])
@pytest.mark.parametrize("background", [0, 1])
@pytest.mark.parametrize("width", [1e-5, 1e-9])
@pytest.mark.parametrize("centre", [0, 0.7])
def test_a_gaussian_force_is_measured_at_its_centre(centre, width, background, others):
    def f(x):
        return background * np.sin(x).sum() + (x[0] - centre) * np.exp(-(((x[0] - centre) / width) ** 2))

    def gradient(x, share=1):
        u = (x[0] - centre) / width
        return background * np.cos(x) + share * np.eye(len(x))[0] * (1 - 2 * u * u) * np.exp(-u * u)

    x = [centre, *np.linspace(1, 2, others)]
    assert status(f, x, gradient) == "pass"
    assert status(f, x, lambda x: gradient(x, 0)) == "fail"


def newton(b):
    y = 0.0
    while abs(residual := y + y**3 - b) > 1e-10:
        y -= residual / (1 + 3 * y * y)
    return y


FLAT_BESIDE_ZERO = {
    "special case": (lambda k: 1.0 if abs(k) < 1e-9 else np.expm1(k) / k, 0.5),
    "solver": (newton, 1),
    "cancellation": (lambda k: (1 - np.cos(k)) / k if k else 0.0, 0.5),
    "guard": (lambda k: np.sin(k) ** 3 / (k * k + 1e-30), 1),
}


@pytest.mark.parametrize("x", [[0.0], [0.0, 1.0]])
@pytest.mark.parametrize(("term", "slope"), FLAT_BESIDE_ZERO.values(), ids=FLAT_BESIDE_ZERO)
def test_a_flat_stretch_that_is_not_meant_is_no_bump(term, slope, x):
    def verdict(claimed):
        return status(
            lambda x: np.sin(x).sum() + term(x[0]), x, lambda x: np.cos(x) + claimed * np.eye(len(x))[0]
        )

    assert (verdict(slope), verdict(0)) == ("pass", "fail")
