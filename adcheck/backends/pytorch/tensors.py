"""Between tensors and NumPy arrays, and what NumPy cannot carry: strides, sparsity and subclasses."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from adcheck.backends.framework import too_coarse
from adcheck.precision import BFLOAT16, is_bfloat16

CPU = torch.device("cpu")
_COMPRESSED_BY_ROW = (torch.sparse_csr, torch.sparse_bsr)
_SPARSE = (torch.sparse_coo, *_COMPRESSED_BY_ROW, torch.sparse_csc, torch.sparse_bsc)


def is_float(leaf: Any) -> bool:
    return isinstance(leaf, Tensor) and (leaf.is_floating_point() or leaf.is_complex())


def refuse_coarse(name: str, tensor: Tensor) -> None:
    if tensor.dtype.itemsize < 2 * (1 + tensor.is_complex()) or tensor.dtype is torch.complex32:
        raise too_coarse(name, str(tensor.dtype).removeprefix("torch."))


def is_sparse(tensor: Tensor) -> bool:
    return tensor.layout in _SPARSE


def dense(tensor: Tensor) -> Tensor:
    return tensor if tensor.layout is torch.strided else tensor.to_dense()


def stored_values(tensor: Tensor) -> Tensor:
    tensor = tensor.detach()
    return (tensor.coalesce() if tensor.is_sparse else tensor).values() if is_sparse(tensor) else tensor


def to_numpy(tensor: Tensor) -> np.ndarray:
    """It may share the tensor's memory."""
    if tensor.dtype is torch.bfloat16:
        return dense(tensor.detach()).float().numpy(force=True).view(BFLOAT16)
    return dense(tensor).numpy(force=True)


def from_numpy(array: Any, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """In memory of its own."""
    array = np.array(array, order="C")
    if dtype is None and is_bfloat16(array.dtype):
        dtype = torch.bfloat16
    tensor = torch.from_numpy(array)
    return tensor if device == CPU and dtype in (None, tensor.dtype) else tensor.to(device, dtype)


def in_precision(tensor: Tensor, precision: torch.dtype | None) -> Tensor:
    """A complex tensor stays complex, and an integer one as it is."""
    if precision is None or not is_float(tensor):
        return tensor
    if tensor.is_complex():
        return tensor.to(torch.complex128 if precision is torch.float64 else torch.complex64)
    return tensor.to(precision)


def is_ordinary(tensor: Tensor) -> bool:
    """Whether a plain contiguous copy is like it in every way."""
    return (
        type(tensor) is Tensor
        and not vars(tensor)
        and tensor.layout is torch.strided
        and tensor.is_contiguous()
        and not (tensor.storage_offset() or tensor.is_conj())
    )


def shaped_like(values: Tensor, original: Tensor) -> Tensor:
    """A differentiable copy of `values` with the layout of `original`. The user's code may write to it."""
    if is_sparse(original):
        return _sparse_like(values.clone(), original.detach())
    if original.is_mkldnn:
        return values.to_mkldnn()
    if original.is_conj():
        values = values.conj().resolve_conj()
    if (original.is_contiguous() and not original.storage_offset()) or _may_overlap(original):
        result = values.clone()
    else:
        # A kernel that assumes contiguous memory must show it.
        shape, strides, offset = original.shape, original.stride(), min(int(original.storage_offset()), 1)
        extent = 1 + offset + sum(max(size - 1, 0) * step for size, step in zip(shape, strides, strict=True))
        result = values.new_zeros(extent).as_strided(shape, strides, offset).copy_(values)
    if original.is_conj():
        result = result.conj()
    return of_the_same_kind(result, original)


def of_the_same_kind(copy: Tensor, original: Tensor) -> Tensor:
    """With the class and the attributes of `original`, by either of which code may choose a kernel."""
    copy = copy if type(original) is Tensor else copy.as_subclass(type(original))
    for name, value in vars(original).items():
        vars(copy)[name] = value.detach().clone() if isinstance(value, Tensor) else value
    return copy


def hooks_of(tensor: Tensor) -> list[Any]:
    """Those from `register_hook`, which torch offers no public way to read."""
    return list((tensor._backward_hooks or {}).values())


def _may_overlap(tensor: Tensor) -> bool:
    """Entries that share memory, as after `expand`, could not be stepped one at a time."""
    extent = 1
    for step, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and step < extent:
            return True
        extent += (size - 1) * step
    return False


def _sparse_like(values: Tensor, original: Tensor) -> Tensor:
    if original.is_sparse:
        indices = original.coalesce().indices().clone()
        return torch.sparse_coo_tensor(indices, values, original.shape, is_coalesced=True)
    if original.layout in _COMPRESSED_BY_ROW:
        compressed, plain = original.crow_indices(), original.col_indices()
    else:
        compressed, plain = original.ccol_indices(), original.row_indices()
    return torch.sparse_compressed_tensor(
        compressed.clone(),
        plain.clone(),
        values,
        original.shape,
        layout=original.layout,
        device=values.device,
    )
