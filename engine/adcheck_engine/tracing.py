"""One traced call of a function, and the linear maps that it yields."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .core.aliases import Function
from .core.constants import close
from .core.context import context
from .core.errors import DifferentiationError, EscapeError
from .core.forward import ForwardSweep
from .core.frames import call_user, definition
from .core.observer import ObservedTape, Observer
from .core.records import Tape, Traced, raw, settled
from .core.reverse import pull_back
from .core.rule_kinds import INPUT
from .core.tangents import Symbolic
from .core.values import holds_traced, is_differentiable
from .custom.origins import in_place_of
from .custom.pairing import conjugated
from .interception import patches
from .interception.audiences import Audience
from .interception.escapes import rejection
from .interception.reachability import Reach
from .interception.stand_ins import may_have_stand_in, stand_in_for
from .rules.table import operand
from .structures import leaves, map_leaves

_ALWAYS_COPIED = 100_000


def run_on(tape: Tape, function: Function, args: Sequence[Any]) -> Any:
    """Calls the function with `tape` open. A refusal is raised even if something caught it on the way."""
    context.tapes.append(tape)
    try:
        patches.begin((function, *args))
        if may_have_stand_in(function):
            function = stand_in_for(function, Audience.USER)
        result = map_leaves(_as_output, call_user(function, *args))
    except Exception as error:
        if tape.refusal is None or isinstance(error, DifferentiationError):
            raise
        raise in_place_of(error, tape.refusal) from None
    finally:
        patches.end()
        context.tapes.pop()
    if tape.refusal is not None:
        raise tape.refusal
    return result


def _as_output(leaf: object) -> Any:
    return settled(leaf if isinstance(leaf, Traced) or not holds_traced(leaf) else operand(leaf))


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

        def as_input(leaf: object) -> Any:
            if not is_differentiable(leaf):
                return leaf
            traced = tape.record_any(INPUT, (), (), _input_value(leaf, function))
            self.inputs.append(traced.node)
            return traced

        # As they were, should the function add to a list or an object among them.
        self.args = map_leaves(raw, tuple(args), copy_all=True)
        traced_args = map_leaves(as_input, tuple(args))
        self.first_tangents = tangents
        tape.sweep = self._first_sweep = self._sweep(tangents) if mode == "forward" else None
        enclosing = context.observer
        context.observer = observer or enclosing
        try:
            result = run_on(tape, function, traced_args)
        except (TypeError, ValueError, AttributeError) as error:
            if refusal := rejection(error, function, args):
                raise in_place_of(error, refusal) from None
            raise
        finally:
            context.observer, tape.sweep = enclosing, None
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


def _input_value(value: object, function: Function) -> Any:
    if type(value) is not np.ndarray:
        value = settled(value)
        if isinstance(value, Traced) or not isinstance(value, np.ndarray):
            return value
        value = operand(value)
    # The function may write to the same array by another name. For a large one, looking is quicker.
    if value.size > _ALWAYS_COPIED and not any(
        np.may_share_memory(value, each) for each in Reach([function]).arrays
    ):
        return value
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


def float_leaves(value: Any) -> list[Any]:
    return [leaf for _, leaf in leaves(value) if is_differentiable(leaf)]
