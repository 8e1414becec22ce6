"""One forward pass with its graph, watched for writes that autograd cannot see."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from adcheck.backends.breaches import Breaches
from adcheck.backends.pytorch.graphs import gradients
from adcheck.problem import BrokenCondition

Layout = Callable[[Tensor], Tensor]
Gradients = list[Tensor | None]


class Pass(NamedTuple):
    names: Sequence[str]  # of the inputs
    primals: Sequence[Tensor]
    given: Sequence[tuple[Tensor, int] | None]  # the copy of each that the function got, and its version then
    outputs: Sequence[Tensor]
    breaches: Breaches

    def pull(
        self, cotangents: Sequence[Tensor], layout: Layout = torch.clone, loss_scale: int = 1
    ) -> Gradients:
        """None also for an input that does not require grad. `loss_scale` is divided out again."""
        if loss_scale > 1:
            larger = self.pull([loss_scale * each for each in cotangents], layout)
            return [each if each is None else each / loss_scale for each in larger]
        sent = [layout(each) for each in cotangents]
        wanted = [each for each in self.primals if each.requires_grad]
        found = iter(gradients(self.outputs, wanted, sent))
        # A kernel makes a copy of any other layout before it writes, and comparing those is slow.
        if layout is torch.clone and not all(map(is_same, sent, cotangents)):
            with self.breaches.of("its cotangent is shared"):
                raise BrokenCondition(
                    "the backward writes to its cotangent, which other operations may share; work on a copy"
                )
        return [next(found) if each.requires_grad else None for each in self.primals]

    def pull_undefined(self, live: int | None, cotangents: Sequence[Tensor]) -> Gradients:
        """Every output but the one at `live` gets an undefined cotangent, as when no loss uses it."""
        roots = [each if k == live else _Undefined.apply(each) for k, each in enumerate(self.outputs)]
        seeds = [cotangents[k] if k == live else torch.ones_like(roots[k]) for k in range(len(roots))]
        return self._replace(outputs=roots).pull(seeds)

    def refuse_hidden_writes(self) -> None:
        for name, primal, given in zip(self.names, self.primals, self.given, strict=True):
            copy, version = given or (primal, primal._version)
            if copy.layout is torch.strided and copy._version == version and not is_same(copy, primal):
                with self.breaches.of("is saved by another operation", name):
                    raise BrokenCondition(
                        f"the function or its backward overwrites {name} unseen by autograd, which spoils "
                        "any other operation that saved it. Work on a copy, or declare it with "
                        "`ctx.mark_dirty`"
                    )


class _Undefined(torch.autograd.Function):
    """Sends an undefined cotangent to its input."""

    @staticmethod
    def forward(ctx: Any, output: Tensor) -> Tensor:
        return torch.zeros((), device="cpu")

    @staticmethod
    def backward(ctx: Any, *_: Any) -> None:
        return None


def _is_packed(tensor: Tensor) -> bool:
    fits = not (tensor.nbytes % 8 or tensor.storage_offset() or tensor.is_conj() or tensor.is_neg())
    return type(tensor) is Tensor and tensor.numel() > 1 and tensor.is_contiguous() and fits


def _words(tensor: Tensor) -> Tensor:
    """Half precision is compared ten times faster in these."""
    return tensor.detach().view(-1).view(torch.int64)


def is_same(first: Tensor, second: Tensor) -> bool:
    """NaN equals NaN here."""
    if first.shape != second.shape:
        return False
    in_words = first.dtype == second.dtype and _is_packed(first) and _is_packed(second)
    if torch.equal(_words(first), _words(second)) if in_words else torch.equal(first, second):
        return True
    return bool(((first == second) | (first.isnan() & second.isnan())).all())
