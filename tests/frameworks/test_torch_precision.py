"""Casts inside a function, half precision without `against`, and what a GPU changes."""

import os

import pytest
from torch_helpers import custom, only, randn, torch

import adcheck
from adcheck.backends import registry

nn = torch.nn


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Norm(nn.Module):
    def forward(self, x):
        wide = x.float()
        return (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt()).type_as(x)


def test_a_transformer_whose_norms_cast():
    layers = [nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True) for _ in range(2)]
    model = nn.Sequential(nn.Embedding(20, 8), layers[0], Norm(), layers[1], Norm(), nn.Linear(8, 20))
    result = adcheck.assert_gradients(model, torch.randint(20, (2, 5)))
    assert sum(check.calls for check in result.checks) <= 500 and "the reference ran in float64" in str(
        result
    )


CONSTANT = torch.linspace(1, 2, 36).reshape(6, 6)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.to(torch.float32).softmax(-1, dtype=torch.float32),
        lambda x: x.float() @ CONSTANT,
        lambda x: x.float().add_(1) * x,
        lambda x: x * torch.randn_like(x) + torch.rand(6),
        custom(lambda x: x.float() @ CONSTANT, lambda x, g: g.float() @ CONSTANT.T),
    ],
)
def test_casts_and_constants_are_kept_wide(function):
    result = adcheck.assert_gradients(function, randn(6, dtype=torch.bfloat16))
    assert "the reference ran in float64" in str(result)


@pytest.mark.parametrize("factor", [2, -1, 0])
def test_a_gross_error_in_a_loss_that_runs_in_half_precision_alone(factor):
    scaled, weights = custom(torch.clone, lambda x, g: factor * g), randn(12, 50, dtype=torch.bfloat16)
    loss = only(torch.bfloat16, lambda x: (scaled(x) @ weights).float().logsumexp(-1).mean())
    assert adcheck.check(loss, randn(20, 12, dtype=torch.bfloat16), budget={"calls": 150}).status == "fail"


def test_a_gross_error_in_a_large_kernel_is_found_at_once():
    kernel = only(torch.bfloat16, custom(torch.sin, lambda x, g: -g * x.cos()))
    assert adcheck.check(kernel, randn(100_000, dtype=torch.bfloat16), budget={"calls": 60}).status == "fail"


@pytest.mark.parametrize(
    "function", [torch.relu, torch.round, lambda x: (30 * x).sin(), lambda x: x + 300 - 300]
)
def test_kinks_stairs_and_waves_are_no_gross_errors(function):
    for seed in range(3):
        kernel, x = only(torch.bfloat16, lambda x: function(x).sum()), randn(6, dtype=torch.bfloat16)
        result = adcheck.check(kernel, x, seed=seed, modes="reverse", budget={"calls": 110})
        assert not any("together" in each.note for each in result.mismatches)


def test_tf32_is_off_during_a_check_alone():
    seen = set()

    def function(x):
        seen.add((torch.backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()))
        return x.sin()

    torch.set_float32_matmul_precision("high")
    try:
        adcheck.assert_gradients(function, torch.randn(3))
        assert (torch.backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()) == (True, "high")
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen == {(False, "highest")}


def test_cuda_is_seeded_though_no_input_lies_there(monkeypatch):
    state = {}
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(
        torch.cuda,
        "manual_seed_all",
        lambda seed: state.update(generator=torch.Generator().manual_seed(seed)),
    )
    adcheck.assert_gradients(lambda x: x * torch.rand(3, generator=state["generator"]), randn(3))
    assert state["generator"].initial_seed() == torch.initial_seed()


def test_a_worker_does_not_let_jax_take_the_gpu(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    registry.get("jax").prepare_worker()
    assert os.environ == {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


@pytest.mark.parametrize(
    ("backend", "device", "words"),
    [
        ("torch", "cpu", "pass"),
        ("torch", "cuda:99", "cannot use `device: cuda:99`"),
        ("reverse", "cuda", "CPU alone"),
    ],
)
def test_a_scenarios_device(project, backend, device, words):
    project.write(
        "a.yaml", f"function: xp.sin\ninputs: {{x: [1, 2]}}\nbackends: {backend}\ndevice: '{device}'"
    )
    assert words in project.adcheck("run", "a.yaml").out
