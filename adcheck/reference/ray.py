"""The function along one direction, less what the claim predicts."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .probe import Index, Probe, Vector, length_of, typical

# Not a power of two, so that steps do not fall in line with the treads of rounded code.
RATIO = 2.13
_SMALLEST_STEP = 1e-290


class Projection:
    """One weighted sum of the outputs."""

    def __init__(self, probe: Probe, weights: Vector) -> None:
        self.probe, self.weights = probe, weights
        self.terms = weights * (
            probe.value if probe.ignored is None else np.where(probe.ignored, 0, probe.value)
        )
        self.magnitude = length_of(self.terms)
        self.largest = self.magnitude if len(weights) == 1 else float(np.abs(self.terms).max())
        self.scatter = 0.0 if probe.scatter is None else length_of(weights * probe.scatter)

    def of(self, change: Vector) -> tuple[float, float]:
        """The sum's change, and the size of the numbers that were rounded to get it."""
        if len(change) == 1:
            total = self.weights.item() * change.item()
            return total, self.magnitude + abs(total)
        # An output that stayed put adds no rounding error.
        moved = self.weights * change
        size = max(length_of(self.terms[change != 0]), self.largest) + length_of(moved)
        return float(moved.sum()), size


class Rung(NamedTuple):
    """One step, taken both ways. A side is None where the function is not defined."""

    step: float
    ahead: float | None  # the change, less the claimed change
    behind: float | None  # the same, with its sign flipped, so that both estimate the same slope
    movement: float  # the larger change
    rounding: float  # the least noise that the precision allows

    @property
    def residual(self) -> float:
        """The mean of the sides that are defined."""
        sides = [side for side in (self.ahead, self.behind) if side is not None]
        return sum(sides) / (len(sides) or 1)


class Ray:
    """Rung k steps by RATIO**k times `direction`. Slopes along it are per unit of `direction`."""

    def __init__(
        self,
        projection: Projection,
        entries: np.ndarray,
        direction: Vector,
        predict: Callable[[Index, Vector], float],
        sizes: Vector,
    ) -> None:
        probe = self.probe = projection.probe
        self.projection, self.entries, self.direction, self._predict = projection, entries, direction, predict
        place, span = probe.sizes[entries], np.abs(direction)
        self._reach = typical(place / span)
        # Rounding inside the function acts like rounding of its inputs.
        self._input_rounding = length_of(sizes * place)
        self.magnitude = projection.magnitude + self._input_rounding
        self.span, self._sizes = span, sizes
        self.length_is_known = self._reach > 0
        self._where: Index = entries
        self._direction = direction
        if 4 * len(entries) > len(probe.point):
            self._where, self._direction = slice(None), np.zeros(len(probe.point))
            self._direction[entries] = direction
        self._rungs: dict[int, Rung] = {}
        self.hidden_rounding = 0.0

    # Most rays are done after a rung or three, and never need these.

    @functools.cached_property
    def length(self) -> float:
        """The step that moves a typical entry by its guessed length."""
        return typical(self.probe.lengths[self.entries] / self.span)

    @property
    def claimed_change(self) -> float:
        return typical(self._sizes * self.span) * self.length

    @functools.cached_property
    def bottom(self) -> int:
        finest = max(
            2 * self.probe.space.epsilon * self._reach, _SMALLEST_STEP / min(typical(self.span), 1.0)
        )
        return min(math.ceil(math.log(finest, RATIO)), 0)

    @functools.cached_property
    def top(self) -> int:
        return math.floor(math.log(1e150 / max(float(self.span.max()), 1.0), RATIO))

    def add_rounding(self, noise: float) -> None:
        """For rounding that the output's size gave no hint of, once it has been found."""
        self.hidden_rounding += noise
        self._rungs = {k: rung._replace(rounding=rung.rounding + noise) for k, rung in self._rungs.items()}

    def rung(self, k: int) -> Rung:
        rung = self._rungs.get(k)
        if rung is None:
            rung = self._rungs[k] = self._take(RATIO**k)
        return rung

    def _take(self, h: float) -> Rung:
        step = self.probe.exact_step(self._where, h * self._direction)
        claimed = self._predict(self._where, step)
        sides, movement, size = [], 0.0, self.projection.largest
        for sign, signed_step in ((1, step), (-1, -step)):
            change = self._change(signed_step)
            sides.append(None if change is None else sign * change[0] - claimed)
            if change is not None:
                movement, size = max(movement, abs(change[0])), max(size, change[1])
        epsilon = self.probe.epsilon
        # The measured slope counts like the claimed one, but must not let a jump pass for rounding.
        measured = movement * min(2 * self._reach / h, 1e-4 / epsilon)
        size += max(self._input_rounding, measured, abs(claimed))
        rounding = epsilon * size + self.projection.scatter + self.probe.tiny + self.hidden_rounding
        return Rung(h, sides[0], sides[1], movement, rounding)

    def _change(self, step: Vector) -> tuple[float, float] | None:
        change = self.probe.change(self._where, step)
        projected = None if change is None else self.projection.of(change)
        return projected if projected is not None and math.isfinite(projected[1]) else None

    def residual(self, h: float) -> float | None:
        """The change less the claimed change, for a signed step that need not be on the ladder."""
        step = self.probe.exact_step(self._where, h * self._direction)
        change = self._change(step)
        return None if change is None else change[0] - self._predict(self._where, step)

    def spans(self, h: float) -> Vector:
        """How far each entry moves per unit step near `h`; less than `direction` where rounding eats it."""
        return np.minimum(self.span, self.probe.exact_step(self.entries, h * self.span) / h)
