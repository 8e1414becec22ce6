"""Keeps a step or a trial from tripping an assertion in one of torch's CUDA kernels.

On the CPU, an index out of range raises, which marks the edge of the domain. On CUDA it leaves the device
unusable until the process ends. So such a call is rehearsed on the CPU first.
"""

import re
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from adcheck_engine.structures import leaves, map_leaves

_CHECKS_INDICES = re.compile(
    r"__[gs]etitem__|(index|scatter|embedding|take|max_unpool).*|gather|put_?|one_hot|repeat_interleave"
    r"|cross_entropy|nll_loss|multi(label)?_margin_loss"
)
_CHECKS_PROBABILITIES = re.compile("binary_cross_entropy|bernoulli_?|multinomial|poisson")


def _is_at_risk(tensor: Tensor) -> bool:
    return tensor.is_cuda


def _outline(value: Any) -> Hashable:
    """All that decides whether an index is in range."""
    if not isinstance(value, Tensor):
        return repr(value)
    if value.is_floating_point() or value.is_complex() or not value.numel():
        return value.shape
    return value.shape, *torch.stack(value.aminmax()).tolist()


def _on_cpu(value: Any) -> Any:
    if isinstance(value, torch.Generator):
        return None
    if not isinstance(value, Tensor):
        return value
    # The CPU lacks some kernels for half precision. A copy, since the call may write to it.
    dtype = torch.float64 if value.is_floating_point() else None
    return value.detach().to("cpu", dtype, copy=True)


class Rehearsal(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.has_acted = False
        self._safe: set[Hashable] = set()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not torch.compiler.is_compiling():
            self._rehearse(function, args, kwargs)
        return function(*args, **kwargs)

    def _rehearse(self, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        name = getattr(function, "__name__", "")
        reads_numbers = _CHECKS_PROBABILITIES.fullmatch(name)
        if not (reads_numbers or _CHECKS_INDICES.fullmatch(name)):
            return
        given = [leaf for _, leaf in leaves((args, kwargs))]
        tensors = [each for each in given if isinstance(each, Tensor)]
        has_indices = any(not (each.is_floating_point() or each.is_complex()) for each in tensors)
        if not (any(map(_is_at_risk, tensors)) and (reads_numbers or has_indices)):
            return
        self.has_acted = True
        try:
            outline = function, *map(_outline, given)
        except RuntimeError:
            return  # under `vmap` its numbers cannot be read, but a plain call has had them
        if reads_numbers or outline not in self._safe:
            args, kwargs = map_leaves(_on_cpu, (args, kwargs))
            function(*args, **kwargs)
            self._safe.add(outline)
