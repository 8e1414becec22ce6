"""Further calls of the function being differentiated, which leave no mark, and the slopes that they show."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.aliases import Function
from ..core.clues import Place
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
_GROUPS = 8  # of the inputs, each of which takes a forward sweep


def _flat(leaves: Iterable[Any]) -> np.ndarray:
    return np.concatenate([[], *map(raw, leaves)], axis=None)


def _filled(slopes: Sequence[Any], leaves: Sequence[Any]) -> np.ndarray:
    return _flat(np.zeros_like(raw(each)) if s is None else s for s, each in zip(slopes, leaves, strict=True))


def _weights(leaves: Sequence[Any]) -> list[Any]:
    random = np.random.default_rng(0)
    return [random.uniform(1, 2, np.shape(each)).astype(dtype_of(each))[()] for each in map(raw, leaves)]


def _groups(weights: Sequence[Any]) -> Iterator[list[Any]]:
    """The entries, dealt out in turn. In one sum, one input's kink would excuse another's wrong slope."""
    starts = np.cumsum([0, *map(np.size, weights)])
    for group in range(min(_GROUPS, starts[-1])):
        yield [
            each * (np.arange(start, start + each.size).reshape(each.shape) % _GROUPS == group)
            for each, start in zip(weights, starts, strict=False)
        ]


def slopes_of(sweep: Sweep, mode: str, args: Sequence[Any], value: Any) -> np.ndarray:
    """Products with the Jacobian, in fixed directions, by the sweep that the user's rules are for."""
    inputs, results = float_leaves(tuple(args)), float_leaves(value)
    if mode != "forward":
        return _filled(sweep(_weights(results)), inputs)
    return _flat(_filled(sweep(group), results) for group in _groups(_weights(inputs)))


def _sweep(tape: Tape, inputs: list[Any], outputs: list[Any], seeds: list[Any]) -> list[Any]:
    if tape.mode == "forward":
        return ForwardSweep(tape, dict(zip(inputs, seeds, strict=True))).finish(outputs)
    pairs = [pair for pair in zip(outputs, seeds, strict=True) if pair[0] is not None]
    return list(map(conjugated, pull_back(tape, pairs, inputs)))


class Outcome(NamedTuple):
    numbers: np.ndarray  # of the result
    slopes: np.ndarray
    steps: int  # that lead to the result
    tests: dict[Place, int]  # see `Clues.tests`
    all_tests: int
    outcomes: list[bytes]  # of the comparisons that close in on a point
    is_tied: bool
    height: float  # a weighted sum of the result's numbers
    scale: float  # that of their sizes
    rise: float  # its derivative along the `moves`
    finding: Any


def numbers_of(value: Any) -> np.ndarray:
    return _flat(float_leaves(value))


def trial(
    function: Function,
    given: Sequence[Any],
    mode: str,
    prepare: Callable[[Variables], object] = lambda variables: None,
    inspect: Callable[[Reach], object] = lambda reach: None,
    moves: Sequence[Any] = (),
    patience: float = math.inf,
) -> Outcome:
    """`prepare` may change the function's variables, and `inspect` sees them before they are put back."""
    tape = Tape(mode)
    tape.clues.patience = patience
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
        # Its clues are its own, and say nothing of an enclosing call.
        clues, changes = tape.clues, {"observer": None, "memories": None, "audit": None, "repeats": True}
        result = run_on(tape, function, args, reach, clues=(clues,), **changes)
        clues.conclude((), False)
        results, numbers = float_leaves(result), numbers_of(result)
        outputs = [each.node if isinstance(each, Traced) and each.tape is tape else None for each in results]
        sweep = functools.partial(_sweep, tape, inputs, outputs)
        slopes, weights = slopes_of(sweep, mode, given, result), _flat(_weights(results))
        if not moves:
            rise = 0.0
        elif mode == "forward":
            rise = weights @ _filled(sweep(list(moves)), results)
        else:
            rise = np.vdot(slopes, _flat(moves))
        return Outcome(
            numbers,
            slopes,
            len(tape.leading_to(results)),
            clues.tests(),
            clues.count,
            [each.outcomes() for each in clues.margins.values() if each.close_in()],
            bool(clues.ties or clues.reading),
            np.real(weights @ numbers),
            np.abs(weights) @ np.abs(numbers),
            np.real(rise),
            inspect(reach),
        )
    finally:
        tape.sweep = None
        close(tape)
        variables.restore()
        if kind := hidden.put_back():
            raise EscapeError(f"a second call changes a {kind} again")
