"""Confirms a derivative that was taken at a tie, by those on either side of it.

There the function takes its general steps. Where it is smooth, their derivatives close in on the right one.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.aliases import Function
from ..core.context import context, quietly
from ..core.errors import DifferentiationError, EscapeError
from ..core.records import Tie, TieKind, dtype_of
from ..core.values import is_differentiable
from ..structures import float_leaves, map_leaves
from .trials import Sweep, numbers_of, slopes_of, trial

_NUDGE = 3e-5  # relative, or absolute at zero; beyond the tolerance of `np.isclose`
_NUDGE_OF_A_RESIDUAL = 3e-3  # beyond any tolerance
_WIDER = 10  # times, for a second nudge. A gap that comes from curvature grows with it, and a jump does not.
_GROWTH = 4
_SAME_SLOPE, _SAME_BESIDE_THE_LARGEST = 1e-6, 1e-9  # both relative

_seeds = itertools.count()  # a cache that cannot be put back must not know the nudged points next time


def _nudged(args: Sequence[Any], size: float, least: float, seed: int) -> Any:
    """A number under `least` moves as far as that would."""
    random = np.random.default_rng(seed)

    def moved(leaf: Any) -> Any:
        if not is_differentiable(leaf):
            return leaf
        move = random.uniform(1, 2, np.shape(leaf))  # all one way, since zero is often a bound
        if np.iscomplexobj(leaf):
            move = move * (1 + 1j)
        new = np.array(leaf)
        new += size * move * np.where((leaf == 0) | ~np.isfinite(leaf), 1, np.maximum(np.abs(leaf), least))
        return new if isinstance(leaf, np.ndarray) else type(leaf)(new)

    return map_leaves(moved, tuple(args))


class _Sides:
    """The slopes on both sides of a point. A side outside the function's domain takes those of the other."""

    def __init__(
        self, function: Function, args: Sequence[Any], mode: str, size: float, least: float, seed: int
    ) -> None:
        outcomes = []
        for sign in (1, -1):
            try:
                outcomes.append(trial(function, _nudged(args, sign * size, least, seed), mode))
            except DifferentiationError:
                raise
            except Exception:
                continue
        self.slopes, self.steps = [each.slopes for each in outcomes], {each.steps for each in outcomes}
        self.tests = {each.tests for each in outcomes}

    def gap(self, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From each slope to the middle of those beside it, and between those. NaN if unknown."""
        if not self.slopes or any(each.shape != slopes.shape for each in self.slopes):
            return np.full(slopes.shape, np.inf if self.slopes else np.nan), np.zeros(slopes.shape)
        one, other = self.slopes[0], self.slopes[-1]
        one, other = np.where(np.isfinite(one), one, other), np.where(np.isfinite(other), other, one)
        gap = np.abs(slopes - (one + other) / 2)
        return np.where(np.isfinite(gap), gap, np.nan), np.abs(one - other)


def _is_confirmed(
    function: Function, args: Sequence[Any], mode: str, value: Any, sweep: Sweep, tie: Tie
) -> bool:
    leaves = float_leaves((tuple(args), value))
    rounding = 100 * max((float(np.finfo(dtype_of(each)).eps) for each in leaves), default=0)
    is_a_tolerance = tie.kind is TieKind.TOLERANCE
    size, seed = max(_NUDGE_OF_A_RESIDUAL if is_a_tolerance else _NUDGE, rounding), next(_seeds)
    least = min(1, _WIDER * tie.tolerance / size)
    again = trial(function, args, mode)  # first, since a nudge displaces a cache that cannot be put back
    near, far = _Sides(function, args, mode, size, least, seed), None
    if is_a_tolerance and near.tests <= {again.tests}:
        return True  # it cuts no iteration short. A case that the user writes out is theirs to check.
    if context.tapes and context.tapes[0].compiles:
        context.tapes[0].give_up("it meets a special case, whose derivative has to be confirmed")

    def agrees(slopes: np.ndarray) -> bool:
        nonlocal far
        sizes = np.where(np.isfinite(slopes), np.abs(slopes), 0)
        slack = _SAME_SLOPE * sizes + max(_SAME_BESIDE_THE_LARGEST, rounding) * sizes.max(initial=0)
        gap, kink = near.gap(slopes)
        if not (apart := gap > kink + slack).any():
            return True
        far = far or _Sides(function, args, mode, _WIDER * size, least, seed)
        return bool(np.all(far.gap(slopes)[0][apart] > _GROWTH * gap[apart]))

    if agrees(slopes_of(sweep, mode, args, value)):
        return True
    if again.is_tied and tie.kind is not TieKind.LIBRARY and near.steps == {again.steps}:
        return True  # the user selects by the test, and skips nothing
    # A function that draws random numbers, or counts its calls, has moved on since the traced call.
    has_moved_on = not np.array_equal(again.numbers, numbers_of(value), equal_nan=True)
    return has_moved_on and again.is_tied and agrees(again.slopes)


def refuse_if_tie_matters(
    function: Function, args: Sequence[Any], mode: str, value: Any, sweep: Sweep, tie: Tie
) -> None:
    """`sweep` is that of the call that gave `value` and met the `tie`."""
    try:
        if quietly(_is_confirmed, function, args, mode, value, sweep, tie):
            return
    except DifferentiationError as error:
        raise EscapeError(
            f"{tie.refusal} A call at a nearby point could not show otherwise: {error}"
        ) from None
    raise EscapeError(tie.refusal)
