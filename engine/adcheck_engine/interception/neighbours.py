"""The points on a line through the one being differentiated, and what further calls show at them."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.aliases import Function
from ..core.clues import Endless
from ..core.errors import DifferentiationError
from ..core.records import dtype_of
from ..core.values import is_differentiable
from ..structures import float_leaves, map_leaves
from .trials import Outcome, trial

_PATIENCE, _LONGER = 3000, 10  # the tests that a nudged call may make, and those for each of the point's
_seeds = itertools.count()  # a cache that cannot be put back must not know the nudged points next time


def _move(leaf: Any, least: float, random: np.random.Generator) -> Any:
    move = random.uniform(1, 2, np.shape(leaf))  # all one way, since zero is often a bound
    move = move * np.where((leaf == 0) | ~np.isfinite(leaf), 1, np.maximum(np.abs(leaf), least))
    return np.asarray(move * (1 + 1j) if np.iscomplexobj(leaf) else move, dtype_of(leaf))[()]


class Line:
    """Distances are relative to each number. One under `least` moves as far as that would."""

    def __init__(self, function: Function, args: Sequence[Any], mode: str, value: Any, least: float) -> None:
        self._function, self._args, self._mode = function, tuple(args), mode
        random, leaves = np.random.default_rng(next(_seeds)), float_leaves((self._args, value))
        self._moves = [_move(leaf, least, random) for leaf in float_leaves(self._args)]
        self.rounding = 100 * max((float(np.finfo(dtype_of(each)).eps) for each in leaves), default=0)
        # First, since a nudge displaces a cache that cannot be put back.
        self.centre = trial(function, args, mode, moves=self._moves)
        self._outcomes: dict[float, Outcome | None] = {}
        self.is_endless = False  # whether a call beside the point had to be cut off

    def _point(self, distance: float) -> Any:
        moves = iter(self._moves)

        def moved(leaf: Any) -> Any:
            if not is_differentiable(leaf):
                return leaf
            new = np.array(leaf)
            new += distance * next(moves)
            return new if isinstance(leaf, np.ndarray) else type(leaf)(new)

        return map_leaves(moved, self._args)

    def _at(self, distance: float) -> Outcome | None:
        """None outside the function's domain."""
        if distance not in self._outcomes:
            point, patience = self._point(distance), _PATIENCE + _LONGER * self.centre.all_tests
            try:
                outcome = trial(self._function, point, self._mode, moves=self._moves, patience=patience)
            except Endless:
                outcome, self.is_endless = None, True
            except DifferentiationError:
                raise
            except Exception:
                outcome = None
            self._outcomes[distance] = outcome
        return self._outcomes[distance]

    def sides(self, distance: float) -> list[Outcome]:
        return [each for each in map(self._at, (distance, -distance)) if each]

    def secants(self, distance: float) -> list[tuple[float, float]]:
        """For each side that has them: the slope of the values from the centre, and its own derivative."""
        sides = ((each, self._at(each)) for each in (distance, -distance))
        pairs = [((side.height - self.centre.height) / each, side.rise) for each, side in sides if side]
        return [pair for pair in pairs if np.isfinite(pair).all()]
