"""Reproductions of code that a factory made, whose locals are gone."""

import numpy as np
import pytest

import adcheck

X = np.array([0.5, -1.5, 2.0])


def assert_reproduced(project, function, *args, **keywords):
    result = adcheck.check(function, *args, search=True, **keywords).explain(repro="found.yaml")
    assert result.trigger and result.explanation.repro, result.explanation.repro_summary
    assert list(project.statuses("found.yaml").values()) == ["fail"]


@pytest.mark.parametrize("once", [False, True])
def test_a_class_body_reads_them(project, once):
    torch = pytest.importorskip("torch")

    def make(base, factor, wrap):
        class Product(base):
            scale = factor

            @wrap
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return Product.scale * x.prod()

            def backward(ctx, g):
                (x,) = ctx.saved_tensors
                return g * Product.scale * x.prod() / x

            backward = staticmethod(
                torch.autograd.function.once_differentiable(backward) if once else backward
            )

        return Product.apply

    assert_reproduced(project, make(torch.autograd.Function, 2.0, staticmethod), torch.tensor(X))


def test_a_default_reads_them(project):
    def make(factor):
        def gradient(x, *, k=factor):
            return k * np.prod(x) / x

        return lambda x, scale=factor: scale * np.prod(x), gradient

    function, gradient = make(2.0)
    assert_reproduced(project, function, X, gradient=gradient)


def test_a_refusal_says_what_the_copy_raised(project):
    def make(decorate):
        @decorate
        def gradient(x):
            return np.prod(x) / x

        return gradient

    result = adcheck.check(lambda x: np.prod(x), X, gradient=make(lambda each: each), search=True)
    assert "NameError: name 'decorate'" in result.explain(repro="found.yaml").explanation.repro_summary
