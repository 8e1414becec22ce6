"""PyTorch's derivatives: `torch.autograd.grad`, and dual tensors for forward mode."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import Module

from adcheck.backends.base import Context, Function, Leaves
from adcheck.backends.framework import Flat, Framework
from adcheck.backends.pytorch import tensors
from adcheck.backends.pytorch.cotangents import check_absent_cotangents, gradients
from adcheck.backends.pytorch.modules import copy_module
from adcheck.backends.pytorch.originals import refuse_use_of_originals
from adcheck.backends.pytorch.surroundings import Surroundings
from adcheck.leaves import is_subclassed
from adcheck.problem import Argument, InvalidProblem
from adcheck.results import Mismatch
from adcheck_engine.extend import is_differentiable
from adcheck_engine.structures import Path, leaves, map_leaves, path_text


class _ParameterName(str):
    """As `named_parameters` gives it."""


class Torch(Framework):
    _array_type = Tensor
    lacks_mode = re.compile(
        r"(NotImplemented|Runtime)Error: .*(forward(.mode)? AD|implement the jvp|Cannot access storage)", re.I
    )
    misfit = re.compile("returned an (invalid gradient|incorrect number of gradients)")

    def _prepare(self) -> None:
        self._parameters: dict[int, list[tuple[str, Tensor]]] = {}
        everything = [leaf for found in self._leaves_of for _, leaf in found]
        self._in_modules = {
            id(leaf) for found in self._leaves_of for path, leaf in found if _is_parameter(path)
        }
        self._unusual = {id(x) for x in everything if isinstance(x, Tensor) and not tensors.is_ordinary(x)}
        devices = list(dict.fromkeys(leaf.device for leaf in everything if isinstance(leaf, Tensor)))
        if torch.device("meta") in devices:
            raise InvalidProblem("a tensor on the meta device holds no numbers to check")
        self._accelerators = [device for device in devices if device.type != "cpu"]
        self._device = (self._accelerators or [tensors.CPU])[0]
        ranked = sorted(
            zip(self.parts[1:], self._leaves_of[1:], strict=True), key=lambda p: not p[0].differentiated
        )
        given = [leaf for _, found in ranked for _, leaf in found if id(leaf) not in self._in_modules]
        self._follows_marks = any(isinstance(leaf, Tensor) and leaf.requires_grad for leaf in given)
        self._precision = self._precision_of(given) if self._has_modules() else None
        # Not the seed itself, or a function's random numbers could be the very ones in its inputs.
        seed = (0x9E3779B9 + 7919 * self.problem.seed + self.problem.point) % 2**63
        self._surroundings = Surroundings(self.problem.function, seed, self._accelerators, self._constant)
        self._graph: tuple[Leaves, Leaves] | None = None
        self._detached: set[str] = set()
        self._unreached: set[str] = set()
        if unmarked := [
            part.name + self._path_text(path)
            for part, found in zip(self.parts, self._leaves_of, strict=True)
            for path, leaf in found
            if part.differentiated and tensors.is_float(leaf) and not self._is_input(leaf, part)
        ]:
            self.notes.append(f"not checked, since requires_grad is off: {', '.join(unmarked)}")

    def _has_modules(self) -> bool:
        return any(isinstance(leaf, Module) for part in self.parts for _, leaf in leaves(part.value))

    def _precision_of(self, given: Sequence[Any]) -> torch.dtype | None:
        """That of the first input. As in torch's own promotion, an array outranks a single number."""
        is_float = tensors.is_float if self.problem.as_given else self._is_float
        floats = list(filter(is_float, given))
        if not floats:
            return None
        first = min(floats, key=lambda leaf: not np.ndim(leaf))
        return (first if isinstance(first, Tensor) else self._tensor(first)).dtype.to_real()

    def _tensor(self, array: Any) -> Tensor:
        return tensors.from_numpy(array, self._device)

    def session(self) -> Context:
        return self._surroundings.session()

    def context(self, wide: bool = False, backward: bool = False) -> Context:
        return self._surroundings.call(wide, backward)

    def _leaves(self, value: Any) -> list[tuple[Path, Any]]:
        found: list[tuple[Path, Any]] = []
        for path, leaf in leaves(value):
            if isinstance(leaf, Module):
                found += [((*path, _ParameterName(name)), each) for name, each in _trainable(leaf)]
            else:
                found.append((path, leaf))
        return found

    def _map(self, function: Function, value: Any, wide: bool) -> Any:
        def visit(leaf: Any) -> Any:
            if not isinstance(leaf, Module):
                return function(leaf)
            if id(leaf) not in self._parameters:
                self._parameters[id(leaf)] = _trainable(leaf)
            twins = {id(each): function(each) for _, each in self._parameters[id(leaf)]}
            twin = copy_module(leaf, twins, lambda each: self._constant(each, wide, self._precision))
            self._surroundings.copies.update(each for each in twins.values() if isinstance(each, Module))
            return twin

        return map_leaves(visit, value)

    def _path_text(self, path: Path) -> str:
        return f"{path_text(path[:-1])}.{path[-1]}" if _is_parameter(path) else path_text(path)

    def _is_float(self, leaf: Any) -> bool:
        return tensors.is_float(leaf) or is_differentiable(leaf)

    def _is_input(self, leaf: Any, part: Argument) -> bool:
        if not self.problem.as_given or part.by_name:
            return self._is_float(leaf)
        # As for gradcheck, Python's floats are constants, and so is a target beside marked tensors.
        return tensors.is_float(leaf) and (leaf.requires_grad or not self._follows_marks)

    def _as_input(self, name: str, leaf: Any) -> tuple[str, np.ndarray]:
        if not isinstance(leaf, Tensor):
            return name, np.asarray(leaf)
        values = tensors.in_precision(tensors.stored_values(leaf), self._own_precision(leaf))
        return name + ".values" * tensors.is_sparse(leaf), np.array(tensors.to_numpy(values), order="C")

    def _own_precision(self, tensor: Tensor) -> torch.dtype | None:
        return self._precision if id(tensor) in self._in_modules else None

    def _as_output(self, leaf: Any) -> Tensor:
        return tensors.dense(leaf) if isinstance(leaf, Tensor) else self._tensor(leaf)

    def _dressed(self, primal: Tensor, original: Any) -> Tensor:
        return tensors.shaped_like(primal, original) if id(original) in self._unusual else primal.clone()

    def _constant(self, leaf: Any, wide: bool, precision: torch.dtype | None = None) -> Any:
        if isinstance(leaf, np.ndarray):
            if self.problem.as_given or leaf.dtype.kind not in "biufc" or is_subclassed(leaf):
                return super()._constant(leaf, wide)
            leaf = self._tensor(leaf)
        elif not isinstance(leaf, Tensor):
            return leaf
        precision = torch.float64 if wide else precision or self._own_precision(leaf)
        values = tensors.in_precision(leaf.detach(), precision)
        return tensors.shaped_like(values, leaf) if leaf.layout is torch.strided else values.clone()

    def _to_numpy(self, leaf: Any) -> Any:
        return tensors.to_numpy(leaf) if isinstance(leaf, Tensor) else leaf

    def _from_numpy(self, value: np.ndarray, original: Any) -> Tensor:
        # Plain calls record too: some functions take gradients inside, or pick a kernel by this flag.
        device = original.device if isinstance(original, Tensor) else self._device
        return tensors.from_numpy(value, device).requires_grad_()

    def _seed(self, array: Any, like: Tensor) -> Tensor:
        return tensors.from_numpy(array, like.device, like.dtype)

    def _vjp(self, function: Flat, primals: Leaves, nested: bool = False) -> tuple[Leaves, Flat]:
        outputs = function([primal.requires_grad_() for primal in primals])
        if self._graph is None:
            self._refuse_use_of_originals(outputs)
            self._graph = outputs, primals
            named = zip(self._paths, outputs, strict=True)
            self._detached = {path_text(path).lstrip(".") for path, each in named if not each.requires_grad}

        def pull(cotangents: Leaves) -> Leaves:
            found = gradients(outputs, primals, cotangents, nested)
            if self._graph and self._graph[0] is outputs:
                self._unreached = {x.name for x, each in zip(self.inputs, found, strict=True) if each is None}
            return [
                torch.zeros_like(primal) if each is None else each
                for primal, each in zip(primals, found, strict=True)
            ]

        return outputs, pull

    def _refuse_use_of_originals(self, outputs: Leaves) -> None:
        names = (each.name for each in self.inputs)
        refuse_use_of_originals(outputs, dict(zip(names, self.originals, strict=True)))

    def _jvp(self, function: Flat, primals: Leaves, tangents: Leaves) -> tuple[Leaves, Leaves]:
        with forward_ad.dual_level():
            duals = [forward_ad.make_dual(*pair) for pair in zip(primals, tangents, strict=True)]
            pairs = [forward_ad.unpack_dual(output) for output in function(duals)]
            return [pair.primal for pair in pairs], [pair.tangent for pair in pairs]

    def check_contract(self, derivative: str) -> list[str]:
        if derivative != "gradient" or not self._graph:
            return []
        with self.context(backward=True):
            check_absent_cotangents(*self._graph, [each.name for each in self.inputs])
        return [f"unused by the function: {', '.join(sorted(self._unreached))}"] if self._unreached else []

    def cause(self, derivative: str, mismatch: Mismatch) -> str:
        if mismatch.got or derivative not in ("gradient", "jvp"):
            return ""
        if mismatch.output in self._detached:
            which = f"output {mismatch.output}" if mismatch.output else "the output"
            return f"{which} is detached from the graph (it does not require grad), yet it moves"
        if mismatch.input in self._unreached:
            return f"the output moves with {mismatch.input}, which is detached or gets None from a backward"
        return ""


def _trainable(module: Module) -> list[tuple[str, Tensor]]:
    return [(name, each) for name, each in module.named_parameters() if each.requires_grad]


def _is_parameter(path: Path) -> bool:
    return bool(path) and isinstance(path[-1], _ParameterName)
