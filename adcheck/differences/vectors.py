"""Small tools for flat vectors."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from adcheck.differences.thresholds import HALVINGS

Vector = np.ndarray
Index = Any  # an array of coordinates, or a slice of all of them

_LARGEST_SORTED = 257


def typical(values: Vector) -> float:
    """The lower median, of an even sample where there are many; 0 where there are none."""
    sample = values[:: 1 + len(values) // _LARGEST_SORTED].copy()
    sample.sort()
    return sample.item((len(sample) - 1) // 2) if len(sample) else 0.0


def norm(values: Vector) -> float:
    """The Euclidean norm, also of values whose squares overflow or underflow."""
    largest = float(np.abs(values).max(initial=0))
    if not 0 < largest < math.inf:
        return largest
    scaled = values / largest
    return largest * math.sqrt(scaled.dot(scaled))


def random_weights(rng: np.random.Generator, count: int) -> Vector:
    """Sizes between 1.1 and 2, of either sign. A weight of 1 would hide a rule that ignores it."""
    weights = rng.uniform(-0.9, 0.9, count)
    return weights + np.copysign(1.1, weights)


def weighted_sum(weights: Vector, values: Vector) -> float:
    """A value with no weight is left out, even if it is NaN."""
    total = float(weights @ values)
    return total if total == total else float(weights[weights != 0] @ values[weights != 0])


def last_to_hold(holds: Callable[[float], bool], low: float, high: float) -> tuple[float, float]:
    """Two steps close together, of which only the first `holds`, by halving their range on a log scale."""
    for _ in range(HALVINGS):
        middle = math.sqrt(low) * math.sqrt(high)  # their product may overflow
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low, high
