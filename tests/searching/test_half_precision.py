"""What rounding explains in half precision, and what it does not."""

import numpy as np
import pytest

import adcheck

torch = pytest.importorskip("torch")
F = torch.nn.functional


def normal(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed + sum(shape)).normal(size=shape))


def operation(forward, backward):
    """`backward` gets the seed, the result and the inputs."""

    class Operation(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *inputs):
            ctx.save_for_backward(result := forward(*inputs), *inputs)
            return result

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx, seed):
            return backward(seed, *ctx.saved_tensors)

    return lambda *inputs: Operation.apply(*inputs)


def search(function, *args, **keywords):
    return adcheck.check(function, *args, search=True, **keywords)


@pytest.mark.parametrize("total", [torch.bfloat16, torch.float32])
def test_a_long_sum_in_half_precision(total):
    def backward(seed, y, x, b):
        return seed, sum(seed.to(torch.promote_types(total, seed.dtype))).to(b.dtype)

    x, b = normal(8, 64).bfloat16(), normal(64).bfloat16()
    result = search(operation(torch.add, backward), x, b, against=torch.add)
    assert result.status == ("fail" if total is torch.bfloat16 else "pass")
    assert "axis 0" in result.trigger or not result.trigger


@pytest.mark.parametrize("end", [3, 6])
def test_an_entry_on_a_kink_excuses_no_other(end):
    def backward(seed, y, x):
        return seed * torch.where(x < -3, 0, torch.where(x > end, 1, x.double() / 3 + 0.5)).to(x.dtype)

    x = torch.tensor(np.random.default_rng(12).normal(size=(4, 8))).bfloat16() * 0.5
    result = search(operation(F.hardswish, backward), x, against=F.hardswish)
    assert result.trigger == ("" if end == 3 else "fails when input is 5 times as large")


def test_an_entry_on_a_kink_may_take_either_side():
    kernel = operation(lambda x: x.abs() + 2 * x, lambda seed, y, x: seed * (1 + 2 * (x >= 0)))
    assert search(kernel, normal(4, 8).bfloat16(), against=lambda x: x.abs() + 2 * x).status == "pass"


@pytest.mark.parametrize(
    ("function", "seed"),
    [
        (lambda x, w: torch.sigmoid(x @ w), 1),
        (lambda x, w: (x @ w).softmax(-1), 2),
        (lambda x, w: F.layer_norm(x @ w, w.shape[-1:]), 2),
        (lambda x, w: (x @ w).relu().amax(-1), 1),
    ],
    ids=["sigmoid", "softmax", "layer_norm", "amax"],
)
def test_a_frameworks_own_derivative_saturates_and_ties(function, seed):
    result = search(function, normal(5, 8, seed=seed), normal(8, 3, seed=seed))
    assert result.status == "pass", str(result)


def test_code_around_it_may_still_lose_the_graph():
    def function(x):
        return x.sin() + (x if x.dtype.itemsize > 2 else x.detach()).square()

    assert search(function, normal(12)).trigger == "fails when the inputs are bfloat16"


@pytest.mark.parametrize("has_plain", [False, True])
@pytest.mark.parametrize("seed", [0, 3])
def test_a_slope_from_a_saved_result_saturates(seed, has_plain):
    def loss(tanh):
        return lambda x, w: tanh(x @ w).pow(2).sum()

    kernel = loss(operation(torch.tanh, lambda seed, y, x: seed * (1 - y**2)))
    x, w = normal(5, 8, seed=seed).float(), normal(8, 2, seed=seed).float()
    result = search(kernel, x, w, against=loss(torch.tanh) if has_plain else None)
    assert result.status == "pass", str(result)


def test_a_fault_that_needs_both_half_precision_and_large_entries():
    def backward(seed, y, x):
        return seed * (x if x.dtype.itemsize > 2 else x.clamp(-1, 1)).cos()

    assert (
        search(operation(torch.sin, backward), normal(4, 8)).trigger == "fails when the inputs are bfloat16"
    )
