"""The kernel and the plain implementation, each as something that can be run in any precision."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from msgspec.structs import replace

from adcheck.backends import open_backend, registry
from adcheck.backends.arrays import Arrays, Rounding, Sample, Seeds
from adcheck.backends.base import Backend, Leaves
from adcheck.backends.detection import framework_of
from adcheck.backends.framework import Framework, Wide
from adcheck.options import SECOND_ORDER
from adcheck.problem import Argument, InvalidProblem, Problem
from adcheck_engine.extend import is_differentiable
from adcheck_engine.structures import leaves, map_leaves, path_text


class Side(Protocol):
    arrays: Arrays
    rounds_saved_results: bool  # whether `sample` makes use of its `rounding`

    def native_inputs(self) -> list[Argument]:
        """One for each floating-point leaf."""

    def sample(
        self, derivative: str, primals: Leaves, seeds: Seeds, wide: Wide, rounding: Rounding | None = None
    ) -> Sample:
        """`wide` is the precision of `primals`, unless that is their own."""


class InNumpy:
    """Any backend, through the arrays that it gives the checker."""

    arrays, rounds_saved_results = Arrays(), False

    def __init__(self, backend: Backend, product: str = "") -> None:
        """`product` is "pull" or "push", for a claim that has both."""
        self.backend, self.product = backend, product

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
            return (
                array
                if isinstance(leaf, np.ndarray)
                else array[()]
                if hasattr(leaf, "dtype")
                else array.item()
            )

        return [map_leaves(renewed, each.value, copy_all=True) for each in self.backend.inputs]

    def sample(
        self, derivative: str, primals: Leaves, seeds: Seeds, wide: Wide, rounding: Rounding | None = None
    ) -> Sample:
        backend, inputs = (
            self.backend,
            {each.name: primal for each, primal in zip(self.native_inputs(), primals, strict=True)},
        )
        returned = backend.function(*self._values(primals))
        values = _by_name(returned)
        example = map_leaves(lambda leaf: np.asarray(leaf)[()] if is_differentiable(leaf) else leaf, returned)
        if derivative in SECOND_ORDER:
            weights = (
                [np.ones_like(each)[()] for each in values.values()]
                if self._is_scalar(values)
                else _scalars(seeds("cotangent", values))
            )
            claim = backend.linearize_again(derivative, self._values(primals), [weights])
            product, sent, results = claim.pull or claim.push, seeds("tangent", inputs), inputs
        else:
            claim = backend.linearize(derivative, self._values(primals), example)
            values = values if claim.value is None else _by_name(claim.value)
            if claim.pull and not (claim.push and self.product == "push"):
                product, sent, results = claim.pull, seeds("cotangent", values), inputs
            else:
                product, sent, results = claim.push, seeds("tangent", inputs), values
        assert product
        found = zip(results.items(), product(_scalars(sent)), strict=True)
        return Sample(values, {name: None if part is None else np.asarray(part) for (name, _), part in found})

    @staticmethod
    def _is_scalar(values: dict[str, Any]) -> bool:
        return sum(each.size for each in values.values()) == 1


def _by_name(value: Any) -> dict[str, np.ndarray]:
    return {
        path_text(path).lstrip("."): np.array(leaf) for path, leaf in leaves(value) if is_differentiable(leaf)
    }


def _scalars(arrays: Sequence[np.ndarray]) -> Leaves:
    return [np.array(each)[()] for each in arrays]


def open_plain(problem: Problem, kernel: Backend, is_pushed: bool) -> Backend:
    """The plain implementation is differentiated by the kernel's framework, or else by adcheck's engine."""
    plain = Problem(
        function=problem.against,
        arguments=problem.arguments,
        point=problem.point,
        seed=problem.seed,
        device=problem.device,
        as_given=problem.as_given,
    )
    given = [argument.value for argument in problem.arguments]
    name = kernel.name if isinstance(kernel, Framework) else framework_of(given)
    return open_backend(name or registry.defaults(False, ["forward" if is_pushed else "reverse"])[0], plain)


def matching_order(kernel: Sequence[Argument], plain: Sequence[Argument]) -> list[int]:
    """For each of the plain version's inputs, the position of the kernel's that stands for it."""
    ours, theirs = ([each.name for each in side] for side in (kernel, plain))
    order = [ours.index(name) for name in theirs] if set(ours) == set(theirs) else list(range(len(ours)))
    if [tuple(kernel[k].value.shape) for k in order] != [tuple(each.value.shape) for each in plain]:
        only = [name for name in ours if name not in theirs] or ours
        raise InvalidProblem(
            f"`against` does not have the same inputs as the function, which has {', '.join(only)}. Give a "
            "module whose parameters have the same names or order, or pass the parameters as arguments"
        )
    return order
