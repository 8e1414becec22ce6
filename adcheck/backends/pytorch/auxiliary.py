"""Outputs that their operation marks as not differentiable, such as attention's log-sum-exp.

They look just like those that lost their graph by mistake, so the call has to be watched.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx
from torch.overrides import TorchFunctionMode

from adcheck.backends.pytorch.tensors import is_float
from adcheck_engine.structures import leaves


def _floats(value: Any) -> list[Tensor]:
    return [leaf for _, leaf in leaves(value) if is_float(leaf)]


class _Watch(TorchFunctionMode):
    """Follows marked tensors through later steps. The tensors are kept, so that their ids stay theirs."""

    def __init__(self) -> None:
        super().__init__()
        self.marked: dict[int, Tensor] = {}
        self._lost: dict[int, Tensor] = {}

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        given, made = _floats((args, kwargs)), _floats(tuple(result) if isinstance(result, tuple) else result)
        detached = {id(each): each for each in made if not each.requires_grad}
        if len(detached) < len(made):
            self.marked |= detached  # a built-in operation marks some of its own results
        elif any(
            each.requires_grad or (id(each) in self._lost.keys() - self.marked.keys()) for each in given
        ):
            self._lost |= detached
            self.marked = {key: each for key, each in self.marked.items() if key not in detached}
        elif any(id(each) in self.marked for each in given):
            self.marked |= detached
        return result


def marked_tensors(call: Callable[[], Any]) -> tuple[Any, set[int]]:
    """What the call returns, and the ids of the tensors that are marked or follow from marked ones alone."""
    watch, mark = _Watch(), FunctionCtx.mark_non_differentiable

    def marking(context: FunctionCtx, *outputs: Tensor) -> None:
        watch.marked |= {id(each): each for each in outputs}
        mark(context, *outputs)

    # torch forgets a custom operation's marks as soon as its forward returns.
    FunctionCtx.mark_non_differentiable = marking
    try:
        with watch, torch.enable_grad():
            returned = call()
    finally:
        FunctionCtx.mark_non_differentiable = mark
    return returned, {id(each) for each in _floats(returned)} & watch.marked.keys()
