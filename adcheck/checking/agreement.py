"""A pushforward that is the transpose of a pullback which passed needs no finite differences of its own."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from adcheck.checking.layout import Layout
from adcheck.checking.subject import Subject
from adcheck.reference.claims import random_weights, weighted_sum
from adcheck.reference.probe import Vector, typical
from adcheck.reference.review import Review

# One wrong Jacobian entry is a small share of its column's sum.
_DILUTION = 100.0
# An input with fewer entries is also pushed the other way, or a rule could be right for one sign only.
_HAS_BOTH_SIGNS = 10


class Passed(NamedTuple):
    """A pullback of the same function at the same point, and what the reference said of it."""

    subject: Subject
    remake: Callable[[Layout], Subject]
    review: Review


def agrees(
    subject: Subject, passed: Passed, weights: Vector, lengths: Vector, rtol: float, rng: np.random.Generator
) -> bool:
    """False only means that the claim must be measured: rounding alone can cause it."""
    other = passed.subject if subject.inputs is passed.subject.inputs else passed.remake(subject.inputs)
    pull, push = other.linear.pull, subject.linear.push
    if pull is None or push is None:
        return False
    gradient = pull(weights)
    moving = gradient != 0
    if not (moving.any() and np.isfinite(gradient).all()):
        return False
    # Every entry adds about 1 to the sum, so the tolerance on the sum holds for each of them.
    sizes = np.abs(gradient)
    steps = 1 / np.where(moving, sizes, typical((sizes * lengths)[moving]) / lengths / _DILUTION)
    directions = [random_weights(rng, len(steps))]
    if min(block.entries for block in subject.inputs.blocks) < _HAS_BOTH_SIGNS:
        directions.append(-np.copysign(random_weights(rng, len(steps)), directions[0]))
    for direction in directions:
        tangent = subject.inputs.rounded(steps * direction, slice(None))
        if not abs(weighted_sum(weights, push(tangent)) - gradient @ tangent) <= min(rtol, 1e-6) / _DILUTION:
            return False
    return True
