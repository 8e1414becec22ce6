from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.utils._python_dispatch import TorchDispatchMode

from adcheck.backends.base import Backend, Context
from adcheck.backends.pytorch import tensors
from adcheck.backends.pytorch.backend import Torch
from adcheck.backends.pytorch.graphs import edges_behind, gradients
from adcheck.backends.pytorch.modules import copy_module
from adcheck.backends.pytorch.unchecked import ShapeGuard
from adcheck.backends.variation import Variation

_DIVISORS = {"div": 1, "reciprocal": 0}  # by their place among the arguments


class _Divisions(TorchDispatchMode):
    by_zero = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (place := _DIVISORS.get(func.overloadpacket.__name__.rstrip("_"))) is not None:
            self.by_zero |= bool((torch.as_tensor(args[place]) == 0).any())
        return func(*args, **(kwargs or {}))


class TorchVariation(Variation):
    precisions = ("float64", "float32", "bfloat16", "float16")

    def to_numpy(self, leaf: Any) -> np.ndarray | None:
        if not isinstance(leaf, Tensor):
            return super().to_numpy(leaf)
        try:
            return tensors.to_numpy(leaf) if leaf.layout is torch.strided else None
        except TypeError:  # NumPy lacks its dtype
            return None

    def like(self, array: np.ndarray, original: Any) -> Any:
        if not isinstance(original, Tensor):
            return super().like(array, original)
        tensor = tensors.from_numpy(array, original.device)
        if isinstance(original, Parameter):
            return Parameter(tensor, original.requires_grad)
        dressed = tensors.shaped_like if tensor.shape == original.shape else tensors.of_the_same_kind
        return dressed(tensor, original).requires_grad_(original.requires_grad)

    def parameters(self, leaf: Any) -> Mapping[str, Any]:
        return dict(chain(leaf.named_parameters(), leaf.named_buffers())) if isinstance(leaf, Module) else {}

    def with_parameters(self, model: Module, parameters: Mapping[str, Any]) -> Module:
        twins = {id(each): parameters[name] for name, each in self.parameters(model).items()}
        return copy_module(model, twins, lambda buffer: buffer)

    def guard(self) -> Callable[[], Context]:
        return ShapeGuard().watch

    def divides_by_zero(self, call: Callable[[], object]) -> bool:
        with _Divisions() as divisions:
            return super().divides_by_zero(call) or divisions.by_zero

    def offers_second_order(self, backend: Backend) -> bool:
        """Not if a backward is `once_differentiable`, or its result has no graph even from its cotangent."""
        assert isinstance(backend, Torch)
        primals = [each.value.detach().requires_grad_() for each in backend.native_inputs()]
        outputs = backend.run_afresh(primals).outputs
        with backend.context():
            cotangents = [torch.ones_like(each, requires_grad=True) for each in outputs]
            found = [each for each in gradients(outputs, primals, cotangents, True) if each is not None]
        return any(each.requires_grad for each in found) and not any(
            node.name().endswith("::Error") for node, _ in edges_behind(found)
        )
