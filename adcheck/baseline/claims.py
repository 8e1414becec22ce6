"""A claimed derivative of either order as a linear map, with nothing random in it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from adcheck.backends import registry
from adcheck.baseline.jacobians import SUMS
from adcheck.baseline.readings import fixed_weights
from adcheck.checking.claim import LinearMap
from adcheck.checking.layout import Layout
from adcheck.checking.subject import FirstOrder
from adcheck.differences.vectors import Vector, weighted_sum
from adcheck.options import SECOND_ORDER

# A product with a matrix that the user has built costs little, so up to this much work is spent on it.
_MOST_MULTIPLICATIONS = 2**27
_MOST_PRODUCTS = 2048


class Claim(NamedTuple):
    outputs: Layout
    linear: LinearMap
    linearize: Callable[[Vector], LinearMap]
    dtypes: Sequence[Any]
    is_a_matrix: bool  # and small enough to be taken whole


def claim_of(first: FirstOrder, derivative: str) -> Claim:
    inputs, is_second = first.inputs, derivative in SECOND_ORDER
    outputs = inputs if is_second else first.output.layout

    def at(point: Vector) -> tuple[LinearMap, Sequence[Any]]:
        if is_second:
            return _hessian(first, derivative, point)
        found = first.backend.linearize(derivative, first.values(point), first.output.example)
        return first.output.linear_map(inputs, found), found.dtypes

    linear, dtypes = at(inputs.point)
    is_a_matrix = (
        derivative in ("jacobian", "hessian")
        and registry.get(first.backend.name).is_hand_written
        and outputs.size <= _MOST_PRODUCTS
        and outputs.size**2 * inputs.size <= _MOST_MULTIPLICATIONS
    )
    return Claim(outputs, linear, lambda point: at(point)[0], dtypes, is_a_matrix)


def _hessian(first: FirstOrder, derivative: str, point: Vector) -> tuple[LinearMap, Sequence[Any]]:
    """That of the function or, if it has several outputs, of a weighted sum of them."""
    inputs, outputs, backend = first.inputs, first.output.layout, first.backend
    weights = np.ones(1) if outputs.size == 1 else outputs.rounded(fixed_weights(outputs.size), slice(None))
    if backend.only_forward:
        return _forward_over_forward(first, derivative, point, weights), ()
    found = backend.linearize_again(derivative, first.values(point), [outputs.tangents(weights)])
    product = found.pull or found.push  # a Hessian is symmetric
    assert product is not None
    return LinearMap(lambda seed: inputs.vector(product(inputs.tangents(seed)), summed=True)), found.dtypes


def _forward_over_forward(first: FirstOrder, derivative: str, point: Vector, weights: Vector) -> LinearMap:
    """Each row costs a pass, so beyond the first few the rows are added to those, as checksums add them."""
    inputs, outputs = first.inputs, first.output.layout
    count, mixes = min(inputs.size, SUMS), fixed_weights(inputs.size)
    directions = [np.where(np.arange(inputs.size) % SUMS == k, mixes / mixes[k], 0) for k in range(count)]
    seeds = [inputs.tangents(inputs.rounded(each, slice(None))) for each in directions]
    push = first.backend.linearize_again(derivative, first.values(point), seeds).push

    def column(tangent: Vector) -> Vector:
        assert push is not None
        parts, each, found = push(inputs.tangents(tangent)), len(outputs.blocks), np.zeros(inputs.size)
        rows = (outputs.vector(parts[k : k + each]) for k in range(0, len(parts), each))
        found[:count] = [weighted_sum(weights, row) for row in rows]
        return found

    return LinearMap(push=column)
