"""Importing this skips a test file where torch is missing."""

import pytest

torch = pytest.importorskip("torch")


def randn(*shape, dtype=torch.float64):
    return torch.randn(*shape, dtype=dtype)


def statuses(result):
    return {check.derivative: check.status for check in result.checks}


def wrong_entries(result):
    return {(mismatch.input, mismatch.index) for mismatch in result.mismatches}


def custom(forward, backward, jvp=None, materialize=True):
    """A Function of one tensor. Its rules take that tensor first."""

    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.set_materialize_grads(materialize)
            ctx.save_for_backward(x)
            ctx.save_for_forward(x)
            return forward(x)

        @staticmethod
        def backward(ctx, *cotangents):
            return backward(*ctx.saved_tensors, *cotangents)

    if jvp:
        Custom.jvp = staticmethod(lambda ctx, tangent: jvp(*ctx.saved_tensors, tangent))
    return Custom.apply


def one_percent_off(index):
    def backward(x, cotangent):
        result = cotangent.clone()
        result[index] *= 1.01
        return result

    return custom(torch.clone, backward)


def only(dtype, function):
    """As a kernel that refuses every other dtype."""

    def kernel(*inputs):
        if any(each.dtype != dtype for each in inputs):
            raise TypeError(f"{dtype} only")
        return function(*inputs)

    return kernel
