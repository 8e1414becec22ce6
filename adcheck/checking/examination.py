"""Runs the reference on a subject, in higher precision where the function allows it."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from msgspec.structs import replace

from adcheck.checking.agreement import Passed, agrees
from adcheck.checking.layout import Layout
from adcheck.checking.own_precision import in_own_precision
from adcheck.checking.subject import Subject
from adcheck.precision import BFLOAT16_EPSILON
from adcheck.problem import Problem
from adcheck.reference.claims import random_weights
from adcheck.reference.gauge import Tolerance
from adcheck.reference.probe import Budget, OutOfBudget, Probe
from adcheck.reference.review import Review, output_weights, review
from adcheck_engine.extend import default_rtol, is_differentiable
from adcheck_engine.structures import map_leaves


def tolerance_for(problem: Problem, subject: Subject) -> Tolerance:
    """By default, what the coarsest precision involved can be held to."""
    if problem.rtol is not None:
        return Tolerance(problem.rtol, problem.atol)
    blocks = (*subject.inputs.blocks, *subject.outputs.blocks)
    dtypes: Iterable[Any] = {*subject.dtypes, *(block.dtype for block in blocks)}
    return Tolerance(max(map(default_rtol, dtypes)), problem.atol)


def _probe(subject: Subject, budget: Budget) -> Probe:
    probe = Probe(
        subject.evaluate, subject.inputs, subject.inputs.point, subject.value, subject.epsilon, budget
    )
    probe.scatter = subject.known_noise
    return probe


def examine(
    subject: Subject,
    remake: Callable[[Layout], Subject],
    tolerance: Tolerance,
    budget: Budget,
    rng: np.random.Generator,
    passed: Passed | None = None,
) -> Review:
    """`remake` gives the same subject for other inputs."""
    probe = _probe(subject, budget)
    weights = passed.review.weights if passed else None
    if weights is None:
        weights = output_weights(probe, subject.outputs, rng)
    wide = _in_double_precision(subject, remake) if subject.inputs.epsilon > 1e-10 else None

    def reviewed(each: Subject, at: Probe, within: Tolerance) -> Review:
        if passed and agrees(each, passed, weights, probe.lengths, within.rtol, rng):
            return dataclasses.replace(passed.review)
        found = review(at, each.linearize, each.linear, weights, within, rng)
        found.weights = weights
        return found

    own = tolerance
    if probe.epsilon == BFLOAT16_EPSILON:
        # Its rounding alone is near 1%, so only the formula can be held to less.
        own = tolerance._replace(rtol=max(tolerance.rtol, 4 * BFLOAT16_EPSILON))
    if wide is None:
        result = reviewed(subject, probe, own)
        if own is not tolerance and result.resolution:
            result.resolution = max(result.resolution, own.rtol)
        return result
    result = reviewed(wide, _probe(wide, budget), tolerance)
    result.widened = True
    if result.findings or result.doubts or result.unchecked or result.scatter:
        return result
    return in_own_precision(result, subject, wide, probe, weights, own, rng)


def holds_nearby(subject: Subject, tolerance: Tolerance, budget: Budget, rng: np.random.Generator) -> bool:
    """Whether nothing is found wrong with the claim a short way from the point."""
    probe, inputs = _probe(subject, budget), subject.inputs
    step = probe.exact_step(slice(None), 1e-2 * probe.lengths * random_weights(rng, inputs.size))
    for shrink in (1, -1, 1e-3, -1e-3):
        point = inputs.rounded(inputs.point + shrink * step, slice(None))
        moved = probe.at(point if inputs.low is None else np.clip(point, inputs.low, inputs.high))
        if moved is not None:
            weights = output_weights(moved, subject.outputs, rng)
            linear = subject.linearize(moved.point)
            return not review(moved, subject.linearize, linear, weights, tolerance, rng).findings
    return True


def _widened(leaf: Any) -> Any:
    return (
        leaf.astype(np.result_type(leaf, np.float64))
        if is_differentiable(leaf) and hasattr(leaf, "dtype")
        else leaf
    )


def _in_double_precision(subject: Subject, remake: Callable[[Layout], Subject]) -> Subject | None:
    """The subject at the same point in float64, if it then computes in float64 and gives the same value."""
    try:
        wide = remake(
            Layout(
                [replace(each, value=map_leaves(_widened, each.value)) for each in subject.inputs.arguments]
            )
        )
    except OutOfBudget:
        raise
    except Exception:
        return None
    if wide.outputs.epsilon > 1e-10 or wide.value.shape != subject.value.shape:
        return None
    finite = np.isfinite(subject.value)
    if not np.array_equal(finite, np.isfinite(wide.value)):
        return None
    scale = max(np.abs(values).max(initial=0) for values in (subject.value[finite], subject.inputs.point))
    gap = np.abs(wide.value - subject.value)[finite].max(initial=0)
    return wide if gap <= min(1e3 * subject.epsilon, 0.05) * scale else None
