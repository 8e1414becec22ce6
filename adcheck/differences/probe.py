"""The function under test, near one point, with what is known of its noise."""

import functools
import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from adcheck.differences.thresholds import (
    CLEAN,
    FAINTEST_FEATURE,
    FIRST_STEP,
    FULL_STEP,
    LONGEST_FIRST_STEP,
    RESIDUE,
    ROUGH,
    ROUNDING_OF_VALUE,
)
from adcheck.differences.vectors import Index, Vector, random_weights, typical
from adcheck.precision import DOUBLE_EPSILON, smallest_number

_REPEATS_TO_SIZE_SCATTER = 8


class Space(Protocol):
    """The coordinates of the inputs or of the outputs."""

    size: int
    epsilon: float  # of the coarsest precision among them
    low: Vector | None
    high: Vector | None

    def rounded(self, values: Vector, where: Index) -> Vector: ...

    def nearest(self, point: Vector) -> Vector: ...


def hints_at_a_length(sizes: Vector) -> Vector:
    """A zero does not, and nor does what rounding leaves of one, as in `Q @ Q.T`."""
    return sizes > max(RESIDUE, CLEAN * DOUBLE_EPSILON * sizes.max(initial=0))


def natural_lengths(sizes: Vector, is_hint: Vector | None = None) -> Vector:
    """A guess at the distance over which each input acts. A tiny input need not have a tiny range."""
    return np.maximum(sizes, typical(sizes[hints_at_a_length(sizes) if is_hint is None else is_hint]) or 1.0)


def _are_alike(slopes: Vector, others: Vector) -> Vector:
    return np.abs(slopes - others) < ROUGH * np.abs(slopes + others)


class Probe:
    """`function` maps a vector of its own to a vector of its own, and may raise."""

    def __init__(
        self, function: Callable[[Vector], Vector], space: Space, point: Vector, value: Vector, epsilon: float
    ) -> None:
        self.function, self.space, self.point, self.value = function, space, point, value
        self.epsilon, self.sizes = epsilon, np.abs(point)
        finite = np.isfinite(value)
        self.ignored = None if finite.all() else ~finite
        self.magnitude = np.abs(value if self.ignored is None else np.where(finite, value, 0))
        self.noise = epsilon / 2 * self.magnitude + smallest_number(epsilon)  # of each output
        self.precision = epsilon / 2  # the relative rounding of any value
        self.relative_noise = epsilon  # of a typical noisy output, cancellation included
        self.scatter = 0.0  # the most that an output moved between identical calls
        self.was_repeated = False
        self.saw_roughness = False  # that noise does not explain
        self.bump_widths = np.full(len(point), np.nan)  # of each entry, once looked for; infinite for none

    @functools.cached_property
    def is_hint(self) -> Vector:
        """Whose sizes hint at a length.

        Inputs in small units look like residues. But they move the output within their own size, and bend it
        long before the others' length.
        """
        is_hint, is_nonzero = hints_at_a_length(self.sizes), self.sizes > RESIDUE
        if len(tiny := np.flatnonzero(is_nonzero & ~is_hint)):
            step = FULL_STEP * random_weights(np.random.default_rng(0), len(tiny)) * self.sizes[tiny]
            near = self.change(tiny, step)
            if (moves := np.abs(near) > ROUNDING_OF_VALUE * self.magnitude).any():
                far = FULL_STEP * float((natural_lengths(self.sizes)[tiny] / self.sizes[tiny]).min())
                # Unequal steps, since an odd function looks straight over equal ones.
                back, far_ahead, far_back = (self.change(tiny, k * step) / k for k in (-0.5, far, -far / 2))
                turns = _are_alike(near, back) & ~_are_alike(near, far_ahead)
                # An output that is itself a residue may have any slope within its own size.
                if (
                    moves & (~_are_alike(far_ahead, far_back) | turns & hints_at_a_length(self.magnitude))
                ).any():
                    return is_nonzero
        return is_hint

    @property
    def lengths(self) -> Vector:
        return natural_lengths(self.sizes, self.is_hint)

    def raise_noise(self, level: Vector, outputs: Vector) -> bool:
        """Returns whether any took it. Roughness that dwarfs an output was met far off, at vast values."""
        outputs = outputs & ~((self.magnitude > 0) & (level > np.maximum(self.magnitude, 1)))
        self.noise = np.where(outputs, np.maximum(self.noise, level), self.noise)
        return bool(outputs.any())

    def checkpoint(self) -> Callable[[], None]:
        """Gives what forgets the noise that is learnt from now on, unless the function proves random."""
        known = self.noise, self.precision, self.relative_noise

        def forget() -> None:
            if not self.scatter:
                self.noise, self.precision, self.relative_noise = known

        return forget

    def reopen_bump(self, entry: int) -> None:
        """One that was not found may have been lost among the other entries of a group."""
        if self.bump_widths[entry] == np.inf:
            self.bump_widths[entry] = np.nan

    @property
    def first_step(self) -> float:
        return min(FIRST_STEP * self.relative_noise ** (1 / 5), LONGEST_FIRST_STEP)

    @property
    def is_noisy(self) -> bool:
        """Beyond what float64 leaves."""
        return self.relative_noise > FAINTEST_FEATURE

    def at(self, point: Vector) -> "Probe | None":
        """The same function near another point, if it is defined there."""
        value = self.evaluate(point.copy())
        if value is None or not np.array_equal(np.isfinite(value), np.isfinite(self.value)):
            return None
        moved = Probe(self.function, self.space, point, value, self.epsilon)
        moved.noise, moved.relative_noise = np.maximum(moved.noise, self.noise), self.relative_noise
        moved.precision, moved.was_repeated = self.precision, self.was_repeated
        return moved

    def evaluate(self, point: Vector) -> Vector | None:
        """None outside the bounds, where the function is never called, and where it raises."""
        space = self.space
        if space.low is not None and ((point < space.low).any() or (point > space.high).any()):
            return None
        try:
            return self.function(point)
        except Exception:
            return None

    def change(self, where: Index, step: Vector) -> Vector:
        """How the outputs move when the coordinates `where` move by `step`; NaN where they are undefined."""
        if len(step) == len(self.point) and type(where) is slice:
            point = self.point + step
        else:
            point = self.point.copy()
            point[where] += step
        value = self.evaluate(point)
        change = np.full(len(self.value), np.nan) if value is None else value - self.value
        if not math.isfinite(change.sum()):
            change[np.isinf(change)] = np.nan
        if self.ignored is not None:
            change[self.ignored] = 0
        return change

    def exact_step(self, where: Index, step: Vector) -> Vector:
        """The nearest step that can be taken in both directions without rounding."""
        size = self.sizes[where]
        return np.copysign(self.space.rounded(size + np.abs(step), where) - size, step)

    def repeat(self, times: int) -> bool:
        """Calls the function at its own point again. Returns whether that first showed it to be random."""
        if not times or self.scatter:
            return False
        no_step, self.was_repeated = np.copysign(0.0, self.point), True  # keeps the sign of each zero
        for _ in range(times):
            if (change := self.change(slice(None), no_step)).any():
                more = [self.change(slice(None), no_step) for _ in range(_REPEATS_TO_SIZE_SCATTER)]
                spans = np.nan_to_num(np.abs([change, *more]), nan=np.inf).max(0)
                self.noise, self.scatter = np.maximum(self.noise, spans), float(spans.max())
                return True
        return False
