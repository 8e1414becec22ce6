"""One traced call of a function, and the linear maps that it yields."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .core.aliases import Function
from .core.constants import close
from .core.context import context
from .core.errors import EscapeError
from .core.forward import ForwardSweep
from .core.frames import definition
from .core.leftovers import release_numbers
from .core.memories import Memories
from .core.observer import ObservedTape, Observer
from .core.records import Tape, Traced, raw, settled
from .core.reverse import pull_back
from .core.rule_kinds import INPUT
from .core.tangents import Symbolic
from .core.values import is_differentiable
from .core.views import is_written
from .custom.origins import in_place_of
from .custom.pairing import conjugated
from .interception.escapes import rejection
from .interception.nudging import refuse_if_hidden
from .interception.reachability import Reach
from .interception.running import run_on
from .interception.shared_inputs import Input, refuse_if_copies_matter
from .rules.table import operand
from .structures import map_leaves


class Trace:
    """`function(*args)`, differentiated with respect to every floating-point leaf of `args`.

    Tangents and cotangents are lists, with an array or None (for zero) for each floating-point leaf.
    """

    def __init__(
        self,
        function: Function,
        args: Sequence[Any],
        mode: str,
        tangents: Sequence[Any] = (),
        *,
        observer: Observer | None = None,
    ) -> None:
        self.mode = mode
        self.tape = tape = Tape(mode) if observer is None else ObservedTape(mode, observer)
        self.inputs: list[int] = []
        arrays: list[tuple[Any, Any, Traced]] = []  # each input array, its copy, and what the function gets

        def as_input(leaf: object) -> Any:
            if not is_differentiable(leaf):
                return leaf
            traced = tape.record_any(INPUT, (), (), value := _input_value(leaf))
            if type(raw(value)) is np.ndarray:
                arrays.append((leaf, value, traced))
            self.inputs.append(traced.node)
            return traced

        # As they were, should the function add to a list or an object among them.
        self.args = map_leaves(raw, tuple(args), copy_all=True)
        traced_args = map_leaves(as_input, tuple(args))
        self.first_tangents = tangents
        tape.sweep = self._first_sweep = self._sweep(tangents) if mode == "forward" else None
        reach = Reach([function, *traced_args])
        memories = Memories(reach.kept()) or None
        try:
            result = run_on(
                tape, function, traced_args, reach, observer=observer or context.observer, memories=memories
            )
        except (TypeError, ValueError, AttributeError) as error:
            if refusal := rejection(error, function, args):
                raise in_place_of(error, refusal) from None
            raise
        finally:
            tape.sweep = None
            close(tape)
        self.outputs: list[int | None] = []

        def as_value(leaf: Any) -> Any:
            ours = isinstance(leaf, Traced) and leaf.tape is tape
            if is_differentiable(leaf):
                self.outputs.append(leaf.node if ours else None)
            elif leaf is result and not isinstance(leaf, _CONSTANT_OUTPUTS) and leaf is not None:
                raise EscapeError(
                    f"the function at {definition(function)} returns a {type(leaf).__name__}, and the engine "
                    "cannot see the numbers in one. Return arrays, or lists, dicts or objects that hold them."
                )
            value = settled(leaf)
            # The caller may write to the value while the tape still needs it.
            return value.copy("K") if ours and isinstance(value, np.ndarray) else value

        self.value = map_leaves(as_value, result)
        release_numbers(reach.kept())
        refuse_if_cached(function, self.args, mode, memories, reach)
        clues, reached = tape.clues, reach.seen.values()
        clues.conclude(reached, all(each is None for each in self.outputs))
        if clues.ties or clues.margins or clues.parsing:
            sweep, is_checked = self.push if mode == "forward" else self.pull, bool(context.audit or observer)
            refuse_if_hidden(clues, function, self.args, mode, self.value, sweep, reached, is_checked)
        inputs = []
        for original, copy, traced in arrays:
            if type(original) is np.ndarray:
                inputs.append(Input(original, copy, is_written(traced)))
            elif isinstance(copy, Traced) and is_written(traced):
                copy.tape.has_written_input = True
        refuse_if_copies_matter(function, args, self.value, inputs, reach.arrays)

    def _sweep(self, tangents: Sequence[Any]) -> ForwardSweep:
        seeds = zip(self.inputs, tangents, strict=False)
        return ForwardSweep(self.tape, {node: tangent for node, tangent in seeds if tangent is not None})

    def push(self, tangents: Sequence[Any]) -> list[Any]:
        sweep = (tangents is self.first_tangents and self._first_sweep) or self._sweep(tangents)
        return handed_over(sweep.finish(self.outputs), tangents)

    def pull(self, cotangents: Sequence[Any]) -> list[Any]:
        seeds = []
        for node, seed in zip(self.outputs, cotangents, strict=True):
            if node is not None and seed is not None:
                seeds.append((node, conjugated(seed)))
        return handed_over(list(map(conjugated, pull_back(self.tape, seeds, self.inputs))), cotangents)


_CONSTANT_OUTPUTS = (Symbolic, int, str, bytes, np.ndarray, np.generic, type, range, slice, np.dtype)


def _input_value(value: object) -> Any:
    """An array is copied, since the function may write to it by a name that no search would find."""
    if type(value) is not np.ndarray:
        value = settled(value)
        if isinstance(value, Traced) or not isinstance(value, np.ndarray):
            return value
        value = operand(value)
    return value.copy("K")


def unshared(results: list[Any], given: Sequence[Any]) -> list[Any]:
    """Results that the caller may write to. Rules pass arrays through, and broadcast, where they can."""
    taken = set(map(id, given))
    for position, result in enumerate(results):
        if type(result) is np.ndarray:
            if result.base is not None or id(result) in taken:
                results[position] = result.copy()
            taken.add(id(result))
    return results


def handed_over(results: list[Any], given: Sequence[Any]) -> list[Any]:
    results = [each[()] if type(raw(each)) is np.ndarray and not each.shape else each for each in results]
    return unshared(results, given)


def refuse_if_cached(
    function: Function, args: Sequence[Any], mode: str, memories: Memories | None, reach: Reach
) -> None:
    stale = memories.stale(reach.kept()) if memories else []
    if any(each.is_keyed for each in stale):
        from .interception.recall import refuse_if_recalled  # few functions need it

        refuse_if_recalled(function, args, mode, stale)
