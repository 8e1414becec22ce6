"""Walking autograd's graph, and pulling cotangents back through it."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.autograd.graph import Node, get_gradient_edge
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from adcheck.backends.arrays import Rounding
from adcheck.backends.pytorch.tensors import dense

Edge = tuple[Node, int]

_PRODUCTS = {"matmul", "__matmul__", "__rmatmul__", "mm", "bmm", "addmm", "baddbmm", "linear", "einsum"}
_PRODUCTS |= {"tensordot", "conv1d", "conv2d", "conv3d"}
_MAXIMA = {"max", "amax"}


def edge_of(tensor: Tensor) -> Edge:
    if tensor.grad_fn is not None:
        return tensor.grad_fn, tensor.output_nr
    # A leaf's node shows only in the graph of something computed from it.
    derived = tensor.view_as(tensor) if tensor.layout is torch.strided else tensor.clone()
    return derived.grad_fn.next_functions[0]


def edges_behind(outputs: Sequence[Tensor]) -> Iterator[Edge]:
    pending = [edge_of(output) for output in outputs if output.requires_grad]
    seen = set(pending)
    while pending:
        edge = pending.pop()
        yield edge
        for each in edge[0].next_functions:
            if each[0] is not None and each not in seen:
                seen.add(each)
                pending.append(each)


def custom_nodes(outputs: Sequence[Tensor]) -> list[Node]:
    """Those of the user's own operations, written in Python or in C++."""
    nodes = dict.fromkeys(node for node, _ in edges_behind(outputs))
    return [node for node in nodes if isinstance(node, BackwardCFunction) or "CppNode" in node.name()]


def code_of(node: Node) -> tuple[Any, ...]:
    """The class of an operation that is written in Python. One that torch made has only torch's code."""
    cls = getattr(node, "_forward_cls", None)
    return (cls,) if cls and not cls.__name__.startswith("GeneratedBackwardFor") else ()


def lacks_jvp(node: Node) -> bool:
    return getattr(getattr(node, "_forward_cls", None), "jvp", None) is torch.autograd.Function.jvp


def is_scripted(outputs: Sequence[Tensor]) -> bool:
    """Whether TorchScript has optimised a part for the backward. Such a part drops tangents."""
    return any(node.name().endswith("DifferentiableGraphBackward") for node, _ in edges_behind(outputs))


def gradients(
    outputs: Sequence[Tensor],
    primals: Sequence[Tensor],
    cotangents: Sequence[Tensor],
    nested: bool = False,
    within_modes: bool = False,
    once: bool = False,
) -> list[Tensor | None]:
    """None for an input that nothing reaches. No `.grad` is written, and the graph is kept unless `once`.

    A function mode is off during a backward, unless that starts from edges, as it does `within_modes`.
    """
    attached = [k for k, output in enumerate(outputs) if output.requires_grad]
    if not attached:
        return [None] * len(primals)
    roots: list[Any] = [outputs[k] for k in attached]
    if within_modes:
        roots, primals = [*map(get_gradient_edge, roots)], [*map(get_gradient_edge, primals)]
    found: Sequence[Tensor | None] = torch.autograd.grad(
        roots,
        primals,
        [cotangents[k] for k in attached],
        retain_graph=not once,
        create_graph=nested,
        allow_unused=True,
    )
    return [None if each is None else dense(each) for each in found]


def _saved_result(node: Node | None) -> Any:
    return getattr(node, "_raw_saved_result", None) or getattr(node, "_raw_saved_output", None)


class RoundingInBackward(TorchFunctionMode):
    """Rounds what a fused backward cannot keep in single precision.

    That is a result that it reads again, as softmax's and tanh's do, and the cotangent of a matrix product.
    A reduction's result is left alone, since kernels do keep those.
    """

    def __init__(self, rounding: Rounding) -> None:
        super().__init__()
        self._rounding, self._is_rounding = rounding, True
        self._of_maxima: list[Tensor | None] = []  # their cotangents, where nothing is rounded

    def hold_maxima(self, pull: Callable[[], object]) -> None:
        """The maximum that a softmax subtracts would undo the roundings. A kernel holds it constant."""
        if self._of_maxima:
            self._is_rounding = False
            pull()
            self._is_rounding = True

    def _rounded(self, tensor: Tensor) -> Tensor:
        return self._rounding(tensor) if self._is_rounding else tensor

    def _held(self, position: int, cotangent: Tensor | None) -> Tensor | None:
        if not self._is_rounding:
            self._of_maxima[position] = cotangent
        return self._of_maxima[position]

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if getattr(function, "__name__", "") in _MAXIMA and args:
            largest = getattr(result, "values", None) if isinstance(result, tuple) else result
            if isinstance(largest, Tensor) and largest.requires_grad and largest.numel() < args[0].numel():
                largest.register_hook(functools.partial(self._held, len(self._of_maxima)))
                self._of_maxima.append(None)
        if not (isinstance(result, Tensor) and result.requires_grad):
            return result
        if getattr(function, "__name__", "") in _PRODUCTS:
            result.register_hook(lambda cotangent: None if cotangent is None else self._rounded(cotangent))
        saved = _saved_result(result.grad_fn)
        is_saved_whole = args and result is not args[0] and result.shape == getattr(args[0], "shape", None)
        if function is scaled_dot_product_attention and not saved:
            # Where torch has no fused kernel it spells attention out, and the probabilities are saved.
            softmaxes = (node for node, _ in edges_behind([result]) if "Softmax" in node.name())
            saved, is_saved_whole = _saved_result(next(softmaxes, None)), True
        if saved and is_saved_whole:
            with contextlib.suppress(RuntimeError):  # a checkpoint has set hooks of its own
                saved.register_hooks(Tensor.detach, self._rounded)
        return result
