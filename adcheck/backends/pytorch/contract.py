"""What else must hold of a derivative that has passed, for autograd to be able to rely on it."""

import functools
from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from adcheck.backends.base import Leaves
from adcheck.backends.later_calls import changed_later
from adcheck.backends.pytorch import tensors
from adcheck.backends.pytorch.conditions import Conditions, agree
from adcheck.backends.pytorch.graphs import gradients
from adcheck.backends.pytorch.layouts import CONSTANTS, is_strided
from adcheck.backends.pytorch.passes import Gradients, Layout, Pass
from adcheck.backends.pytorch.sparsity import check_outside_the_pattern
from adcheck.backends.pytorch.staleness import Staleness
from adcheck.backends.pytorch.surroundings import Surroundings
from adcheck.problem import Argument, BrokenCondition, Problem

# Up to this many inputs each get a tangent alone.
_MOST_TANGENTS = 12


class Runner(Protocol):
    """The backend, as far as it is needed here."""

    originals: list[Any]
    problem: Problem

    def native_inputs(self) -> list[Argument]: ...

    @property
    def has_constant_tensors(self) -> bool: ...

    def run_afresh(self, primals: Leaves, layouts: dict[int, Layout] | None = None) -> Pass: ...

    def push_afresh(self, primals: Leaves, tangents: Leaves) -> Leaves: ...

    def run_on(self, position: int, tensor: Tensor) -> Leaves: ...


class Contract:
    def __init__(self, runner: Runner, base: Pass, surroundings: Surroundings) -> None:
        """`base` is the first forward, in the user's own precision."""
        self.runner, self.base, self.surroundings = runner, base, surroundings
        self.is_custom = surroundings.has_custom_backward
        self.unreached: set[str] = set()
        self.refusals: list[tuple[str, str]] = []
        self._is_random = self.is_custom and surroundings.has_drawn()
        self._pulled: tuple[Sequence[Tensor], Gradients] | None = None
        self._generator = torch.Generator().manual_seed(surroundings.seed + 1)

    def pull(self, cotangents: Sequence[Tensor]) -> Gradients:
        """Through `base`. A dense first cotangent is kept, which spares the conditions a backward."""
        base = self.base
        found = base.pull(cotangents) if self.is_custom else gradients(base.outputs, base.primals, cotangents)
        if self._pulled is None:
            self.unreached = {name for name, each in zip(base.names, found, strict=True) if each is None}
            if self.is_custom and 2 * sum(map(torch.count_nonzero, cotangents)) > sum(
                map(torch.numel, cotangents)
            ):
                self._pulled = cotangents, found
        return found

    def check(self, derivative: str) -> list[str]:
        """Returns notes, or raises `BrokenCondition`."""
        with self.surroundings.call(None, backward=True):
            if derivative == "gradient":
                return self._check_backward()
            if self.is_custom:
                (self._check_tangents_alone if derivative == "jvp" else self._check_second_backward)()
        return []

    def _random_like(self, likes: Sequence[Tensor]) -> list[Tensor]:
        return [
            (1 + torch.rand(each.shape, generator=self._generator, device="cpu")).to(each.device, each.dtype)
            for each in likes
        ]

    def _forward(self, layouts: dict[int, Layout], alone: Sequence[int], scale: float = 1) -> Pass:
        primals = enumerate(x if scale == 1 else scale * x for x in self.base.primals)
        return self.runner.run_afresh(
            [x.detach().requires_grad_(k in alone or not alone) for k, x in primals], layouts
        )

    def _check_backward(self) -> list[str]:
        base, originals = self.base, self.runner.originals
        cotangents, found = self._pulled or (self._random_like(base.outputs), None)
        conditions = Conditions(base, self._forward, cotangents, found)
        sparse = [
            k
            for k, each in enumerate(originals)
            if isinstance(each, Tensor) and each.layout is not torch.strided
        ]
        # Random numbers are dealt out in the order of memory, so another layout would get others.
        laid_out = [k for k, each in enumerate(base.primals) if k not in sparse and is_strided(each)]
        laid_out = [] if self._is_random else laid_out + [CONSTANTS] * self.runner.has_constant_tensors
        conditions.check(self.is_custom, laid_out)
        self.refusals = conditions.refusals
        # A plain version tells what is stale better than a slope does, and has done so.
        if self.is_custom and (self.runner.problem.against is None or base.breaches.are_collected):
            with base.breaches.of("a later call has other inputs"):
                self._check_later_calls(cotangents, conditions.found)
        for k in sparse if self.is_custom else ():
            if tensors.is_sparse(originals[k]):
                name, function = (
                    base.names[k].removesuffix(".values"),
                    functools.partial(self.runner.run_on, k),
                )
                check_outside_the_pattern(name, originals[k], function, cotangents)
        unused = [f"unused by the function: {', '.join(sorted(self.unreached))}"] if self.unreached else []
        return unused + conditions.notes

    def _check_later_calls(self, cotangents: Sequence[Tensor], found: Gradients) -> None:
        runner = self.runner

        def forward(primals: Sequence[Tensor]) -> Pass:
            return runner.run_afresh([each.detach().requires_grad_() for each in primals])

        free = changed_later(runner.problem.function, runner.native_inputs())
        Staleness(self.base, forward, cotangents, found).check(free)

    def _check_second_backward(self) -> None:
        def backward_as_forward(*_: Any, **__: Any) -> Pass:
            run = self._forward({}, ())
            found = gradients(run.outputs, run.primals, self._random_like(run.outputs), nested=True)
            return run._replace(outputs=[each for each in found if each is not None])

        second = backward_as_forward()
        Conditions(second, backward_as_forward, self._random_like(second.outputs)).check(False, [])

    def _check_tangents_alone(self) -> None:
        """The others' tangents are then undefined, which must count as zero."""
        primals = [each.detach() for each in self.base.primals]
        tangents = self._random_like(primals)
        for live, name in enumerate(self.base.names[:_MOST_TANGENTS] if len(primals) > 1 else ()):
            zeros = [each if k == live else torch.zeros_like(each) for k, each in enumerate(tangents)]
            expected = self.runner.push_afresh(primals, zeros)
            try:
                got = self.runner.push_afresh(
                    primals, [each if k == live else None for k, each in enumerate(tangents)]
                )
            except Exception as error:
                raise BrokenCondition(
                    f"when only {name} has a tangent, the jvp raises. Treat None as zero, or leave "
                    "`ctx.set_materialize_grads` on"
                ) from error
            if not all(map(agree, got, expected)):
                raise BrokenCondition(
                    f"when only {name} has a tangent, the jvp differs from that with zeros for the others"
                )
