"""A backward must cope with cotangents that are zero or undefined, as for an output that no loss uses."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from adcheck.backends.pytorch.tensors import dense
from adcheck_engine import InvalidTangentError

_MOST_OUTPUTS_ALONE = 8


def gradients(
    outputs: Sequence[Tensor], primals: Sequence[Tensor], cotangents: Sequence[Tensor], nested: bool = False
) -> list[Tensor | None]:
    """None for an input that nothing reaches. No `.grad` is written, and the graph is kept."""
    attached = [k for k, output in enumerate(outputs) if output.requires_grad]
    if not attached:
        return [None] * len(primals)
    found: Sequence[Tensor | None] = torch.autograd.grad(
        [outputs[k] for k in attached],
        primals,
        [cotangents[k] for k in attached],
        retain_graph=True,
        create_graph=nested,
        allow_unused=True,
    )
    return [None if each is None else dense(each) for each in found]


class _Undefined(torch.autograd.Function):
    """Sends an undefined cotangent to its input."""

    @staticmethod
    def forward(ctx: Any, output: Tensor) -> Tensor:
        return torch.zeros(())

    @staticmethod
    def backward(ctx: Any, *_: Any) -> None:
        return None


def check_absent_cotangents(
    outputs: Sequence[Tensor], primals: Sequence[Tensor], names: Sequence[str]
) -> None:
    """`names` are those of the primals."""
    outputs = [output for output in outputs if output.requires_grad]

    def pulled(live: Tensor | None, undefined: bool) -> list[Tensor | None]:
        roots = [_Undefined.apply(each) if undefined and each is not live else each for each in outputs]
        cotangents = [torch.full_like(each, 1.5 * (each is live)) for each in roots]
        found = gradients(roots, primals, cotangents)
        if any(cotangent._version for cotangent in cotangents):
            raise InvalidTangentError(
                "the backward writes to its cotangent, which other operations may share; work on a copy"
            )
        return found

    for name, gradient in zip(names, pulled(None, undefined=False), strict=True):
        if gradient is not None and gradient.any():
            raise InvalidTangentError(f"the gradient of {name} is not zero for a cotangent of zeros")
    for live in [None, *outputs[:_MOST_OUTPUTS_ALONE]] if len(outputs) > 1 else [None]:
        try:
            found = pulled(live, undefined=True)
        except Exception as error:
            raise InvalidTangentError(
                "the backward raises for an undefined cotangent, which torch sends for an output that is "
                "not used. Treat None as zero, or leave `ctx.set_materialize_grads` on"
            ) from error
        expected = [None] * len(primals) if live is None else pulled(live, undefined=False)
        for name, got, wanted in zip(names, found, expected, strict=True):
            if not _agree(got, wanted):
                raise InvalidTangentError(
                    f"the gradient of {name} for an undefined cotangent differs from that for zeros"
                )


def _agree(first: Tensor | None, second: Tensor | None) -> bool:
    if first is None or second is None:
        present = second if first is None else first
        return present is None or not present.any()
    rounding = 16 * torch.finfo(first.dtype).eps
    return not first.numel() or bool((first - second).abs().max() <= rounding * second.abs().max())
