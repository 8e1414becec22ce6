"""The entries of a derivative that no check compares, and that its callers get all the same.

Those are for the entries of an input that are not stepped: outside its `structure`, or not finite.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from adcheck.backends import registry
from adcheck.baseline.derivatives import watched_rtol
from adcheck.baseline.jacobians import Jacobian
from adcheck.baseline.nudging import RESIDUE, rounding_noise
from adcheck.baseline.readings import Precision, fixed_weights, readings_of
from adcheck.checking.claim import LinearMap
from adcheck.checking.layout import Layout
from adcheck.checking.subject import FirstOrder
from adcheck.differences.vectors import Vector
from adcheck.fingerprint import Readings
from adcheck.options import SECOND_ORDER
from adcheck.precision import SINGLE_EPSILON, epsilon_of

_MOST_ENTRIES = 2**20
# Of the tolerance of the largest entry. Another BLAS may leave that much in any, through a constant.
_DRIFT = 1e-3

_Linearize = Callable[[Vector], tuple[LinearMap, Sequence[Any]]]


def has_fixed_entries(inputs: Layout) -> bool:
    return any(block.entries < block.base.size for block in inputs.blocks)


def outside_readings(first: FirstOrder, derivative: str, rtol: float, is_numb: bool) -> Readings:
    """A pushforward has none, since what it returns is all compared."""
    inputs, is_second = first.inputs, derivative in SECOND_ORDER
    if first.backend.only_forward:
        return {}
    whole = Layout([replace(each, bounds=None) for each in inputs.arguments], steppable_only=False)
    whole.arrange([block.name for block in sorted(inputs.blocks, key=lambda each: (each.start, each.stop))])
    # A matrix has such rows too. A product need not take a vector that breaks the structure.
    is_square = derivative == "hessian" and registry.get(first.backend.name).is_hand_written
    seeded = whole if is_square else inputs if is_second else first.output.layout
    at = _second(first, derivative, seeded, whole) if is_second else _first(first, derivative, whole)
    linear, dtypes = at(inputs.point)
    if linear.pull is None:
        return {}
    jacobian = Jacobian(linear, whole, seeded, _MOST_ENTRIES)
    matrix = jacobian.matrix(linear)
    epsilon = max([SINGLE_EPSILON if is_numb else first.coarsest, first.coarsest, *map(epsilon_of, dtypes)])
    noise = rounding_noise(
        matrix, lambda point, factor: jacobian.matrix(at(point)[0], factor), inputs, epsilon
    )
    usual = watched_rtol(first, epsilon, dtypes)
    share = epsilon / 8 if epsilon > SINGLE_EPSILON else max(RESIDUE * epsilon, _DRIFT * usual)
    noise = np.maximum(noise, share * np.abs(matrix).max(initial=0, where=np.isfinite(matrix)))
    columns = np.arange(whole.size) if is_square else _unstepped(inputs, whole)

    def label(position: int) -> str:
        row, column = divmod(position, len(columns))
        return f"{whole.place(columns[column])}{f' in row {row}' if len(matrix) > 1 else ''}"

    precision = Precision.held_to(max(rtol, usual), first.backend.problem.atol, epsilon)
    return readings_of(matrix[:, columns].ravel(), noise[:, columns].ravel(), precision, label)


def _unstepped(inputs: Layout, whole: Layout) -> np.ndarray:
    """Their coordinates in `whole`. Of a symmetric pair, whose sum is compared, it is one."""
    marks = []
    for block in inputs.blocks:
        is_fixed = np.full(block.base.size, block.free is not None)
        is_fixed[[] if block.free is None else block.free] = False
        marks.append(is_fixed * (1 + 1j if block.is_complex else 1))
    return np.flatnonzero(whole.vector(marks))


def _first(first: FirstOrder, derivative: str, whole: Layout) -> _Linearize:
    def at(point: Vector) -> tuple[LinearMap, Sequence[Any]]:
        found = first.backend.linearize(derivative, first.values(point), first.output.example)
        return first.output.linear_map(whole, found), found.dtypes

    return at


def _second(first: FirstOrder, derivative: str, seeded: Layout, whole: Layout) -> _Linearize:
    outputs = first.output.layout
    weights = np.ones(1) if outputs.size == 1 else outputs.rounded(fixed_weights(outputs.size), slice(None))

    def at(point: Vector) -> tuple[LinearMap, Sequence[Any]]:
        found = first.backend.linearize_again(derivative, first.values(point), [outputs.tangents(weights)])
        product = found.pull or found.push
        assert product is not None
        return LinearMap(lambda seed: whole.vector(product(seeded.tangents(seed)))), found.dtypes

    return at
