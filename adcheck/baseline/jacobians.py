"""A claimed Jacobian of any size, from a bounded number of its products."""

import numpy as np

from adcheck.baseline.readings import LISTED, NOISIER, SAFETY, Precision, fixed_weights, readings_of, rounded
from adcheck.checking.claim import LinearMap
from adcheck.checking.layout import Layout
from adcheck.differences.vectors import norm
from adcheck.fingerprint import Checksums, Form, Readings
from adcheck.precision import is_double

# A Jacobian with up to this many rows or columns is taken whole, and a larger one in this many sums.
# Stored baselines hold the results, so changing these needs a new format.
_MOST_ROWS = 32
_MOST_COLUMNS = 128
SUMS = 8
MOST_ENTRIES = 20_000_000
_CHECKSUMS = 7  # a prime, so that a row, a column and a band each reach all of them
# Another BLAS or algorithm moves every checksum a little. So one that moves this many times further than
# most do has a changed entry in it, and is held to this share of the tolerance.
_ALONE = 1000
_LONE_SHARE = 1e-5


class Jacobian:
    """Its rows (or, in forward mode, its columns), or weighted sums of them if there are many."""

    def __init__(
        self, linear: LinearMap, inputs: Layout, outputs: Layout, most_entries: int = MOST_ENTRIES
    ) -> None:
        self._push, self.by_rows = linear.push, linear.pull is not None
        self._inputs, self._outputs = inputs, outputs
        self._seeded, self._other = (outputs, inputs) if self.by_rows else (inputs, outputs)
        size = self._seeded.size
        affordable = max(1, most_entries // max(1, size, self._other.size))
        most = _MOST_ROWS if self.by_rows else _MOST_COLUMNS
        self._count = min(size if size <= most else SUMS, affordable)
        self.is_whole = self._count == size
        self.is_listed = inputs.size * outputs.size <= LISTED
        self._weights = np.ones(size) if self.is_whole else fixed_weights(size)

    @property
    def form(self) -> Form:
        if self.by_rows or self.is_listed:
            return "rows" if self.is_whole else "row sums"
        return "columns" if self.is_whole else "column sums"

    def matrix(self, linear: LinearMap, factor: float = 1.0) -> np.ndarray:
        """Outputs by inputs. Scaling the seeds brings out rounding errors that the point does not move."""
        product, count = linear.pull or linear.push, self._count
        assert product is not None
        products = np.empty((count, self._other.size))
        for start in range(count):
            seed = np.zeros(self._seeded.size)
            seed[start::count] = self._weights[start::count] * factor
            products[start] = product(self._seeded.rounded(seed, slice(None)))
        return (products if self.by_rows else products.T) / factor

    def is_like(self, matrix: np.ndarray, noise: np.ndarray, epsilon: float) -> bool:
        """Whether this is a forward mode of that matrix. In float64 one product shows it."""
        shape = (self._outputs.size, self._inputs.size)
        if self.by_rows or not (
            self._push and self.is_whole and is_double(epsilon) and matrix.shape == shape
        ):
            return False
        weights = fixed_weights(self._inputs.size)
        slack = (noise + SAFETY * epsilon * np.abs(matrix)) @ np.abs(weights)
        return bool((np.abs(self._push(weights.copy()) - matrix @ weights) <= slack).all())

    def readings(self, matrix: np.ndarray, noise: np.ndarray, precision: Precision) -> Readings:
        rows: dict[int, str] = {}

        def label(position: int) -> str:
            output, input = divmod(position, self._inputs.size)
            if output not in rows:
                rows[output] = f"d{self._outputs.place(output)}"
            return f"{rows[output]}/d{self._inputs.place(input)}"

        if not (self.by_rows or self.is_listed):
            matrix, noise = matrix.T, noise.T
        return readings_of(matrix.ravel(), noise.ravel(), precision, label)

    def checksums(self, matrix: np.ndarray, noise: np.ndarray, precision: Precision) -> Checksums:
        """Each entry is weighed by its row and by its column, and goes to the sum that those two pick."""
        if not self.by_rows:
            matrix, noise = matrix.T, noise.T
        count, length = matrix.shape
        weights = np.outer(fixed_weights(count) if self.is_whole else np.ones(count), fixed_weights(length))
        terms = np.where(np.isfinite(matrix), matrix * weights, 0).clip(-1e290, 1e290)
        seeded, other = np.arange(count)[:, None] % SUMS, np.arange(length) % SUMS
        picks = (seeded + 2 * other if self.by_rows else other + 2 * seeded) % _CHECKSUMS
        sums = np.bincount(picks.ravel(), terms.ravel(), _CHECKSUMS)
        size, entries = norm(terms.ravel()), self._inputs.size * self._outputs.size
        least = SAFETY * (norm((noise * weights).ravel()) + precision.epsilon * size)
        least += precision.least * entries
        slack = least + SAFETY * precision.rtol * size
        # Where no entry shares a sum of rows with another, as on a diagonal, the readings show each.
        is_crowded = not self.is_whole and np.count_nonzero(terms) > terms.size / 2
        lone = least + _LONE_SHARE * precision.rtol * np.abs(terms).max() if is_crowded else slack
        slacks = (rounded(0, each)[1] for each in (slack, lone, least))
        return Checksums([rounded(each, least)[0] for each in sums], *slacks)


def checksums_differ(old: Checksums, new: Checksums) -> bool:
    moves = _moves(old, new)
    if moves[-1] > _ALONE * moves[1] and moves[-1] > max(old.lone_slack, new.lone_slack):
        return True
    is_noise = max(map(abs, old.sums)) <= old.slack
    return moves[-1] > max(old.slack, new.slack if is_noise else min(new.slack, NOISIER * old.slack))


def drift(old: Checksums, new: Checksums, *, is_certain: bool = False) -> float:
    """The norm of a move that is spread over all entries, as when another BLAS solved for a constant.

    Unless it `is_certain` that there is one, what the noise explains is none.
    """
    moves, noise = _moves(old, new), max(old.noise, new.noise)
    typical = moves[len(moves) // 2]
    if is_certain:
        typical = max(typical, noise / SAFETY)
    return typical * len(moves) ** 0.5 if is_certain or typical > noise else 0.0


def _moves(old: Checksums, new: Checksums) -> list[float]:
    return sorted(abs(now - was) for was, now in zip(old.sums, new.sums, strict=False))
