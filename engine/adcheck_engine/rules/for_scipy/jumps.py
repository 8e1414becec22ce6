"""Finds the term that the sensitivity equations lack where their slope jumps at a time or state that moves.

A kink in the user's function is such a jump in the equations for its second derivative.
"""

import numpy as np

from ...core.aliases import Array, Function
from .stepping import TOLERANCE

# The move by which the sensitivities are confirmed, and how closely. Both are relative.
_NUDGE, _CONFIRMED = 1e-4, 1e-3
_FAINT = 0.1  # of the unknowns' size; an input that is worth less may hide a jump from a relative move
_STEADY = 0.1  # relative, between the slopes over two moves
# A smaller gap is followed up with solves to a tighter tolerance, down to the digits that a check asks for.
_CONFIRMED_CLOSELY, _TIGHTER = 1e-6, 1e-12
_FURTHEST = 0.03  # relative; those solves go both ways, so they must stay clear of zero
_DRIFT = 30  # times the error of the states, which is as much as their sensitivities may have


class JumpError(Exception):
    """The sensitivities lack a term. Its argument says for what kind of function."""


def _slack(predicted: Array, step: float, share: float = _CONFIRMED, tolerance: float = TOLERANCE) -> float:
    return share * np.max(np.abs(predicted), initial=0) + 100 * tolerance / step


def _has_a_steady_gap(solve: Function, states: Array, predicted: Array, step: float) -> bool:
    """What noise or curvature adds changes with the move, and what a jump adds does not."""
    slack, gaps = _slack(predicted, step, _CONFIRMED_CLOSELY, _TIGHTER), []
    for each in (step, 3 * step):
        if (above := solve(each)) is None or (below := solve(-each)) is None:
            return False
        gaps.append((above - below) / (2 * each) - predicted)
        if not np.any(np.abs(gaps[0]) > slack):
            return False
    if (middle := solve(0.0)) is None:
        return False
    slack += _DRIFT * np.max(np.abs(middle - states)) * _NUDGE / step
    return bool(np.any((np.abs(gaps[0]) > slack) & (np.abs(gaps[1] - gaps[0]) < _STEADY * np.abs(gaps[0]))))


def misses_a_jump(
    solve: Function, states: Array, jacobian: Array, sizes: Array, inputs: Array, floors: Array
) -> bool:
    """`solve(move, tolerance)` gives the states, or None. Moves and the Jacobian are per input's scale.

    `sizes` has a row for each block of the state, and `floors` are the blocks' that these inputs add.
    """
    sizes = np.maximum(sizes, _NUDGE * sizes.max(1, keepdims=True)).ravel()  # or rounding could hide a move
    jacobian = jacobian / sizes[:, None]
    irregular = np.cos(1 + np.arange(len(inputs)) ** 2.0)
    direction = (np.sign(irregular) + irregular) / 2  # it moves every input
    predicted = jacobian @ direction
    step = _NUDGE / max(1, np.max(np.abs(predicted), initial=0))
    above, below = solve(step * direction), solve(-step * direction)
    if above is None or below is None:
        return False
    gap = np.abs((above - below) / (2 * step) / sizes - predicted)
    if np.any(gap > _slack(predicted, step)):
        return True

    def on_a_closer_look(gap: Array, direction: Array, step: float) -> bool:
        def closely(distance: float) -> Array | None:
            return None if (moved := solve(distance * direction, _TIGHTER)) is None else moved / sizes

        predicted = jacobian @ direction
        is_doubtful = np.any(gap > _slack(predicted, step, _CONFIRMED_CLOSELY, _TIGHTER))
        return bool(is_doubtful) and _has_a_steady_gap(closely, states / sizes, predicted, step)

    if on_a_closer_look(gap, direction, step):
        return True
    # An input near zero is moved by more than itself, and away from zero, which may be a bound.
    worth = np.maximum(np.max(np.abs(jacobian), (0, 1), initial=0), floors)
    direction = np.where(worth < _FAINT, np.sign(inputs) * np.abs(direction) / worth, 0)
    if not direction.any():
        return False
    predicted, middle = jacobian @ direction, (above + below) / 2
    if (near := solve(_NUDGE * direction)) is None:
        return False
    slope = (near - middle) / _NUDGE / sizes
    error = np.abs(slope - predicted)
    if on_a_closer_look(error, np.clip(direction, -_FURTHEST / _NUDGE, _FURTHEST / _NUDGE), _NUDGE):
        return True
    if (
        not (wrong := error > _slack(predicted, _NUDGE)).any()
        or (far := solve(4 * _NUDGE * direction)) is None
    ):
        return False
    # What curvature adds changes with the move, and what a jump adds does not.
    change = np.abs((far - near) / (3 * _NUDGE) / sizes - slope)
    return bool(np.any(wrong & (change < _STEADY * np.minimum(error, np.abs(slope)))))
