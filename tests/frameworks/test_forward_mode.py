"""A jvp that is compared with a gradient which passed is held to it in every entry."""

import pytest

import adcheck

torch = pytest.importorskip("torch")


def sine(factor):
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.x = x
            return x.sin()

        @staticmethod
        def backward(ctx, cotangent):
            return cotangent * ctx.x.cos()

        @staticmethod
        def jvp(ctx, tangent):
            return factor * tangent * ctx.x.cos()

    return Sine.apply


@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1.001, "fail")])
@pytest.mark.parametrize("others", [1, 20])
@pytest.mark.parametrize("slope", [0, 1e-12, 1])
def test_an_entry_that_took_vast_steps_hides_no_other(factor, status, others, slope):
    def f(x):
        return sine(factor)(x[:2].clone()).sum() + slope * x[2:].sum()

    x = torch.cat([torch.tensor([0.3, 0.9]), torch.zeros(others)]).double()
    assert {check.derivative: check.status for check in adcheck.check(f, x).checks} == {
        "gradient": "pass",
        "jvp": status,
    }
