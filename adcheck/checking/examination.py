"""Runs the reference on a subject, in higher precision where the function allows it."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from msgspec.structs import replace

from adcheck.checking.agreement import Passed, agrees
from adcheck.checking.layout import Layout
from adcheck.checking.subject import Subject
from adcheck.precision import BFLOAT16_EPSILON
from adcheck.problem import Problem
from adcheck.reference.claims import Gradient, claim_of, random_weights
from adcheck.reference.gauge import Tolerance
from adcheck.reference.probe import Budget, OutOfBudget, Probe, typical
from adcheck.reference.review import Review, output_weights, review
from adcheck_engine.auditing import default_rtol
from adcheck_engine.structures import map_leaves
from adcheck_engine.traced import is_differentiable

_FAR_BEYOND_ROUNDING = 5


def tolerance_for(problem: Problem, subject: Subject) -> Tolerance:
    """By default, what the coarsest precision involved can be held to."""
    if problem.rtol is not None:
        return Tolerance(problem.rtol, problem.atol)
    blocks = (*subject.inputs.blocks, *subject.outputs.blocks)
    dtypes: Iterable[Any] = {*subject.dtypes, *(block.dtype for block in blocks)}
    return Tolerance(max(map(default_rtol, dtypes)), problem.atol)


def _probe(subject: Subject, budget: Budget) -> Probe:
    epsilon = max(subject.inputs.epsilon, subject.outputs.epsilon)
    probe = Probe(subject.evaluate, subject.inputs, subject.inputs.point, subject.value, epsilon, budget)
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
    # That checked the formula. Where the claim in its own precision departs from it, measure there too.
    departures = _departures(subject, wide, probe, weights, own, rng)
    if len(departures):
        narrow = review(probe, subject.linearize, subject.linear, weights, own, rng, departures)
        if narrow.findings or narrow.unchecked:
            return narrow
        if narrow.resolution and narrow.too_small * 2 > subject.inputs.size:
            result.resolution = narrow.resolution
        # Half precision is too coarse to convict in, but a claim this far from the formula cannot pass.
        far = own._replace(rtol=_FAR_BEYOND_ROUNDING * own.rtol)
        is_blind = narrow.too_small and probe.epsilon > 1e-4
        if is_blind and len(_departures(subject, wide, probe, weights, far, rng)):
            result.departs = True
        result.too_small = max(result.too_small, narrow.too_small)
    return result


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
    return (
        wide if gap <= min(1e3 * max(subject.inputs.epsilon, subject.outputs.epsilon), 0.05) * scale else None
    )


def _departures(
    subject: Subject,
    wide: Subject,
    probe: Probe,
    weights: np.ndarray,
    tolerance: Tolerance,
    rng: np.random.Generator,
) -> np.ndarray:
    narrow_claim, wide_claim = (claim_of(each.linear, probe, weights, rng) for each in (subject, wide))
    if isinstance(narrow_claim, Gradient) and isinstance(wide_claim, Gradient):
        sizes = wide_claim.sizes
        allowed = tolerance.rtol * (sizes + typical(sizes * probe.lengths) / probe.lengths) + tolerance.atol
        return np.flatnonzero(~(np.abs(narrow_claim.values - wide_claim.values) <= allowed))
    everything = slice(None)
    step = subject.inputs.rounded(probe.lengths * rng.normal(size=len(probe.point)), everything)
    gap = abs(narrow_claim.predict(everything, step) - wide_claim.predict(everything, step))
    alike = gap <= 10 * tolerance.rtol * typical(wide_claim.sizes * probe.lengths) + tolerance.atol
    return np.arange(0 if alike else len(step))
