"""A framework has no precision above float64, so its stairs are compared with those in float32."""

import numpy as np
import pytest

import adcheck


def torch_case(dtype, x):
    torch = pytest.importorskip("torch")
    return torch, torch.Tensor.detach, torch.tensor(x, dtype=getattr(torch, dtype))


def jax_case(dtype, x):
    jax = pytest.importorskip("jax")
    return jax.numpy, jax.lax.stop_gradient, np.array(x, dtype)


def status(case, function, x):
    return adcheck.check(function, x, backends=case.__name__.removesuffix("_case")).status


@pytest.mark.parametrize(("dtype", "offset"), [("float64", 1e15), ("float32", 2e6)])
@pytest.mark.parametrize("case", [torch_case, jax_case])
def test_stairs_that_rounding_makes_settle_nothing(case, dtype, offset):
    xp, detached, x = case(dtype, [0.3, 0.7])

    def energy(x):
        return xp.abs(xp.sin(x) + offset) - offset

    assert status(case, energy, x) != "fail"
    assert status(case, lambda x: energy(detached(x)) + 0 * x, x) != "pass"


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("case", [torch_case, jax_case])
def test_stairs_that_are_meant_are_flat(case, dtype):
    xp, detached, x = case(dtype, [0.3, 0.7])

    def quantised(x):
        return xp.round(8 * xp.sin(x)) / 8

    assert status(case, quantised, x) == "pass"
    assert status(case, lambda x: x + detached(quantised(x) - x), x) == "fail"
