"""`under`, for torch: its derivatives as the function transforms take them."""

import torch

from adcheck.backends.base import Leaves
from adcheck.backends.batching import through_batch
from adcheck.backends.framework import Flat, Wide
from adcheck.backends.pytorch.backend import Torch


class Functional(Torch):
    def _vjp(
        self, function: Flat, primals: Leaves, nested: bool = False, once: bool = False
    ) -> tuple[Leaves, Flat]:
        outputs, pull = torch.func.vjp(function, list(primals))
        return outputs, lambda cotangents: pull(list(cotangents))[0]

    def _jvp(self, function: Flat, primals: Leaves, tangents: Leaves) -> tuple[Leaves, Leaves]:
        return torch.func.jvp(function, (list(primals),), (list(tangents),))


class Batched(Functional):
    def _flat_function(self, wide: Wide) -> Flat:
        return through_batch(
            torch.vmap(super()._flat_function(wide)), torch.stack, torch.detach, self.problem
        )


BACKENDS: dict[str, type[Torch]] = {"torch.func": Functional, "vmap": Batched}
