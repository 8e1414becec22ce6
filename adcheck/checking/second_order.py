"""Second derivatives, as the first derivative of a gradient."""

from collections.abc import Callable

import numpy as np

from adcheck.backends.base import Derivative, Leaves
from adcheck.checking.agreement import Passed
from adcheck.checking.claim import LinearMap
from adcheck.checking.layout import Layout
from adcheck.checking.subject import FirstOrder, Subject
from adcheck.differences.numeric_gradient import NumericGradient
from adcheck.differences.probe import Probe
from adcheck.differences.vectors import Vector, random_weights, weighted_sum
from adcheck.precision import is_double
from adcheck.problem import Argument

# A forward mode is asked for each row of a Hessian up to this size, and beyond it for one random mix.
_MOST_ROWS = 24
# As a power of the epsilon. An output that is zero to a high order has no noise, and must not drown the rest.
_WEIGHT_RANGE = 0.75


def output_weights(outputs: Layout, passed: Passed | None, rng: np.random.Generator) -> Vector:
    """For the sum whose Hessian is checked. Each output counts in units of its own noise, if known."""
    if outputs.size == 1:
        return np.ones(1)
    weights = random_weights(rng, outputs.size)
    if passed:
        noise = passed.noise + passed.subject.epsilon * passed.ledger.scales
        noise = np.maximum(noise, noise.max() * outputs.epsilon**_WEIGHT_RANGE)
        weights *= np.sqrt(noise.min()) * np.sqrt(noise.max()) / noise
    return outputs.rounded(weights, slice(None))


def on_vectors(inputs: Layout, hessian: Derivative) -> LinearMap:
    def flattened(product: Callable[[Leaves], Leaves] | None) -> Callable[[Vector], Vector] | None:
        if product is None:
            return None
        return lambda seed: inputs.vector(product(inputs.tangents(seed)), summed=True)

    return LinearMap(flattened(hessian.pull), flattened(hessian.push))


def second_order(
    derivative: str,
    first: FirstOrder,
    trusted: Subject | None,
    rng: np.random.Generator,
    weights: Vector | None = None,
) -> Subject:
    """`trusted` has a first derivative that passed. Without one, the gradient is measured as well."""
    inputs, outputs = first.inputs, first.output.layout
    weights = output_weights(outputs, None, rng) if weights is None else weights
    if first.backend.only_forward:
        subject = _forward_over_forward(derivative, first, weights, rng)
        return subject if trusted or subject.outputs is not inputs else _measured(subject, first, weights)

    def linearize(point: Vector) -> tuple[LinearMap, list[object], bool]:
        claim = first.backend.linearize_again(derivative, first.values(point), [outputs.tangents(weights)])
        return on_vectors(inputs, claim), list(claim.dtypes), claim.independent

    linear, dtypes, independent = linearize(inputs.point)

    def gradient(point: Vector) -> Vector:
        pull = trusted and trusted.linearize(point).pull
        assert pull
        return pull(weights)

    subject = Subject(
        inputs,
        inputs,
        gradient,
        inputs.point,
        lambda point: linearize(point)[0],
        linear,
        dtypes,
        independent=independent,
    )
    if trusted is None or trusted.linear.pull is None:
        return _measured(subject, first, weights)
    return subject._replace(value=gradient(inputs.point), dtypes=[*dtypes, *trusted.dtypes])


def _measured(subject: Subject, first: FirstOrder, weights: Vector) -> Subject:
    """The same claim, against a gradient that comes from finite differences too."""
    inputs = first.inputs
    epsilon = max(inputs.epsilon, first.output.layout.epsilon)
    gradient = NumericGradient(
        Probe(first.evaluate, inputs, inputs.point, first.reference_value, epsilon), weights
    )
    return subject._replace(
        evaluate=gradient,
        value=gradient(inputs.point.copy()),
        known_noise=gradient.noise,
        is_narrow_inside=not is_double(epsilon),
    )


def _forward_over_forward(name: str, first: FirstOrder, weights: Vector, rng: np.random.Generator) -> Subject:
    inputs, outputs, backend = first.inputs, first.output.layout, first.backend
    rows, directions = inputs, list(np.eye(inputs.size)) if inputs.size <= _MOST_ROWS else []
    if not directions:
        rows = Layout([Argument(name="(a random direction)", value=0.0)])
        directions = [inputs.rounded(random_weights(rng, inputs.size), slice(None))]
    seeds = [inputs.tangents(direction) for direction in directions]

    def slopes(point: Vector) -> Vector:
        derivative = backend.linearize(backend.derivatives[-1], first.values(point), None)
        push = first.output.linear_map(inputs, derivative).push
        assert push is not None
        return np.array([weighted_sum(weights, push(direction)) for direction in directions])

    def linearize(point: Vector) -> LinearMap:
        push = backend.linearize_again(name, first.values(point), seeds).push

        def push_rows(tangent: Vector) -> Vector:
            assert push is not None
            parts, count = push(inputs.tangents(tangent)), len(outputs.blocks)
            each_row = (outputs.vector(parts[k : k + count]) for k in range(0, len(parts), count))
            return np.array([weighted_sum(weights, row) for row in each_row])

        return LinearMap(push=push_rows)

    return Subject(inputs, rows, slopes, slopes(inputs.point), linearize, linearize(inputs.point), ())
