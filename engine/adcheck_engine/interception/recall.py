"""Tells a cache of differentiated values from a table of constants, by calling the function without its keys.

It is for a call that has made text or integers from a differentiated value, and has keys from earlier calls.
Without those, a cache is filled from the argument, and a table with constants or not at all.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.aliases import Function
from ..core.constants import close
from ..core.context import quietly
from ..core.errors import DifferentiationError, EscapeError
from ..core.forward import ForwardSweep
from ..core.frames import definition
from ..core.memories import Recollection, refusal
from ..core.records import Tape, raw
from ..core.rule_kinds import INPUT
from ..core.values import is_differentiable, same_kind
from ..structures import copied, float_leaves, map_leaves
from ..structures.hidden_state import HiddenState
from ..structures.variables import Variables
from .libraries import is_live
from .reachability import Reach
from .running import run_on


def _other(key: Any) -> Any:
    """A key of the same form, but unequal. None would do, had the function not other uses for that."""
    if isinstance(key := raw(key), str | bytes):
        return key * 2
    if isinstance(key, list | tuple):
        return same_kind(key, map(_other, key))
    is_number = isinstance(key, int | float | np.number | np.ndarray) and np.asarray(key).dtype.kind in "iufc"
    return key + abs(key) + 1 if is_number else key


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
        elif keys:
            table.clear()


class _Trials(NamedTuple):
    function: Function
    args: Sequence[Any]
    mode: str
    names: set[str]  # of the variables that may hold a cached value

    def run(self, forgotten: Sequence[Recollection]) -> tuple[int, bool]:
        """How many steps lead to the result, and whether a variable takes a differentiated value."""
        tape = Tape(self.mode)
        tape.sweep = ForwardSweep(tape, {})  # for the user's forward rules
        args = map_leaves(
            lambda leaf: tape.record_any(INPUT, (), (), copied(leaf)) if is_differentiable(leaf) else leaf,
            tuple(self.args),
        )
        variables, reach = Variables([self.function, *args]), Reach([self.function, *args])
        hidden = HiddenState(variables.unopened)
        try:
            _forget(variables, forgotten)
            result = run_on(
                tape, self.function, args, reach, observer=None, memories=None, audit=None, repeats=True
            )
            steps = len(tape.leading_to(float_leaves(result)))
            return steps, is_live(value for name, value in reach.kept() if name in self.names)
        finally:
            tape.sweep = None
            close(tape)
            variables.restore()
            if kind := hidden.put_back():
                raise EscapeError(f"a second call changes a {kind} again")

    def show_a_cache(self, keyed: Sequence[Recollection]) -> bool | None:
        """None where the function cannot do without these keys."""
        try:
            steps, is_filled = quietly(self.run, keyed)
        except DifferentiationError:
            return True  # what the keys save it from cannot be differentiated, or cannot be tried
        except Exception:
            return None
        # A log takes differentiated values too, but the same steps lead to the result with it and without.
        return is_filled and steps != quietly(self.run, ())[0]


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
        raise refusal(f"at {definition(function)} looks up a differentiated value in", names)
