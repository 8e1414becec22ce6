"""What a search finds to vary in a signature."""

import functools
from typing import Literal, NamedTuple

import numpy as np
import pytest

import adcheck

X = np.array([0.5, -1.2, 2.0])
Reduction = Literal["sum", "mean"]


def reduced(annotation):
    def function(x, reduction="sum"):
        return np.sum(x**3) / (x.size if reduction == "mean" else 1)

    function.__annotations__ = {"x": "npt.NDArray[Missing]", "reduction": annotation}
    return function


@pytest.mark.parametrize("wrap", [lambda f: f, functools.partial])
@pytest.mark.parametrize(
    "annotation",
    [
        "Literal['sum', 'mean']",
        "Reduction | Missing",
        "Optional['Reduction']",
        "typing.Annotated[Reduction, 'how to reduce']",
    ],
)
def test_an_annotation_that_cannot_be_resolved_hides_no_other(annotation, wrap):
    function = wrap(reduced(annotation))
    result = adcheck.check(function, X, gradient=lambda x, reduction="sum": 3 * x**2, search=True)
    assert result.trigger == "fails when reduction='mean'"


def test_a_pass_names_a_text_whose_annotation_cannot_be_resolved():
    result = adcheck.check(reduced("Missing"), X, gradient=lambda x, reduction="sum": 3 * x**2, search=True)
    assert "did not vary reduction" in str(result.left_out)


def scaled(x, mean=False, power=3):
    return np.sum(x**power) / (x.size if mean else 1)


@pytest.mark.parametrize(
    ("gradient", "trigger"),
    [
        (lambda x, **rest: rest.get("power", 3) * x ** (rest.get("power", 3) - 1), "fails when mean=True"),
        (lambda x, power=3, **rest: power * x ** ((power or 1) - 1) / x.size ** rest.get("mean", 0), ""),
        (lambda x, power=3, **rest: power * x ** (power - 1), "fails when mean=True"),
        (lambda x, mean=False, **rest: 3 * x**2 / (x.size if mean else 1), "fails when power is 4"),
    ],
)
def test_a_derivative_may_take_the_defaults_as_keywords(gradient, trigger):
    assert adcheck.check(scaled, X, gradient=gradient, search=True).trigger == trigger


@pytest.mark.parametrize("is_module", [False, True])
def test_so_may_the_plain_version(is_module):
    torch = pytest.importorskip("torch")

    class Plain(torch.nn.Module):
        def forward(self, x, twice=False):
            return x.sin() * (1 + twice)

    def kernel(x, twice=False):
        return x.sin() + twice * x.sin().detach()

    plain = Plain() if is_module else lambda *args, **keywords: Plain()(*args, **keywords)
    result = adcheck.check(kernel, torch.tensor(X), against=plain, search=True)
    assert result.trigger == "fails when twice=True"


class Steps(NamedTuple):
    first: float
    second: float


@pytest.mark.parametrize("faulty", [False, True])
@pytest.mark.parametrize(
    "default", [(0.5, 0.5), [0.5, 0.5], {0: 0.5, 1: 0.5}, Steps(0.5, 0.5), np.array([0.5, 0.5])]
)
def test_the_numbers_within_a_default_move(default, faulty):
    def function(x, h=default):
        return np.sum(h[0] * x + h[1] * x**2)

    def gradient(x, h=default):
        return h[0] + 2 * h[0 if faulty else 1] * x

    result = adcheck.check(function, X, gradient=gradient, search=True)
    assert (result.status, "when h" in result.trigger) == ("fail" if faulty else "pass", faulty)
