"""Quick looks at a trial. Most trials are right, and a full check costs ten times more.

A look never accuses: whatever does not agree closely gets the full check.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from adcheck.checking.layout import Layout, widened
from adcheck.checking.second_order import second_order
from adcheck.checking.subject import Subject
from adcheck.differences.noise import suspected_epsilon
from adcheck.differences.vectors import Vector, random_weights, typical
from adcheck.options import SECOND_ORDER
from adcheck.precision import SINGLE_EPSILON, is_double
from adcheck.searching import limits
from adcheck.searching.forward import Forward
from adcheck.searching.smoothness import lengths_at
from adcheck_engine.extend import Audit, auditing


class _Gauge(NamedTuple):
    """Steps are shares of each entry's length."""

    step: float  # balances rounding and truncation
    longest: float  # for an array that moves the output far less than the others do
    noise: float  # as a share of the output
    share: float  # of one usual entry's effect, that the whole gap may come to


_FINE = _Gauge(1e-5, 1e-3, 2e-14, limits.NEGLIGIBLE)
# At special values differences are less exact, and so is a claim in single precision anywhere.
_AT_SPECIAL_VALUES = _FINE._replace(share=limits.MATERIAL / 4)
_OF_A_NARROW_CLAIM = _FINE._replace(share=limits.MATERIAL)
_COARSE = _Gauge(5e-3, 2e-2, 1e-6, 5 * limits.MATERIAL)  # for a function that runs only in single precision


class _Truth(NamedTuple):
    inputs: Layout
    evaluate: Callable[[Vector], Vector]


def _usual(values: Vector, otherwise: float = 1.0) -> float:
    sizes = np.abs(values[values != 0])
    return typical(sizes) if sizes.size else otherwise


def looks_right(
    forward: Forward,
    derivatives: Sequence[str],
    rng: np.random.Generator,
    is_special: bool,
    is_new_code: bool,
) -> bool:
    """Beside central differences, along a direction in which every array and entry counts alike.

    With `is_new_code`, as at another shape, the claims must keep their framework's conditions too.
    """
    own, backend, audit = forward.first, forward.backend, Audit()
    if own.inputs.epsilon > SINGLE_EPSILON or not np.isfinite(own.value).all():
        return False
    if is_new_code and not all(np.isfinite(block.base).all() for block in own.inputs.blocks):
        return False  # only the full check looks at the entries that cannot move
    try:
        with backend.session(), auditing(audit):
            if not _Look(forward, rng, is_special).agrees(derivatives):
                return False
            for name in derivatives if is_new_code else ():
                backend.check_contract(name)
    except Exception:
        return False
    return not audit.faults


def looks_wrong_at_a_kink(forward: Forward, derivatives: Sequence[str], rng: np.random.Generator) -> bool:
    """Scaling a point keeps its ties, of entries or of eigenvalues, so every valid claim has that slope.

    It moves no zero, so those get a look of their own.
    """
    first = [name for name in derivatives if name not in SECOND_ORDER]
    with contextlib.suppress(Exception), forward.backend.session():
        return any(_is_outside_at_zeros(forward, name, rng) for name in first) or (
            forward.first.inputs.epsilon <= SINGLE_EPSILON
            and not _Look(forward, rng, is_special=True, scales=True).agrees(first)
        )
    return False


def _is_outside_at_zeros(forward: Forward, derivative: str, rng: np.random.Generator) -> bool:
    """Whether the claim is not between the two sides, as the zeros move up, or the way that it points."""
    own, truth = forward.first, forward.sharpest
    (pull, _), point = own.subject(derivative)[0].linear, truth.inputs.point
    if not pull or point.all():
        return False
    weights = own.output.layout.rounded(np.abs(random_weights(rng, len(own.value))), slice(None))
    claimed = pull(weights) * (point == 0)

    def is_outside(signs: Vector) -> bool:
        step = forward.epsilon ** (1 / 3) * lengths_at(point) * signs
        ahead, behind = (
            side * weights @ (truth.evaluate(point + side * step) - truth.reference_value) for side in (1, -1)
        )
        beyond = abs(2 * claimed @ step - ahead - behind) - abs(ahead - behind)
        return bool(beyond > 2 * limits.MATERIAL * abs(claimed @ step))

    return is_outside(np.sign(claimed)) or is_outside(np.abs(np.sign(claimed)))


def looks_alike(
    forward: Forward, other: Forward, derivatives: Sequence[str], rng: np.random.Generator
) -> bool:
    """For one point under two transforms or layouts, which needs no differences."""
    inputs, outputs = other.first.inputs, other.first.output.layout
    seeds = [each.rounded(random_weights(rng, each.size), slice(None)) for each in (outputs, inputs)]

    def numbers(side: Forward) -> list[Vector]:
        found = [side.value]
        with side.backend.session():
            for name in derivatives:
                subject, claim = side.first.subject(name)
                found += [
                    product(seed) for product, seed in zip(subject.linear, seeds, strict=True) if product
                ]
                found += [] if claim.value is None else [side.first.output.vector(claim.value)]
        return found

    try:
        return all(_is_close(*pair) for pair in zip(numbers(forward), numbers(other), strict=True))
    except Exception:
        return False


class _Look:
    """The claims stay in the point's own precision. Differences are in float64, if the function takes it."""

    def __init__(
        self, forward: Forward, rng: np.random.Generator, is_special: bool, scales: bool = False
    ) -> None:
        """If it `scales`, its direction is that of the point itself."""
        self._forward, self._own, self._rng, self._scales = forward, forward.first, rng, scales
        self._is_narrow = not is_double(self._own.inputs.epsilon)
        self._gauge = _OF_A_NARROW_CLAIM if self._is_narrow else _AT_SPECIAL_VALUES if is_special else _FINE

    def agrees(self, derivatives: Sequence[str]) -> bool:
        own = self._own
        names = [name for name in derivatives if name not in SECOND_ORDER]
        second = [name for name in derivatives if name in SECOND_ORDER]
        if second and own.backend.differentiates_cotangent:
            names.append("cotangent")
        claims, made = zip(*map(own.subject, names), strict=True)
        if not all(
            _is_close(own.output.vector(each.value), own.value) for each in made if each.value is not None
        ):
            return False
        inputs, weights = (
            widened(own.backend.inputs) if self._is_narrow else own.inputs,
            self._weights(claims[0]),
        )
        truth = _Truth(inputs, lambda point: own.output.vector(own.backend.reference(*inputs.values(point))))
        return self._hold(claims, weights, truth) and all(
            self._holds_again(name, names[0], claims[0], weights) for name in second
        )

    def _holds_again(self, name: str, first_name: str, gradient: Subject, weights: Vector) -> bool:
        weights = np.ones(1) if len(weights) == 1 else weights  # a hand-written Hessian is that of the value
        claim = wide = second_order(name, self._own, gradient, self._rng, weights)
        if self._is_narrow:
            sharpest = self._forward.sharpest
            wide = second_order(name, sharpest, sharpest.subject(first_name)[0], self._rng, weights)
        return self._hold([claim], self._weights(claim), _Truth(wide.inputs, wide.evaluate))

    def _weights(self, claim: Subject) -> Vector:
        units = np.abs(claim.value) + _usual(claim.value)
        return claim.outputs.rounded(random_weights(self._rng, len(units)) / units * units.min(), slice(None))

    def _hold(self, claims: Sequence[Subject], weights: Vector, truth: _Truth) -> bool:
        own = claims[0]
        pulled = [each.linear.pull(weights) for each in claims if each.linear.pull]
        if not pulled or not all(np.isfinite(each).all() for each in pulled):
            return False
        size = float(np.linalg.norm(weights * own.value))

        def gaps_along(truth: _Truth, step: Vector, scale: float) -> tuple[Vector, float]:
            """Of each product, and the precision that the values seem to have."""
            ahead, behind = (truth.inputs.nearest(truth.inputs.point + each) for each in (step, -step))
            there = truth.evaluate(ahead.copy())
            step, change = ahead - behind, weights @ (there - truth.evaluate(behind.copy()))
            # Scaled up, since so short a step may underflow in the claim's own precision.
            tangent = own.inputs.rounded(step / scale, slice(None))
            pushed = [weights @ each.linear.push(tangent) * scale for each in claims if each.linear.push]
            return np.array([each @ step for each in pulled] + pushed) - change, suspected_epsilon(
                ahead, there
            )

        def measure(truth: _Truth, gauge: _Gauge) -> tuple[bool, float]:
            step, move = _balanced_step(truth.inputs, pulled[0], size, gauge)
            step, allowed = step * random_weights(self._rng, len(step)), gauge.share * move
            step = gauge.step * truth.inputs.point if self._scales else step
            gaps, epsilon = gaps_along(truth, step, gauge.step)
            if not (np.abs(gaps) <= allowed).all():
                # This cancels curvature, whose part of a gap falls with the cube of the step.
                gaps = (8 * gaps_along(truth, step / 2, gauge.step)[0] - gaps) / 3
            return bool((np.abs(gaps) <= allowed).all()), epsilon

        agrees, epsilon = False, own.epsilon
        if is_double(truth.inputs.epsilon):
            with contextlib.suppress(Exception):  # a kernel may be built for one precision
                agrees, epsilon = measure(truth, self._gauge)
        return agrees or (not is_double(epsilon) and measure(_Truth(own.inputs, own.evaluate), _COARSE)[0])


def _balanced_step(inputs: Layout, gradient: Vector, size: float, gauge: _Gauge) -> tuple[Vector, float]:
    """And how far it moves an output of that `size` through one usual entry of any array."""
    lengths = lengths_at(inputs.point)
    effects = np.abs(gradient) * lengths
    usual = _usual(effects)
    usuals = np.concatenate(
        [
            np.full(each.stop - each.start, min(_usual(effects[each.start : each.stop], usual), usual))
            for each in inputs.blocks
        ]
    )
    move = min(gauge.step * usual, max(gauge.longest * usuals.min(), gauge.noise * size / gauge.share))
    step = lengths * np.minimum(move / np.maximum(effects, usuals), gauge.longest)
    return step, move * effects.any()


def _is_close(narrow: Vector, wide: Vector) -> bool:
    return bool((np.abs(narrow - wide) <= limits.MATERIAL * (np.abs(wide) + _usual(wide))).all())
