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
_MOST_PASSES = 32  # for one column of a Hessian in forward mode


class Claim(NamedTuple):
    outputs: Layout
    linear: LinearMap
    linearize: Callable[[Vector], LinearMap]
    dtypes: Sequence[Any]
    is_a_matrix: bool  # and small enough to be taken whole, whatever the clock says
    is_summed: bool  # a Hessian, whose `linear` adds up those of several outputs, or its own rows
    layers: int  # the maps in which nothing is added up: one for each output of a Hessian
    layer: Callable[[Vector, int], LinearMap]


def claim_of(first: FirstOrder, derivative: str, start: Vector | None = None) -> Claim:
    inputs, is_second = first.inputs, derivative in SECOND_ORDER
    outputs = inputs if is_second else first.output.layout

    def at(point: Vector, layer: int | None = None) -> tuple[LinearMap, Sequence[Any]]:
        if is_second:
            return _hessian(first, derivative, point, layer)
        found = first.backend.linearize(derivative, first.values(point), first.output.example)
        return first.output.linear_map(inputs, found), found.dtypes

    linear, dtypes = at(inputs.point if start is None else start)
    is_a_matrix = (
        derivative in ("jacobian", "hessian")
        and registry.get(first.backend.name).is_hand_written
        and outputs.size <= _MOST_PRODUCTS
        and outputs.size**2 * inputs.size <= _MOST_MULTIPLICATIONS
    )
    layers, lacks_rows = (
        first.output.layout.size if is_second else 1,
        is_second and first.backend.only_forward,
    )
    return Claim(
        outputs,
        linear,
        lambda point: at(point)[0],
        dtypes,
        is_a_matrix,
        is_summed=layers > 1 or (lacks_rows and inputs.size > SUMS),
        layers=0 if lacks_rows and inputs.size > _MOST_PASSES else layers,
        layer=lambda point, layer: at(point, layer)[0],
    )


def take_a_product(first: FirstOrder, derivative: str, start: Vector | None = None) -> None:
    """For what happens on the way."""
    linear = claim_of(first, derivative, start).linear
    seeded = first.inputs if derivative in SECOND_ORDER or not linear.pull else first.output.layout
    product = linear.pull or linear.push
    assert product is not None
    product(seeded.rounded(fixed_weights(seeded.size).copy(), slice(None)))


def _hessian(
    first: FirstOrder, derivative: str, point: Vector, output: int | None
) -> tuple[LinearMap, Sequence[Any]]:
    """That of one output, or else of a weighted sum of them all."""
    inputs, outputs, backend = first.inputs, first.output.layout, first.backend
    weights = np.ones(1) if outputs.size == 1 else outputs.rounded(fixed_weights(outputs.size), slice(None))
    if output is not None:
        weights = (np.arange(outputs.size) == output).astype(np.float64)
    if backend.only_forward:
        column = _forward_over_forward(
            first, derivative, point, weights, SUMS if output is None else inputs.size
        )
        return LinearMap(push=column) if output is None else LinearMap(pull=column), ()
    found = backend.linearize_again(derivative, first.values(point), [outputs.tangents(weights)])
    product = found.pull or found.push  # a Hessian is symmetric
    assert product is not None
    return LinearMap(lambda seed: inputs.vector(product(inputs.tangents(seed)), summed=True)), found.dtypes


def _forward_over_forward(
    first: FirstOrder, derivative: str, point: Vector, weights: Vector, rows: int
) -> Callable[[Vector], Vector]:
    """Each row costs a pass, so those beyond the first `rows` are added to them, as checksums add them."""
    inputs, outputs = first.inputs, first.output.layout
    count, mixes = min(inputs.size, rows), fixed_weights(inputs.size)
    directions = [np.where(np.arange(inputs.size) % rows == k, mixes / mixes[k], 0) for k in range(count)]
    seeds = [inputs.tangents(inputs.rounded(each, slice(None))) for each in directions]
    push = first.backend.linearize_again(derivative, first.values(point), seeds).push

    def column(tangent: Vector) -> Vector:
        assert push is not None
        parts, each, found = push(inputs.tangents(tangent)), len(outputs.blocks), np.zeros(inputs.size)
        pushed = (outputs.vector(parts[k : k + each]) for k in range(0, len(parts), each))
        found[:count] = [weighted_sum(weights, row) for row in pushed]
        return found

    return column
