"""The same numbers, laid out in memory as other operations leave them.

Each lies in a buffer that is large enough for a kernel which ignores the strides, and whose other entries
are unlike its own. Such a kernel then gives wrong numbers, and does not crash.
"""

import torch
from torch import Tensor

_FILLER = 3.0


def is_strided(tensor: Tensor) -> bool:
    return tensor.layout is torch.strided and tensor.numel() > 1


def transposed(tensor: Tensor) -> Tensor:
    """With its last axis outermost, as after a transpose. A vector takes every other place instead."""
    if not is_strided(tensor):
        return tensor.clone()
    if tensor.shape[-1] in (1, tensor.numel()):
        return tensor.new_full((*tensor.shape, 2), _FILLER)[..., 0].copy_(tensor)
    return tensor.new_empty(tensor.movedim(-1, 0).shape).movedim(0, -1).copy_(tensor)


def padded(tensor: Tensor) -> Tensor:
    """With a gap after each row, as after `chunk` or a slice. Rows stay aligned for vector loads."""
    if not is_strided(tensor):
        return tensor.clone()
    width = tensor.shape[-1]
    return tensor.new_full((*tensor.shape[:-1], width + 16), _FILLER)[..., :width].copy_(tensor)


def expanded(tensor: Tensor) -> Tensor:
    """One number with strides of 0, as `sum` and `mean` send back. All of `tensor` must be that number."""
    if not is_strided(tensor):
        return tensor.clone()
    buffer = tensor.new_full((tensor.numel(),), _FILLER)
    return buffer[:1].copy_(tensor[(0,) * tensor.ndim]).as_strided(tensor.shape, [0] * tensor.ndim)
