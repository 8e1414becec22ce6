"""PyTorch's derivatives: `torch.autograd.grad`, and dual tensors for forward mode."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import Module

from adcheck.backends.arrays import Rounding
from adcheck.backends.base import Context, CustomRule, Function, Leaves
from adcheck.backends.framework import Flat, Framework, Wide
from adcheck.backends.pytorch import tensors
from adcheck.backends.pytorch.arrays import Tensors
from adcheck.backends.pytorch.auxiliary import marked_tensors
from adcheck.backends.pytorch.contract import Contract
from adcheck.backends.pytorch.devices import device_named
from adcheck.backends.pytorch.graphs import (
    RoundingInBackward,
    code_of,
    custom_nodes,
    gradients,
    is_scripted,
    lacks_jvp,
)
from adcheck.backends.pytorch.layouts import CONSTANTS, is_strided, padded, sliced
from adcheck.backends.pytorch.modules import copy_module
from adcheck.backends.pytorch.originals import refuse_use_of_originals
from adcheck.backends.pytorch.passes import Layout, Pass
from adcheck.backends.pytorch.surroundings import Surroundings
from adcheck.leaves import is_subclassed
from adcheck.problem import Argument, InvalidProblem
from adcheck.results import Mismatch
from adcheck_engine import MissingRuleError
from adcheck_engine.extend import is_differentiable
from adcheck_engine.structures import Path, leaves, map_leaves, path_name, path_text


class _ParameterName(str):
    """As `named_parameters` gives it."""


class Torch(Framework):
    _array_type, arrays = Tensor, Tensors()
    rounds_saved_results = True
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
        self._placed = device_named(self.problem.device) if self.problem.device else None
        devices = [self._placed] if self._placed else devices
        if torch.device("meta") in devices:
            raise InvalidProblem("a tensor on the meta device holds no numbers to check")
        self._accelerators = [device for device in devices if device.type != "cpu"]
        self._device = (self._accelerators or [tensors.CPU])[0]
        ranked = sorted(
            zip(self.parts[1:], self._leaves_of[1:], strict=True), key=lambda p: not p[0].differentiated
        )
        given = [leaf for _, found in ranked for _, leaf in found if id(leaf) not in self._in_modules]
        self._follows_marks = any(isinstance(leaf, Tensor) and leaf.requires_grad for leaf in given)
        # With `against`, the precision that ships is the point, and a module may be finer than its input.
        is_cast = self._has_modules() and not (self.problem.as_given and self.problem.against is not None)
        self._precision = self._precision_of(given) if is_cast else None
        # Not the seed itself, or a function's random numbers could be the very ones in its inputs.
        seed = (0x9E3779B9 + 7919 * self.problem.seed + self.problem.point) % 2**63
        own = self._precision_of(given) or torch.get_default_dtype()
        self._surroundings = Surroundings(
            self.problem.function, seed, self._accelerators, self._constant, own
        )
        if all(leaf.dtype.itemsize >= 4 for leaf in everything if tensors.is_float(leaf)):
            self._surroundings.casts_inside["float32"] = False  # there is nothing narrower to widen
        self._contract: Contract | None = None  # of the first graph
        self._custom_rules: list[CustomRule] | None = None
        self._without_jvp: list[str] = []
        self._layouts: dict[int, Layout] = {}  # by the primal's id, in place of the user's own
        self._given: dict[int, tuple[Tensor, int]] = {}  # by the same, in the latest call
        self._is_watched = False
        self._detached_outputs: set[str] = set()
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

    def context(self, wide: Wide = None, backward: bool = False) -> Context:
        return self._surroundings.call(wide, backward)

    def _leaves(self, value: Any) -> list[tuple[Path, Any]]:
        found: list[tuple[Path, Any]] = []
        for path, leaf in leaves(value):
            if isinstance(leaf, Module):
                found += [((*path, _ParameterName(name)), each) for name, each in _trainable(leaf)]
            else:
                found.append((path, leaf))
        return found

    def _map(self, function: Function, value: Any, wide: Wide) -> Any:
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

    def _identity(self, leaf: Any) -> int | None:
        return id(leaf) if isinstance(leaf, Tensor) else None

    def _input_name(self, name: str, leaf: Any) -> str:
        if not isinstance(leaf, Tensor):
            return name
        tensors.refuse_coarse(name, leaf)
        return name + ".values" * tensors.is_sparse(leaf)

    def _as_input(self, leaf: Any) -> np.ndarray:
        if not isinstance(leaf, Tensor):
            return np.asarray(leaf)
        return np.array(tensors.to_numpy(self._as_primal(leaf)), order="C")

    def _as_primal(self, leaf: Any) -> Tensor:
        if not isinstance(leaf, Tensor):
            return self._tensor(leaf)
        values = tensors.dense(tensors.stored_values(leaf)).as_subclass(Tensor).resolve_conj().resolve_neg()
        values = values.clone() if values.is_inference() else values
        return tensors.in_precision(values, self._own_precision(leaf)).to(self._placed).contiguous()

    def _detached(self, array: Tensor) -> Tensor:
        return array.detach().as_subclass(Tensor)

    def _own_precision(self, tensor: Tensor) -> torch.dtype | None:
        return self._precision if id(tensor) in self._in_modules else None

    def _as_output(self, leaf: Any) -> Tensor:
        if not isinstance(leaf, Tensor):
            return self._tensor(leaf)
        tensors.refuse_coarse("the value", leaf)
        return tensors.dense(leaf)

    def _dressed(self, primal: Tensor, original: Any) -> Tensor:
        if layout := self._layouts.get(id(primal)):
            copy = (
                tensors.of_the_same_kind(layout(primal), original)
                if isinstance(original, Tensor)
                else layout(primal)
            )
        else:
            copy = tensors.shaped_like(primal, original) if id(original) in self._unusual else primal.clone()
        for hook in tensors.hooks_of(original) if isinstance(original, Tensor) and copy.requires_grad else ():
            copy.register_hook(functools.partial(_unless_undefined, hook))
        if not self._surroundings.is_wide:
            self._given[id(primal)] = copy, copy._version
        return copy

    def _assemble(self, primals: Leaves, wide: Wide) -> list[Any]:
        self._given = {}
        return super()._assemble(primals, wide)

    def _apply(self, arguments: Sequence[Any]) -> Any:
        return self._surroundings.rehearsing(functools.partial(super()._apply, arguments))

    def _outputs(self, returned: Any) -> list[tuple[Path, Any]]:
        found = self._leaves(returned)
        if not self._is_watched:
            self._is_watched = True
            if len({leaf.requires_grad for _, leaf in found if tensors.is_float(leaf)}) > 1:
                self._find_auxiliary_outputs()
        if not self.auxiliary or self.problem.against is not None:
            return found
        return [(path, leaf) for path, leaf in found if path_name(path) not in self.auxiliary]

    def _find_auxiliary_outputs(self) -> None:
        given, primals = self._given, self._own_primals()
        with self.context():
            returned, marked = marked_tensors(lambda: self._apply(self._assemble(primals, None)))
        self._given = given
        names = [path_name(path) for path, leaf in self._leaves(returned) if id(leaf) in marked]
        self.auxiliary.update(names)
        self._leave_out(
            [f"output {name} is marked as not differentiable, so it is left out" for name in names]
        )

    def _constant(self, leaf: Any, wide: Wide, precision: torch.dtype | None = None) -> Any:
        if isinstance(leaf, np.ndarray):
            if self.problem.as_given or leaf.dtype.kind not in "biufc" or is_subclassed(leaf):
                return super()._constant(leaf, wide)
            leaf = self._tensor(leaf)
        elif not isinstance(leaf, Tensor):
            return leaf
        precision = precision or self._own_precision(leaf)
        if wide and tensors.is_float(leaf) and leaf.dtype.itemsize > 1:
            precision = torch.promote_types(leaf.dtype.to_real(), getattr(torch, wide))
        values = tensors.in_precision(leaf.detach(), precision).to(self._placed)
        if CONSTANTS in self._layouts and leaf.layout is torch.strided:
            return tensors.of_the_same_kind(self._layouts[CONSTANTS](values), leaf)
        return tensors.shaped_like(values, leaf) if leaf.layout is torch.strided else values.clone()

    def _to_numpy(self, leaf: Any) -> Any:
        return tensors.to_numpy(leaf) if isinstance(leaf, Tensor) else leaf

    def _from_numpy(self, value: np.ndarray, original: Any) -> Tensor:
        # Plain calls record too: some functions take gradients inside, or pick a kernel by this flag.
        device = original.device if isinstance(original, Tensor) and not self._placed else self._device
        return tensors.from_numpy(value, device).requires_grad_()

    def _seed(self, array: Any, like: Tensor) -> Tensor:
        return tensors.from_numpy(array, like.device, like.dtype)

    def _vjp(
        self, function: Flat, primals: Leaves, nested: bool = False, once: bool = False
    ) -> tuple[Leaves, Flat]:
        """A pullback that is used `once` frees what was saved as it goes."""
        outputs = function([primal.requires_grad_() for primal in primals])
        surroundings = self._surroundings
        is_first = self._custom_rules is None
        if is_first:
            refuse_use_of_originals(outputs, dict(zip(self.names, self.originals, strict=True)))
            nodes = custom_nodes(outputs)
            names = [node.name().removesuffix("Backward") for node in nodes]
            self._without_jvp = [name for name, node in zip(names, nodes, strict=True) if lacks_jvp(node)]
            self._custom_rules = list(dict.fromkeys(map(CustomRule, names, map(code_of, nodes))))
            surroundings.has_custom_backward = bool(names)
            if not surroundings.is_wide:
                self._contract = Contract(self, self._pass(primals, outputs), surroundings)
            self._detached_outputs = {
                path_name(path)
                for path, each in zip(self._paths, outputs, strict=True)
                if not each.requires_grad
            }

        def pull(cotangents: Leaves) -> Leaves:
            if self.is_lenient:
                cotangents = [each.clone() for each in cotangents]
            if is_first and self._contract and not (nested or self.is_lenient):
                found = self._contract.pull(cotangents)
            else:
                found = gradients(outputs, primals, cotangents, nested, surroundings.widens_backward, once)
            return [
                torch.zeros_like(primal) if each is None else each
                for primal, each in zip(primals, found, strict=True)
            ]

        return outputs, pull

    def _sample_reverse(
        self, function: Flat, primals: Leaves, rounding: Rounding | None
    ) -> tuple[Leaves, Flat]:
        primals, once = [each.detach() for each in primals], self._surroundings.is_wide
        if not rounding:
            return self._vjp(function, primals, once=once)
        mode = RoundingInBackward(rounding)

        def rounded(primals: Leaves) -> Leaves:
            with mode:
                return function(primals)

        outputs, pull = self._vjp(rounded, primals, once=once)

        def pull_rounded(cotangents: Leaves) -> Leaves:
            within_modes = self._surroundings.widens_backward
            mode.hold_maxima(lambda: gradients(outputs, primals, cotangents, within_modes=within_modes))
            return pull(cotangents)

        return outputs, pull_rounded

    def _pass(self, primals: Leaves, outputs: Leaves) -> Pass:
        return Pass(
            self.names, primals, [self._given.pop(id(each), None) for each in primals], outputs, self.breaches
        )

    def run_afresh(self, primals: Leaves, layouts: dict[int, Layout] | None = None) -> Pass:
        """One more forward in the user's own precision, with the inputs at some positions laid out anew."""
        self._layouts = {
            CONSTANTS if k == CONSTANTS else id(primals[k]): functools.partial(layout, gaps=k + 1)
            if layout in (padded, sliced)
            else layout
            for k, layout in (layouts or {}).items()
        }
        try:
            with self.context():
                return self._pass(primals, self._flat_function(None)(primals))
        finally:
            self._layouts = {}

    def _refuse_missing_jvp(self) -> None:
        if self._without_jvp:  # torch would say so only after running the forward
            raise MissingRuleError(f"{self._without_jvp[0]} has no `jvp`, which forward mode needs")

    def _jvp(self, function: Flat, primals: Leaves, tangents: Leaves) -> tuple[Leaves, Leaves]:
        self._refuse_missing_jvp()
        with forward_ad.dual_level():
            duals = [
                primal if tangent is None else forward_ad.make_dual(primal, tangent)
                for primal, tangent in zip(primals, tangents, strict=True)
            ]
            pairs = [forward_ad.unpack_dual(output) for output in function(duals)]
        outputs = [pair.primal for pair in pairs]
        if any(each.requires_grad for each in primals) and is_scripted(outputs):
            return self._jvp(function, [each.detach() for each in primals], tangents)
        return outputs, [torch.zeros_like(y) if tangent is None else tangent for y, tangent in pairs]

    def push_afresh(self, primals: Leaves, tangents: Leaves) -> Leaves:
        """An input whose tangent is None is no dual tensor."""
        with self.context():
            return self._jvp(self._flat_function(None), primals, tangents)[1]

    def run_on(self, position: int, tensor: Tensor) -> Leaves:
        """The outputs, with that very tensor as one of the inputs."""
        return self.run_afresh(self._own_primals(), {position: lambda _: tensor}).outputs

    @property
    def has_constant_tensors(self) -> bool:
        given = (leaf for found in self._leaves_of for _, leaf in found)
        constants = (leaf for leaf, slot in zip(given, self._slots, strict=True) if slot is None)
        return any(isinstance(leaf, Tensor) and is_strided(leaf) for leaf in constants)

    def custom_code(self) -> list[CustomRule]:
        return self._custom_rules or []

    def tries_loss_scaling(self, derivative: str) -> bool:
        return derivative == "gradient" and self._surroundings.has_custom_backward

    def check_contract(self, derivative: str) -> list[str]:
        if self._contract is None:  # reverse mode has not run
            with self.context():
                self._vjp(self._flat_function(None), self._own_primals())
        return self._contract.check(derivative) if self._contract else []

    def refusals(self) -> list[tuple[str, str]]:
        return self._contract.refusals if self._contract else []

    def _own_primals(self) -> Leaves:
        return [self._as_primal(each).requires_grad_() for each in self.originals]

    def cause(self, derivative: str, mismatch: Mismatch) -> str:
        if mismatch.got or derivative not in ("gradient", "jvp"):
            return ""
        if mismatch.output in self._detached_outputs:
            which = f"output {mismatch.output}" if mismatch.output else "the output"
            return f"{which} is detached from the graph (it does not require grad), yet it moves"
        if self._contract and mismatch.input in self._contract.unreached:
            return f"the output moves with {mismatch.input}, which is detached or gets None from a backward"
        return ""


def _unless_undefined(hook: Function, gradient: Tensor | None) -> Tensor | None:
    return None if gradient is None else hook(gradient)


def _trainable(module: Module) -> list[tuple[str, Tensor]]:
    return [(name, each) for name, each in module.named_parameters() if each.requires_grad]


def _is_parameter(path: Path) -> bool:
    return bool(path) and isinstance(path[-1], _ParameterName)
