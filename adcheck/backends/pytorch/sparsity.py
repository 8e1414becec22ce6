"""A sparse input is stepped only in its stored values, but a backward may claim slopes elsewhere too."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from adcheck.backends.pytorch.graphs import gradients
from adcheck.problem import BrokenCondition

# The entries that are tried, the step as a share of the largest value, and the gap that is no truncation.
_MOST_ENTRIES, _STEP, _ALLOWED = 8, 2.0**-7, 0.05


def check_outside_the_pattern(
    name: str, sparse: Tensor, function: Callable[[Tensor], Sequence[Tensor]], cotangents: Sequence[Tensor]
) -> None:
    """There the gradient must be zero, as for a masked tensor, or else that of the dense one."""
    leaf = sparse.detach().clone().requires_grad_()
    (claimed,) = gradients(function(leaf), [leaf], cotangents)
    if claimed is None or leaf.dense_dim() or leaf.is_complex():
        return
    stored = leaf.detach().to_sparse_coo().coalesce()
    outside = claimed.index_put(tuple(stored.indices()), claimed.new_zeros(()))
    step = _STEP * float(stored.values().abs().max() if stored.values().any() else 1)

    def moved(index: Tensor, by: float) -> float:
        entry = torch.sparse_coo_tensor(index[:, None], outside.new_full((1,), by), stored.shape)
        outputs = function((stored + entry).coalesce().to_sparse(layout=sparse.layout).requires_grad_())
        pairs = zip(outputs, cotangents, strict=True)
        return sum(float((y.detach().double() * seed).sum()) for y, seed in pairs)

    if sparse.layout not in (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc):
        return
    for index in outside.nonzero()[:_MOST_ENTRIES]:
        got, slope = float(outside[tuple(index)]), (moved(index, step) - moved(index, -step)) / (2 * step)
        if not abs(got - slope) <= _ALLOWED * float(outside.abs().max()):
            raise BrokenCondition(
                f"outside the stored entries, the gradient of {name} must be zero or the dense one, but at "
                f"{index.tolist()} it is {got:.4g} where the slope is {slope:.4g}"
            )
