"""What torch asks of a custom backward, beyond the right numbers."""

import pytest
from torch_helpers import custom, randn, statuses

import adcheck

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def two_outputs(backward):
    return custom(lambda x: (2 * x, 3 * x), backward, materialize=False)


def test_undefined_cotangents():
    def careful(x, first, second):
        return (0 * x if first is None else 2 * first) + (0 if second is None else 3 * second)

    def hasty(x, first, second):
        return None if first is None or second is None else 2 * first + 3 * second

    assert adcheck.check(two_outputs(careful), randn(2)).status == "pass"
    for backward in (hasty, lambda x, first, second: 2 * first + 3 * second):
        result = adcheck.check(two_outputs(backward), randn(2))
        assert (result.status, "undefined cotangent" in result.message) == ("fail", True)


def test_a_backward_that_is_nan_for_a_zero_cotangent():
    result = adcheck.check(custom(torch.clone, lambda x, g: g / g.norm() * g.norm()), randn(3))
    assert (result.status, "cotangent of zeros" in result.message) == ("fail", True)


def test_a_backward_that_differs_between_runs():
    def spends_its_state(x, cotangent):
        return cotangent * x.data.mul_(2)

    def draws(x, cotangent):
        return cotangent * 2 * x * (1 + 0.1 * torch.rand_like(x))

    for backward in (spends_its_state, draws):
        result = adcheck.check(custom(torch.square, backward), randn(3))
        assert (result.status, "differs between two runs" in result.message) == ("fail", True)


def test_a_gradient_of_the_wrong_shape_is_a_fail():
    assert adcheck.check(custom(torch.sum, lambda x, g: g.expand(2)), randn(3)).status == "fail"


def test_double_backward():
    right = custom(torch.sin, lambda x, g: g * x.cos())
    cut = custom(torch.sin, lambda x, g: g * x.detach().cos())
    assert statuses(adcheck.check(right, randn(3), order=2)) == {"gradient": "pass", "hessian": "pass"}
    assert statuses(adcheck.check(cut, randn(3), order=2)) == {"gradient": "pass", "hessian": "fail"}


@pytest.mark.parametrize("forward", [torch.sin, torch.clone])
def test_double_backward_covers_the_cotangent(forward):
    function = custom(forward, lambda x, g: g.detach() * (x.cos() if forward is torch.sin else 1))
    result = adcheck.check(function, randn(3), order=2)
    assert statuses(result) == {"gradient": "pass", "hessian": "fail"}
    assert "cotangent" in result.message


def test_once_differentiable_has_no_second_derivative():
    class Once(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.exp()

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx, cotangent):
            return cotangent * ctx.saved_tensors[0].exp()

    assert statuses(adcheck.check(Once.apply, randn(2), order=2)) == {"gradient": "pass", "hessian": "fail"}


def test_a_backward_that_writes_to_its_cotangent():
    result = adcheck.check(custom(torch.sin, lambda x, g: g.mul_(x.cos())), randn(3))
    assert (result.status, "writes to its cotangent" in result.message) == ("fail", True)


def test_a_missing_backward_is_an_error_unless_it_is_marked():
    class Double(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)
        jvp = staticmethod(lambda ctx, tangent: 2 * tangent)

    mark = {"gradient": {"reason": "forward only", "raises": "NotImplementedError"}}
    assert statuses(adcheck.check(Double.apply, randn(3))) == {"gradient": "error", "jvp": "pass"}
    assert statuses(adcheck.check(Double.apply, randn(3), broken=mark)) == {
        "gradient": "broken",
        "jvp": "pass",
    }
