"""Further calls of the function being differentiated, which leave no mark, and the slopes that they show."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.aliases import Function
from ..core.constants import close
from ..core.errors import EscapeError
from ..core.forward import ForwardSweep
from ..core.records import Tape, Traced, dtype_of, raw
from ..core.reverse import pull_back
from ..core.rule_kinds import INPUT
from ..core.values import is_differentiable
from ..custom.pairing import conjugated
from ..structures import copied, float_leaves, map_leaves
from ..structures.hidden_state import HiddenState
from ..structures.variables import Variables
from .reachability import Reach
from .running import run_on

Sweep = Callable[[list[Any]], list[Any]]  # as `Trace.push` and `Trace.pull` are


def slopes_of(sweep: Sweep, mode: str, args: Sequence[Any], value: Any) -> np.ndarray:
    """One product with the Jacobian, in a fixed direction, by the sweep that the user's rules are for."""
    random = np.random.default_rng(0)
    sources, targets = ([raw(leaf) for leaf in float_leaves(each)] for each in (tuple(args), value))
    if mode != "forward":
        sources, targets = targets, sources
    slopes = sweep([random.uniform(1, 2, np.shape(each)).astype(dtype_of(each))[()] for each in sources])
    filled = (np.zeros_like(each) if s is None else raw(s) for s, each in zip(slopes, targets, strict=True))
    return np.concatenate([[], *filled], axis=None)


def _sweep(tape: Tape, inputs: list[Any], outputs: list[Any], seeds: list[Any]) -> list[Any]:
    if tape.mode == "forward":
        return ForwardSweep(tape, dict(zip(inputs, seeds, strict=True))).finish(outputs)
    pairs = [pair for pair in zip(outputs, seeds, strict=True) if pair[0] is not None]
    return list(map(conjugated, pull_back(tape, pairs, inputs)))


class Outcome(NamedTuple):
    numbers: np.ndarray  # of the result
    slopes: np.ndarray
    steps: int  # that lead to the result
    tests: int  # against a tolerance
    is_tied: bool
    finding: Any


def numbers_of(value: Any) -> np.ndarray:
    return np.concatenate([[], *map(raw, float_leaves(value))], axis=None)


def trial(
    function: Function,
    given: Sequence[Any],
    mode: str,
    prepare: Callable[[Variables], object] = lambda variables: None,
    inspect: Callable[[Reach], object] = lambda reach: None,
) -> Outcome:
    """`prepare` may change the function's variables, and `inspect` sees them before they are put back."""
    tape = Tape(mode)
    tape.sweep = ForwardSweep(tape, {})  # for the user's forward rules
    args = map_leaves(
        lambda leaf: tape.record_any(INPUT, (), (), copied(leaf)) if is_differentiable(leaf) else leaf,
        tuple(given),
    )
    inputs = [each.node for each in float_leaves(args)]
    variables, reach = Variables([function, *args]), Reach([function, *args])
    hidden = HiddenState(variables.unopened)
    try:
        prepare(variables)
        result = run_on(tape, function, args, reach, observer=None, memories=None, audit=None, repeats=True)
        results = float_leaves(result)
        outputs = [each.node if isinstance(each, Traced) and each.tape is tape else None for each in results]
        slopes = slopes_of(functools.partial(_sweep, tape, inputs, outputs), mode, given, result)
        steps, tests = len(tape.leading_to(results)), tape.residuals.count
        return Outcome(numbers_of(result), slopes, steps, tests, bool(tape.tie), inspect(reach))
    finally:
        tape.sweep = None
        close(tape)
        variables.restore()
        if kind := hidden.put_back():
            raise EscapeError(f"a second call changes a {kind} again")
