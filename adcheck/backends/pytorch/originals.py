"""gradcheck steps the user's own tensors, so its functions may ignore their arguments. adcheck's may not."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.autograd.graph import Node

from adcheck.problem import InvalidProblem


def refuse_use_of_originals(outputs: Sequence[Tensor], originals: Mapping[str, object]) -> None:
    """Only copies are stepped, so that use would go unchecked, and `lambda *_: model(x)` would pass."""
    names = {
        _edge(tensor): name
        for name, tensor in originals.items()
        if isinstance(tensor, Tensor) and tensor.requires_grad and not tensor.is_inference()
    }
    pending = [_edge(output) for output in outputs if output.requires_grad] if names else []
    seen = set(pending)
    while pending:
        edge = pending.pop()
        if edge in names:
            raise InvalidProblem(
                f"the function uses the original of {names[edge]}, not the copy that it is given. Use the "
                "argument; or pass the module itself, as in check(model, x); or detach() a constant"
            )
        further = {each for each in edge[0].next_functions if each[0] is not None} - seen
        seen |= further
        pending += further


def _edge(tensor: Tensor) -> tuple[Node, int]:
    if tensor.grad_fn is not None:
        return tensor.grad_fn, tensor.output_nr
    # A leaf's node shows only in the graph of something computed from it.
    derived = tensor.view_as(tensor) if tensor.layout is torch.strided else tensor.clone()
    return derived.grad_fn.next_functions[0]
