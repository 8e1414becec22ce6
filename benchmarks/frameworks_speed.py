"""The time to a verdict, beside torch's gradcheck in its default mode.

python benchmarks/frameworks_speed.py
"""

from collections.abc import Callable
from typing import Any

import torch
from timing import times_in_turns
from torch import nn
from torch.autograd import gradcheck

import adcheck


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx: Any, cotangent: torch.Tensor) -> torch.Tensor:
        return 3 * ctx.saved_tensors[0] ** 2 * cotangent


def compare(name: str, ours: Callable[[], adcheck.Result], theirs: Callable[[], bool], repeats: int) -> None:
    if ours().status != "pass":  # gradcheck raises by itself
        raise SystemExit("a right derivative did not pass")
    our_time, their_time = times_in_turns(
        {"ours": ours, "theirs": theirs}, repeats, turn=1 / repeats
    ).values()
    print(f"{name:<34} {our_time * 1e3:>9.2f} {their_time * 1e3:>11.2f} {their_time / our_time:>8.1f}")


def on_a_tensor(name: str, function: Callable[[torch.Tensor], torch.Tensor]) -> None:
    x = torch.randn(10, dtype=torch.float64, requires_grad=True)
    compare(f"{name}, 10 entries", lambda: adcheck.check(function, x), lambda: gradcheck(function, x), 200)


def in_both_modes() -> None:
    """adcheck checks forward mode unasked, and gradcheck only with this option."""
    x = torch.randn(10, dtype=torch.float64, requires_grad=True)
    compare(
        "sin, beside check_forward_ad=True",
        lambda: adcheck.check(torch.sin, x),
        lambda: gradcheck(torch.sin, x, check_forward_ad=True),
        200,
    )


def on_a_network(activation: type[nn.Module]) -> None:
    model = nn.Sequential(nn.Linear(33, 80), activation(), nn.Linear(80, 80), activation(), nn.Linear(80, 10))
    names, parameters = zip(*model.double().named_parameters(), strict=True)
    x = torch.randn(4, 33, dtype=torch.float64, requires_grad=True)

    def of_parameters(x: torch.Tensor, *values: torch.Tensor) -> torch.Tensor:
        return torch.func.functional_call(model, dict(zip(names, values, strict=True)), x)

    name = f"{activation.__name__} MLP, {sum(each.numel() for each in parameters):,} parameters"
    compare(name, lambda: adcheck.check(model, x), lambda: gradcheck(of_parameters, (x, *parameters)), 1)


if __name__ == "__main__":
    torch.manual_seed(0)
    print(f"{'':<34} {'adcheck':>9} {'gradcheck':>11} {'ratio':>8}   (ms)")
    on_a_tensor("custom Function", Cube.apply)
    on_a_tensor("sin", torch.sin)
    on_a_tensor("sum of sin", lambda x: x.sin().sum())
    in_both_modes()
    on_a_network(nn.Tanh)
    on_a_network(nn.ReLU)
