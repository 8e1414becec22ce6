"""Measures a claim along one entry, or along a random direction through many."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .claims import Claim, Gradient, LinearMap, claim_of, random_weights
from .probe import Probe, Vector, length_of, typical
from .ray import RATIO, Projection, Ray
from .slope import Slope, measure
from .windows import window

# The first step moves the output by this many roundings, over the relative error to be resolved.
_HEADROOM = 100.0
# No first step is longer than this share of an input's guessed length.
_LONGEST_FIRST_STEP = 2e-3
# Code that rounds to single precision inside has treads narrower than this share.
_PAST_THE_TREADS = 2e-4


class Tolerance(NamedTuple):
    rtol: float
    atol: float = 0.0

    def of(self, size: float) -> float:
        return self.rtol * abs(size) + self.atol


class Finding(NamedTuple):
    """A wrong entry. `output` is None where only a weighted sum of the outputs shows it."""

    entry: int
    output: int | None
    got: float
    expected: float
    uncertainty: float
    note: str = ""


class Reading(NamedTuple):
    ray: Ray
    slope: Slope
    allowed: float  # the least that any one entry's tolerance adds to the slope

    @property
    def accuses(self) -> bool:
        slope = self.slope
        if slope.kind == "kink" or slope.best is None:
            return slope.excess > self.allowed
        return not abs(slope.best.slope) <= slope.best.error + self.allowed


class Gauge:
    """One claim about one weighted sum of the outputs, at one point."""

    def __init__(
        self,
        probe: Probe,
        linearize: Callable[[Vector], LinearMap],
        linear: LinearMap,
        weights: Vector,
        tolerance: Tolerance,
        rng: np.random.Generator,
        claim: Claim | None = None,
    ) -> None:
        self.probe, self.linearize, self.linear, self.weights = probe, linearize, linear, weights
        self.tolerance, self.rng = tolerance, rng
        self.projection = Projection(probe, weights)
        self.claim = claim or claim_of(linear, probe, weights, rng)
        # One wrong Jacobian entry is a smaller share of a sum over many outputs.
        self.dilution = 30.0 if len(weights) > 1 else 1.0
        self.aim = min(max(tolerance.rtol, 1e-12), 1e-3) / self.dilution
        self.rounding = probe.epsilon * self.projection.magnitude + self.projection.scatter

    @functools.cached_property
    def spread(self) -> float:
        """How much less clearly one entry of the Jacobian shows than the sum over its column does."""
        if len(self.weights) == 1 or not self.claim.sizes.any():
            return 1.0
        moving = np.flatnonzero(self.claim.sizes)
        entries = moving[len(moving) // 2 :][:1]
        change = self.probe.change(entries, self.direction(entries, self.first_steps(entries)))
        terms = np.zeros(1) if change is None else np.abs(self.weights * change)
        return math.sqrt(int(np.count_nonzero(terms > 0.01 * terms.max())) or 1)

    def finding(self, entry: int, got: float, expected: float, error: float, note: str = "") -> Finding:
        """From slopes of the weighted sum. The weight of a lone output is taken out again."""
        if len(self.weights) > 1:
            return Finding(entry, None, got, expected, error, note)
        weight = float(self.weights[0])
        return Finding(entry, 0, got / weight + 0.0, expected / weight + 0.0, abs(error / weight), note)

    def at(self, point: Vector) -> "Gauge | None":
        """The same claim at another point, if the function is defined there."""
        probe = self.probe.at(point)
        if probe is None:
            return None
        return Gauge(probe, self.linearize, self.linearize(point), self.weights, self.tolerance, self.rng)

    def for_one_output(self, output: int, entry: int, got: float) -> "Gauge":
        """The claim that one entry of the Jacobian is `got`."""
        probe, values = self.probe, np.zeros(len(self.probe.point))
        values[entry] = got
        only = slice(output, output + 1)
        narrowed = Probe(
            lambda point: probe.function(point)[only],
            probe.space,
            probe.point,
            probe.value[only],
            probe.epsilon,
            probe.budget,
        )
        narrowed.scatter = None if probe.scatter is None else probe.scatter[only]

        def row(linear: LinearMap) -> LinearMap:
            pull, push = linear
            if pull is None:
                return LinearMap(push=push and (lambda tangent: push(tangent)[only]))
            return LinearMap(
                lambda weight: (
                    pull(self.weights * (np.arange(len(self.weights)) == output))
                    * (weight / self.weights[output])
                )
            )

        return Gauge(
            narrowed,
            lambda point: row(self.linearize(point)),
            row(self.linear),
            np.ones(1),
            self.tolerance,
            self.rng,
            Gradient(values),
        )

    def first_steps(self, entries: np.ndarray) -> Vector:
        """Steps that move the output equally, so that no entry's units matter, and none outweighs another."""
        probe, sizes = self.probe, self.claim.sizes[entries]
        place, lengths = probe.sizes[entries], probe.lengths[entries]
        noise = self.rounding + probe.epsilon * length_of(sizes * place)
        movement = _HEADROOM * (noise or probe.epsilon * typical(sizes * lengths)) / self.aim
        longest = max(_LONGEST_FIRST_STEP, 16 * probe.space.epsilon) * lengths
        return np.maximum(np.fmin(movement / sizes, longest), 16 * probe.space.epsilon * place)

    def direction(self, entries: np.ndarray, steps: Vector) -> Vector:
        direction = steps * random_weights(self.rng, len(entries))
        space, point = self.probe.space, self.probe.point
        if space.low is None or space.high is None:
            return direction
        below, above = point[entries] - space.low[entries], space.high[entries] - point[entries]
        return np.where(self.is_near_bound(entries, steps), np.copysign(direction, above - below), direction)

    def is_near_bound(self, entries: np.ndarray, steps: Vector) -> np.ndarray:
        space, point = self.probe.space, self.probe.point[entries]
        assert space.low is not None and space.high is not None
        return np.minimum(point - space.low[entries], space.high[entries] - point) < 2 * RATIO**2 * steps

    def ray(self, entries: np.ndarray, direction: Vector) -> Ray:
        return Ray(self.projection, entries, direction, self.claim.predict, self.claim.sizes[entries])

    def read(self, entries: np.ndarray, direction: Vector | None = None, target: float = 0.0) -> Reading:
        if direction is None:
            direction = self.direction(entries, self.first_steps(entries))
        return self.read_along(self.ray(entries, direction), target)

    def read_along(self, ray: Ray, target: float = 0.0, thorough: bool = False) -> Reading:
        entries, span = ray.entries, ray.span
        effects = self.claim.sizes[entries] * span
        slope = measure(ray, target or 0.25 * self.aim * typical(effects), self.aim, thorough)
        rtol, atol = self.tolerance
        allowed = float((rtol * effects + atol * span).min() if atol else rtol * effects.min())
        return Reading(ray, slope, allowed / self.dilution)

    def past_the_treads(self, reading: Reading) -> Reading:
        """Repeats a reading if a much longer step tells another story.

        A term that is computed in lower precision stays put under fine steps, which then agree with each
        other on a slope that leaves it out.
        """
        ray, best = reading.ray, reading.slope.best
        if best is None or best.window.movement == 0 or ray.hidden_rounding:
            return reading
        span, lengths = ray.span * best.window.step, self.probe.lengths[ray.entries]
        longer = np.minimum(1e4 * span, np.maximum(span, _PAST_THE_TREADS * lengths))
        if reading.accuses:
            # The disagreement itself must add up to many treads.
            needed = 1e-5 * ray.magnitude / abs(best.slope) * ray.span
            longer = np.maximum(longer, np.minimum(needed, np.minimum(0.03 * lengths, 1e7 * span)))
        stretch = typical(longer / ray.span)
        if stretch < 10 * best.window.step:
            return reading
        far = self.ray(ray.entries, np.copysign(longer, ray.direction))
        if self._tells_the_same(far, best.slope * stretch, best.error * stretch, reading.accuses):
            return reading
        again = self.read_along(far, thorough=True)
        if again.slope.best is None or again.slope.kind != "smooth":
            return reading
        # Steps that reach past the domain's edge flatten a singularity, and then agree with any small claim.
        is_past_an_edge = None in far.rung(again.slope.best.window.k)[1:3] and best.window.side == 0
        claimed = typical(self.claim.sizes[ray.entries] * longer)
        if is_past_an_edge and not again.slope.best.error < 0.1 * claimed:
            return reading
        is_coarser = again.slope.best.window.step * stretch > 30 * best.window.step
        return again if is_coarser and (again.accuses or reading.accuses) else reading

    def _tells_the_same(self, far: Ray, slope: float, error: float, accuses: bool) -> bool:
        if accuses:
            seen = window(far, -2, 0)
            return seen is not None and abs(seen.slope - slope) + seen.error() <= 0.1 * abs(slope) + error
        margin = 3e-3 * typical(self.claim.sizes[far.entries] * far.span)
        return abs(far.rung(0).residual) <= margin + abs(slope) + error

    def second_opinion(self, reading: Reading, afford_a_reading: bool) -> Reading:
        """Errors in several entries can cancel along one direction, so a group that agrees gets another."""
        ray, best = reading.ray, reading.slope.best
        if best is None or best.window.movement == 0:
            return reading
        step = best.window.step
        other = self.ray(ray.entries, self.direction(ray.entries, ray.span * (step / 1.55)))
        other.add_rounding(ray.hidden_rounding)
        residual = abs(other.rung(0).residual)
        # One rung cannot tell truncation from a fault, but truncation would be about what it was before.
        margin = 0.0 if afford_a_reading else 10 * abs(ray.rung(best.window.k).residual)
        if residual <= margin + (best.error + reading.allowed / 2) * step:
            return reading
        again = self.read_along(other)
        return again if again.slope.kind == "smooth" and again.accuses else reading
