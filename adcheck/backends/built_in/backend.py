"""The engine's derivatives, with the user's custom rules."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcheck.backends.base import Backend, Derivative, Function, Leaves
from adcheck.backends.built_in.rounding import pull_rounded
from adcheck.problem import Problem
from adcheck_engine import extend
from adcheck_engine.extend import (
    Trace,
    float_leaves,
    is_differentiable,
    linearized,
    refuse_second_order,
    zeros_like,
)
from adcheck_engine.structures import map_leaves

_ELSEWHERE = 0.996


class BuiltIn(Backend):
    def __init__(self, name: str, problem: Problem) -> None:
        super().__init__(name, problem)
        self.only_forward = name == "forward"
        self.engine_rules = "forward" if self.only_forward else "reverse"
        self.rounds_saved_results = name == "reverse"

    def audit_error(self, error: Exception, values: Sequence[Any]) -> None:
        if isinstance(error, IndexError):
            # Only a traced call knows whether the index had been promised to be in range.
            with contextlib.suppress(Exception):
                self._linearize(self.bare_function, values)

    def linearize(self, derivative: str, values: Sequence[Any], output: Any) -> Derivative:
        return self._linearize(self.bare_function, values)

    def linearize_rounded(self, values: Sequence[Any], rounding: Function) -> Derivative:
        self.on_call()
        trace = Trace(self.bare_function, values, "reverse")
        return Derivative(pull=functools.partial(pull_rounded, trace, rounding), value=trace.value)

    def linearize_again(self, derivative: str, values: Sequence[Any], seeds: Sequence[Leaves]) -> Derivative:
        if self.name == "source":
            refuse_second_order()
        function, forward = self.bare_function, self.only_forward

        def products(*values: Any) -> list[list[Any]]:
            trace = Trace(function, values, "forward" if forward else "reverse")
            product, primals = (
                (trace.push, float_leaves(trace.value)) if forward else (trace.pull, float_leaves(values))
            )
            return [
                [
                    zeros_like(primal) if part is None else part
                    for part, primal in zip(product(seed), primals, strict=True)
                ]
                for seed in seeds
            ]

        return self._linearize(products, values)

    def _linearize(self, function: Function, values: Sequence[Any]) -> Derivative:
        self.on_call()
        if self.name == "compiled":
            return self._compiled(function, tuple(values))
        trace = linearized(function, values, self.name)
        if self.name == "forward":
            return Derivative(push=trace.push, value=trace.value)
        return Derivative(pull=trace.pull, value=trace.value)

    def _compiled(self, function: Function, values: tuple[Any, ...]) -> Derivative:
        """Records at one point and replays at another, so that a stale recording would show."""
        compiled = extend.compiled_vjp(function)
        replay = self._announced(compiled)  # any replay may record afresh
        outputs = float_leaves(Trace(function, values, "reverse").value)
        ones = [np.ones_like(output)[()] for output in outputs]
        try:
            replay(self._elsewhere(values), ones)
        except Exception:
            # That point is outside the function's domain.
            replay(values, ones)
        value, _ = replay(values, ones)
        if compiled.fallback_reason:
            self.notes.append(f"ran in reverse mode instead: {compiled.fallback_reason}")
        return Derivative(pull=lambda cotangents: replay(values, list(cotangents))[1], value=value)

    def _elsewhere(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        """Scaling keeps each input's signs, symmetry and definiteness."""

        def moved(value: Any, bounds: Any) -> Any:
            low, high = bounds or (None, None)

            def move(leaf: Any) -> Any:
                if not is_differentiable(leaf):
                    return leaf
                result = np.clip(leaf * _ELSEWHERE, low, high) if bounds else leaf * _ELSEWHERE
                return np.array(result, leaf.dtype) if isinstance(leaf, np.ndarray) else type(leaf)(result)

            return map_leaves(move, value)

        return tuple(
            moved(value, argument.bounds) for value, argument in zip(values, self.inputs, strict=True)
        )
