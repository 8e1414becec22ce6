"""The same numbers, laid out in memory as other operations leave them.

Each lies in a buffer that is large enough for a kernel which ignores the strides, and whose other entries
are unlike its own. Such a kernel then gives wrong numbers, and does not crash.
"""

import math

import torch
from torch import Tensor

CONSTANTS = -1  # in place of an input's position, for all the tensors that are not differentiated
# Rows stay aligned for vector loads.
_GAP, _KINDS_OF_GAP = 16, 4


def _filled(like: Tensor, shape: tuple[int, ...]) -> Tensor:
    """An integer may be used as an index, and 0 is always a valid one."""
    return like.new_full(shape, 3 if like.is_floating_point() or like.is_complex() else 0)


def is_strided(tensor: Tensor) -> bool:
    return tensor.layout is torch.strided and tensor.numel() > 1


def transposed(tensor: Tensor) -> Tensor:
    """With its last axis outermost, as after a transpose. A vector takes every other place instead."""
    if not is_strided(tensor):
        return tensor.clone()
    if tensor.shape[-1] in (1, tensor.numel()):
        return _filled(tensor, (*tensor.shape, 2))[..., 0].copy_(tensor)
    # torch transposes a matrix several times faster than it copies between any other strides.
    columns = tensor.reshape(-1, tensor.shape[-1]).t().clone(memory_format=torch.contiguous_format)
    return columns.t().view(tensor.shape)


def padded(tensor: Tensor, gaps: int = 0) -> Tensor:
    """With a gap before each row, as after `chunk` or a slice. `gaps` tells one tensor's from another's."""
    if not is_strided(tensor):
        return tensor.clone()
    *rows, width = tensor.shape
    buffer = _filled(tensor, (math.prod(rows) * (width + _KINDS_OF_GAP * _GAP) + _GAP,))
    wider = (*rows, width + _GAP * (1 + gaps % _KINDS_OF_GAP))
    return buffer[: math.prod(wider)].view(wider)[..., _GAP : _GAP + width].copy_(tensor)


def has_leading_axes(tensor: Tensor) -> bool:
    """Whether its rows lie along two axes or more, which a kernel may take for one."""
    return is_strided(tensor) and sum(size > 1 for size in tensor.shape[:-1]) > 1


def sliced(tensor: Tensor, gaps: int = 0) -> Tensor:
    """With whole rows, and a gap between the matrices, as after a `cat` along a sequence."""
    if not has_leading_axes(tensor):
        return tensor.clone()
    batch, *inner, width = tensor.shape
    spare = _filled(tensor, (batch * math.prod(size + _KINDS_OF_GAP for size in inner) * width,))
    wider = (batch, *(size + 1 + gaps % _KINDS_OF_GAP for size in inner), width)
    return spare[: math.prod(wider)].view(wider)[tuple(map(slice, tensor.shape))].copy_(tensor)


def swapped(tensor: Tensor) -> Tensor:
    """With whole rows in another order, as attention has its heads after `transpose(1, 2)`."""
    if not has_leading_axes(tensor):
        return tensor.clone()
    axes = [axis for axis, size in enumerate(tensor.shape[:-1]) if size > 1][-2:]
    return tensor.transpose(*axes).clone(memory_format=torch.contiguous_format).transpose(*axes)


def expanded(tensor: Tensor) -> Tensor:
    """One number with strides of 0, as `sum` and `mean` send back. All of `tensor` must be that number."""
    if not is_strided(tensor):
        return tensor.clone()
    buffer = _filled(tensor, (tensor.numel(),))
    return buffer[:1].copy_(tensor[(0,) * tensor.ndim]).as_strided(tensor.shape, [0] * tensor.ndim)
