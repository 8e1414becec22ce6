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


def _slack(predicted: Array, step: float) -> float:
    return _CONFIRMED * np.max(np.abs(predicted), initial=0) + 100 * TOLERANCE / step


def misses_a_jump(solve: Function, jacobian: Array, sizes: Array, inputs: Array, floors: Array) -> bool:
    """`solve(move)` gives the states, or None. Moves, and the Jacobian, are in units of each input's scale.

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
    if np.any(np.abs((above - below) / (2 * step) / sizes - predicted) > _slack(predicted, step)):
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
    if (
        not (wrong := error > _slack(predicted, _NUDGE)).any()
        or (far := solve(4 * _NUDGE * direction)) is None
    ):
        return False
    # What curvature adds changes with the move, and what a jump adds does not.
    change = np.abs((far - near) / (3 * _NUDGE) / sizes - slope)
    return bool(np.any(wrong & (change < _STEADY * np.minimum(error, np.abs(slope)))))
