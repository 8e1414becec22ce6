"""Checks on a CUDA device. Without one they are skipped, and test_gpu_emulated.py stands in."""

import pytest

import adcheck

torch = pytest.importorskip("torch")
F = torch.nn.functional
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def drawn(*shape, dtype=torch.float32, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to("cuda", dtype)


class Softplus(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.save_for_backward(x)
        ctx.factor = factor
        return F.softplus(x)

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return (ctx.factor * grad.double() * x.double().sigmoid()).to(x.dtype), None


@pytest.mark.parametrize(("factor", "status"), [(1.0, "pass"), (1.05, "fail")])
@pytest.mark.parametrize(
    ("dtype", "against"), [(torch.float64, None), (torch.float32, None), (torch.bfloat16, F.softplus)]
)
def test_a_custom_backward_gets_its_verdict(dtype, against, factor, status):
    result = adcheck.check(lambda x: Softplus.apply(x, factor), drawn(8, 50, dtype=dtype), against=against)
    assert result.status == status


def test_a_convolution_passes_though_tf32_is_the_default():
    weight = drawn(32, 32, 3, 3, seed=1)
    assert torch.backends.cudnn.allow_tf32
    assert adcheck.check(lambda x: F.conv2d(x.float(), weight), drawn(2, 32, 8, 8)).status == "pass"
    assert torch.backends.cudnn.allow_tf32


def test_dropout_repeats_where_only_the_function_moves_data_to_the_device():
    x = torch.linspace(1, 2, 40, dtype=torch.float64)
    assert adcheck.check(lambda x: F.dropout(x.cuda(), 0.5).sin().cpu(), x).status == "pass"


def test_sums_in_no_fixed_order_pass():
    index = torch.arange(4000, device="cuda") % 7
    result = adcheck.check(lambda x: x.new_zeros(7).index_add(0, index, x.sin()), drawn(4000))
    assert result.status == "pass"


def test_a_search_of_indices_and_probabilities_leaves_the_device_alive():
    def loss(logits, target, chance):
        return F.cross_entropy(logits, target) + F.binary_cross_entropy(chance, chance.new_ones(chance.shape))

    logits, target = drawn(3, 5, dtype=torch.float64), torch.tensor([0, 4, 2], device="cuda")
    chance = drawn(3, dtype=torch.float64).sigmoid()
    assert adcheck.check(loss, logits, target, chance, search=True).status == "pass"
    assert torch.ones(2, device="cuda").sum() == 2


def test_a_scenario_places_its_tensors(project):
    result = project.result(
        """
        code: |
          import torch

          def f(x):
              assert x.is_cuda
              return x.sin()
        function: f
        backends: torch
        device: cuda
        inputs: {x: [1.0, 2.0]}
        """
    )
    assert result.status == "pass"
