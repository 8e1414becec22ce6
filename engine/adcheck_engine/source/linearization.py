"""One forward pass of a function, and the linear map that its adjoint is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.aliases import Function
from ..core.context import context, within
from ..core.errors import DifferentiationError, SourceModeError, refuse_second_order
from ..core.frames import call_user, definition
from ..core.lost import refuse_if_any
from ..core.memories import Memories
from ..core.records import Node, Root, Traced, as_numpy, make_node, raw, settled
from ..core.rule_kinds import INPUT
from ..core.values import is_differentiable
from ..custom.pairing import conjugated
from ..interception.nudging import refuse_if_hidden
from ..interception.reachability import Reach
from ..interception.shared_inputs import Input, refuse_if_copies_matter
from ..rules.table import operand
from ..structures import copied, map_leaves
from ..structures.variables import Variables
from ..tracing import handed_over, refuse_if_cached
from .backward import Backward
from .calls import ForwardPass
from .exposure import exposes
from .run import fresh


def _make_plain(variables: Variables) -> None:
    """A trace in another mode may have left its values, whose operators are the engine's own code."""
    plain: dict[int, Any] = {}

    def replace(value: Any) -> Any:
        # A copy would part an array from its views.
        if not isinstance(value, Traced) or not (
            value.memory is None or (type(value.memory) is Root and not value.memory.views)
        ):
            return value
        return plain.setdefault(id(value), copied(settled(value)))

    variables.replace(replace)


class Linearization:
    """What `Trace` is to the other modes: the value at a point, and `pull`."""

    mode = "source"

    def __init__(self, function: Function, args: Sequence[Any]) -> None:
        if context.tapes:
            refuse_second_order()
        self.function, self.run = function, ForwardPass()
        self.inputs: list[Node] = []
        self.outputs: list[int | None] = []
        run = self.run
        self.args = map_leaves(raw, tuple(args), copy_all=True)
        self._arrays: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []  # each input, and two copies
        given = map_leaves(self._as_input, tuple(args))
        reach = Reach([function, *given])
        if reach.leftovers:
            _make_plain(Variables([function, *given]))
        run.memories = Memories(reach.kept()) or None
        try:
            changes = {"memories": run.memories, "clues": (run.clues,)}
            result = within(changes, call_user, run.invoke, function, given, {})
        except Exception as error:
            if run.refusal is None or isinstance(error, DifferentiationError):
                raise
            raise run.refusal from None
        finally:
            self.user_functions = [found for found, _, is_users in run.functions.values() if is_users]
            run.functions.clear()  # they refer to the run
        if run.refusal is not None:
            raise run.refusal
        self.value = map_leaves(self._as_output, result)
        refuse_if_cached(function, self.args, "reverse", run.memories, reach)
        inputs = [Input(original, before, id(copy) in run.written) for original, before, copy in self._arrays]
        refuse_if_copies_matter(function, args, self.value, inputs, reach.arrays)
        run.kept.clear()  # its iterators refer to the run
        self._backward = Backward(
            run.steps, self.inputs + [node for node, _ in run.lost], list(run.written.values())
        )
        run.clues.conclude(reached := reach.seen.values(), all(each is None for each in self.outputs))
        refuse_if_hidden(
            run.clues, function, self.args, "reverse", self.value, self.pull, reached, bool(context.audit)
        )

    def _as_input(self, leaf: object) -> Any:
        if not is_differentiable(leaf):
            return leaf
        value = fresh(operand(settled(leaf)))
        if type(leaf) is np.ndarray:
            self._arrays.append((leaf, fresh(leaf), value))
        self.inputs.append(node := make_node(INPUT, (), (), as_numpy(value)))
        return self.run.adopt(value, id(node))

    def _as_output(self, leaf: object) -> Any:
        if is_differentiable(leaf):
            self.outputs.append(key := self.run.key_of(leaf))
            return leaf if key is None else fresh(leaf)
        if exposes(self.run, leaf):
            raise SourceModeError(
                f"source mode cannot follow a differentiated value into the {type(leaf).__name__} that the "
                f"function returns (at {definition(self.function)}). Return arrays, or use `reverse` mode."
            )
        return leaf

    def pull(self, cotangents: Sequence[Any]) -> list[Any]:
        pairs = zip(self.outputs, cotangents, strict=True)
        seeds = [(key, conjugated(seed)) for key, seed in pairs if key is not None and seed is not None]
        pulled, count = self._backward.pull(seeds), len(self.inputs)
        refuse_if_any((reason for _, reason in self.run.lost), pulled[count:])
        return handed_over(list(map(conjugated, pulled[:count])), cotangents)
