"""Every entry of a large derivative, from one product for each row or column.

In a sum of rows, an entry that is under the rounding of the others is lost, so nothing cheaper shows it.
"""

import itertools
import time
from collections.abc import Iterator

import numpy as np

from adcheck.baseline.claims import Claim
from adcheck.checking.layout import Layout
from adcheck.differences.vectors import Vector

_MOST_ENTRIES = 2**21
_MOST_PRODUCTS = 4096
_TIMED = 8  # products
# What is recorded should still be affordable on a machine that is this many times slower.
_HEADROOM = 4


class Matrix:
    def __init__(self, claim: Claim, inputs: Layout) -> None:
        self._claim, self._inputs, self._by_rows = claim, inputs, bool(claim.linear.pull or claim.is_summed)
        self._seeded = claim.outputs if self._by_rows else inputs
        self._count = claim.layers * self._seeded.size

    def is_slow(self, seconds: float) -> bool | None:
        """Whether it would be close to taking that long, or None if it is beyond reach."""
        if self._claim.is_a_matrix:
            return False
        entries = self._claim.layers * self._claim.outputs.size * self._inputs.size
        if not 0 < self._count <= _MOST_PRODUCTS or entries > _MOST_ENTRIES:
            return None
        products = self._products(self._inputs.point, 1.0)
        next(products)  # it may compile
        ends = [_clocks(), *(_clocks() for _ in itertools.islice(products, _TIMED))]
        if len(ends) == 1:
            return False
        # Load and fewer threads add to the one clock, and more threads to the other. A pause adds to both,
        # but not in every product.
        costs = np.diff(ends, axis=0).min(0).tolist()
        return None if self._count * min(costs) > seconds else self._count * max(costs) > seconds / _HEADROOM

    def at(self, point: Vector, factor: float) -> np.ndarray:
        """Outputs by inputs, with one layer under another."""
        products = np.array(list(self._products(point, factor))) / factor
        # Stored baselines have a hand-written operator in the order of its products.
        return products if self._by_rows or self._claim.is_a_matrix else products.T

    def _products(self, point: Vector, factor: float) -> Iterator[Vector]:
        for layer in range(self._claim.layers):
            linear = self._claim.layer(point, layer)
            product = linear.pull or linear.push
            assert product is not None
            for position in range(self._seeded.size):
                seed = np.zeros(self._seeded.size)
                seed[position] = factor
                yield product(self._seeded.rounded(seed, slice(None)))


def _clocks() -> tuple[float, float]:
    return time.perf_counter(), time.process_time()
