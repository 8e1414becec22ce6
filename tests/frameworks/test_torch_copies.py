"""The copies that a function gets are like the originals, and its outputs are read as autograd reads them."""

import pytest
from torch_helpers import custom, randn, statuses, torch

import adcheck

doubled_gradient = custom(torch.clone, lambda x, g: 2 * g)


def with_attribute(x):
    x.is_fused = True
    return x


@pytest.mark.parametrize(
    ("dressed", "is_special"),
    [
        (torch.nn.Parameter, lambda x: isinstance(x, torch.nn.Parameter)),
        (with_attribute, lambda x: hasattr(x, "is_fused")),
    ],
)
def test_type_and_attributes_choose_the_path(dressed, is_special):
    def function(x):
        return doubled_gradient(x) if is_special(x) else x.sin()

    assert [adcheck.check(function, x).status for x in (randn(3), dressed(randn(3)))] == ["pass", "fail"]


def test_hooks_run():
    layer = torch.nn.Linear(2, 2)
    layer.bias.register_hook(lambda gradient: gradient / 2)
    assert {each.input for each in adcheck.check(layer, torch.randn(2)).mismatches} == {"self.bias"}


def test_a_tensor_given_twice_is_one():
    def function(a, b):
        return doubled_gradient(a) if a is b else a + b

    x = randn(3)
    assert [adcheck.check(function, x, y).status for y in (x.clone(), x)] == ["pass", "fail"]
    assert adcheck.check(torch.mul, x, x).checks[0].entries == 3


class WithTotal(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        total = x.sum()
        ctx.mark_non_differentiable(total)
        return 2 * x, total

    @staticmethod
    def backward(ctx, seed, _):
        return 2 * seed


def test_a_marked_output_is_left_out_by_name():
    def function(x):
        doubled, total = WithTotal.apply(x)
        return {"doubled": doubled, "total": total[None] / 3}

    result = adcheck.assert_gradients(function, randn(3))
    assert result.left_out == ["output total is marked as not differentiable, so it is left out"]


@pytest.mark.parametrize(
    "lose",
    [
        lambda x, total: x.detach().sin(),
        lambda x, total: x.data,
        lambda x, total: torch.no_grad()(torch.sin)(x),
        lambda x, total: torch.from_numpy(x.detach().numpy() * 2),
        lambda x, total: total + x.detach(),
    ],
)
def test_an_output_that_lost_its_graph_fails_beside_others(lose):
    def function(x):
        doubled, total = WithTotal.apply(x)
        return doubled, total, lose(x, total)

    assert {each.output for each in adcheck.check(function, randn(3)).mismatches} == {"[2]"}


@pytest.mark.parametrize(
    ("function", "shape"), [(torch.exp, (2, 0)), (torch.prod, (0,)), (lambda x: x[3:], (3,))]
)
def test_empty_tensors_pass(function, shape):
    assert set(statuses(adcheck.check(function, randn(*shape), order=2)).values()) == {"pass"}


def test_an_empty_output_must_give_a_zero_gradient():
    assert adcheck.check(custom(lambda x: x[3:].clone(), lambda x, g: x), randn(3)).status == "fail"


def test_modes():
    function = custom(torch.exp, lambda x, g: g * x.exp(), lambda x, v: v)
    assert statuses(adcheck.check(function, randn(2), modes="reverse")) == {"gradient": "pass"}
    assert statuses(adcheck.check(function, randn(2), modes=["forward"])) == {"jvp": "fail"}
    assert (
        adcheck.check(
            custom(torch.exp, lambda x, g: g * x.exp()), randn(2), modes=["reverse", "forward"]
        ).status
        == "error"
    )
    assert [each.backend for each in adcheck.check(abs, 2.0, modes="forward").checks] == ["forward"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.complex32])
def test_coarse_types_are_refused(dtype):
    result = adcheck.check(lambda x: x.to(torch.complex64), torch.ones(2).to(dtype))
    assert (
        result.status == "error"
        and f"x is {str(dtype)[6:]}, which adcheck does not support" in result.message
    )


@pytest.mark.filterwarnings("ignore")
def test_a_script_that_has_warmed_up():
    def softsign(x):
        return (x * x + 1).rsqrt() * x

    scripted = torch.jit.script(softsign)
    assert [adcheck.check(scripted, randn(4)).status for _ in range(2)] == ["pass", "pass"]


def test_a_custom_op_goes_by_its_own_name():
    @torch.library.custom_op("adcheck_tests::halve", mutates_args=())
    def halve(values: torch.Tensor) -> torch.Tensor:
        return values / 2

    def halve_backward(ctx, seed):
        return seed

    halve.register_autograd(halve_backward)
    result = adcheck.check(halve, randn(2))
    assert result.name == "adcheck_tests::halve" and result.mismatches[0].input == "values"
    assert "adcheck_tests::halve" in result.message and "test_torch_copies.py" in result.message
