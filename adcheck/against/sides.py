"""The kernel and the plain implementation, each as something that can be run in any precision."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from msgspec.structs import replace

from adcheck.backends.arrays import Arrays, Rounding, Sample, Seeds
from adcheck.backends.base import Backend, Leaves
from adcheck.backends.framework import Framework, Wide
from adcheck.leaves import is_subclassed, with_numbers
from adcheck.options import SECOND_ORDER
from adcheck.problem import Argument
from adcheck_engine.extend import is_differentiable
from adcheck_engine.structures import leaves, map_leaves, path_name, path_text


class Side(Protocol):
    arrays: Arrays
    auxiliary: set[str]  # the outputs that are marked as not differentiable, once it has run
    rounds_saved_results: bool  # whether `sample` makes use of its `rounding`

    def native_inputs(self) -> list[Argument]:
        """One for each floating-point leaf."""

    def sample(
        self, derivative: str, primals: Leaves, seeds: Seeds, wide: Wide, rounding: Rounding | None = None
    ) -> Sample:
        """`wide` is the precision of `primals`, unless that is their own."""


class InNumpy:
    """Any backend, through the arrays that it gives the checker."""

    arrays = Arrays()

    def __init__(self, backend: Backend, prefers_push: bool = False) -> None:
        self.backend, self.auxiliary, self._prefers_push = backend, backend.auxiliary, prefers_push
        self.rounds_saved_results = backend.rounds_saved_results and not isinstance(backend, Framework)
        self.has_two_products = False  # that are separate code, so that each needs a comparison

    def native_inputs(self) -> list[Argument]:
        return [
            replace(
                each,
                name=each.name + path_text(path),
                value=np.asarray(leaf),
                structure=each.structure if np.ndim(leaf) > 1 else None,
            )
            for each in self.backend.inputs
            for path, leaf in leaves(each.value)
            if is_differentiable(leaf)
        ]

    def _values(self, primals: Leaves) -> list[Any]:
        remaining = iter(primals)

        def renewed(leaf: Any) -> Any:
            if not is_differentiable(leaf):
                return leaf
            array = np.array(next(remaining))
            if isinstance(leaf, np.ndarray):
                return with_numbers(leaf, array) if is_subclassed(leaf) else array
            return array[()] if hasattr(leaf, "dtype") else array.item()

        return [map_leaves(renewed, each.value, copy_all=True) for each in self.backend.inputs]

    def sample(
        self, derivative: str, primals: Leaves, seeds: Seeds, wide: Wide, rounding: Rounding | None = None
    ) -> Sample:
        backend, is_second = self.backend, derivative in SECOND_ORDER
        inputs = {each.name: primal for each, primal in zip(self.native_inputs(), primals, strict=True)}
        returned = backend.function(*self._values(primals))
        values = _by_name(returned)
        if is_second:
            # A hand-written Hessian is that of a scalar, and takes no weight.
            is_scalar = sum(each.size for each in values.values()) == 1
            weights = [*map(np.ones_like, values.values())] if is_scalar else seeds("cotangent", values)
            claim = backend.linearize_again(derivative, self._values(primals), [_fresh(weights)])
        elif rounding and self.rounds_saved_results:
            claim = backend.linearize_rounded(self._values(primals), rounding)
        else:
            example = map_leaves(lambda x: np.asarray(x)[()] if is_differentiable(x) else x, returned)
            claim = backend.linearize(derivative, self._values(primals), example)
            values = values if claim.value is None else _by_name(claim.value)
        self.has_two_products = claim.independent
        product = (claim.push or claim.pull) if self._prefers_push else (claim.pull or claim.push)
        assert product
        is_pulled = product is claim.pull and not is_second
        sent = seeds("cotangent", values) if is_pulled else seeds("tangent", inputs)
        likes = inputs if is_pulled or is_second else values
        found = zip(likes.items(), product(_fresh(sent)), strict=True)
        return Sample(
            values,
            {name: np.zeros_like(like) if part is None else np.array(part) for (name, like), part in found},
        )


def _by_name(value: Any) -> dict[str, np.ndarray]:
    return {path_name(path): np.array(leaf) for path, leaf in leaves(value) if is_differentiable(leaf)}


def _fresh(arrays: Sequence[np.ndarray]) -> Leaves:
    return [np.array(each)[()] for each in arrays]
