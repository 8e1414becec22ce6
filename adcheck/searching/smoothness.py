"""Whether a function has a derivative at a point, from its values alone.

For steps u and v, the *bend* f(x + u) + f(x + v) - f(x + u + v) - f(x) falls with the square of their length
where f is smooth, and only with their length at a kink. Unlike a comparison of the two sides, it also shows a
kink that is odd, as the median's is at a tie.
"""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np

from adcheck.checking.layout import Layout
from adcheck.differences.noise import suspected_epsilon
from adcheck.differences.vectors import Vector, typical

Texture = Literal["smooth", "kink", "edge", "singular"]
_WORST_FIRST: tuple[Texture, ...] = ("singular", "edge", "kink", "smooth")

_FIRST_STEP, _RATIO = 2.0**-5, 4
_LAST_STEP = 0.6  # as a power of the epsilon. Shorter steps show only rounding.
_ROUNDINGS = 30  # a bend must exceed this many
_LEAST_KINK = 1e-4  # as a share of the move, in double precision
_FALL = _RATIO**-6  # of a smooth function's bend, over three steps
_DRAWS = 4
_EDGE = 3  # if this many of the shortest steps leave the domain, the point is on its edge


def texture(
    evaluate: Callable[[Vector], Vector],
    inputs: Layout,
    value: Vector,
    epsilon: float,
    rng: np.random.Generator,
    entry: int | None = None,
    is_late: Callable[[], bool] = lambda: False,
) -> Texture:
    """In one entry, or else in all together. At a jump or an infinite slope it is `singular`.

    Once it `is_late`, the draws so far must do.
    """
    found: set[Texture] = set()
    for draw in _draws(inputs, rng, entry):
        found |= {_along(evaluate, inputs, value, epsilon, u, v) for u, v in draw}
        if is_late():
            break
    return min(found, key=_WORST_FIRST.index)


def _along(
    evaluate: Callable[[Vector], Vector], inputs: Layout, value: Vector, epsilon: float, u: Vector, v: Vector
) -> Texture:
    point, is_live = inputs.point, np.isfinite(value)

    def change(step: Vector) -> Vector:
        nonlocal epsilon
        moved = inputs.nearest(point + step)
        try:
            there = evaluate(moved.copy())
        except Exception:
            return np.full(np.count_nonzero(is_live), np.nan)
        epsilon = max(epsilon, suspected_epsilon(moved, there[is_live]))
        return (there - value)[is_live]

    steps, changes = [_FIRST_STEP], list[list[Vector]]()
    while len(changes) < _EDGE or steps[-1] > epsilon**_LAST_STEP:
        changes.append([change(steps[-1] * each) for each in (u, v, u + v)])
        steps.append(steps[-1] / _RATIO)
    is_inside = np.array([np.isfinite(each).all() for each in changes])
    if not is_inside[-_EDGE:].all():
        return "edge"
    found, lengths = np.array(changes)[is_inside], np.array(steps[:-1])[is_inside, None]
    bends, moves = np.abs(found[:, 0] + found[:, 1] - found[:, 2]), np.abs(found).sum(1)
    floor = epsilon * (np.abs(value[is_live]) + typical(np.abs(value[is_live])) + moves)
    shows = bends > _ROUNDINGS * floor
    last = len(bends) - 1 - np.argmax(shows[::-1], 0), np.arange(bends.shape[1])
    before = np.maximum(last[0] - 1, 0), last[1]
    is_rough = shows.any(0) & (last[0] > 0) & (bends[last] > bends[before] / _RATIO**1.5)
    is_rough &= bends[last] > max(_LEAST_KINK, _ROUNDINGS * epsilon**0.5) * moves[last]
    # Noise above the floor looks rough too, but only after the bend has fallen as it should.
    turns = (bends + floor) / lengths
    is_rough &= turns.min(0) > turns[0] * _LEAST_KINK * _RATIO
    is_rough &= ~_loses_digits(bends + floor)
    slopes = moves / lengths
    if (is_rough & (slopes[last] > _RATIO * slopes[0])).any():
        return "singular"
    return "kink" if is_rough.any() else "smooth"


def _loses_digits(bends: np.ndarray) -> Vector:
    """Whether the bend fell and then rose, as for `(exp(x) - 1) / x` at zero. At no kink or jump does it."""
    bends = np.maximum(bends[1:], bends[:-1])  # one may be small by chance
    least = np.minimum.accumulate(bends)
    return (least[-1] < _FALL * bends[0]) & (bends > _ROUNDINGS * least).any(0)


def _draws(
    inputs: Layout, rng: np.random.Generator, entry: int | None
) -> Iterator[list[tuple[Vector, Vector]]]:
    """Two pairs of steps each. Those of a pair are opposed in every entry, or both lead inwards from a bound.

    One pair may stay on one face by chance, and its sum shows a jump from one side only.
    """
    point, lengths = inputs.point, lengths_at(inputs.point)
    if entry is not None:
        lengths = np.where(np.arange(len(point)) == entry, lengths, 0)
    inwards = 0 * point if inputs.low is None else 1.0 * (point <= inputs.low) - (point >= inputs.high)
    for _ in range(_DRAWS if entry is None else 1):
        u, v = lengths * rng.uniform(0.3, 1, (2, len(point)))
        signs = rng.choice((1, -1), len(point))
        sides = [np.where(inwards, inwards, side) for side in (signs, -signs)]
        yield [(u * one, v * other) for one, other in (sides, sides[::-1])]


def lengths_at(point: Vector) -> Vector:
    """Steps in proportion to these change no entry's sign."""
    sizes = np.abs(point)
    return np.where(sizes > 0, sizes, min(typical(sizes[sizes > 0]), 1) if sizes.any() else 1)
