"""Tells a cache of differentiated values from a table of constants, by calling the function without its keys.

It is for a call that has made text or integers from a differentiated value, and has keys from earlier calls.
Without those, a cache is filled from the argument, and a table with constants or not at all. A warm start
is its own key: moved a little, it makes the iteration take the steps that give the solution its derivative.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.aliases import Function
from ..core.constants import constant
from ..core.context import quietly
from ..core.errors import DifferentiationError
from ..core.frames import definition
from ..core.memories import Recollection, inside, refusal
from ..core.records import Traced, raw
from ..core.values import same_kind
from ..structures.variables import Variables
from .libraries import is_live
from .trials import Outcome, trial

_MOVE = 0.03  # relative; beyond any tolerance, yet an iteration still converges from there
_SAME_SLOPE = 1e-6  # relative


def _other(key: Any) -> Any:
    """A key of the same form, but unequal. None would do, had the function not other uses for that."""
    if isinstance(key, Traced):
        other = _other(raw(key))
        return constant(other) if type(other) is np.ndarray else other  # the function may write to it
    if isinstance(key, str | bytes):
        return key * 2
    if isinstance(key, list | tuple):
        return same_kind(key, map(_other, key))
    kind = np.asarray(key).dtype.kind if isinstance(key, int | float | np.number | np.ndarray) else "O"
    if kind not in "fc":
        return key + 1 if kind in "iu" else key
    # Unevenly, since an iteration may be blind to the scale of its start.
    move = _MOVE * np.cos(np.arange(key.size)).reshape(key.shape) if np.ndim(key) else _MOVE
    moved = key + move * (key + (key == 0))
    return moved.astype(key.dtype) if np.ndim(key) else moved


def _forget(variables: Variables, keyed: Sequence[Recollection]) -> None:
    lone = {id(each.value) for each in keyed if not each.keys}
    for holder in variables.holders:
        if not lone.isdisjoint(map(id, map(raw, holder.held.values()))):
            holder.write(
                {name: _other(each) if id(raw(each)) in lone else each for name, each in holder.held.items()}
            )
    for _, table, keys, _ in keyed:
        if isinstance(table, dict):
            for key in keys:
                table.pop(key, None)
        elif keys:  # each keeps its place, in case the values are in a list of their own
            table.clear()
            (table.update if isinstance(table, set) else table.extend)(map(_other, keys))


class _Trials(NamedTuple):
    function: Function
    args: Sequence[Any]
    mode: str
    names: set[str]  # of the variables that may hold a cached value

    def run(self, forgotten: Sequence[Recollection]) -> Outcome:
        """Its finding is whether one of the variables takes a differentiated value."""
        return trial(
            self.function,
            self.args,
            self.mode,
            lambda variables: _forget(variables, forgotten),
            lambda reach: any(is_live(inside(value)) for name, value in reach.kept() if name in self.names),
        )

    def show_a_cache(self, keyed: Sequence[Recollection]) -> bool | None:
        """None where the function cannot do without these keys."""
        try:
            without = quietly(self.run, keyed)
        except DifferentiationError:
            return True  # what the keys save it from cannot be differentiated, or cannot be tried
        except Exception:
            return None
        if not without.finding:
            return False
        # A log takes differentiated values too, but the same steps lead to the result with it and without.
        kept = quietly(self.run, ())
        slack = _SAME_SLOPE * np.abs(kept.slopes).max(initial=0)
        return without.steps != kept.steps and not (
            without.slopes.shape == kept.slopes.shape and np.allclose(without.slopes, kept.slopes, 0, slack)
        )


def refuse_if_recalled(
    function: Function, args: Sequence[Any], mode: str, stale: Sequence[Recollection]
) -> None:
    trials = _Trials(function, args, mode, {each.name for each in stale})
    # All at once, for a cache behind a cache; failing that, one by one.
    is_cache = trials.show_a_cache(keyed := [each for each in stale if each.is_keyed])
    if is_cache is None and len(keyed) > 1:
        is_cache = bool(keyed := [each for each in keyed if trials.show_a_cache([each])])
    if is_cache:
        names = " or ".join(dict.fromkeys(each.name for each in keyed))
        raise refusal(f"at {definition(function)} goes by", names)
