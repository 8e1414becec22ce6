"""The function under test, near one point, with a budget of calls."""

import math
import time
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

Vector = np.ndarray
Index = Any  # an array of coordinates, or a slice of all of them

MOST_CALLS = 400_000
MOST_SECONDS = 60.0
# A slow function still gets the calls that an ordinary verdict takes.
CALLS_BEFORE_THE_CLOCK_COUNTS = 300
# An input below this is an underflow or a residue, whatever its units.
_NO_HINT_OF_SCALE = 1e-42


class OutOfBudget(Exception):
    pass


class Space(Protocol):
    """The coordinates of the inputs or of the outputs."""

    size: int
    epsilon: float  # of the coarsest precision among them
    low: Vector | None
    high: Vector | None

    def rounded(self, values: Vector, where: Index) -> Vector: ...


class Budget:
    def __init__(self) -> None:
        self.calls = 0
        self.limit = MOST_CALLS
        self._deadline = time.monotonic() + MOST_SECONDS

    def spend(self) -> None:
        if self.calls >= self.limit:
            raise OutOfBudget
        if self.calls >= CALLS_BEFORE_THE_CLOCK_COUNTS and time.monotonic() > self._deadline:
            raise OutOfBudget
        self.calls += 1


def typical(values: Vector) -> float:
    """The lower median, of an even sample where there are many; 0 where there are none."""
    sample = values.copy() if len(values) < 257 else values[:: 1 + len(values) // 257].copy()
    sample.sort()
    return sample.item((len(sample) - 1) // 2) if len(sample) else 0.0


def length_of(values: Vector) -> float:
    """The Euclidean length, also of values whose squares overflow or underflow."""
    square = float(values.dot(values))
    if 1e-280 < square < 1e280:
        return math.sqrt(square)
    largest = float(np.abs(values).max(initial=0))
    return largest * float(np.linalg.norm(values / largest)) if 0 < largest < math.inf else largest


def natural_lengths(sizes: Vector) -> Vector:
    """A guess at the distance over which each input acts. Measurements correct it."""
    return np.maximum(sizes, typical(sizes[sizes > _NO_HINT_OF_SCALE]) or 1.0)


class Probe:
    """`function` maps a vector of its own to a vector of its own, and may raise."""

    def __init__(
        self,
        function: Callable[[Vector], Vector],
        space: Space,
        point: Vector,
        value: Vector,
        epsilon: float,
        budget: Budget,
    ) -> None:
        self.function, self.space, self.point, self.value = function, space, point, value
        self.epsilon, self.budget = epsilon, budget
        # The smallest number of that precision. Half precision's is far from negligible.
        self.tiny = 1e-320 if epsilon < 1e-10 else 6e-8 if 1e-4 < epsilon < 2e-3 else 2e-45
        finite = np.isfinite(value)
        self.ignored = None if finite.all() else ~finite
        self.scatter: Vector | None = None  # how far each output moves between identical calls
        self.last_error: Exception | None = None
        self.sizes = np.abs(point)
        self.lengths = natural_lengths(self.sizes)

    def at(self, point: Vector) -> "Probe | None":
        """The same function near another point, if it is defined there."""
        value = self.evaluate(point.copy())
        if value is None or not np.array_equal(np.isfinite(value), np.isfinite(self.value)):
            return None
        moved = Probe(self.function, self.space, point, value, self.epsilon, self.budget)
        moved.scatter, moved.lengths = self.scatter, self.lengths
        return moved

    def evaluate(self, point: Vector) -> Vector | None:
        """None outside the bounds, where the function is never called, and where it raises."""
        space = self.space
        if space.low is not None and ((point < space.low).any() or (point > space.high).any()):
            return None
        self.budget.spend()
        try:
            return self.function(point)
        except OutOfBudget:
            raise
        except Exception as error:
            self.last_error = error
            return None

    def change(self, where: Index, step: Vector) -> Vector | None:
        """How the outputs move when the coordinates `where` move by `step`."""
        if type(where) is slice:
            point = self.point + step
        else:
            point = self.point.copy()
            point[where] += step
        value = self.evaluate(point)
        if value is None:
            return None
        change = value - self.value
        if self.ignored is not None:
            change[self.ignored] = 0
        return change

    def exact_step(self, where: Index, step: Vector) -> Vector:
        """The nearest step that can be taken in both directions without rounding."""
        size = self.sizes[where]
        return np.copysign(self.space.rounded(size + np.abs(step), where) - size, step)

    def measure_scatter(self, repeats: int) -> bool:
        """Calls the function at its own point again. Returns whether that showed new scatter."""
        if self.scatter is not None:
            return False
        no_step = np.copysign(0.0, self.point)
        changes = [self.change(slice(None), no_step) for _ in range(repeats)]
        if all(change is not None and not np.count_nonzero(change) for change in changes):
            return False
        changes += [self.change(slice(None), no_step) for _ in range(8)]
        spans = [np.full(len(self.value), np.inf) if change is None else np.abs(change) for change in changes]
        self.scatter = np.max(spans, axis=0)
        return True
