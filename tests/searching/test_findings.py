"""Each kind of hidden fault is found and named, and its mended twin passes."""

import re

import numpy as np
import pytest
from search_cases import CASES

import adcheck


def checked(case, faulty, **more):
    pytest.importorskip(case.needs)
    (function, *args), keywords = case.build(faulty)
    return adcheck.check(function, *args, **keywords, **more)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_hidden_fault_is_found(case):
    assert checked(case, True).status == "pass"
    result = checked(case, True, search=True)
    assert result.status in ("fail", "error")
    assert re.match(f"fails when .*({case.trigger})", result.trigger), result.trigger
    assert result.trigger in str(result) and result.message.startswith(result.trigger)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_its_mended_twin_passes(case):
    result = checked(case, False, search=True)
    assert (result.status, result.trigger) == ("pass", ""), str(result)
    assert sum(result.checks[0].searched.passed.values()) > 10


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_squares_that_overflow_float16_are_found_where_the_value_is_large_too(dtype):
    torch = pytest.importorskip("torch")

    def trigger(widened):
        class Norm(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return x.float().norm(dim=-1).to(x.dtype)

            @staticmethod
            @torch.autograd.function.once_differentiable
            def backward(ctx, seed):
                x = widened(*ctx.saved_tensors)
                norm = (x * x).sum(-1, keepdim=True).sqrt()
                return seed[..., None] * x / norm.where(norm > 0, 1)

        x = torch.tensor(np.random.default_rng(0).normal(size=(3, 8))).to(getattr(torch, dtype))
        return adcheck.check(Norm.apply, x, against=lambda x: x.norm(dim=-1), search=True).trigger

    assert "entries of up to 400" in trigger(lambda x: x)
    assert not trigger(lambda x: x.float())


def test_a_default_permutation_is_moved_to_one_that_is_not_its_own_inverse():
    def trigger(undo):
        return adcheck.check(
            lambda x, axes=(0, 1, 2): x.transpose(axes),
            np.random.default_rng(0).normal(size=(3, 3, 3)),
            vjp=lambda x, seed, axes=(0, 1, 2): seed.transpose(undo(axes)),
            search=True,
        ).trigger

    assert "not its own inverse" in trigger(tuple)
    assert not trigger(lambda axes: np.argsort(np.mod(axes, 3)))
