"""A problem's function alone, without its derivative: whether it takes a point, and its values around it."""

import contextlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from adcheck.against.comparison import plain_backend
from adcheck.backends import open_backend, registry
from adcheck.backends.base import Backend
from adcheck.checking.layout import Layout, widened
from adcheck.checking.subject import FirstOrder
from adcheck.differences.vectors import Vector, typical
from adcheck.problem import Problem
from adcheck.searching.smoothness import Texture, texture
from adcheck.searching.space import Trial
from adcheck.searching.values import largest


class Forward:
    """Raises what the function raises."""

    def __init__(self, problem: Problem, name: str) -> None:
        self.backend = self.truth = open_backend(name, problem)
        if problem.against is not None and problem.against is not problem.function:
            # It goes first: plain code raises for a shape at which a kernel would read out of bounds.
            self.truth = plain_backend(problem, self.backend, is_pushed=False)
            _called(self.truth)
        self.first = _called(self.backend)
        self.value = self.first.value

    @property
    def parts(self) -> list[Vector]:
        return [self.value[block.start : block.stop] for block in self.first.output.layout.blocks]

    @cached_property
    def divides_by_zero(self) -> bool:
        """So that an infinity passes through it."""
        variation = registry.get(self.backend.name).variation()
        return variation.divides_by_zero(lambda: _called(self.backend))

    @cached_property
    def usual_value(self) -> float:
        return typical(np.nan_to_num(np.abs(self.value), posinf=0))

    @cached_property
    def usual_slopes(self) -> dict[str, float]:
        """The size of each input's gradient, where the claim has a pullback."""
        first, rng = self.first, np.random.default_rng(0)
        with contextlib.suppress(Exception), self.backend.session():
            if pull := first.subject(self.backend.derivatives[0])[0].linear.pull:
                found = np.abs(
                    pull(first.output.layout.rounded(rng.uniform(-1, 1, self.value.size), slice(None)))
                )
                return {
                    block.name: float(found[block.start : block.stop].mean()) for block in first.inputs.blocks
                }
        return {}

    def is_in_range(self, start: "Forward", may_be_large: bool = False) -> bool:
        """Beyond it, the square of the value overflows. An output of -inf may be usual, as under a mask."""
        sizes = [np.abs(part[np.isfinite(part) | np.isfinite(start.value).all()]) for part in self.parts]
        blocks = self.first.output.layout.blocks
        return not np.isnan(self.value).any() and all(
            (
                each
                <= max(
                    largest(block.dtype) ** (0.8 if may_be_large else 0.5),
                    4 * np.abs(start.value[np.isfinite(start.value)]).max(initial=0),
                )
            ).all()
            for each, block in zip(sizes, blocks, strict=True)
        )

    @property
    def epsilon(self) -> float:
        """Of the sharpest truth."""
        return self.sharpest.coarsest

    def texture(
        self, rng: np.random.Generator, entry: int | None = None, is_late: Callable[[], bool] = lambda: False
    ) -> Texture:
        truth = self.sharpest
        with truth.backend.session():
            return texture(
                truth.evaluate, truth.inputs, truth.reference_value, self.epsilon, rng, entry, is_late
            )

    @cached_property
    def sharpest(self) -> FirstOrder:
        """The truth, in float64 if it runs in that."""
        for dtype in (np.float64, np.float32):
            try:
                return _called(self.truth, dtype)
            except Exception:
                continue
        return _called(self.truth)


def _called(backend: Backend, dtype: Any = None) -> FirstOrder:
    with backend.session():
        return FirstOrder(backend, widened(backend.inputs, dtype) if dtype else Layout(backend.inputs))


Run = Callable[[Trial], Forward | None]
