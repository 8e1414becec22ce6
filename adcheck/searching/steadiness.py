"""Whether the true slope in one entry is the same on every face of the kinks around a point."""

import contextlib
import math

import numpy as np

from adcheck.differences.vectors import Vector
from adcheck.precision import SINGLE_EPSILON
from adcheck.searching import limits
from adcheck.searching.forward import Forward
from adcheck.searching.smoothness import lengths_at

_DRAWS = 4  # for each entry of that value, since each may be the median on only some of the faces
_WIDEST_TIE = 32
_STEPS_TO_A_FACE = 64  # so that a difference taken there stays on it


def unsteadiness(forward: Forward, entry: int, rng: np.random.Generator) -> float:
    """How far that slope jumps within a few roundings of the point. Infinite or NaN if that is unknown."""
    with contextlib.suppress(Exception), forward.sharpest.backend.session():
        return _measured(forward, entry, rng)
    return math.inf


def _measured(forward: Forward, entry: int, rng: np.random.Generator) -> float:
    truth = forward.sharpest
    pull, point = truth.subject(truth.backend.derivatives[0])[0].linear.pull, truth.inputs.point
    ties = int(np.count_nonzero(point == point[entry]))
    if not pull or forward.epsilon > SINGLE_EPSILON or ties > _WIDEST_TIE:
        return math.inf
    near, lengths = forward.epsilon**0.25, lengths_at(point)
    far = max(near, limits.ROUNDINGS_TO_A_KINK * forward.first.inputs.epsilon)
    step = np.where(np.arange(len(point)) == entry, lengths * near / _STEPS_TO_A_FACE, 0)

    def slopes(move: Vector) -> Vector:
        ahead, behind = (truth.inputs.nearest(point + move + each) for each in (step, -step))
        return (truth.evaluate(ahead.copy()) - truth.evaluate(behind.copy())) / (ahead - behind)[entry]

    def moves(count: int) -> list[Vector]:
        return [lengths * rng.uniform(-1, 1, len(point)) for _ in range(count)]

    here = slopes(0 * point)
    weights = rng.choice((1.0, -1.0), len(here))
    # The plain version's derivative may be a convention, even where the slope exists.
    gaps = [pull(weights)[entry] - weights @ here]
    gaps += [slopes(side * near * move) - here for move in moves(_DRAWS * ties) for side in (1, -1)]
    # Further off, a smooth slope changes too, but by opposite amounts on the two sides.
    gaps += [slopes(far * move) + slopes(-far * move) - 2 * here for move in moves(_DRAWS)]
    return float(np.max([np.linalg.norm(each) for each in gaps]))
