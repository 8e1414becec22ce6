"""A claimed derivative, as the gradient of one weighted sum of the outputs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .probe import Index, Probe, Vector, typical

# Up to this many inputs, a forward-mode claim is asked for each entry.
_MOST_COLUMNS = 128
_SAMPLED_COLUMNS = 16


class LinearMap(NamedTuple):
    """The claimed Jacobian, through one or both of its products."""

    pull: Callable[[Vector], Vector] | None = None
    push: Callable[[Vector], Vector] | None = None


def random_weights(rng: np.random.Generator, count: int) -> Vector:
    """Sizes between 1.1 and 2, of either sign. A weight of 1 would hide a rule that ignores it."""
    weights = rng.uniform(-0.9, 0.9, count)
    return weights + np.copysign(1.1, weights)


def column(linear: LinearMap, probe: Probe, entry: int, rng: np.random.Generator) -> Vector:
    assert linear.push is not None
    tangent = np.zeros(len(probe.point))
    tangent[entry] = probe.space.rounded(random_weights(rng, 1), np.array([entry]))[0]
    return linear.push(tangent) / tangent[entry]


def weighted_sum(weights: Vector, values: Vector) -> float:
    """An output with no weight is left out, even if it is NaN."""
    total = float(weights @ values)
    return total if total == total else float(weights[weights != 0] @ values[weights != 0])


class Gradient:
    """A claim whose every entry is known."""

    def __init__(self, values: Vector) -> None:
        self.values = values
        finite = np.isfinite(values)
        self.not_finite = (~finite).nonzero()[0]
        self._finite = np.where(finite, values, 0) if len(self.not_finite) else values
        self.sizes = np.abs(self._finite)

    def entry(self, index: int) -> float:
        return float(self.values[index])

    def predict(self, where: Index, step: Vector) -> float:
        return float(self._finite[where].dot(step))


class Directional:
    """A forward-mode claim with too many entries to ask for each. Their sizes are a guess from a sample."""

    def __init__(self, linear: LinearMap, probe: Probe, weights: Vector, rng: np.random.Generator) -> None:
        self.linear, self.probe, self.weights, self.rng = linear, probe, weights, rng
        sample = rng.choice(len(probe.point), _SAMPLED_COLUMNS, replace=False)
        effects = np.abs([self.entry(index) for index in sample]) * probe.lengths[sample]
        self.sizes = typical(effects[np.isfinite(effects) & (effects > 0)]) / probe.lengths
        self.not_finite = self._find_not_finite()

    def entry(self, index: int) -> float:
        return weighted_sum(self.weights, column(self.linear, self.probe, index, self.rng))

    def predict(self, where: Index, step: Vector) -> float:
        assert self.linear.push is not None
        tangent = np.zeros(len(self.probe.point))
        tangent[where] = step
        return weighted_sum(self.weights, self.linear.push(tangent))

    def _find_not_finite(self) -> np.ndarray:
        entries = np.arange(len(self.probe.point))
        while not np.isfinite(self.predict(entries, np.full(len(entries), 1.5))):
            if len(entries) == 1:
                return entries
            first, second = np.array_split(entries, 2)
            entries = second if np.isfinite(self.predict(first, np.full(len(first), 1.5))) else first
        return entries[:0]


Claim = Gradient | Directional


def claim_of(linear: LinearMap, probe: Probe, weights: Vector, rng: np.random.Generator) -> Claim:
    if linear.pull is not None:
        return Gradient(linear.pull(weights))
    if len(probe.point) > _MOST_COLUMNS:
        return Directional(linear, probe, weights, rng)
    return every_column(linear, probe, weights, rng)


def every_column(linear: LinearMap, probe: Probe, weights: Vector, rng: np.random.Generator) -> Gradient:
    columns = (column(linear, probe, entry, rng) for entry in range(len(probe.point)))
    return Gradient(np.array([weighted_sum(weights, each) for each in columns]))
